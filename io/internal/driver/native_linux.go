package driver

import (
	"net"
	"syscall"
	"time"

	"github.com/hsha-go/hsha/io/internal/sys"
	"github.com/hsha-go/hsha/io/poller"
)

func openNative(config Config) (Streams, poller.Poller, error) {
	open := poller.NewEpoll
	switch config.Name {
	case "poll":
		open = poller.NewPoll
	case "select":
		open = poller.NewSelect
	case "uring":
		d, err := newUring(config)
		return d, d.ring, err
	}
	p, err := open()
	if err != nil {
		return nil, nil, err
	}
	return newReadiness(p.EdgeTriggered()), p, nil
}

// A rawKernel answers 0 once its connection is closed.
type rawKernel struct{ syscall.RawConn }

func kernelOf(conn *net.TCPConn, options ListenOptions) kernel {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil
	}
	_ = raw.Control(func(fd uintptr) {
		if sys.LimitUnsent(int(fd), outboxSize); options.Silence > 0 {
			sys.LimitSilence(int(fd), options.Silence)
		}
	})
	return rawKernel{raw}
}

func (k rawKernel) ask(f func(fd int) int) (answer int) {
	_ = k.Control(func(fd uintptr) { answer = f(int(fd)) })
	return answer
}

func (k rawKernel) unread() int         { return k.ask(sys.Unread) }
func (k rawKernel) unacknowledged() int { return k.ask(sys.Unacknowledged) }
func (k rawKernel) shutBoth()           { _ = k.Control(func(fd uintptr) { sys.CloseBoth(int(fd)) }) }

func (k rawKernel) takeError() (err error) {
	_ = k.Control(func(fd uintptr) { err = sys.TakeError(int(fd)) })
	return err
}

func (k rawKernel) silence() (quiet time.Duration, lost bool) {
	_ = k.Control(func(fd uintptr) { quiet, lost = sys.Silence(int(fd)) })
	return quiet, lost
}
