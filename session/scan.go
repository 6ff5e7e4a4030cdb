package session

import (
	"fmt"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/mono"
)

// A scan is one pass of the decoder over some bytes, which moves their frames from an input to a requestQueue.
// It lives in the Env, so that making one costs no allocation.
type scan struct {
	env     *Env
	in      *input
	queue   *requestQueue
	decoder codec.Decoder // nil until a Stateful codec has made it
	now     mono.Time

	view codec.Input
	data []byte
	from int // where the gathered requests begin
	at   int // where the next frame begins
	// gathered is the requests that are not in a batch yet, with offsets counted from `from`.
	gathered []handoff.Request
	// unfinished is how many of the bytes used belong to a skipped frame that goes on.
	unfinished int
	aside      bool // a request was found inside a frame that goes on

	over  bool  // no more input is to be decoded
	cause error // why, unless it is the codec's wish
}

// Run calls the user's decoder. If that does not return, only this session fails.
func (sc *scan) Run() {
	returned := false
	defer func() {
		if !returned {
			err := fault.NewPanicError(recover())
			sc.env.OnPanic(err)
			sc.fail(err, 0)
		}
	}()
	if sc.decoder == nil {
		sc.decoder = sc.env.Codec.(codec.Stateful).NewDecoder()
	}
	sc.frames()
	returned = true
}

func (sc *scan) frames() {
	in, decoder := sc.in, sc.decoder
	limit := sc.env.pendingLimit(sc.env.Account.Share())
	most := min(max(limit/(2*requestSize), 16), maxBatch)
	for sc.at < len(sc.data) && !sc.over && !in.undecoded {
		sc.view.Data = sc.data[sc.at:]
		frame, err := decoder.Decode(&sc.view)
		if frame.Size == 0 && err == nil && frame.Flags&codec.Aside == 0 {
			if frame.Flags&codec.Shrink != 0 {
				sc.view.Data = sc.data[sc.at:len(sc.data):len(sc.data)][:frame.End]
				sc.data = sc.data[:sc.at+frame.End]
			}
			if sc.view.Seen = len(sc.view.Data); sc.view.Seen >= sc.view.Max+codec.MaxOverhead {
				sc.fail(codec.ErrFrameTooLarge, 0)
			}
			break
		}
		sc.view.Seen = 0
		if err == nil && frame.Flags&^codec.Exclusive == 0 && in.body == nil && sc.fits(&frame) {
			if sc.gather(&frame) < most {
				continue
			}
			sc.flush(nil)
		} else {
			sc.special(frame, err)
		}
		if sc.at < len(sc.data) && !sc.over && sc.queue.bytes >= limit && !in.bodyStarves() {
			in.undecoded = true
			break
		}
	}
	sc.flush(nil)
}

// fits and gather take a pointer because each copy of a Frame stalls on its narrow fields.
func (sc *scan) fits(frame *codec.Frame) bool {
	return uint(frame.Start) <= uint(frame.End) && uint(frame.End) <= uint(frame.Size) &&
		uint(frame.Size) <= uint(len(sc.view.Data)) && frame.End-frame.Start <= sc.view.Max+codec.MaxOverhead
}

// gather adds an ordinary request and returns how many there are.
func (sc *scan) gather(frame *codec.Frame) int {
	if len(sc.gathered) == 0 {
		sc.from = sc.at
	}
	offset := sc.at - sc.from
	sc.gathered = append(sc.gathered, handoff.Request{
		Start: uint32(offset + frame.Start), End: uint32(offset + frame.End),
		Tag: frame.Tag, Exclusive: frame.Flags&(codec.Exclusive|codec.Pivot) != 0,
	})
	sc.at += frame.Size
	return len(sc.gathered)
}

// flush queues the gathered requests.
func (sc *scan) flush(body *handoff.Body) {
	requests := sc.gathered
	if len(requests) == 0 {
		return
	}
	sc.gathered = requests[:0]
	data := sc.data[sc.from:][:requests[len(requests)-1].End]
	var holder *buffer.Buffer
	if len(data) >= handoff.LargeFrame && sc.in.kept != nil {
		holder = sc.in.take()
	}
	sc.queue.add(requests, data, holder, body, sc.now)
}

// special handles every frame but an ordinary request.
func (sc *scan) special(frame codec.Frame, err error) {
	in := sc.in
	if err == nil && frame.Flags&codec.Skip != 0 && frame.Size > 0 {
		sc.skip(frame)
		return
	}
	sc.flush(nil)
	if err == nil && frame.Flags == codec.Aside && in.body == nil {
		payload := sc.view.Data[:frame.End:len(sc.view.Data)][frame.Start:]
		sc.queue.add([]handoff.Request{{End: uint32(len(payload)), Tag: frame.Tag}}, payload, nil, nil, sc.now)
		sc.aside = true
		return
	}
	if err == nil && !sc.fits(&frame) {
		err = fmt.Errorf("codec returned %+v for %d bytes of input", frame, len(sc.view.Data))
		frame.Size = 0
	}
	switch {
	case err != nil && (frame.Size <= 0 || in.body != nil):
		sc.fail(err, frame.Tag)
		return
	case err != nil:
		sc.queue.addFailure(err, frame.Tag, sc.now)
		sc.skip(frame)
		frame.Flags &^= codec.More
	case in.body != nil:
		sc.queue.charge(in.body.Add(sc.view.Data[frame.Start:frame.End]))
		sc.at += frame.Size
	default:
		sc.gather(&frame)
		if frame.Flags&codec.More != 0 {
			in.body = handoff.NewBody()
		}
		if frame.Flags&codec.Pivot != 0 {
			in.pivot = pivotAhead
		}
		sc.flush(in.body)
	}
	if in.last = in.last || frame.Flags&codec.Last != 0; frame.Flags&codec.More != 0 {
		return
	}
	if in.body != nil {
		in.body.Complete()
	}
	if in.body = nil; in.pivot == pivotAhead {
		in.pivot, in.undecoded = mayPivot, true
	} else {
		sc.over = in.last
	}
}

func (sc *scan) skip(frame codec.Frame) {
	here := min(frame.Size, len(sc.data)-sc.at)
	sc.at += here
	sc.in.skip, sc.in.skipsOn = frame.Size-here, frame.Flags&codec.More != 0
	if sc.in.skip > 0 || sc.in.skipsOn {
		sc.unfinished += here
	}
}

// fail answers err after the earlier requests, unless a body's reader is to get it, and ends the input.
func (sc *scan) fail(err error, tag codec.Tag) {
	if sc.flush(nil); sc.in.body == nil {
		sc.queue.addFailure(err, tag, sc.now)
	}
	sc.over, sc.cause = true, err
}
