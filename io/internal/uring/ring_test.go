//go:build linux

package uring

import (
	"bytes"
	"errors"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hsha-go/hsha/io/poller"
)

const patience = 10 * time.Second

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openRing returns an enabled ring with the fewest buffers, and ties the test to its thread.
func openRing(t *testing.T) *Ring {
	r, err := Open(0)
	if err != nil {
		if errors.Is(err, os.ErrPermission) || errors.Is(err, unix.ENOSYS) {
			t.Skip(err)
		}
		t.Fatal(err)
	}
	runtime.LockOSThread()
	t.Cleanup(func() { r.Close(); runtime.UnlockOSThread() })
	_, err = r.Wait(0)
	check(t, err)
	return r
}

// connect returns a socket that is the test's to close, and its peer.
func connect(t *testing.T) (int, *os.File) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	check(t, err)
	peer := os.NewFile(uintptr(fds[1]), "peer")
	check(t, peer.SetDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { _ = peer.Close() })
	return fds[0], peer
}

func next(t *testing.T, r *Ring) Completion {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		if done, ok := r.Next(); ok {
			return done
		}
		_, err := r.Wait(patience)
		check(t, err)
	}
	t.Fatal("nothing completed")
	return Completion{}
}

func expectAll(t *testing.T, peer io.Reader, want string) {
	t.Helper()
	if got, err := io.ReadAll(peer); string(got) != want || err != nil {
		t.Fatalf("the peer read %.40q (%d bytes), %v; want %.40q (%d)", got, len(got), err, want, len(want))
	}
}

func TestStructsHaveTheKernelsSizes(t *testing.T) {
	got := [...]uintptr{
		unsafe.Sizeof(submission{}), unsafe.Sizeof(completion{}), unsafe.Sizeof(parameters{}),
		unsafe.Sizeof(providedBuffer{}), unsafe.Sizeof(bufferRegistration{}), unsafe.Sizeof(waitArgument{}),
	}
	if want := [...]uintptr{64, 16, 120, 16, 40, 24}; got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestATokenTellsGenerationsApartAfterTheyWrap(t *testing.T) {
	const generation = 1<<24 + 5
	token := NewToken(Sending, 1<<20, generation)
	if token.Kind() != Sending || token.FD() != 1<<20 || !token.Of(generation) || token.Of(generation+1) {
		t.Fatalf("token %#x lost a part", token)
	}
}

func TestReceivingStopsWithoutBuffersAndLosesNothing(t *testing.T) {
	r := openRing(t)
	fd, peer := connect(t)
	defer r.CloseFD(fd)
	want := bytes.Repeat([]byte("0123456789a"), BufferSize)
	_, err := peer.Write(want)
	check(t, errors.Join(err, peer.Close()))
	token := NewToken(Receiving, fd, 0)
	r.Receive(token, 0)
	var got []byte
	refilledAt := 0
	for done := next(t, r); done.Result != 0; done = next(t, r) {
		if done.Result > 0 {
			got = append(got, r.Data(done)...)
			continue
		}
		if done.Errno() != unix.ENOBUFS || done.More || len(got)-refilledAt != fewestBuffers*BufferSize {
			t.Fatalf("got %+v after %d bytes", done, len(got))
		}
		refilledAt = len(got)
		r.Refill()
		r.Receive(token, 0)
	}
	if !bytes.Equal(got, want) {
		t.Fatalf("received %d bytes that differ from the %d sent", len(got), len(want))
	}
}

func TestAFullSocketRefusesASendAtOnce(t *testing.T) {
	r := openRing(t)
	fd, _ := connect(t)
	defer r.CloseFD(fd)
	pieces := [][]byte{make([]byte, 16<<20)}
	r.Send(NewToken(Sending, fd, 0), pieces)
	r.Send(NewToken(Sending, fd, 0), pieces)
	if done := next(t, r); done.Result <= 0 || int(done.Result) == len(pieces[0]) {
		t.Fatalf("the first send gave %+v, want a part", done)
	}
	if done := next(t, r); done.Errno() != unix.EAGAIN {
		t.Fatalf("the second send gave %+v, want EAGAIN", done)
	}
}

func TestMoreSendsThanTheQueueHoldsGoOutWithTheClose(t *testing.T) {
	for _, perSend := range []int{1, 2, MaxPieces} {
		r := openRing(t)
		var peers []*os.File
		for i := range submissionSlots {
			fd, peer := connect(t)
			peers = append(peers, peer)
			pieces := make([][]byte, perSend)
			for j := range pieces {
				pieces[j] = []byte{byte(i)}
			}
			r.Send(NewToken(Sending, fd, 0), pieces)
			clear(pieces)
			r.CloseFD(fd)
		}
		runtime.GC()
		r.Close()
		for i, peer := range peers {
			expectAll(t, peer, strings.Repeat(string([]byte{byte(i)}), perSend))
		}
	}
}

func TestACancelledReceiveLetsItsSocketClose(t *testing.T) {
	r := openRing(t)
	fd, peer := connect(t)
	token := NewToken(Receiving, fd, 0)
	r.Receive(token, 0)
	check(t, r.Add(fd, 0))
	_, err := r.Wait(0)
	check(t, err)
	r.Cancel(token)
	r.CloseFD(fd)
	if done := next(t, r); done.Token != token || done.Errno() != unix.ECANCELED || done.More {
		t.Fatalf("got %+v, want the receive's end", done)
	}
	expectAll(t, peer, "")
}

func TestARemovedWatchLetsItsSocketCloseAtOnce(t *testing.T) {
	r := openRing(t)
	fd, peer := connect(t)
	check(t, r.Add(fd, poller.Readable))
	_, err := r.Wait(0)
	check(t, err)
	r.Remove(fd, false)
	check(t, unix.Close(fd))
	expectAll(t, peer, "")
}

func TestWatchesSurviveAFullCompletionQueue(t *testing.T) {
	r := openRing(t)
	waiting := map[int32]bool{}
	for range completionSlots + submissionSlots {
		fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
		if errors.Is(err, unix.EMFILE) {
			t.Skip("needs a higher limit on descriptors")
		}
		check(t, errors.Join(err, r.Add(fd, poller.Readable)))
		defer r.CloseFD(fd)
		waiting[int32(fd)] = false
	}
	_, err := r.Wait(0)
	check(t, err)
	for range 2 {
		for fd := range waiting {
			_, err := unix.Write(int(fd), []byte{1, 0, 0, 0, 0, 0, 0, 1})
			check(t, err)
			waiting[fd] = true
		}
		// Asking for as many as fit makes every kernel finish too many at once.
		_, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), 0, 2*completionSlots, enterGetEvents, 0, 0)
		r.entered(errno)
		deadline := time.Now().Add(patience)
		for left := len(waiting); left > 0; {
			events, err := r.Wait(patience)
			if err != nil || time.Now().After(deadline) {
				t.Fatalf("%d descriptors never reported: %v", left, err)
			}
			for _, event := range events {
				if waiting[event.FD] {
					waiting[event.FD], left = false, left-1
				}
			}
		}
	}
}

