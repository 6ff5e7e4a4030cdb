package session

import (
	"cmp"
	"math/bits"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/handoff"
	"github.com/hsha-go/hsha/internal/memory"
)

// bodyShare lets a handler that waits for its body have a whole TLS record of it, however little memory is left:
// the handler holds more, and frees it only by going on.
const bodyShare = 20 << 10

// input is the bytes that have not become requests yet.
type input struct {
	env      *Env
	kept     *buffer.Buffer // undecoded bytes, from keptAt on
	keptAt   int
	seen     int           // how many of them the decoder has found incomplete
	skip     int           // bytes still to discard of a skipped frame
	withheld int           // by a layer, such as half a TLS record
	body     *handoff.Body // the one still arriving
	grant    memory.Grant
	charged  int

	undecoded bool // kept may hold whole frames, which a limit kept from being decoded
	skipsOn   bool // the decoder is skipping a frame of unknown size
	last      bool // no request follows the one that is arriving
	raw       bool // all of it is the body of a hijacked request
	pivot     pivot
	eof, cut  bool // as in codec.Input
}

func (in *input) bytes() []byte {
	if in.kept == nil {
		return nil
	}
	return in.kept.B[in.keptAt:]
}

func (in *input) partial() int { return len(in.bytes()) + in.withheld }

func (in *input) midFrame() bool {
	return in.kept != nil || in.skip > 0 || in.skipsOn || in.withheld > 0
}

func (in *input) bodyStarves() bool { return in.body != nil && in.body.Charged == 0 }

// awaitsPeer reports whether only more input can move things on.
func (in *input) awaitsPeer() bool {
	return in.midFrame() && !in.undecoded || in.bodyStarves() && in.body.Awaited && !in.raw
}

func (in *input) idle() bool {
	return !in.midFrame() && !in.undecoded && in.body == nil && in.grant == memory.Grant{}
}

// recharge counts a grant as used from the start, so that all the frames that have one can finish.
func (in *input) recharge() {
	size := in.kept.Cap() + in.withheld
	if !in.grant.Overdraft {
		size = max(size, in.grant.Size)
	}
	in.env.Account.AddInput(size - in.charged)
	in.charged = size
}

func (in *input) keep(data []byte) {
	if len(data) == 0 {
		return
	}
	if in.kept == nil || cap(in.kept.B)-len(in.kept.B) < len(data) {
		old := in.bytes()
		grown := buffer.Get(in.capacityFor(len(old), len(data)))
		grown.B = append(grown.B, old...)
		// A pooled buffer counts as live, and the heap may grow to twice that. A crowd outgrows every size in turn,
		// while those with grants follow each other through the same few.
		if len(old) < handoff.LargeFrame/8 || in.grant.Size > 0 || in.env.Account.Share() == memory.Unlimited {
			in.kept.Release()
		}
		in.kept, in.keptAt = grown, 0
		in.recharge()
	}
	in.kept.B = append(in.kept.B, data...)
}

// capacityFor follows the bytes received, never a length that the peer declares.
func (in *input) capacityFor(old, added int) int {
	size := old + added
	if in.grant.Size > size {
		return min(1<<bits.Len(uint(size)), in.grant.Size)
	}
	if cmp.Or(old, added) < handoff.LargeFrame || in.undecoded || in.env.Account.Share() != memory.Unlimited {
		return size + old/4
	}
	largest := in.env.MaxFrame + codec.MaxOverhead
	if 5*size >= largest {
		return max(largest, size)
	}
	return 4 * size
}

// take returns the buffer of kept bytes, which is then the caller's.
func (in *input) take() *buffer.Buffer {
	kept := in.kept
	in.kept, in.keptAt = nil, 0
	in.recharge()
	return kept
}

// consume accounts for a pass of the decoder over data, which are the kept bytes unless there are none.
func (in *input) consume(data []byte, used int) {
	switch {
	case in.kept == nil: // or a batch has taken the buffer, in which the rest still lies
		in.keep(data[used:])
	case used == len(data):
		in.take().Release()
	default:
		in.kept.B = in.kept.B[:in.keptAt+len(data)] // the decoder may have shortened them
		in.keptAt += used
	}
}

// stop drops what has not been decoded. The reader of an unfinished body gets cause.
func (in *input) stop(cause error) {
	if in.body != nil {
		in.body.End(cause)
	}
	in.body, in.undecoded, in.skip, in.skipsOn, in.withheld = nil, false, 0, false, 0
	in.endGrant()
	in.take().Release()
}

// room is how many more bytes the budget allows, or else what it would have to give.
func (in *input) room(share int) (int, memory.Want) {
	partial := in.partial()
	if share == memory.Unlimited {
		return readSize(in.env, partial), memory.WantNothing
	}
	if share = in.env.frameShare(share); in.bodyStarves() && in.body.Awaited {
		share = max(share, bodyShare)
	}
	if in.grant.Overdraft && in.body != nil {
		share = max(share, partial+handoff.LargeFrame)
	}
	// What fits the buffer is paid for, so a frame that trickles needs no grant.
	switch room := max(share, in.grant.Size, in.kept.Cap()-in.keptAt) - partial; {
	case room > 0: // a grant is for one frame, and not for all that may follow it
		return min(room, max(share, partial, memory.FrameShare), handoff.MaxRead), memory.WantNothing
	case partial == 0:
		return 0, memory.WantShare
	case in.grant.Overdraft:
		return 0, memory.WantEase
	}
	return 0, memory.WantFrame
}

// readSize keeps reads small under a small budget. Buffers of each size are pooled apart, so large ones would leave
// it idle several times over.
func readSize(env *Env, partial int) int {
	const readsPerBudget, least = 1024, 4 << 10
	return min(handoff.MaxRead, max(min(env.MaxPending, env.Account.Budget.Limit()/readsPerBudget), partial, least))
}

// frameSizes is what to ask for with WantFrame: the next grant, and one that is sure to be enough.
func (in *input) frameSizes() (next, most int) {
	const firstGrant = 1 << 20
	most = in.env.MaxFrame + codec.MaxOverhead + bodyShare
	return min(max(2*in.partial(), firstGrant), most), most
}

func (in *input) endGrant() {
	if in.grant.Size != 0 {
		in.grant.Size = 0
		in.recharge()
	}
}

// repay ends an overdraft once its frame has been handled, so that only so many are ever past the budget.
func (in *input) repay(requestBytes int, closed bool) {
	if !in.grant.Overdraft {
		return
	}
	handled := in.grant.Size == 0 && in.body == nil && requestBytes < in.env.pendingLimit(in.env.Account.Share())
	if closed || handled || in.env.Account.Share() == memory.Unlimited {
		in.grant = memory.Grant{}
		in.env.Account.Budget.Repay()
	}
}
