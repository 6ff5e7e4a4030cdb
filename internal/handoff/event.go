// Package handoff is all that a session and the workers have in common: jobs, deferred replies, streamed bodies, the
// count of pushes, and the events that tell a session of them. Workers cannot name a session, so the compiler keeps
// the two halves apart. Each type says which side may call what.
package handoff

import (
	"time"

	"github.com/hsha-go/hsha/internal/buffer"
)

// EventKind says what an [Event] reports.
type EventKind uint8

// The kinds of event, with the fields that each one sets.
const (
	Nudge          EventKind = iota // asks only to be looked at
	JobDone                         // Job
	ReplyMoved                      // Reply: it has written or read something, or is about to wait
	ReplyDone                       // Reply; Data unless it is empty; Err to close after it: ErrClose or the cause
	ReplyFailed                     // Reply and Err, for a Failure job to answer
	Pushed                          // Data and Backlog
	PushesAdmitted                  // Job
	CloseAsked                      //
	AbortAsked                      // Err
	HeartbeatSet                    // Interval
	DelayAsked                      // Interval; Never is a delay that lasts until DelayEnded
	DelayEnded
	OutputEnded
	Hijacked // Reply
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
