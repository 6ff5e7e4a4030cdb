package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// cores is the first two cores that the runner may use. With only one, everything shares it.
var cores = sync.OnceValue(func() []int {
	var allowed unix.CPUSet
	_ = unix.SchedGetaffinity(0, &allowed) // fails only past 1,024 cores, where nothing is then pinned
	var found []int
	for core := 0; len(found) < min(allowed.Count(), 2); core++ {
		if allowed.IsSet(core) {
			found = append(found, core)
		}
	}
	return found
})

type placement int

const (
	serverCore placement = iota
	loadCore
	everyCore
	// oneCoreByTurns is the server's core under SCHED_BATCH, where a thread that wakes waits for its turn.
	oneCoreByTurns
)

func (w Workload) placements() (server, load placement, description string) {
	switch {
	case !w.Pinned:
		return everyCore, everyCore, "Server and load share both cores"
	case w.ByTurns:
		return oneCoreByTurns, oneCoreByTurns, "Server and load take turns on one core"
	}
	return serverCore, loadCore, "Server and load are pinned to a core each"
}

// place moves every thread of the runner, and so the threads and processes that it starts from now on.
func place(where placement) {
	var set unix.CPUSet
	policy := unix.SchedAttr{Policy: unix.SCHED_NORMAL}
	if where == oneCoreByTurns {
		where, policy.Policy = serverCore, unix.SCHED_BATCH
	}
	for i, core := range cores() {
		if where == everyCore || int(where)%len(cores()) == i {
			set.Set(core)
		}
	}
	for range 2 { // a thread may start while the first pass lists them
		threads, _ := os.ReadDir("/proc/self/task")
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			current, err := unix.SchedGetAttr(id, 0)
			if err != nil {
				continue // the thread has ended
			}
			policy.Nice = current.Nice
			_, _ = unix.SchedSetaffinity(id, &set), unix.SchedSetAttr(id, &policy, 0)
		}
	}
}

// family is a process and its descendants.
func family(pid int) []int {
	members := []int{pid}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		text, _ := os.ReadFile(list) // the thread may have ended
		for field := range strings.FieldsSeq(string(text)) {
			child, _ := strconv.Atoi(field)
			members = slices.Concat(members, family(child))
		}
	}
	return members
}

// cpuTime is the user and system time of a family's threads, living or ended. It is exact to the nanosecond for
// threads that are asleep, and up to a tick behind for one that is running.
func cpuTime(pid int) (time.Duration, error) {
	var total time.Duration
	for _, member := range family(pid) {
		const schedulerClock = 2 // the clock's id is made as by clock_getcpuclockid(3)
		var spec unix.Timespec
		if err := unix.ClockGettime(int32(^member<<3|schedulerClock), &spec); err != nil {
			return 0, fmt.Errorf("reading the CPU clock of process %d: %w", member, err)
		}
		total += time.Duration(spec.Nano())
	}
	return total, nil
}

// memory sums a field of /proc/PID/status over a family, in bytes.
func memory(pid int, name string) (float64, error) {
	total := 0.0
	for _, member := range family(pid) {
		text := procField(fmt.Sprintf("/proc/%d/status", member), name)
		kibibytes, err := strconv.Atoi(strings.TrimSuffix(text, " kB"))
		if err != nil {
			return 0, fmt.Errorf("reading %s of process %d: %w", name, member, err)
		}
		total += float64(kibibytes) * 1024
	}
	return total, nil
}

// procField is the value of a "name: value" line, or empty if there is none.
func procField(path, name string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func describeMachine() string {
	var system unix.Utsname
	_ = unix.Uname(&system)
	release, _, _ := strings.Cut(unix.ByteSliceToString(system.Release[:]), "-")
	return fmt.Sprintf("%d CPUs (%s), Linux %s, %s",
		len(cores()), procField("/proc/cpuinfo", "model name"), release, runtime.Version())
}
