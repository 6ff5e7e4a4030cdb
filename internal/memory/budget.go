// Package memory is the server's one memory policy: what is counted ([Budget]), who may have more ([Budget.Share],
// [Line], [Keeper]) and who has to go ([Pace]). It does no I/O and reads no clock.
// docs/limits.md states the policy for users.
package memory

import (
	"math"
	"sync/atomic"
)

const (
	// Unlimited is the share of a connection while memory is not tight.
	Unlimited = math.MaxInt
	// LeastShare is what a connection may hold for as long as the budget has any room.
	LeastShare = 1 << 10
	// FrameShare is the most of its share that may be input which cannot be handled yet. A crowd's beginnings
	// would otherwise use up the room in which they could finish.
	FrameShare = 4 << 10
	// HandlerCost stands for the stack and buffers of a handler that runs outside the pool's size.
	HandlerCost = 32 << 10
	// KeptBody is how much of a streamed body its handler is taken to keep. One that reads more is likely to pass it on.
	KeptBody = 64 << 10
	// KernelCost stands for the kernel's queue behind output that a peer is not taking.
	KernelCost = 32 << 10
	// UnknownReply is what a deferred reply is taken for until its connection has had one.
	UnknownReply = 1 << 20

	// Each connection's share is a fixed part of what is free, so any number of them together never take it all.
	sharesOfFree = 2048
	// A job's reply must fit this often into what is free, so large replies stop long before small ones.
	repliesInFree = 64
)

// A Budget is a server's limit on the bytes that peers make it hold. Any goroutine may use it.
type Budget struct {
	limit int64
	used  atomic.Int64
	// replies is the part of used that running more jobs would add to, and undelivered the part of that
	// which waits for nothing but peers.
	replies, undelivered atomic.Int64
	overdrafts           atomic.Int64
	unknowns             atomic.Int64 // deferred requests let in by Borrow
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int) *Budget { return &Budget{limit: int64(limit)} }

// Limit is the budget's size.
func (b *Budget) Limit() int { return int(b.limit) }

// Used is the number of bytes held, as of each account's last Publish.
func (b *Budget) Used() int64 { return b.used.Load() }

// Tight reports whether connections must keep to their share.
func (b *Budget) Tight() bool { return b.used.Load() >= b.limit/2 }

// Full reports whether the limit itself is reached.
func (b *Budget) Full() bool { return b.used.Load() >= b.limit }

// Share is how much one connection may hold now, each way. It is 0 when the budget is full.
func (b *Budget) Share() int { return b.shareAt(b.used.Load()) }

func (b *Budget) shareAt(used int64) int {
	switch {
	case used < b.limit/2:
		return Unlimited
	case used >= b.limit:
		return 0
	}
	return int(max((b.limit-used)/sharesOfFree, LeastShare))
}

// HasRoom reports whether something large may be given size bytes, which leaves the last quarter to small requests.
func (b *Budget) HasRoom(size int) bool { return b.used.Load()+int64(size) <= b.limit/4*3 }

// Free is how far the budget is from full.
func (b *Budget) Free() int { return int(max(b.limit-b.used.Load(), 0)) }

// MayRun reports whether a job may start whose reply is expected to take size bytes: as measured on its connection,
// or else guessed from others. Guesses leave the last quarter to a [Reserve], and to the growth of those that run.
func (b *Budget) MayRun(size int, measured bool) bool {
	used := b.used.Load()
	if used < b.limit/2 || b.replies.Load() < b.limit/4 { // memory held by requests is freed only by running them
		return true
	}
	if measured {
		return int64(size) < (b.limit-used)/repliesInFree
	}
	return b.HasRoom(size)
}

// Borrow lets in up to count more deferred requests of unknown reply size, and returns how many. All connections
// together get as many as would fit at [UnknownReply]. A small budget lends more to those whose replies are overdue,
// since they may be waiting for a batch to fill.
func (b *Budget) Borrow(count int, overdue bool) int {
	const usualBatch = 256
	if count <= 0 || b.Tight() {
		return 0
	}
	most := b.limit / UnknownReply
	if overdue {
		most = max(most, usualBatch)
	}
	excess := int(min(max(b.unknowns.Add(int64(count))-most, 0), int64(count)))
	b.Return(excess)
	return count - excess
}

// Return undoes Borrow.
func (b *Budget) Return(count int) {
	if count > 0 {
		b.unknowns.Add(-int64(count))
	}
}

// PeersCanHelp reports whether waiting for peers to read would free much memory. If not, the replies that are held
// wait for other handlers, which may be among the jobs that MayRun holds back.
func (b *Budget) PeersCanHelp() bool { return b.undelivered.Load() >= b.limit/8 }

// AddReplies charges, or refunds, memory for replies and their handlers that no session holds.
func (b *Budget) AddReplies(bytes int) {
	if bytes != 0 {
		b.used.Add(int64(bytes))
		b.replies.Add(int64(bytes))
	}
}

// An Account gathers one reactor's charges, so that reactors seldom write to the shared Budget.
type Account struct {
	Budget                     *Budget
	used, replies, undelivered int64
}

// AddInput charges, or refunds, memory for requests.
func (a *Account) AddInput(bytes int) {
	if a.used += int64(bytes); a.used > min(a.Budget.limit/64, 1<<20) {
		a.Publish()
	}
}

// AddReplies charges, or refunds, memory for replies.
func (a *Account) AddReplies(bytes int) {
	a.replies += int64(bytes)
	a.AddInput(bytes)
}

// AddUndelivered notes a change in how much of the replies waits for peers.
func (a *Account) AddUndelivered(bytes int) { a.undelivered += int64(bytes) }

// Share is [Budget.Share] with the gathered charges.
func (a *Account) Share() int { return a.Budget.shareAt(a.Budget.used.Load() + a.used) }

// Publish moves the gathered charges to the Budget. The reactor calls it once per turn.
func (a *Account) Publish() {
	move := func(from *int64, to *atomic.Int64) {
		if *from != 0 {
			to.Add(*from)
			*from = 0
		}
	}
	move(&a.used, &a.Budget.used)
	move(&a.replies, &a.Budget.replies)
	move(&a.undelivered, &a.Budget.undelivered)
}
