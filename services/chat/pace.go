package chat

import (
	"sync"
	"time"

	"github.com/hsha-go/hsha"
)

// The server drops a member that is too far behind, and a flood would put everybody there. So whoever sends to a
// member that lags is paused. The pause only slows the sender and never stops it: a member that does not read still
// falls further behind, is dropped, and holds up nobody for long.
const (
	// laggingByteTime is the pace of what is sent to a member that lags: 128 KiB/s.
	laggingByteTime = time.Second / (128 << 10)
	// deliveryTime slows that pace in a large room, to what the server itself can deliver.
	deliveryTime = time.Microsecond
)

// A tolerance is the backlog from which a member lags: its own, or its share of its audience's.
type tolerance struct{ member, audience int }

// toleranceFor leaves most of each limit for catching up in.
func toleranceFor(limits hsha.Limits) tolerance {
	limits, _ = limits.Resolved() // a running server has checked them
	t := tolerance{member: 256 << 10, audience: 32 << 20}
	if limits.MaxPending != hsha.Off {
		t.member = min(t.member, limits.MaxPending/4)
	}
	if limits.MaxMemory != hsha.Off {
		t.audience = min(t.audience, limits.MaxMemory/8)
	}
	return t
}

// A pacer spaces out the messages to one member, from all senders together.
type pacer struct {
	mu   sync.Mutex
	next time.Time
}

// reserve books the time for one message, and returns how long its sender should pause.
func (p *pacer) reserve(cost time.Duration) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	pause := max(p.next.Sub(now), 0) + cost
	p.next = now.Add(pause)
	return pause
}

// tell sends a message to the others in the audience, and pauses m for the one that lags most.
func (m *member) tell(audience []*member, message []byte) {
	allowed := min(m.tolerance.member, m.tolerance.audience/len(audience))
	cost := max(time.Duration(len(message))*laggingByteTime, time.Duration(len(audience))*deliveryTime)
	var pause time.Duration
	// Lines can frame any message, so this cannot fail.
	_ = hsha.Broadcast(message, func(yield func(*hsha.Conn) bool) {
		for _, other := range audience {
			if other == m {
				continue
			}
			if other.conn.Backlog() > allowed {
				pause = max(pause, other.pacer.reserve(cost))
			}
			if !yield(other.conn) {
				return
			}
		}
	})
	if pause > 0 {
		m.conn.Pause(pause)
	}
}
