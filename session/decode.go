package session

import (
	"fmt"
	"io"

	"github.com/hsha-go/hsha/codec"
)

// scan is one pass of the decoder over some bytes. It lives in the Env, so that passing it costs no allocation.
type scan struct {
	input codec.Input
	data  []byte
	from  int // where the gathered requests begin
	at    int // where the next frame begins
	// gathered is the requests that are not in a batch yet, with offsets counted from `from`.
	gathered []Request
	// unfinished is how many of the bytes used belong to a skipped frame that goes on.
	unfinished int
	kept       bool // data lies in the session's kept buffer
}

// decode turns the frames at the start of data into waiting requests, and returns how many bytes it used.
func (s *Session) decode(data []byte, now Time) (used int, frameEnded bool) {
	w, sc := s.work, &s.env.scan
	sc.data, sc.from, sc.at, sc.unfinished, sc.kept = data, 0, 0, 0, w.kept != nil
	sc.input = codec.Input{Seen: w.seen, Max: s.env.MaxFrame, EOF: w.eof, Cut: w.eof && w.cause != nil, Mark: s.mark}
	w.undecoded = false
	s.guarded(now, func() { s.scanFrames(now) })
	s.mark, w.seen = sc.input.Mark, sc.input.Seen
	sc.data, sc.input.Data = nil, nil
	frameEnded = sc.at > sc.unfinished
	if beat := s.beat(); beat != nil && frameEnded {
		beat.renew(now)
	}
	w.skipsOn = w.skipsOn && (sc.unfinished > 0 || !frameEnded)
	return sc.at, frameEnded
}

// guarded runs the user's decoder. If that does not return, only this session fails.
func (s *Session) guarded(now Time, run func()) {
	returned := false
	defer func() {
		if !returned {
			err := NewPanicError(recover())
			s.env.OnPanic(err)
			s.busy()
			s.queueGathered(now)
			s.failInput(err, 0, now)
		}
	}()
	run()
	returned = true
}

func (s *Session) scanFrames(now Time) {
	w, sc := s.work, &s.env.scan
	var decoder codec.Decoder = s.env.Codec
	if s.extras != nil && s.extras.decoder != nil {
		decoder = s.extras.decoder
	}
	most := min(max(s.pendingLimit()/(2*requestSize), 16), maxBatch)
	for sc.at < len(sc.data) && w.admits != admitNothing {
		sc.input.Data = sc.data[sc.at:]
		frame, err := decoder.Decode(&sc.input)
		if frame.Size == 0 && err == nil {
			s.queueGathered(now)
			s.awaitRest(now)
			break
		}
		sc.input.Seen = 0
		if err == nil && frame.Flags&^codec.Exclusive == 0 && w.body == nil && sc.fits(&frame) {
			if sc.gather(&frame) < most {
				continue
			}
			s.queueGathered(now)
		} else {
			s.takeSpecial(frame, err, now)
		}
		if sc.at < len(sc.data) && w.admits != admitNothing && !s.mayDecode() {
			w.undecoded = true
			break
		}
	}
	s.queueGathered(now)
}

// fits and gather take a pointer because each copy of a Frame stalls on its narrow fields.
func (sc *scan) fits(frame *codec.Frame) bool {
	return uint(frame.Start) <= uint(frame.End) && uint(frame.End) <= uint(frame.Size) &&
		uint(frame.Size) <= uint(len(sc.input.Data)) && frame.End-frame.Start <= sc.input.Max+codec.MaxOverhead
}

// gather adds an ordinary request and returns how many there are.
func (sc *scan) gather(frame *codec.Frame) int {
	if len(sc.gathered) == 0 {
		sc.from = sc.at
	}
	offset := sc.at - sc.from
	sc.gathered = append(sc.gathered, Request{
		start: uint32(offset + frame.Start), end: uint32(offset + frame.End),
		Tag: frame.Tag, exclusive: frame.Flags&codec.Exclusive != 0,
	})
	sc.at += frame.Size
	return len(sc.gathered)
}

func (s *Session) awaitRest(now Time) {
	in := &s.env.scan.input
	in.Seen = len(in.Data)
	if in.Seen >= in.Max+codec.MaxOverhead {
		s.failInput(codec.ErrFrameTooLarge, 0, now)
	}
}

// takeSpecial handles every frame but an ordinary request.
func (s *Session) takeSpecial(frame codec.Frame, err error, now Time) {
	w, sc := s.work, &s.env.scan
	if err == nil && frame.Flags&codec.Skip != 0 && frame.Size > 0 {
		s.skipFrame(frame)
		return
	}
	s.queueGathered(now)
	if err == nil && !sc.fits(&frame) {
		err = fmt.Errorf("codec returned %+v for %d bytes of input", frame, len(sc.input.Data))
		frame.Size = 0
	}
	switch {
	case err != nil && (frame.Size <= 0 || w.body != nil):
		s.failInput(err, frame.Tag, now)
		return
	case err != nil:
		s.queueFailure(err, frame.Tag, now)
		s.skipFrame(frame)
		frame.Flags &^= codec.More
	case w.body != nil:
		s.holdRequests(w.body.add(sc.input.Data[frame.Start:frame.End]))
		sc.at += frame.Size
	default:
		sc.gather(&frame)
		if frame.Flags&codec.More != 0 {
			w.body = newBody()
		}
		s.queueGatheredWith(w.body, now)
	}
	w.lastBody = w.lastBody || frame.Flags&codec.Last != 0
	if frame.Flags&codec.More == 0 {
		s.endRequest()
	}
}

func (s *Session) endRequest() {
	w := s.work
	if w.body != nil {
		w.body.end(io.EOF)
		w.body = nil
	}
	if w.lastBody {
		s.endInput(nil)
	}
}

func (s *Session) skipFrame(frame codec.Frame) {
	sc, size := &s.env.scan, frame.Size
	here := min(size, len(sc.data)-sc.at)
	sc.at += here
	s.work.skip, s.work.skipsOn = size-here, frame.Flags&codec.More != 0
	if s.work.skip > 0 || s.work.skipsOn {
		sc.unfinished += here
	}
}
