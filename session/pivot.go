package session

import (
	"errors"
	"io"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/mono"
)

var errReadAhead = errors.New("requests were decoded behind one that changed the protocol: mark it with codec.Pivot")

// A pivot is a pause in decoding at a request's boundary, where the protocol may change.
type pivot uint8

const (
	noPivot    pivot = iota
	pivotAhead       // at the end of the body that is arriving
	mayPivot         // until the request's handler has returned
	pivoting         // until Switch
)

// Suspend is for a running handler that changes the protocol: nothing behind its request is decoded or run.
// What has been read behind it is for the new protocol, unless it is to be discarded.
func (s *Session) Suspend(discard bool) {
	w := s.busy()
	if job := w.schedule.splittable; job != nil {
		w.schedule.cut(job.Recall(), &w.queue)
	}
	decoded, handlers := !w.queue.empty(), 0
	for _, job := range w.schedule.running {
		if !job.Repeat { // the failure of an earlier request may be answered at any time
			handlers++
		}
	}
	switch w.queue.drop(); {
	case w.input.body != nil || handlers > 1:
		s.Abort(errReadAhead)
	case decoded && !discard:
		s.EndInput(errReadAhead) // the replies up to this request's are still owed
	case discard:
		w.input.stop(nil)
	}
	if s.phase <= Finishing {
		w.input.pivot, w.input.undecoded, w.input.last, w.reading.frameDue = pivoting, true, false, 0
	}
}

// Suspended reports whether the old protocol's requests are all answered, and with flushed also written, so that it is
// time for Switch. It never is if the session has closed meanwhile.
func (s *Session) Suspended(flushed bool) bool {
	w := s.work
	return s.phase <= Finishing && len(w.schedule.running) == 0 && len(w.deferrals.open) == 0 &&
		(!flushed || w.output.empty() || w.output.discarding)
}

// Switch goes on under another Env, with its open hook if that is new. With take, it returns the bytes that have
// arrived meanwhile instead of decoding them.
func (s *Session) Switch(env *Env, take bool) (arrived *buffer.Buffer) {
	w := s.work
	if env != s.env {
		s.hooked |= s.env.Hooks & handoff.CloseHook
		w.schedule.hooks = env.Hooks & handoff.OpenHook
		if w.ending.stopping() && !env.Duplex || env.HalfOpen && w.input.eof {
			w.schedule.hooks |= env.Hooks & handoff.DrainHook
		}
		if env.Duplex {
			w.ending.stop = stop{}
		}
		s.env.works.put(env.works.get()) // in exchange for this one, or each switch would allocate another
		s.env, w.input.env, w.queue.env, w.output.env, s.history = env, env, env, env, history{}
	}
	if s.mark, w.input.seen, w.input.pivot = 0, 0, noPivot; s.extras != nil {
		s.extras.decoder = nil
	}
	if take && w.input.kept != nil {
		arrived = buffer.Copy(w.input.bytes())
		w.input.take().Release()
	}
	if env.HalfOpen && w.input.cut {
		s.Abort(codec.ErrTruncated)
	}
	return arrived
}

func (s *Session) hijack(d *handoff.Deferred, now mono.Time) {
	record := s.recordOf(d)
	if record == nil {
		return // Done has overtaken the news
	}
	record.raw = true
	s.streamed(d, now)
	in, out, body := &s.work.input, &s.work.output, d.Body()
	if in.body == body {
		in.body = nil // its rest is no obstacle
	}
	if s.Suspend(false); s.phase > Finishing {
		if s.work.ending.cause == nil && in.eof && !in.cut && !out.sealed { // an earlier reply's close drops input
			body.End(io.EOF)
		}
		body.End(s.work.ending.cause)
		return
	}
	// A push would land in the hijacker's stream, or wait behind it for good.
	out.sealed, out.final = true, true
	out.discardAfter(&record.place, func(p *place) bool { return p.pushes })
	out.putLast(&record.place)
	in.body, in.raw, in.pivot, in.seen, s.withExtras().decoder = body, true, noPivot, 0, rawBody{}
}

// Hijacked reports whether the input belongs to one request.
func (s *Session) Hijacked() bool { return s.work != nil && s.work.input.raw }

type rawBody struct{}

func (rawBody) Decode(in *codec.Input) (codec.Frame, error) {
	size := min(len(in.Data), in.Max)
	return codec.Frame{End: size, Size: size, Flags: codec.More}, nil
}
