package session

import (
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/guard"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

func plainEnv() *Env {
	return &Env{
		Config: handoff.Config{
			Codec: codec.Lines(), MaxFrame: 100, MaxPending: 1 << 20, Parallel: 1,
			MaxQueueWait: mono.Never, RequestTimeout: mono.Never,
			IdleTimeout: mono.Never, ReadTimeout: mono.Never, WriteTimeout: mono.Never,
		},
		Account: &memory.Account{Budget: memory.NewBudget(1 << 20)}, Guard: new(guard.Guard),
	}
}

func TestALingerThatTheKernelGivesUpOnHasDroppedItsOutput(t *testing.T) {
	var s Session
	s.Init(plainEnv(), 1, mono.Never)
	s.Open(1)
	s.Stop(2, 0)
	s.Tick(time.Second, Queues{Undelivered: 100})
	s.Settle(time.Second, false, 1)
	s.Tick(time.Minute, Queues{Undelivered: 100})
	s.Abort(syscall.ETIMEDOUT)
	if ending := s.Ending(); !ending.Dropped || !errors.Is(ending.Cause, syscall.ETIMEDOUT) {
		t.Errorf("got %+v", ending)
	}
}

func TestAStopReadsANewConnectionsRequestHoweverLateItLooks(t *testing.T) {
	for _, handshake := range []bool{false, true} {
		var s Session
		s.Init(plainEnv(), 1, mono.Never)
		if s.Stop(2, 0); handshake {
			s.Withhold(0, 3)
		}
		s.Open(3)
		const request, late = "first\n", time.Hour
		s.Tick(late, Queues{Unread: len(request)})
		if s.Receive([]byte(request), late); s.Load().Requests != 1 {
			t.Errorf("with a handshake: %v: the request was discarded in phase %d", handshake, s.Phase())
		}
		if s.Tick(late+time.Second, Queues{Unread: len(request)}); s.Phase() == Open {
			t.Error("the stop chases further requests")
		}
	}
}
