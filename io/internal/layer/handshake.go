package layer

import (
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"regexp"
	"slices"
	"time"

	"github.com/hsha-go/hsha/internal/fault"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/io/reactor"
)

const (
	// handshakeCost stands for a handshake's goroutine and its state.
	handshakeCost = 48 << 10
	// crowdedPatience is how long a handshake may wait for its peer while others wait for its memory, if a crowd does
	// the same. Fewer are no more than bad luck, and are judged like any other stalled peer.
	crowdedPatience = 750 * time.Millisecond
	crowd           = 128
	// cpuTenure is how long a handshake counts as computing. One that takes longer is blocked in a callback.
	cpuTenure = 20 * time.Millisecond
)

var errCrowdedOut = errors.New("too slow while other handshakes were waiting")

// A Peer is the connection of a handshake.
type Peer interface {
	// HandshakeWaits says that the handshake has output to send, and needs more input.
	HandshakeWaits()
	// HandshakeDelayed says that the time so far was ours: each second spent in line, and at its answer.
	HandshakeDelayed()
	// HandshakeIsBehind reports whether input has arrived that the handshake has not been fed.
	HandshakeIsBehind() bool
	// HandshakeEnded is called at most once, and not after Abandon.
	HandshakeEnded(err error)
}

type handshake struct {
	tls   *TLS
	peer  Peer
	since time.Duration // it has been computing, or waiting for its peer
	// These are set as it is queued, started, and waits for its peer.
	queued   bool
	cancel   context.CancelFunc
	waits    *list.Element
	answered bool // it has waited before
	left     bool // its input has ended
	over     bool
}

// Computing reports whether the handshake waits for the server: in line, or on its goroutine.
func (t *TLS) Computing() bool { return t.Shaking() && t.handshake.queued && t.handshake.waits == nil }

// Handshakes runs a reactor's TLS handshakes, each on a goroutine of its own: crypto/tls remembers a handshake's
// errors, so it must be able to block. It starts the newest first, since a backlog is most likely stale or stalled.
type Handshakes struct {
	loop    *reactor.Loop
	account *memory.Account
	cores   int
	timer   *reactor.Timer

	queued    []*handshake
	computing []*handshake
	waiting   list.List // of those that wait for their peers, oldest first
	running   int
	held      bool // the queued wait for memory
	excuseAt  time.Duration
}

// NewHandshakes starts a handshake only while fewer than cores compute, which leaves the rest to open connections.
func NewHandshakes(loop *reactor.Loop, account *memory.Account, cores int) *Handshakes {
	hs := &Handshakes{loop: loop, account: account, cores: cores}
	hs.timer = loop.NewTimer(hs.admit)
	return hs
}

// Starving reports whether handshakes can do nothing until memory is freed.
func (hs *Handshakes) Starving() bool { return hs.held }

// Begin has a handshake started. Feed does so for a server, once there is a whole record for it.
func (hs *Handshakes) Begin(t *TLS) {
	if h := t.handshake; !h.queued && !h.over {
		h.queued, hs.queued = true, append(hs.queued, h)
		hs.admit()
	}
}

// Feed gives input to a handshake.
func (hs *Handshakes) Feed(t *TLS, data []byte) {
	t.assemble(data, func(records []byte) {
		t.pipe.change(func() { t.pipe.in = append(t.pipe.in, records...) })
		if h := t.handshake; h.waits != nil {
			hs.unlist(h)
			h.since, hs.computing = hs.loop.Now(), append(hs.computing, h)
		}
		hs.Begin(t)
	})
}

// EndInput says that a handshake will get no more. What has arrived may still complete it.
func (hs *Handshakes) EndInput(t *TLS) {
	t.pipe.change(func() { t.pipe.inErr = io.ErrUnexpectedEOF })
	t.handshake.left = true
	hs.Begin(t)
}

// Abandon ends a handshake, and the context of its callbacks.
func (hs *Handshakes) Abandon(t *TLS) {
	h := t.handshake
	if h.over = true; h.cancel != nil {
		h.cancel()
	}
	_ = t.pipe.Close()
	hs.unlist(h)
}

func (hs *Handshakes) unlist(h *handshake) {
	if h.waits != nil {
		hs.waiting.Remove(h.waits)
		h.waits = nil
	}
	hs.computing = slices.DeleteFunc(hs.computing, func(other *handshake) bool { return other == h })
}

