package memory

import "time"

const (
	// Patience is how long a peer may do nothing before it counts as stalled.
	Patience = 5 * time.Second
	// byteTime is the slowest pace that counts as progress: 1 KiB/s.
	byteTime = time.Second / 1024
	// resumePatience is what is left of Patience for a peer that did nothing while the server had it paused.
	resumePatience = 2 * time.Second
)

// Earned is the time that moving so many bytes buys.
func Earned(bytes int) time.Duration { return time.Duration(bytes) * byteTime }

// A Pace tells a slow peer from a stalled one. Each byte moved buys time, and at most Patience can be saved up.
type Pace struct {
	due   time.Duration
	stale int // bytes that arrived long ago, and so buy nothing when they are read
}

// Start begins a wait for the peer.
func (p *Pace) Start(now time.Duration) { *p = Pace{due: now + Patience} }

// Moved takes in the peer's progress.
func (p *Pace) Moved(bytes int, now time.Duration) {
	fresh := max(bytes-p.stale, 0)
	if p.stale = max(p.stale-bytes, 0); fresh > 0 {
		p.due = min(max(p.due, now)+Earned(fresh), now+Patience)
	}
}

// Resume ends a time in which the server did not read.
func (p *Pace) Resume(now time.Duration) { p.due = max(p.due, now+resumePatience) }

// Discount says that the next so many bytes piled up unread.
func (p *Pace) Discount(bytes int) { p.stale = bytes }

// Stalled reports whether the peer has run out of time.
func (p *Pace) Stalled(now time.Duration) bool { return now >= p.due }
