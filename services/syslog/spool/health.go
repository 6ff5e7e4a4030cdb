package spool

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

const (
	// slowCommit is how long a sink may take before it counts as failing.
	slowCommit = 5 * time.Second
	// reminder is how often lasting trouble is logged again.
	reminder = time.Minute
)

// health follows whether a sink works, and tells the log. Any goroutine may use it.
type health struct {
	log      zerolog.Logger
	failing  atomic.Bool
	failures atomic.Uint64

	mu sync.Mutex
	// since is the start of the first attempt after the last success, or zero.
	since time.Time
	// failureTold is zero unless an attempt has failed since then.
	failureTold, dropsTold time.Time
	dropsLogged            uint64
}

// begin notes the start of an attempt.
func (h *health) begin() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.since.IsZero() {
		h.since = time.Now()
	}
}

func (h *health) reset() (wasFailing bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.since, h.failureTold = time.Time{}, time.Time{}
	return h.failing.Swap(false)
}

func (h *health) succeed() {
	if h.reset() {
		h.log.Info().Msg("the sink works again")
	}
}

func (h *health) fail(err error) {
	h.failures.Add(1)
	h.mu.Lock()
	h.failing.Store(true)
	due := remind(&h.failureTold)
	h.mu.Unlock()
	if due {
		h.log.Error().Err(err).Msg("the sink failed; its records are kept while it is retried")
	}
}

// assess marks a slow sink as failing. It returns how long the sink has committed nothing although it had records,
// and whether it has refused them meanwhile.
func (h *health) assess() (outage time.Duration, refused bool) {
	h.mu.Lock()
	if !h.since.IsZero() {
		outage = time.Since(h.since)
	}
	refused = !h.failureTold.IsZero()
	stalled := outage >= slowCommit && !h.failing.Swap(true)
	h.mu.Unlock()
	if stalled {
		h.log.Warn().Dur("for", slowCommit).Msg("the sink has not answered; its records are kept")
	}
	return outage, refused
}

// tellDrops logs the growth of the total: at most once for each reminder, unless this is the last chance.
func (h *health) tellDrops(total uint64, lastChance bool) {
	h.mu.Lock()
	var fresh uint64
	if total > h.dropsLogged && (lastChance || remind(&h.dropsTold)) {
		fresh, h.dropsLogged = total-h.dropsLogged, total
	}
	h.mu.Unlock()
	if fresh > 0 {
		h.log.Error().Uint64("records", fresh).Msg("gave up on records for this sink; other sinks have them")
	}
}

func remind(last *time.Time) (due bool) {
	if due = last.IsZero() || time.Since(*last) >= reminder; due {
		*last = time.Now()
	}
	return due
}
