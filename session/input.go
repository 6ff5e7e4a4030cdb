package session

import (
	"cmp"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/buffer"
)

// largeFrame is the size from which a frame is read into its own buffer, which then goes to the worker uncopied.
const largeFrame = 32 << 10

// admission says which bytes may still become requests.
type admission uint8

const (
	admitAll     admission = iota
	admitKept              // those already read, and the rest of a body that has begun
	admitNothing           // none
)

// intake is the input that has not become requests yet.
type intake struct {
	kept      *buffer.Buffer // undecoded bytes, from keptAt on
	keptAt    int
	seen      int   // how many of them the decoder has found incomplete
	skip      int   // bytes still to discard of a skipped frame
	body      *Body // the one still arriving
	admits    admission
	reserve   reserveUse
	undecoded bool // kept may hold whole frames, which a limit kept from being decoded
	prepaid   bool // kept was charged before memory got tight
	skipsOn   bool // the decoder is skipping a frame of unknown size
	lastBody  bool // no request follows the body
	eof       bool
}

func (in *intake) keptBytes() []byte {
	if in.kept == nil {
		return nil
	}
	return in.kept.B[in.keptAt:]
}

func (in *intake) midFrame() bool { return in.kept != nil || in.skip > 0 || in.skipsOn }

func (in *intake) bodyStarves() bool { return in.body != nil && in.body.charged == 0 }

// takesInput is false once new bytes are discarded. That is for good, or a body could be left with a gap.
func (s *Session) takesInput() bool {
	w := s.work
	return w == nil || w.admits == admitAll || w.admits == admitKept && (w.body != nil || w.undecoded) && !w.eof
}

// ReadBuffer returns where the next read should go: shared, or the rest of a large frame's own buffer.
func (s *Session) ReadBuffer(shared []byte) []byte {
	if w := s.work; w != nil && len(w.keptBytes()) >= largeFrame && s.takesInput() {
		if spare := w.kept.B[len(w.kept.B):cap(w.kept.B)]; len(spare) > 0 {
			return spare[:min(len(spare), len(shared))]
		}
	}
	return shared
}

// Receive takes in bytes from the peer, which it may rewrite and does not keep. They may come after a pause.
func (s *Session) Receive(data []byte, now Time) {
	w := s.busy()
	s.active, w.timing.lastInput = now, now
	if !s.takesInput() {
		return
	}
	skipped := min(w.skip, len(data))
	w.skip -= skipped
	switch data = data[skipped:]; {
	case len(data) == 0:
		s.afterDecoding(w.skip == 0, now)
	case w.kept == nil:
		used, frameEnded := s.decode(data, now)
		s.keep(data[used:])
		s.afterDecoding(frameEnded, now)
	default:
		s.keep(data)
		if !w.undecoded {
			s.decodeKept(now)
		}
	}
}

// ReceiveEOF takes in the end of the peer's input.
func (s *Session) ReceiveEOF(now Time) {
	w := s.busy()
	w.eof = true
	switch {
	case s.state == Lingering:
		s.close()
	case w.admits == admitAll:
		s.Close(nil, now)
	case w.admits == admitKept && !w.undecoded:
		s.decodeKept(now)
	}
}

func (s *Session) keep(data []byte) {
	w := s.work
	if len(data) == 0 || w.admits == admitNothing {
		return
	}
	if w.kept == nil || cap(w.kept.B)-len(w.kept.B) < len(data) {
		old := w.keptBytes()
		grown := buffer.Get(s.keptCapacity(len(old), len(data)))
		grown.B = append(grown.B, old...)
		s.dropKept()
		w.kept, w.prepaid = grown, !s.env.Account.tight()
		s.env.Account.add(grown.Cap(), 0)
	}
	w.kept.B = append(w.kept.B, data...)
}

// keptCapacity follows the bytes received, never a length that the peer declares.
func (s *Session) keptCapacity(old, added int) int {
	size := old + added
	if cmp.Or(old, added) < largeFrame || s.work.undecoded || s.env.Account.tight() {
		return size + old/4
	}
	largest := s.env.MaxFrame + codec.MaxOverhead
	if 5*size >= largest {
		return max(largest, size)
	}
	return 4 * size
}

func (s *Session) dropKept() {
	s.takeKept().Release()
}

func (s *Session) takeKept() *buffer.Buffer {
	w := s.work
	kept := w.kept
	s.env.Account.add(-kept.Cap(), 0)
	w.kept, w.keptAt = nil, 0
	return kept
}

func (s *Session) decodeKept(now Time) {
	w := s.work
	data := w.keptBytes()
	used, frameEnded := s.decode(data, now)
	switch {
	case w.kept == nil: // a batch took the buffer, or input ended
		s.keep(data[used:])
	case used == len(data):
		s.dropKept()
	default:
		w.keptAt += used
	}
	s.afterDecoding(frameEnded, now)
}

// resumeDecoding goes on where a limit stopped it.
func (s *Session) resumeDecoding(now Time) {
	if w := s.work; w.undecoded && s.mayDecode() {
		s.decodeKept(now)
	}
}

func (s *Session) mayDecode() bool {
	return s.work.requestBytes < s.pendingLimit() || s.work.bodyStarves()
}

func (s *Session) afterDecoding(frameEnded bool, now Time) {
	w := s.work
	if frameEnded && w.reserve == reserveReading {
		w.reserve = reserveWorking
	}
	s.timeFrame(frameEnded, now)
	switch {
	case w.admits != admitKept || w.undecoded:
	case w.body != nil && w.body.dropped:
		s.endInput(nil)
	case w.eof && (w.kept != nil || w.body != nil):
		s.failInput(codec.ErrTruncated, 0, now)
	case w.body == nil:
		s.endInput(nil) // a half-read frame gets no reply
	}
}

// failInput answers err after the earlier requests, or gives it to the body's reader, and then closes.
func (s *Session) failInput(err error, tag codec.Tag, now Time) {
	if s.work.body == nil {
		s.queueFailure(err, tag, now)
	}
	s.endInput(err)
}

func (s *Session) endInput(cause error) {
	w := s.work
	s.startDraining(cause)
	if w.body != nil {
		w.body.end(cause)
		w.body = nil
	}
	s.dropKept()
	w.admits, w.undecoded, w.skip, w.skipsOn, w.timing.frameDue = admitNothing, false, 0, false, 0
}
