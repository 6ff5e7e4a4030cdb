package session

import (
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/mono"
)

// Apply takes in an event, in any phase, and reports whether that may have woken a goroutine.
// The Job of a JobDone must not be used afterwards.
func (s *Session) Apply(event *handoff.Event, now mono.Time) (woke bool) {
	switch event.Kind {
	case handoff.Nudge:
	case handoff.JobDone:
		s.complete(s.work.schedule.find(event.Job), now)
	case handoff.ReplyMoved:
		s.streamed(event.Reply, now)
		return true
	case handoff.ReplyDone, handoff.ReplyFailed:
		s.finishDeferred(event, now)
	case handoff.Pushed:
		if s.phase >= Lingering || s.busy().output.final {
			event.Backlog.Release(event.Data, s.env.Account.Budget)
		} else {
			s.work.output.push(event.Data, event.Backlog)
		}
	case handoff.PushesAdmitted:
		s.admitPushes(s.work.schedule.find(event.Job))
	case handoff.OutputEnded:
		s.busy().output.ended = true
	case handoff.Hijacked:
		s.hijack(event.Reply, now)
	case handoff.CloseAsked:
		s.Close(nil, now)
	case handoff.AbortAsked:
		s.Abort(event.Err)
	case handoff.HeartbeatSet:
		s.setHeartbeat(event.Interval, now)
	case handoff.DelayAsked, handoff.DelayEnded:
		if s.phase <= Answering && !s.busy().ending.stopping() {
			s.work.schedule.delay.apply(event, now)
		}
	}
	return false
}
