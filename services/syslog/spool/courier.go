package spool

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A Courier posts one connection's requests to their spools, in order. One goroutine at a time may call Post.
//
// A request that cannot be answered is sent again and again, and its healthy sinks would store it each time. So while
// a sink that it cannot do without is failing, that sink gets it first, and the others only afterwards.
type Courier struct {
	unanswered, maxPending atomic.Int64 // bytes
	ended                  atomic.Bool  // a request has failed, which closes the connection

	mu   sync.Mutex
	held [][]Parcel // by request; a goroutine works through them
}

// SetMaxPending gives the size of the unanswered requests at which the server stops reading the connection.
func (c *Courier) SetMaxPending(size int) { c.maxPending.Store(int64(size)) }

// mayBePaused reports that the sender's close may be hidden behind input that the server does not read.
func (c *Courier) mayBePaused() bool { return c.unanswered.Load() >= c.maxPending.Load()/2 }

// Post hands over the parcels of a request, of which there must be some, but not the slice. It never blocks.
func (c *Courier) Post(request Request, parcels []Parcel) {
	c.issueReceipt(request, parcels)
	if request.Answer != nil {
		c.unanswered.Add(int64(request.Size))
		if c.hold(parcels) {
			return
		}
	}
	postAll(parcels)
}

func (c *Courier) issueReceipt(request Request, parcels []Parcel) {
	r := &receipt{Request: request, courier: c}
	r.waiting.Store(int32(len(parcels)))
	for i := range parcels {
		parcels[i].receipt = r
	}
}

func postAll(parcels []Parcel) {
	for i := range parcels {
		parcels[i].To.post(parcels[i])
	}
}

func (c *Courier) hold(parcels []Parcel) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.held) == 0 && !c.ended.Load() && blockers(parcels) == 0 {
		return false
	}
	if c.held = append(c.held, slices.Clone(parcels)); len(c.held) == 1 {
		go c.postHeld(c.held[0])
	}
	return true
}

// blockers is the failing sinks of a request for which its healthy ones cannot stand in.
func blockers(parcels []Parcel) (sinks uint64) {
	var healthy, keeping uint64
	for i := range parcels {
		if p := &parcels[i]; !p.To.health.failing.Load() {
			if healthy |= p.Sink; p.To.keeps.Load() {
				keeping |= p.Sink
			}
		}
	}
	for i := range parcels {
		if p := &parcels[i]; p.Sink&healthy == 0 && !p.coveredBy(healthy, keeping) {
			sinks |= p.Sink
		}
	}
	return sinks
}

func (c *Courier) postHeld(parcels []Parcel) {
	for parcels != nil {
		c.postBlockersFirst(parcels)
		c.mu.Lock()
		c.held[0], parcels = nil, nil
		if c.held = c.held[1:]; len(c.held) > 0 {
			parcels = c.held[0]
		}
		c.mu.Unlock()
	}
}

func (c *Courier) postBlockersFirst(parcels []Parcel) {
	whole, blocking := parcels[0].receipt, blockers(parcels)
	if c.ended.Load() {
		whole.fail(errAbandoned)
		return
	}
	var first, rest []Parcel
	for _, p := range parcels {
		if p.Sink&blocking != 0 {
			first = append(first, p)
		} else {
			rest = append(rest, p)
		}
	}
	if len(first) > 0 {
		result := make(outcome, 1)
		c.issueReceipt(Request{Context: whole.Context, Reply: result, Answer: whole.Answer}, first)
		postAll(first)
		if err := <-result; err != nil {
			whole.fail(err)
			return
		}
		whole.delivered.Or(first[0].receipt.delivered.Load())
		whole.stored.Or(first[0].receipt.stored.Load())
		for range first {
			whole.settle()
		}
	}
	postAll(rest)
}

// An outcome is a Reply that passes on its first result.
type outcome chan error

func (o outcome) Done(_ []byte, err error) {
	select {
	case o <- err:
	default:
	}
}
