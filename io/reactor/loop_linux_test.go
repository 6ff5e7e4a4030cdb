package reactor_test

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hsha-go/hsha/io/reactor"
)

func readablePipe(t *testing.T) int {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_NONBLOCK); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Close(fds[0]); _ = unix.Close(fds[1]) })
	if _, err := unix.Write(fds[1], []byte("x")); err != nil {
		t.Fatal(err)
	}
	return fds[0]
}

func TestAnUnwatchedDescriptorMissesTheRestOfItsTurn(t *testing.T) {
	fds, calls := []int{readablePipe(t), readablePipe(t)}, 0
	run(t, reactor.Options{}, func(loop *reactor.Loop) {
		for i, fd := range fds {
			err := loop.Watch(fd, reactor.Readable, reactor.Callbacks{OnReadable: func() {
				calls++
				loop.Unwatch(fds[1-i])
				loop.Stop()
			}})
			if err != nil {
				t.Fatal(err)
			}
		}
	})
	if calls != 1 {
		t.Errorf("%d callbacks ran, want 1", calls)
	}
}

func TestADescriptorThatAsksAgainLetsTimersRun(t *testing.T) {
	fd, calls := readablePipe(t), 0
	run(t, reactor.Options{}, func(loop *reactor.Loop) {
		err := loop.Watch(fd, reactor.Readable, reactor.Callbacks{OnReadable: func() {
			if calls++; calls == 3 {
				loop.After(0, loop.Stop)
			}
			loop.Again(fd, reactor.Readable)
		}})
		if err != nil {
			t.Fatal(err)
		}
	})
}

func TestGoexitInACallbackEndsNeitherTheLoopNorItsThread(t *testing.T) {
	var threads []int
	run(t, reactor.Options{}, func(loop *reactor.Loop) {
		note := func() { threads = append(threads, unix.Gettid()) }
		for _, f := range []func(){note, runtime.Goexit, runtime.Gosched, note, loop.Stop} {
			loop.Post(f)
		}
	})
	if len(threads) != 2 || threads[0] != threads[1] {
		t.Errorf("ran on threads %v", threads)
	}
}
