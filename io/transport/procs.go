package transport

import (
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha/internal/mono"
)

const (
	// The scheduler is asked for an idle P at most once in samplePeriod, and there is none after busySamples in a row.
	samplePeriod = 250 * time.Microsecond
	busySamples  = 4
)

// runningReactors counts those of the whole process, each of which may keep a P while it sleeps.
var runningReactors atomic.Int32

// procs is what a reactor knows of Go's scheduler. Asking takes a lock, so it does that only now and then.
type procs struct {
	known     int
	knownAt   mono.Time
	running   [1]metrics.Sample
	sampledAt mono.Time
	busy      int // samples in a row
}

// count returns GOMAXPROCS, which follows the cgroup's quota, and how many of those can run at once.
func (p *procs) count(now mono.Time) (procs, cores int) {
	if p.known == 0 || now-p.knownAt > time.Second {
		p.known, p.knownAt = runtime.GOMAXPROCS(0), now
	}
	return p.known, min(p.known, runtime.NumCPU())
}

// beyondReactors is how many are not kept by a reactor.
func (p *procs) beyondReactors(now mono.Time) int {
	procs, _ := p.count(now)
	return procs - int(runningReactors.Load())
}

// oneIdles reports whether one of those has lately had nothing to run. It then polls other goroutines' sockets.
func (p *procs) oneIdles(now mono.Time) bool {
	if now-p.sampledAt >= samplePeriod {
		p.sampledAt, p.running[0].Name = now, "/sched/goroutines/running:goroutines"
		metrics.Read(p.running[:])
		if p.busy++; int(p.running[0].Value.Uint64())-1 < p.beyondReactors(now) { // one is ourselves
			p.busy = 0
		}
	}
	return p.busy < busySamples
}
