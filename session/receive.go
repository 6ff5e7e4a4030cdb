package session

import (
	"io"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

// takesInput is false once new bytes are discarded. That is for good, or a body could be left with a gap.
func (s *Session) takesInput() bool {
	w := s.work
	return s.phase <= Open || s.phase == Finishing && (w.input.body != nil || w.input.undecoded) && !w.input.eof
}

// ReadRoom is how many bytes the next read may take. It is 0 when reading must pause, or input has ended.
func (s *Session) ReadRoom() int {
	if s.work == nil {
		return min(readSize(s.env, 0), s.env.frameShare(s.share()))
	}
	room, _ := s.room()
	return room
}

// share never shuts out a back end's answers, which let handlers finish and free what they hold.
func (s *Session) share() int {
	if s.env.Duplex && !s.env.HalfOpen {
		return max(s.env.Account.Share(), handoff.MaxRead)
	}
	return s.env.Account.Share()
}

// owed is the memory of the replies that count against more requests.
func (s *Session) owed() int {
	if s.env.Duplex {
		return 0
	}
	return s.work.output.bytes
}

func (s *Session) room() (int, memory.Want) {
	w, share := s.work, s.share()
	// Requests that would only wait, for the handler or for the peer to take replies, can do so in the kernel.
	if w.input.body == nil && (w.writing.blocked || !w.queue.empty() || len(w.schedule.running) > 0) {
		share = s.env.frameShare(share)
	}
	in, limit := &w.input, s.env.pendingLimit(share)
	finishingOnlyFrame := w.queue.bytes == 0 && in.midFrame()
	switch {
	case in.eof || s.phase == Closed:
		return 0, memory.WantNothing
	case !s.takesInput(): // to discard, so that a peer that is still sending gets to read our replies
		return handoff.MaxRead, memory.WantNothing
	case in.undecoded && in.kept != nil || w.queue.bytes+s.owed() >= limit && !finishingOnlyFrame && !in.bodyStarves():
		if limit < s.env.MaxPending {
			return 0, memory.WantEase
		}
		return 0, memory.WantNothing
	}
	room, want := in.room(share)
	if want == memory.WantFrame && w.writing.blocked && !s.env.Duplex { // it would sit on the frame until its peer reads
		want = memory.WantEase
	}
	return room, want
}

// ReadBuffer returns where the next read should go: shared, or the rest of a large frame's own buffer.
func (s *Session) ReadBuffer(shared []byte) []byte {
	if w := s.work; w != nil && len(w.input.bytes()) >= handoff.LargeFrame && s.takesInput() {
		kept := w.input.kept.B
		if spare := kept[len(kept):cap(kept)]; len(spare) > 0 {
			return spare[:min(len(spare), len(shared))]
		}
	}
	return shared
}

// Receive takes in bytes from the peer, which it may rewrite and does not keep. They may come after a pause.
func (s *Session) Receive(data []byte, now mono.Time) {
	w := s.busy()
	in := &w.input
	s.active, s.heard = now, true
	w.reading.received(len(data), now)
	if !s.takesInput() {
		return
	}
	if in.kept != nil || in.body != nil {
		w.reading.extend(len(data), s.env.ReadTimeout, now)
	}
	skipped := min(in.skip, len(data))
	in.skip -= skipped
	switch data = data[skipped:]; {
	case len(data) == 0:
		s.reviewInput(skipped > 0 && in.skip == 0, now)
	case in.kept == nil && !in.undecoded:
		s.decode(data, now)
	default:
		if in.keep(data); !in.undecoded {
			s.decode(in.bytes(), now)
		}
	}
}

// Withhold takes in that bytes have arrived, and that a layer now holds so many which it cannot pass on yet.
func (s *Session) Withhold(bytes int, now mono.Time) {
	w := s.busy()
	s.active, s.heard = now, true
	w.reading.received(max(bytes-w.input.withheld, 0), now)
	if s.takesInput() && bytes != w.input.withheld {
		w.input.withheld = bytes
		w.input.recharge()
		s.reviewInput(false, now)
	}
}

// ReceiveEOF takes in the end of the peer's input. It is cut if the peer may have had more to send.
func (s *Session) ReceiveEOF(cut bool, now mono.Time) {
	w := s.busy()
	if !w.input.eof {
		w.input.eof, w.input.cut = true, cut || w.input.cut || w.output.discarding
	}
	w.deferrals.watchExpiry(now)
	switch {
	case s.phase == Lingering:
		w.writing.sampleDue = min(w.writing.sampleDue, now) // a sample that is late must know it
	case s.env.HalfOpen && w.input.cut:
		s.Abort(codec.ErrTruncated)
	case s.phase <= Open:
		if s.Close(nil, now); s.env.HalfOpen {
			w.schedule.hooks |= handoff.DrainHook
		}
	case s.phase == Finishing && !w.input.undecoded:
		s.decode(w.input.bytes(), now)
	}
}

// decode turns the frames at the start of data into waiting requests, and keeps the rest.
func (s *Session) decode(data []byte, now mono.Time) {
	w, sc := s.work, &s.env.scan
	sc.env, sc.in, sc.queue, sc.decoder, sc.now = s.env, &w.input, &w.queue, s.env.Codec, now
	sc.data, sc.from, sc.at, sc.unfinished, sc.over, sc.cause = data, 0, 0, 0, false, nil
	sc.view = codec.Input{Seen: w.input.seen, Max: s.env.MaxFrame, EOF: w.input.eof, Cut: w.input.cut, Mark: s.mark}
	if s.extras != nil && s.extras.decoder != nil {
		sc.decoder = s.extras.decoder
	} else if _, stateful := s.env.Codec.(codec.Stateful); stateful {
		sc.decoder = nil
	}
	w.input.undecoded, sc.aside = false, false
	defer s.endScan(sc.decoder == nil) // even if the decoder ends the goroutine
	s.env.Guard.Run(sc)
}

func (s *Session) endScan(newDecoder bool) {
	in, sc := &s.work.input, &s.env.scan
	data := sc.data
	s.mark, in.seen, sc.data, sc.view.Data = sc.view.Mark, sc.view.Seen, nil, nil
	if newDecoder {
		s.withExtras().decoder = sc.decoder
	}
	if sc.over {
		s.EndInput(sc.cause)
		return
	}
	if beat := s.beat(); sc.aside && beat != nil {
		beat.renew(sc.now)
	}
	frameEnded := sc.at > sc.unfinished
	in.skipsOn = in.skipsOn && (sc.unfinished > 0 || !frameEnded)
	in.consume(data, sc.at)
	s.reviewInput(frameEnded, sc.now)
}

func (s *Session) withExtras() *extras {
	if s.extras == nil {
		s.extras = new(extras)
	}
	return s.extras
}

// resumeDecoding goes on where a limit stopped it.
func (s *Session) resumeDecoding(now mono.Time) {
	w := s.work
	if w.input.pivot == mayPivot && w.queue.empty() && len(w.schedule.running) == 0 &&
		w.schedule.hooks&handoff.OpenHook == 0 {
		if w.input.pivot = noPivot; w.input.last {
			s.EndInput(nil)
		}
	}
	if w.input.pivot >= mayPivot {
		return
	}
	if w.input.undecoded && (w.queue.bytes < s.env.pendingLimit(s.env.Account.Share()) || w.input.bodyStarves()) {
		s.decode(w.input.bytes(), now)
	} else if w.input.body != nil {
		s.reviewInput(false, now) // its reader may have gone
	}
}

// reviewInput times the frame that is arriving, and ends the input of a closing session that needs no more.
func (s *Session) reviewInput(frameEnded bool, now mono.Time) {
	w := s.work
	in := &w.input
	if s.phase == Opening {
		return
	}
	if frameEnded {
		in.endGrant()
		if beat := s.beat(); beat != nil {
			beat.renew(now)
		}
	}
	if frameEnded || !in.awaitsPeer() {
		w.reading.frameDue = 0
	}
	s.awaitPeer(now)
	switch {
	case s.phase != Finishing || in.undecoded:
	case in.body != nil && in.body.Abandoned():
		s.EndInput(nil)
	case in.eof && in.raw && !in.cut:
		in.body.End(io.EOF)
		s.EndInput(nil)
	case in.eof && (in.kept != nil || in.body != nil):
		if in.body == nil {
			w.queue.addFailure(codec.ErrTruncated, 0, now)
		}
		s.EndInput(codec.ErrTruncated)
	case in.body == nil:
		s.EndInput(nil) // a half-read frame gets no reply
	}
}
