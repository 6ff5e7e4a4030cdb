//go:build !linux

package machine

import "runtime"

// YieldCPU lets another goroutine have this core.
func YieldCPU() { runtime.Gosched() }
