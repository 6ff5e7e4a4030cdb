//go:build linux

package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A procStat is a few fields of /proc/PID/stat.
type procStat struct {
	name, state string
	parent      int
	cpu         time.Duration
}

func statOf(pid int) (stat procStat, exists bool) {
	raw, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	text := string(raw)
	end := strings.LastIndex(text, ")")
	if err != nil || end < 0 {
		return stat, false
	}
	fields := strings.Fields(text[end+1:])
	number := func(field int) int {
		n, _ := strconv.Atoi(fields[field-3]) // proc(5) numbers the state 3
		return n
	}
	const tick = 10 * time.Millisecond
	return procStat{text[strings.Index(text, "(")+1 : end], fields[0], number(4),
		time.Duration(number(14)+number(15)) * tick}, true
}

func isRunning(pid int) bool {
	stat, exists := statOf(pid)
	return exists && stat.state != "Z"
}

// childrenOf lists a process's children of the given name, zombies included.
func childrenOf(parent int, name string) (pids []int) {
	entries, _ := filepath.Glob("/proc/[0-9]*")
	for _, entry := range entries {
		pid, _ := strconv.Atoi(filepath.Base(entry))
		if stat, exists := statOf(pid); exists && stat.parent == parent && stat.name == name {
			pids = append(pids, pid)
		}
	}
	return pids
}

// freeze stops a process and waits until each of its threads has stopped.
func freeze(t *testing.T, pid int) {
	t.Helper()
	check(t, syscall.Kill(pid, syscall.SIGSTOP))
	eventually(t, "the process stops", func() bool {
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		return err == nil && !slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
			id, _ := strconv.Atoi(thread.Name())
			stat, _ := statOf(id)
			return stat.state != "T"
		})
	})
}

// wantNoSpin watches processes that have nothing to do. A busy machine can hide a spin but never feign one.
func wantNoSpin(t *testing.T, pids ...int) {
	t.Helper()
	const window = 500 * time.Millisecond
	used := func() (sum time.Duration) {
		for _, pid := range pids {
			stat, _ := statOf(pid)
			sum += stat.cpu
		}
		return sum
	}
	before := used()
	time.Sleep(window)
	if spent := used() - before; spent > window/5 {
		t.Errorf("the server used %v of CPU in %v with nothing to do", spent, window)
	}
}

// startAsInit runs the server as PID 1 of a new namespace, and returns that process's pid as this one sees it.
// The server starts with a child called sleep that it knows nothing of, as it would get an orphan.
func (l launch) startAsInit(t *testing.T) (s *server, init int) {
	t.Helper()
	needProgram(t, "unshare")
	l.wrapper = []string{"unshare", "--pid", "--fork", "--kill-child"}
	if os.Geteuid() != 0 {
		l.wrapper = append(l.wrapper, "--map-root-user")
	}
	if output, err := exec.Command(l.wrapper[0], append(l.wrapper[1:], "true")...).CombinedOutput(); err != nil {
		skip(t, "cannot make a PID namespace: "+strings.TrimSpace(string(output)))
	}
	l.wrapper = append(l.wrapper, "sh", "-c", `sleep 600 & exec "$0" "$@"`)
	s = l.start(t)
	if pid := s.awaitLog("ready", 1).Pid; pid != 1 {
		t.Fatalf("the server is PID %d", pid)
	}
	return s, childrenOf(s.pid, "hshaserver")[0]
}

// wantOrphanReaped ends the stray child that startAsInit made.
func wantOrphanReaped(t *testing.T, init int) {
	t.Helper()
	eventually(t, "the stray child runs", func() bool { return len(childrenOf(init, "sleep")) == 1 })
	check(t, syscall.Kill(childrenOf(init, "sleep")[0], syscall.SIGKILL))
	eventually(t, "PID 1 reaps it", func() bool { return len(childrenOf(init, "sleep")) == 0 })
}
