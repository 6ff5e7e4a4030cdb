package memory

import "time"

const (
	// Patience is how long a peer may do nothing before it counts as stalled.
	Patience = 5 * time.Second
	// Backoff is the longest that TCP waits before it sends a lost segment again.
	Backoff = 2 * time.Minute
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

// Start counts the peer's time from the given moment.
func (p *Pace) Start(from time.Duration) { *p = Pace{due: from + Patience} }

// Skip leaves out a time in which the peer was not waited for.
func (p *Pace) Skip(length time.Duration) { p.due += length }

// Backdate takes in that the peer has moved nothing since the given moment, whenever its bytes were read.
func (p *Pace) Backdate(since time.Duration) { p.due = min(p.due, since+Patience) }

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
