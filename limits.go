package hsha

import (
	"cmp"
	"fmt"
	"time"

	"github.com/hsha-go/hsha/internal/machine"
	"github.com/hsha-go/hsha/internal/memory"
)

// Off turns off the limit that it is assigned to.
const Off = -1

// Limits bounds what peers can make a server hold, and for how long. A zero field means its default, and [Off] means
// no limit. Sizes are in bytes. Timeouts fire within 10% or 50 ms.
type Limits struct {
	// MaxConns is the most open connections; more wait in the listener's backlog, and stalled ones make way for them.
	// The default is what the descriptor limit and the cgroup's memory have room for.
	MaxConns int
	// MaxConnsPerIP is the most open connections from one address, or one IPv6 /64; more are closed at once.
	// The default is off.
	MaxConnsPerIP int
	// MaxFrame is the largest request payload. The default is 1 MiB.
	MaxFrame int
	// MaxPending is how much of whole requests and replies one connection may hold before its reading pauses.
	// The default is 1 MiB.
	MaxPending int
	// MaxMemory bounds all that peers make the server hold, and must be at least 4 × MaxFrame.
	// The default is 256 MiB, or a quarter of the cgroup's limit if that is less.
	MaxMemory int
	// MaxQueueWait is how long a request may wait for a worker, behind its connection's earlier requests too,
	// before it fails with [ErrBusy]. Nothing is refused while handlers take under 1 µs. The default is off.
	MaxQueueWait time.Duration
	// IdleTimeout closes a connection that moves no bytes and has no request under way. The default is off.
	IdleTimeout time.Duration
	// ReadTimeout is the time from a frame's first byte to its last, not counting time paused. Each KiB that arrives
	// gives a second back, so only a peer that stalls or trickles meets it. The default is 30 s.
	ReadTimeout time.Duration
	// WriteTimeout closes a connection whose peer takes none of the waiting output. The default is 5 minutes, since
	// the kernel of a slow, steady reader may show no progress for a minute or more.
	WriteTimeout time.Duration
	// RequestTimeout ends a handler's context; the reply still waits for the handler. The default is 30 s.
	RequestTimeout time.Duration
}

const (
	defaultTimeout  = 30 * time.Second
	framesPerMemory = 4
	tlsConnMemory   = memory.TLSConnCost
)

// Resolved returns the limits with each zero field replaced by its default on this machine,
// or an error that names a field whose value cannot work.
func (l Limits) Resolved() (Limits, error) {
	l.MaxConns = cmp.Or(l.MaxConns, defaultMaxConns(memory.ConnCost))
	l.MaxConnsPerIP = cmp.Or(l.MaxConnsPerIP, Off)
	l.MaxFrame = cmp.Or(l.MaxFrame, 1<<20)
	l.MaxPending = cmp.Or(l.MaxPending, 1<<20)
	l.MaxMemory = cmp.Or(l.MaxMemory, max(min(256<<20, machine.MemoryLimit()/4), framesPerMemory*l.MaxFrame))
	l.MaxQueueWait = cmp.Or(l.MaxQueueWait, Off)
	l.IdleTimeout = cmp.Or(l.IdleTimeout, Off)
	l.ReadTimeout = cmp.Or(l.ReadTimeout, defaultTimeout)
	l.WriteTimeout = cmp.Or(l.WriteTimeout, 5*time.Minute)
	l.RequestTimeout = cmp.Or(l.RequestTimeout, defaultTimeout)
	return l, l.check()
}

func (l Limits) check() error {
	for _, field := range []struct {
		name  string
		value int64
	}{
		{"MaxConns", int64(l.MaxConns)}, {"MaxFrame", int64(l.MaxFrame)}, {"MaxPending", int64(l.MaxPending)},
		{"MaxConnsPerIP", int64(l.MaxConnsPerIP)},
		{"MaxMemory", int64(l.MaxMemory)}, {"MaxQueueWait", int64(l.MaxQueueWait)},
		{"IdleTimeout", int64(l.IdleTimeout)}, {"ReadTimeout", int64(l.ReadTimeout)},
		{"WriteTimeout", int64(l.WriteTimeout)}, {"RequestTimeout", int64(l.RequestTimeout)},
	} {
		if field.value < Off {
			return fmt.Errorf("hsha: Limits.%s is negative; use hsha.Off for no limit", field.name)
		}
	}
	if l.MaxMemory != Off && l.MaxMemory/framesPerMemory < l.MaxFrame {
		return fmt.Errorf("hsha: Limits.MaxMemory (%d) must be at least %d × MaxFrame (%d)",
			l.MaxMemory, framesPerMemory, l.MaxFrame)
	}
	return nil
}

func defaultMaxConns(cost int) int {
	return max(min(machine.SpareDescriptors(), memory.ConnsIn(machine.MemoryLimit(), cost)), 1)
}
