package session

import (
	"time"

	"github.com/hsha-go/hsha/internal/buffer"
)

// EventKind says what an [Event] reports.
type EventKind uint8

// The kinds of event, with the field that each one sets.
const (
	Nudge        EventKind = iota // asks only to be looked at
	JobDone                       // Job
	ReplyWritten                  // Reply and Data
	ReplyDone                     // Reply, and Data unless it is empty
	BodyRead                      // Reply
	Pushed                        // Data and Backlog
	CloseAsked
	AbortAsked   // Err
	HeartbeatSet // Interval
	DelayAsked   // Interval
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

// Apply takes in an event, in any state. The event's Job must not be used afterwards.
func (s *Session) Apply(event *Event, now Time) {
	switch event.Kind {
	case Nudge:
	case JobDone:
		s.complete(event.Job, now)
	case ReplyWritten:
		s.streamed(event.Reply, event.Data)
	case ReplyDone:
		s.finishDeferred(event.Reply, event.Data, now)
	case BodyRead:
		s.bodyRead(event.Reply.Body, now)
	case Pushed:
		s.push(event.Data, event.Backlog)
	case CloseAsked:
		s.Close(nil, now)
	case AbortAsked:
		s.Abort(event.Err)
	case HeartbeatSet:
		s.setHeartbeat(event.Interval, now)
	case DelayAsked:
		s.delay(event.Interval, now)
	}
}
