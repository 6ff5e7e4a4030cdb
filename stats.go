package hsha

import (
	"context"
	"time"

	"github.com/hsha-go/hsha/internal/stats"
)

// Stats is a server's counters since it started, and its gauges now.
type Stats struct {
	// Listeners is the number of listeners and packet sockets that are being served.
	Listeners int
	// Conns is the number of open connections.
	Conns int
	// Queued is the number of jobs waiting for a worker. A job is one or more requests of one connection.
	Queued int
	// Workers is the number of workers that have a job.
	Workers int
	// Buffered is the memory that counts against MaxMemory, in bytes.
	Buffered int64
	// Stalled is the longest that any reactor has been in its current turn. It is 0 while they all sleep.
	Stalled time.Duration

	// Accepted counts connections.
	Accepted uint64
	// Closes counts closed connections, indexed by [CloseCause].
	Closes [len(stats.Counters{}.Closes)]uint64
	// Requests counts requests that were run or refused.
	Requests uint64
	// Busy counts requests refused after MaxQueueWait.
	Busy uint64
	// Panics counts panics in handlers, hooks and codecs.
	Panics uint64
	// Timeouts counts requests that failed with context.DeadlineExceeded.
	Timeouts uint64
	// BytesRead and BytesWritten count what crossed the sockets.
	BytesRead, BytesWritten uint64
	// Pauses counts the times that a limit paused a connection's reading.
	Pauses uint64
	// Wakeups counts the eventfd writes that woke a reactor.
	Wakeups uint64
	// DroppedPackets counts datagrams dropped by a limit or by the kernel.
	DroppedPackets uint64

	// QueueWait is the time from a request's arrival to the start of its job.
	QueueWait Histogram
	// HandlerTime is the time that a request ran. Requests that shared a job each count its mean.
	HandlerTime Histogram
	// LoopLag is the length of a reactor's turns, which is how long a new event can go unseen.
	LoopLag Histogram
}

// Stats returns the counters as of each reactor's latest turn. It never waits for a reactor.
func (s *Server) Stats() (total Stats) {
	engine := s.started()
	if engine == nil {
		return total
	}
	for _, counters := range engine.Counters() {
		total.addCounters(counters)
	}
	return total
}

func (s *Stats) addCounters(c stats.Counters) {
	s.Add(&Stats{
		c.Listeners, c.Conns, c.Queued, c.Workers, c.Buffered, c.Stalled, c.Accepted, c.Closes, c.Requests, c.Busy,
		c.Panics, c.Timeouts, c.BytesRead, c.BytesWritten, c.Pauses, c.Wakeups, c.DroppedPackets,
		Histogram(c.QueueWait), Histogram(c.HandlerTime), Histogram(c.LoopLag),
	})
}

// Add sums other into s, as for several servers or processes. Stalled becomes the longer of the two.
func (s *Stats) Add(other *Stats) {
	s.Listeners += other.Listeners
	s.Conns += other.Conns
	s.Queued += other.Queued
	s.Workers += other.Workers
	s.Buffered += other.Buffered
	s.Stalled = max(s.Stalled, other.Stalled)
	s.Accepted += other.Accepted
	for cause, count := range other.Closes {
		s.Closes[cause] += count
	}
	s.Requests += other.Requests
	s.Busy += other.Busy
	s.Panics += other.Panics
	s.Timeouts += other.Timeouts
	s.BytesRead += other.BytesRead
	s.BytesWritten += other.BytesWritten
	s.Pauses += other.Pauses
	s.Wakeups += other.Wakeups
	s.DroppedPackets += other.DroppedPackets
	s.QueueWait.add(&other.QueueWait)
	s.HandlerTime.add(&other.HandlerTime)
	s.LoopLag.add(&other.LoopLag)
}

// A CloseCause is a kind of reason for closing a connection.
type CloseCause int

// String gives a name fit for a metric's label.
func (c CloseCause) String() string { return stats.CloseName(int(c)) }

// A Histogram counts durations in buckets that each span four times the last, from about 1 µs to about 17 s.
type Histogram struct {
	// Counts[i] is the number of durations below Bound(i) and in no earlier bucket. The last bucket has no bound.
	Counts [14]uint64
	Sum    time.Duration
}

// Bound is the upper end of bucket i.
func (*Histogram) Bound(i int) time.Duration { return 1 << (stats.FirstBucketBits + 2*i) }

func (h *Histogram) add(other *Histogram) {
	for i, count := range other.Counts {
		h.Counts[i] += count
	}
	h.Sum += other.Sum
}

// ConnInfo describes one open connection.
type ConnInfo struct {
	ID     uint64 `json:"id"`
	Remote string `json:"remote"`
	Local  string `json:"local"`
	// State is "handshake", "open", "paused", "draining" or "lingering".
	State   string `json:"state"`
	Reactor int    `json:"reactor"`
	// Requests is the number read and not yet answered.
	Requests int `json:"requests"`
	// InputBytes and OutputBytes are the memory held for requests and for replies.
	InputBytes  int `json:"input_bytes"`
	OutputBytes int `json:"output_bytes"`
	// Idle is the time since bytes last moved or a job last finished.
	Idle time.Duration `json:"idle_ns"`
}

// Conns lists the open connections by ID. It asks each reactor, and fails if ctx ends before they answer.
func (s *Server) Conns(ctx context.Context) (infos []ConnInfo, err error) {
	engine := s.started()
	if engine == nil {
		return nil, nil
	}
	conns, err := engine.Conns(ctx)
	for _, conn := range conns {
		infos = append(infos, ConnInfo(conn))
	}
	return infos, err
}
