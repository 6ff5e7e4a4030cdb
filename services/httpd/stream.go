package httpd

import (
	"context"
	"sync"
	"time"

	"github.com/hsha-go/hsha"
)

// A stream is what an exchange needs to read or send before its handler returns. Any goroutine may use it, since one
// may set a deadline to interrupt another's Write.
type stream struct {
	mu            sync.Mutex
	reply         *hsha.Reply // nil until it is opened, so that a deadline alone defers nothing
	writeDeadline time.Time
	taken         *hijackedConn // set by Hijack, and for the handler's goroutine alone
	ending        *time.Timer   // of the request's context
}

func (s *stream) open(job context.Context) *hsha.Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reply == nil {
		s.reply = hsha.Defer(job)
		s.reply.SetWriteDeadline(s.writeDeadline)
	}
	return s.reply
}

// opened returns nil if s is nil or has not been opened.
func (s *stream) opened() *hsha.Reply {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reply
}

func (s *stream) setWriteDeadline(deadline time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writeDeadline = deadline; s.reply != nil {
		s.reply.SetWriteDeadline(deadline)
	}
}

// endAt has the context end at the deadline, in place of an earlier one. The zero time is none.
func (s *stream) endAt(deadline time.Time, ctx *requestContext) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ending != nil {
		s.ending.Stop()
	}
	if s.ending = nil; !deadline.IsZero() {
		s.ending = time.AfterFunc(time.Until(deadline), ctx.end)
	}
}

// overdue reports whether the write deadline has passed. A nil stream has none.
func (s *stream) overdue() bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.writeDeadline.IsZero() && time.Until(s.writeDeadline) <= 0
}
