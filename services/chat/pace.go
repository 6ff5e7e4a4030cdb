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
	// A member lags once its backlog passes maxLag, or its share of maxRoomLag.
	maxLag     = 256 << 10
	maxRoomLag = 8 << 20
)

// lagAllowed leaves three quarters of the server's limit for a member to catch up in.
func lagAllowed(limits hsha.Limits) int {
	if limits.MaxPending > 0 {
		return min(limits.MaxPending/4, maxLag)
	}
	return maxLag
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
	allowed := min(m.lagAllowed, maxRoomLag/len(audience))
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