func (hs *Handshakes) admit() {
	now, budget := hs.loop.Now(), hs.account.Budget
	hs.computing = slices.DeleteFunc(hs.computing, func(h *handshake) bool { return now-h.since >= cpuTenure })
	hs.held = false
	for last := len(hs.queued) - 1; last >= 0; last-- {
		h := hs.queued[last]
		if !h.over {
			if len(hs.computing) >= hs.cores {
				break
			}
			if hs.held = !budget.HasRoom(handshakeCost) && hs.running*handshakeCost >= budget.Free()/2; hs.held {
				hs.crowdOut(now)
				break
			}
			hs.start(h)
		}
		hs.queued[last], hs.queued = nil, hs.queued[:last]
	}
	if len(hs.queued) > 0 {
		hs.excuse(now)
		hs.timer.DueBy(now + cpuTenure)
	}
}

func (hs *Handshakes) excuse(now time.Duration) {
	if now < hs.excuseAt {
		return
	}
	hs.excuseAt = now + time.Second
	hs.queued = slices.DeleteFunc(hs.queued, func(h *handshake) bool { return h.over })
	for _, h := range hs.queued {
		if !h.left { // or an overload would keep those that have given up for as long as it lasts
			h.peer.HandshakeDelayed()
		}
	}
}

func (hs *Handshakes) crowdOut(now time.Duration) {
	if hs.waiting.Len() < crowd {
		return
	}
	switch oldest := hs.waiting.Front().Value.(*handshake); {
	case now-oldest.since < crowdedPatience:
	case oldest.peer.HandshakeIsBehind():
		oldest.since = now
		hs.waiting.MoveToBack(oldest.waits)
	default:
		oldest.peer.HandshakeEnded(errCrowdedOut)
	}
}

func (hs *Handshakes) start(h *handshake) {
	ctx, cancel := context.WithCancel(context.Background())
	h.cancel, h.since, hs.computing = cancel, hs.loop.Now(), append(hs.computing, h)
	hs.running++
	hs.account.AddInput(handshakeCost)
	hs.account.Publish()
	t := h.tls
	t.pipe.waits = func() { hs.loop.Post(func() { hs.waits(h) }) }
	go func() {
		var err error
		returned := false
		defer func() {
			if !returned {
				err = fault.NewPanicError(recover())
			}
			t.pipe.change(func() { t.pipe.waits = nil })
			hs.loop.Post(func() { hs.ended(h, err) })
		}()
		err = t.conn.HandshakeContext(ctx)
		explainToHTTP(t, err)
		returned = true
	}()
}

var httpStart = regexp.MustCompile(`^(GET /|HEAD |POST |PUT /|OPTIO|DELET|PATCH|CONNE)`)

// explainToHTTP answers a client that has left the s out of https.
func explainToHTTP(t *TLS, err error) {
	if notTLS, ok := errors.AsType[tls.RecordHeaderError](err); ok && notTLS.Conn != nil &&
		httpStart.Match(notTLS.RecordHeader[:]) {
		_, _ = io.WriteString(&t.pipe, "HTTP/1.0 400 Bad Request\r\n\r\nThis port speaks TLS, and got plain HTTP.\n")
	}
}

func (hs *Handshakes) waits(h *handshake) {
	if hs.unlist(h); !h.over {
		h.since, h.waits = hs.loop.Now(), hs.waiting.PushBack(h)
		if h.peer.HandshakeWaits(); !h.answered {
			h.answered = true
			h.peer.HandshakeDelayed()
		}
	}
	hs.admit()
}

func (hs *Handshakes) ended(h *handshake, err error) {
	hs.release(1)
	hs.unlist(h)
	h.cancel()
	defer hs.admit()
	if h.over {
		return
	}
	if err == nil {
		h.tls.handshake, h.tls.pipe.inErr = nil, nil
	}
	h.peer.HandshakeEnded(err)
}

// Forget stops counting the goroutines that a forced stop does not wait for.
func (hs *Handshakes) Forget() { hs.release(hs.running) }

func (hs *Handshakes) release(count int) {
	count = min(count, hs.running)
	hs.running -= count
	hs.account.AddInput(-count * handshakeCost)
	hs.account.Publish()
}

// Running reports whether any handshake's goroutine has yet to end.
func (hs *Handshakes) Running() bool { return hs.running > 0 }
