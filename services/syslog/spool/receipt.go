package spool

import (
	"context"
	"sync/atomic"
	"time"
)

// A Reply is a request's deferred answer, such as *hsha.Reply.
type Reply interface {
	Done(reply []byte, err error)
}

// A Request is what a sender waits for.
type Request struct {
	// Context ends when the sender has left.
	Context context.Context
	Reply   Reply
	// Answer is a promise to the sender, so sinks commit a request that has one durably, and the sender repeats the
	// request until it gets it. With nil, nothing is sent.
	Answer []byte
	// Size is the request's length in bytes.
	Size int
}

// A receipt answers a request once none of its parcels is waited for.
type receipt struct {
	Request

	courier *Courier
	waiting atomic.Int32
	// delivered is the sinks that have committed their parcels, and stored is those of them that keep records.
	delivered, stored atomic.Uint64
}

func (r *receipt) committed(by uint64, keeps bool) {
	r.delivered.Or(by)
	if keeps {
		r.stored.Or(by)
	}
	r.settle()
}

// settle stops waiting for one parcel.
func (r *receipt) settle() {
	if r.waiting.Add(-1) == 0 {
		r.Reply.Done(r.Answer, nil)
		if r.Answer != nil {
			r.courier.unanswered.Add(-int64(r.Size))
		}
	}
}

// fail leaves the count above zero, so the other sinks cannot complete the receipt.
func (r *receipt) fail(err error) {
	r.courier.ended.Store(true)
	r.Reply.Done(nil, err)
}

// blindWait is just under the 90 s after which librelp closes its connection and sends its window again.
const blindWait = 80 * time.Second

// abandoned reports that the sender will not see the answer, and so will send the request again.
func (r *receipt) abandoned(received time.Time) bool {
	return r.Answer != nil && (r.courier.ended.Load() || r.Context.Err() != nil ||
		r.courier.mayBePaused() && time.Since(received) > blindWait)
}
