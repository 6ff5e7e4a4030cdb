package load

import (
	"cmp"
	"math"
	"time"
)

// maxInFlight is about what a connection's socket buffers hold. More would only queue in our own memory.
const maxInFlight = 1 << 16

// A window is one connection's place in the run: which requests may go, which are in flight, and since when.
// Requests are numbered from 0 on each connection. It does no I/O and reads no clock.
type window struct {
	run   *run
	index int64 // among the run's connections

	issued, answered int64
	issuedAt         []time.Duration // a ring of the requests in flight; a paced run computes due times instead
	waitingSince     time.Duration   // the last reply, or the first request after all were answered
}

func newWindow(r *run, index int) window {
	w := window{run: r, index: int64(index)}
	if r.Rate == 0 {
		w.issuedAt = make([]time.Duration, min(r.Depth, maxInFlight))
	}
	return w
}

// place is where a request is in the script. Connections start apart, so a reply to the wrong one shows.
func (w *window) place(request int64) int64 { return (w.index*61 + request) % scriptLength }

// dueBy counts the connection's requests that are due by a time.
func (w *window) dueBy(now time.Duration) int64 {
	if w.run.Rate == 0 {
		return math.MaxInt64
	}
	conns := int64(w.run.Conns)
	return (w.run.dueBy(now) + conns - 1 - w.index) / conns
}

// issue puts the next request in flight, if it is due and has room.
func (w *window) issue(now time.Duration) bool {
	room := int64(min(cmp.Or(w.run.Depth, maxInFlight), maxInFlight))
	if w.inFlight() == room || w.run.stopped.Load() || w.issued >= w.dueBy(now) {
		return false
	}
	if w.inFlight() == 0 {
		w.waitingSince = now
	}
	if w.issuedAt != nil {
		w.issuedAt[w.issued%room] = now
	}
	w.issued++
	return true
}

// answer takes the oldest request out of flight, and returns its latency.
func (w *window) answer(now time.Duration) time.Duration {
	request := w.answered
	w.answered, w.waitingSince = request+1, now
	if w.issuedAt == nil {
		return now - w.run.dueTime(request*int64(w.run.Conns)+w.index)
	}
	return now - w.issuedAt[request%int64(len(w.issuedAt))]
}

func (w *window) inFlight() int64 { return w.issued - w.answered }

// finished says that nothing is in flight and nothing more will be.
func (w *window) finished() bool {
	return w.inFlight() == 0 && (w.run.stopped.Load() || w.issued == w.dueBy(w.run.Duration))
}

// overdue says that a reply has been awaited for longer than the timeout.
func (w *window) overdue(now time.Duration) bool {
	return w.inFlight() > 0 && now-w.waitingSince >= w.run.Timeout
}
