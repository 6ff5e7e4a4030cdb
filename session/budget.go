package session

import "sync/atomic"

// allowance is the most that a session may hold each way while memory is tight, so that small requests flow.
const allowance = 4 << 10

// A Budget is a server's limit on buffered bytes. Any goroutine may use it.
//
// Replies are made after their requests are admitted, so the limit is approached in steps. At half, memory is tight:
// sessions keep to their allowance, but for one that holds the reserve to finish a large frame. At three quarters,
// if a quarter is output, jobs wait too.
type Budget struct {
	limit        int64
	used, output atomic.Int64
	reserved     atomic.Bool
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int) *Budget { return &Budget{limit: int64(limit)} }

// Used is the number of bytes held, as of each account's last Publish.
func (b *Budget) Used() int64 { return b.used.Load() }

// Tight reports whether sessions must keep to their allowance.
func (b *Budget) Tight() bool { return b.used.Load() >= b.limit/2 }

// Relieved reports whether memory is far enough from tight that paused sessions are worth waking.
func (b *Budget) Relieved() bool { return b.used.Load() < b.limit/16*7 }

// Choked reports whether jobs should wait until peers have taken some output.
func (b *Budget) Choked() bool { return b.used.Load() >= b.limit/4*3 && b.output.Load() >= b.limit/4 }

// Exhausted reports whether the limit itself is reached.
func (b *Budget) Exhausted() bool { return b.used.Load() >= b.limit }

// ReserveFree reports whether a session could take the reserve.
func (b *Budget) ReserveFree() bool { return !b.reserved.Load() }

// AddOutput charges, or refunds, output that no session holds yet.
func (b *Budget) AddOutput(bytes int) {
	b.used.Add(int64(bytes))
	b.output.Add(int64(bytes))
}

// An Account gathers one reactor's charges, so that reactors seldom write to the shared Budget.
type Account struct {
	Budget       *Budget
	used, output int64
	// wasTight remembers an answer of tight that other goroutines may have made untrue since.
	wasTight bool
}

func (a *Account) add(used, output int) {
	a.used += int64(used)
	a.output += int64(output)
	if a.used > min(a.Budget.limit/64, 1<<20) {
		a.Publish()
	}
}

func (a *Account) tight() bool {
	tight := a.Budget.used.Load()+a.used >= a.Budget.limit/2
	a.wasTight = a.wasTight || tight
	return tight
}

// allowance shrinks as tight memory runs on towards the limit, since any number of sessions may claim it.
func (a *Account) allowance() int {
	switch used, limit := a.Budget.used.Load()+a.used, a.Budget.limit; {
	case used >= limit:
		return allowance / 8
	case used >= limit/16*9:
		return allowance / 4
	}
	return allowance
}

// Publish moves the gathered charges to the Budget. The reactor calls it once per turn.
func (a *Account) Publish() {
	if a.used != 0 {
		a.Budget.used.Add(a.used)
	}
	if a.output != 0 {
		a.Budget.output.Add(a.output)
	}
	a.used, a.output = 0, 0
}
