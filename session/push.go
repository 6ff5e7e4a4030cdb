package session

import (
	"sync/atomic"

	"github.com/hsha-go/hsha/internal/buffer"
)

// pushOverhead is charged per receiver of a push, for its place in line.
const pushOverhead = 32

// A Backlog counts the pushed bytes that one peer has not been sent, those still on their way to its session
// included. Any goroutine may use it.
type Backlog struct{ bytes atomic.Int64 }

// Admit counts one more holder of a message made by [Budget.Share], which the caller then posts as a Pushed event.
// It reports false if the peer is too far behind already.
func (b *Backlog) Admit(message *buffer.Buffer, limit int, budget *Budget) bool {
	if budget.Exhausted() {
		limit = min(limit, allowance)
	}
	if b.bytes.Load() >= int64(limit) {
		return false
	}
	b.bytes.Add(int64(len(message.B) + pushOverhead))
	message.Holders.Add(1)
	return true
}

// Bytes is the backlog now.
func (b *Backlog) Bytes() int { return int(b.bytes.Load()) }

// Share charges a framed, non-empty message once, however many peers it goes to. The caller is its first holder.
func (b *Budget) Share(message *buffer.Buffer) {
	message.Holders.Store(1)
	b.AddOutput(message.Cap())
}

// Unshare ends one holder's use of a message.
func (b *Budget) Unshare(message *buffer.Buffer) {
	if message.Holders.Add(-1) == 0 {
		b.AddOutput(-message.Cap())
		message.Release()
	}
}

// TakesPushes is false once only pushes could keep a closing session open, or would follow its last word.
func (s *Session) TakesPushes() bool {
	return s.state == Open || s.state == Draining && !s.work.lastWordSaid && s.work.hasRequests()
}

// push places a message after the replies of every job handed out so far.
func (s *Session) push(message *buffer.Buffer, backlog *Backlog) {
	if s.state >= Lingering {
		s.env.Account.Budget.Unshare(message)
		return
	}
	w := s.busy()
	last := w.replies.tail
	if last == nil || last.backlog == nil {
		if last = &w.pushes; last.listed {
			last = new(reply)
		}
		*last = reply{backlog: backlog, finished: true}
		w.replies.insert(last, nil)
	}
	last.addChunk(message)
	w.outputBytes += len(message.B)
	s.holdOutput(pushOverhead)
}

func (s *Session) releasePush(message *buffer.Buffer, backlog *Backlog) {
	s.work.outputBytes -= len(message.B)
	s.holdOutput(-pushOverhead)
	backlog.bytes.Add(-int64(len(message.B) + pushOverhead))
	s.env.Account.Budget.Unshare(message)
}