func TestAClosedRingStillClosesDescriptors(t *testing.T) {
	r := openRing(t)
	fd, peer := connect(t)
	r.Close()
	r.Send(NewToken(Sending, fd, 0), [][]byte{[]byte("late")})
	r.Refill()
	r.CloseFD(fd)
	if _, err := r.Wait(poller.Forever); !errors.Is(err, os.ErrClosed) {
		t.Fatalf("Wait returned %v", err)
	}
	expectAll(t, peer, "")
}

func TestEachRefusalNamesItsCause(t *testing.T) {
	for _, test := range []struct {
		errno unix.Errno
		host  host
		want  string
	}{
		{unix.EPERM, host{disabled: "2", filtered: true}, "kernel.io_uring_disabled=2"},
		{unix.EPERM, host{disabled: "1"}, "kernel.io_uring_group"},
		{unix.EPERM, host{disabled: "0", filtered: true}, "seccomp"},
		{unix.ENOSYS, host{release: "6.8.0", filtered: true}, "seccomp"},
		{unix.EACCES, host{disabled: "0"}, "SELinux"},
		{unix.ENOSYS, host{release: "4.19.0"}, "the kernel is 4.19.0"},
		{unix.EINVAL, host{release: "5.15.0", filtered: true}, "Linux 6.1"},
		{unix.ENOMEM, host{}, "ulimit -l"},
		{unix.EMFILE, host{}, "ulimit -n"},
	} {
		got := diagnose(os.NewSyscallError("io_uring_setup", test.errno), test.host)
		if !strings.Contains(got, test.want) {
			t.Errorf("%v on %+v: got %q, want it to name %q", test.errno, test.host, got, test.want)
		}
	}
}
