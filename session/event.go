package session

import (
	"time"

	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/mono"
)

// EventKind says what an [Event] reports.
type EventKind uint8

// The kinds of event, with the fields that each one sets.
const (
	Nudge          EventKind = iota // asks only to be looked at
	JobDone                         // Job
	replyMoved                      // Reply: it has written or read something, or is about to wait
	ReplyDone                       // Reply; Data unless it is empty; Err to close after it: ErrClose or the cause
	ReplyFailed                     // Reply and Err, for a Failure job to answer
	Pushed                          // Data and Backlog
	pushesAdmitted                  // Job
	CloseAsked                      //
	AbortAsked                      // Err
	HeartbeatSet                    // Interval
	DelayAsked                      // Interval; Never is a delay that lasts until DelayEnded
	DelayEnded
	OutputEnded
	hijacked // Reply
)

// An Event is news from another goroutine.
type Event struct {
	Kind     EventKind
	Job      *Job
	Reply    *Deferred
	Data     *buffer.Buffer
	Backlog  *Backlog
	Err      error
	Interval time.Duration
}

// Apply takes in an event, in any phase, and reports whether that may have woken a goroutine.
// The Job of a JobDone must not be used afterwards.
func (s *Session) Apply(event *Event, now mono.Time) (woke bool) {
	switch event.Kind {
	case Nudge:
	case JobDone:
		s.complete(event.Job, now)
	case replyMoved:
		s.streamed(event.Reply, now)
		return true
	case ReplyDone, ReplyFailed:
		s.finishDeferred(event, now)
	case Pushed:
		if s.phase >= Lingering || s.busy().output.final {
			event.Backlog.Release(event.Data, s.env.Account.Budget)
		} else {
			s.work.output.push(event.Data, event.Backlog)
		}
	case pushesAdmitted:
		s.admitPushes(event.Job)
	case OutputEnded:
		s.busy().output.ended = true
	case hijacked:
		s.hijack(event.Reply, now)
	case CloseAsked:
		s.Close(nil, now)
	case AbortAsked:
		s.Abort(event.Err)
	case HeartbeatSet:
		s.setHeartbeat(event.Interval, now)
	case DelayAsked, DelayEnded:
		if s.phase <= Answering && !s.busy().ending.stopping() {
			s.work.schedule.delay.apply(event, now)
		}
	}
	return false
}
