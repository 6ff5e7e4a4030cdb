//go:build linux

package integration

import (
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const endpoints = "-admin 127.0.0.1:0 -debug 127.0.0.1:0"

func startMaster(t *testing.T, flags string) (s *server, children []int) {
	t.Helper()
	s = startServer(t, strings.Fields(flags+" "+endpoints)...)
	return s, s.awaitLog("ready", 1).Children
}

// openInTurn opens connections, each after the last has been answered.
func openInTurn(t *testing.T, address string, count int) (conns []net.Conn) {
	t.Helper()
	for n := range count {
		conns = append(conns, dial(t, address))
		check(t, calculate(conns[n], n))
	}
	return conns
}

// wantSpread allows for a loaded machine, on which a child that is slow to wake is rightly passed over.
func wantSpread(t *testing.T, counts map[int]int, children []int, total int) {
	t.Helper()
	t.Logf("connections by process: %v", counts)
	for _, pid := range children {
		if counts[pid] < total/len(children)/3 {
			t.Fatalf("%d connections are spread as %v over %v", total, counts, children)
		}
	}
}

func TestConnectionsSpreadOverTheChildren(t *testing.T) {
	for _, model := range slices.Concat(kernelPollers, []string{"-reactors 2"}) { // alone, as the others would starve them
		t.Run(model, func(t *testing.T) {
			if strings.Contains(model, "uring") {
				needUring(t)
			}
			s, children := startMaster(t, "-processes 4 "+model)
			openInTurn(t, s.addr, 200)
			wantSpread(t, s.connsByPid(), children, 200)
			wantAnswers(t, queue(t, s.addr, 1000))
			wantSpread(t, s.connsByPid(), children, 1200)
		})
	}
}

func TestStoppedChildLeavesConnectionsToTheOthersAndThenDoesNotTakeThemAll(t *testing.T) {
	s, children := startMaster(t, "-processes 2")
	freeze(t, children[0])
	openInTurn(t, s.addr, 300)
	check(t, syscall.Kill(children[0], syscall.SIGCONT))
	before := s.connsByPid()
	wantAnswers(t, queue(t, s.addr, 1))
	time.Sleep(300 * time.Millisecond) // the time for which a child that was passed over is not waited for
	openInTurn(t, s.addr, 200)
	after := s.connsByPid()
	after[children[1]] -= before[children[1]]
	wantSpread(t, after, children, 200)
}

func TestChildrenDivideTheLimitAndAFullOneLeavesConnectionsToTheOthers(t *testing.T) {
	onModels(t, kernelPollers, "", func(t *testing.T, args []string) {
		s, children := startMaster(t, "-processes 2 -max-conns 10 "+strings.Join(args, " "))
		freeze(t, children[1])
		openInTurn(t, s.addr, 5) // which fill the first
		check(t, syscall.Kill(children[1], syscall.SIGCONT))
		for n := range 100 {
			check(t, calculateOnce(s.addr, n))
		}
		held := openInTurn(t, s.addr, 5)
		waiting := queue(t, s.addr, 1)
		wantNoSpin(t, s.pids()...)
		if counts := s.connsByPid(); counts[children[0]] != 5 || counts[children[1]] != 5 {
			t.Errorf("the children hold %v", counts)
		}
		check(t, held[0].Close())
		wantAnswers(t, waiting)
	})
}

func TestKilledChildCostsOnlyItsOwnConnectionsAndIsReplaced(t *testing.T) {
	t.Parallel()
	s, children := startMaster(t, "-processes 3")
	victim := children[0]
	freeze(t, victim)
	var requests []func(int) error
	for _, conn := range openInTurn(t, s.addr, 10) {
		requests = append(requests, func(n int) error { return calculate(conn, n) })
	}
	check(t, syscall.Kill(victim, syscall.SIGCONT))
	load := startTraffic(t, requests...)
	var others []net.Conn
	eventually(t, "the victim holds connections", func() bool {
		others = append(others, openInTurn(t, s.addr, 10)...)
		return s.connsByPid()[victim] > 0
	})
	doomed := s.connsByPid()[victim]
	s.awaitMetric("hsha_connections_accepted_total", 10+len(others))

	check(t, syscall.Kill(victim, syscall.SIGKILL))
	s.awaitLog("process ended", 1)
	wantAnswers(t, queue(t, s.addr, 20))
	load.flow()
	lost := slices.DeleteFunc(slices.Clone(others), func(c net.Conn) bool { return calculate(c, 1) == nil })
	if len(lost) != doomed {
		t.Errorf("%d connections were lost, and the child held %d", len(lost), doomed)
	}
	s.awaitMetric("hsha_connections_accepted_total", 30+len(others)) // the dead child's count is kept
	s.awaitMetric("hsha_connections", 30+len(others)-doomed)

	replacement := s.awaitLog("process restarted", 1).Child
	s.awaitMetric("hsha_process_restarts_total", 1)
	eventually(t, "the replacement takes connections", func() bool {
		openInTurn(t, s.addr, 3)
		return s.connsByPid()[replacement] > 0
	})
}

func TestRestartsBackOffAndRunTheMastersOwnBinary(t *testing.T) {
	t.Parallel()
	r := newRelease(t)
	s := launch{binary: string(r), args: []string{"-processes", "2"}}.start(t)
	r.pointAt(t, "missing")
	child := s.pids()[0]
	for i, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGKILL} {
		check(t, syscall.Kill(child, sig))
		child = s.awaitLog("process restarted", i+1).Child
	}
	for _, wait := range []string{"100ms", "200ms", "400ms"} {
		if !strings.Contains(s.stderr.String(), `"restart_in":"`+wait+`"`) {
			t.Errorf("no restart after %s", wait)
		}
	}
	s.stop()
}

