package main

import (
	"context"
	"os"
	"syscall"
)

// An upgrade is one attempt to start a successor. A nil one is none, and never finishes.
type upgrade struct {
	cancel context.CancelFunc
	done   chan struct{}
	pid    int
	err    error
}

func (p *program) beginUpgrade() *upgrade {
	ctx, cancel := context.WithCancel(context.Background())
	u := &upgrade{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(u.done)
		defer cancel()
		u.pid, u.err = p.lineage.Upgrade(ctx, p.sockets)
	}()
	return u
}

func (u *upgrade) finished() <-chan struct{} {
	if u == nil {
		return nil
	}
	return u.done
}

// abandon makes sure that a stop leaves no successor behind, however far that had got.
func (u *upgrade) abandon() {
	if u == nil {
		return
	}
	u.cancel()
	if <-u.done; u.err != nil {
		return
	}
	if successor, err := os.FindProcess(u.pid); err == nil { // still an unreaped child, so the pid is its own
		_ = successor.Signal(syscall.SIGTERM)
	}
}
