package load

import (
	"math"
	"time"
)

// In a paced run, request n of the whole run is due at n/Rate seconds, on connection n mod Conns.

// dueTime is when request n of the run is due.
func (r *run) dueTime(n int64) time.Duration {
	return time.Duration(float64(n) * float64(time.Second) / r.Rate)
}

// dueBy counts the run's requests that are due by a time.
func (r *run) dueBy(now time.Duration) int64 {
	const plenty = 1 << 53 // keeps an absurd rate from overflowing
	all := math.Ceil(r.Duration.Seconds() * r.Rate)
	return int64(min(math.Floor(now.Seconds()*r.Rate)+1, all, plenty))
}

// minTick keeps a fast run from spending its time on waking up. It is the most that pacing adds to a latency.
const minTick = 50 * time.Microsecond

// pace has each connection send when it has a request due, until all are due or the alarm is closed.
func (r *run) pace(alarm *alarm) {
	conns := int64(r.Conns)
	for woken := int64(0); ; {
		due := r.dueBy(r.now())
		for n := max(woken, due-conns); n < due; n++ {
			r.connections[n%conns].send()
		}
		woken = due
		if woken == r.dueBy(r.Duration) || alarm.sleep(max(r.dueTime(woken)-r.now(), minTick)) != nil {
			return
		}
	}
}