func TestChildrenOfAKilledMasterExitAndFreeThePort(t *testing.T) {
	onModels(t, kernelPollers, "-processes 3", func(t *testing.T, args []string) {
		s := startServer(t, args...)
		openInTurn(t, s.addr, 3)
		s.signal(syscall.SIGKILL)
		s.waitAll()
		eventually(t, "the children are gone", func() bool { return !slices.ContainsFunc(s.pids(), isRunning) })
		awaitRefusal(t, s.addr)
	})
}

func TestMasterAsPID1KeepsItsChildrenAndReaps(t *testing.T) {
	t.Parallel()
	s, init := launch{args: []string{"-processes", "2"}}.startAsInit(t)
	children := childrenOf(init, "hshaserver")
	wantOrphanReaped(t, init)
	openInTurn(t, s.addr, 10)
	if now := childrenOf(init, "hshaserver"); len(now) != 2 || !slices.Equal(now, children) {
		t.Fatalf("the children were %v and are %v", children, now)
	}
	check(t, syscall.Kill(children[0], syscall.SIGKILL))
	s.awaitLog("process restarted", 1)
	check(t, syscall.Kill(init, syscall.SIGTERM))
	if code := s.waitAll(); code != 0 {
		t.Errorf("exit status %d", code)
	}
}

func TestSignalToTheWholeGroupIsNoSecondSignal(t *testing.T) {
	t.Parallel()
	s := startServer(t, "-processes", "3")
	openInTurn(t, s.addr, 6)
	check(t, syscall.Kill(-s.pid, syscall.SIGHUP))
	s.awaitLog("reloading", 1)
	check(t, syscall.Kill(-s.pid, syscall.SIGINT)) // as Ctrl-C sends it
	if code := s.waitAll(); code != 0 || strings.Contains(s.stderr.String(), `"level":"error"`) {
		t.Errorf("exit status %d, or an error was logged", code)
	}
}

func TestMasterKillsAChildThatOutstaysTheGrace(t *testing.T) {
	t.Parallel()
	s, children := startMaster(t, "-processes 2 -grace 100ms")
	freeze(t, children[0])
	s.signal(syscall.SIGTERM)
	if code := s.waitAll(); code != 1 {
		t.Errorf("exit status %d", code)
	}
}
