package machine

import "golang.org/x/sys/unix"

// YieldCPU lets another thread have this core. A goroutine that polls for a hand-off calls it between looks.
func YieldCPU() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
