package poller_test

import (
	"errors"
	"net"
	"os"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hsha-go/hsha/io/internal/uring"
	"github.com/hsha-go/hsha/io/poller"
)

const patience = 10 * time.Second

var pollers = map[string]func() (poller.Poller, error){
	"epoll": poller.NewEpoll, "poll": poller.NewPoll, "select": poller.NewSelect,
	"uring": func() (poller.Poller, error) { return uring.Open(0) },
}

// A subject is a poller under test.
type subject struct {
	*testing.T
	poller.Poller
}

func overAllPollers(t *testing.T, test func(s subject)) {
	for name, open := range pollers {
		t.Run(name, func(t *testing.T) {
			runtime.LockOSThread() // as a reactor does
			defer runtime.UnlockOSThread()
			p, err := open()
			if name == "uring" && (errors.Is(err, os.ErrPermission) || errors.Is(err, unix.ENOSYS)) {
				t.Skip(err)
			}
			if err != nil {
				t.Fatal(err)
			}
			defer p.Close()
			test(subject{t, p})
		})
	}
}

func (s subject) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// connect returns the two ends of a TCP connection. Ours has the lowest free number from atLeast on.
func (s subject) connect(atLeast int) (ours int, peer *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	s.must(err)
	defer listener.Close()
	peer, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	s.must(err)
	accepted, err := listener.AcceptTCP()
	s.must(err)
	defer accepted.Close()
	raw, err := accepted.SyscallConn()
	s.must(err)
	s.must(raw.Control(func(fd uintptr) { ours, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, atLeast) }))
	s.must(err)
	s.Cleanup(func() { _, _ = unix.Close(ours), peer.Close() })
	return ours, peer
}

func (s subject) send(peer net.Conn) {
	_, err := peer.Write([]byte("x"))
	s.must(err)
}

// expect waits until each descriptor has reported the events, and fails if another reports.
func (s subject) expect(want poller.Events, fds ...int) {
	s.Helper()
	seen := map[int]poller.Events{}
	for _, fd := range fds {
		seen[fd] = 0
	}
	deadline := time.Now().Add(patience)
	for _, fd := range fds {
		for seen[fd]&want != want {
			if time.Now().After(deadline) {
				s.Fatalf("descriptor %d reported %04b, want %04b", fd, seen[fd], want)
			}
			events, err := s.Wait(patience)
			s.must(err)
			for _, event := range events {
				if _, ok := seen[int(event.FD)]; !ok {
					s.Fatalf("unexpected event %+v", event)
				}
				seen[int(event.FD)] |= event.Events
			}
		}
	}
}

// expectSleep fails unless a wait lasts its whole timeout, as it must for a loop not to spin.
func (s subject) expectSleep() {
	s.Helper()
	const timeout = 10 * time.Millisecond
	for range 10 { // a signal may cut one short
		start := time.Now()
		events, err := s.Wait(timeout)
		if s.must(err); len(events) > 0 {
			s.Fatalf("unexpected events %+v", events)
		}
		if time.Since(start) >= timeout {
			return
		}
	}
	s.Fatal("Wait keeps returning early")
}

func TestReportsOnlyWhatIsAskedFor(t *testing.T) {
	overAllPollers(t, func(s subject) {
		fd, peer := s.connect(0)
		s.must(s.Add(fd, poller.Readable))
		s.expectSleep()
		s.send(peer)
		s.expect(poller.Readable, fd)
		s.must(s.Modify(fd, 0))
		s.send(peer)
		s.expectSleep()
		s.must(s.Modify(fd, poller.Writable))
		s.expect(poller.Writable, fd)
		s.must(s.Modify(fd, poller.Readable|poller.Writable))
		s.expect(poller.Readable|poller.Writable, fd)
	})
}

func TestUnreadInputIsReportedAgainUnlessEdgeTriggered(t *testing.T) {
	overAllPollers(t, func(s subject) {
		fd, peer := s.connect(0)
		s.must(s.Add(fd, poller.Readable))
		s.send(peer)
		s.expect(poller.Readable, fd)
		if s.EdgeTriggered() {
			s.expectSleep()
			s.send(peer)
		}
		s.expect(poller.Readable, fd)
	})
}

func TestResetWhilePausedIsReportedOnce(t *testing.T) {
	overAllPollers(t, func(s subject) {
		fd, peer := s.connect(0)
		s.must(s.Add(fd, poller.Readable))
		s.send(peer)
		s.expect(poller.Readable, fd)
		s.must(s.Modify(fd, 0))
		s.expectSleep()
		s.must(peer.SetLinger(0))
		s.must(peer.Close())
		s.expect(poller.Failed, fd)
		s.expectSleep()
		s.must(s.Modify(fd, poller.Readable))
		s.expect(poller.Readable, fd)
	})
}

func TestHalfCloseWhilePausedDoesNotSpin(t *testing.T) {
	overAllPollers(t, func(s subject) {
		fd, peer := s.connect(0)
		s.must(s.Add(fd, 0))
		s.must(peer.CloseWrite())
		if events, err := s.Wait(10 * time.Millisecond); err != nil || len(events) > 0 {
			s.Fatalf("got %+v, %v", events, err)
		}
		s.expectSleep()
		s.must(peer.SetLinger(0))
		s.must(peer.Close())
		s.expect(poller.Failed, fd)
	})
}

func TestServesManyHighDescriptorsAndForgetsRemovedOnes(t *testing.T) {
	overAllPollers(t, func(s subject) {
		var kept, removed []int
		for i := range 150 {
			fd, peer := s.connect(1000 + 7*i)
			s.must(s.Add(fd, poller.Events(i%2)*poller.Readable))
			s.send(peer)
			if i%3 == 0 {
				removed = append(removed, fd)
			} else {
				kept = append(kept, fd)
			}
		}
		for _, fd := range removed {
			s.Remove(fd, false)
		}
		for _, fd := range kept {
			s.must(s.Modify(fd, poller.Readable))
		}
		s.expect(poller.Readable, kept...)
	})
}

func TestReusedNumberGetsNoEventsOfTheOldSocket(t *testing.T) {
	overAllPollers(t, func(s subject) {
		fd, oldPeer := s.connect(0)
		other, peer := s.connect(0)
		s.must(s.Add(fd, poller.Readable))
		s.expectSleep()
		s.send(oldPeer)
		s.Remove(fd, true)
		s.must(unix.Dup3(other, fd, unix.O_CLOEXEC))
		s.must(s.Add(fd, poller.Readable))
		s.expectSleep()
		s.send(peer)
		s.expect(poller.Readable, fd)
	})
}

func TestClosedDescriptorIsRefusedOrReportedOnce(t *testing.T) {
	overAllPollers(t, func(s subject) {
		const closed = 9999
		if s.Add(closed, poller.Readable) == nil {
			s.expect(poller.Failed, closed)
		}
		s.expectSleep()
	})
}

func TestWaitDoesNotAllocate(t *testing.T) {
	overAllPollers(t, func(s subject) {
		reader, writer, err := os.Pipe()
		s.must(err)
		defer reader.Close()
		defer writer.Close()
		s.must(s.Add(int(writer.Fd()), poller.Writable))
		allocations := testing.AllocsPerRun(20, func() {
			_, _ = s.Wait(0)
			_, _ = s.Wait(time.Microsecond)
		})
		if allocations > 0 {
			s.Fatalf("%v allocations per two waits", allocations)
		}
	})
}
