package memory

import "time"

// A Reserve spends the end of a budget on the first requests of new connections. Only running one shows whether its
// reply is small, so each period they may add a small part of what is free. Small ones leave nothing behind and all
// get in, while a burst of large ones soon has to wait. The zero value is ready.
type Reserve struct {
	renewAt time.Duration
	ceiling int64
}

// Admits reports whether a request that has arrived at the given time may run at once.
func (r *Reserve) Admits(b *Budget, arrived time.Duration) bool {
	const period = 50 * time.Millisecond
	if arrived >= r.renewAt {
		r.renewAt, r.ceiling = arrived+period, b.Used()+int64(b.Free()/repliesInFree)
	}
	return b.Used() < min(r.ceiling, b.limit)
}
