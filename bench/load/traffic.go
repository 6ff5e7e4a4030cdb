package load

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sys/unix"
)

const never = time.Duration(math.MaxInt64)

// Traffic is what one group of connections sends during a run.
type Traffic struct {
	Conns  Group
	Script *Script
	// Depth is how many requests each connection keeps in flight. The default is 1.
	Depth int
	// Rate, if set, replaces Depth: the group sends this many requests a second, whatever the server does, and
	// latency counts from when each was due.
	Rate float64
}

// An Outcome is the result of one run.
type Outcome struct {
	// Elapsed runs from the first request to the last reply.
	Elapsed time.Duration
	// Busy is the CPU time of the load's process or, if it spins, the time in which it had work.
	Busy time.Duration
	// Tallies has an entry for each [Traffic].
	Tallies []Tally
}

// A Tally counts the replies to one [Traffic].
type Tally struct {
	Right, Refused int
	latency        *hdrhistogram.Histogram
}

// Latency is the given percentile, from 0 to 100, of the right replies' latencies.
func (t Tally) Latency(percentile float64) time.Duration {
	return time.Duration(t.latency.ValueAtPercentile(percentile))
}

// A flow is a Traffic under way.
type flow struct {
	Traffic
	start, end time.Duration
	paced      int // requests that have come due
	owed       int
	tally      Tally
}

// progress is a connection's place in its flow.
type progress struct {
	flow            *flow
	member          int // index in the flow's group
	asked, answered int
	nextAsk         int // place in the script
	nextAnswer      int
	sendFrom        int // offset in the script's requests
	unsent          int
	matched         int             // bytes of the next reply already compared
	held            []byte          // the incomplete reply that a Matcher will see again
	sentAt          []time.Duration // a ring, for unpaced traffic
}

func newFlow(traffic Traffic) *flow {
	traffic.Depth = max(traffic.Depth, 1)
	// Two digits keep the histogram small enough to make one for each batch of new connections.
	f := &flow{Traffic: traffic, tally: Tally{latency: hdrhistogram.New(1, int64(time.Hour), 2)}}
	sentAt := make([]time.Duration, len(f.Conns)*f.Depth)
	for i, c := range f.Conns {
		const stride = 7919 // a prime, so that neighbours ask different things
		place := c.id * stride % len(f.Script.exchanges)
		c.progress = progress{
			flow: f, member: i, nextAsk: place, nextAnswer: place, sendFrom: f.Script.offsets[place],
			sentAt: sentAt[i*f.Depth:][:f.Depth],
		}
	}
	return f
}

// due is when the flow's nth paced request should be sent. Requests go round the connections.
func (f *flow) due(n int) time.Duration {
	return f.start + time.Duration(float64(n)*float64(time.Second)/f.Rate)
}

func (g *Generator) begin(f *flow, start, end time.Duration) error {
	f.start, f.end = start, end
	if f.Rate > 0 {
		return nil
	}
	for _, c := range f.Conns {
		if err := g.ask(c, f.Depth, g.now()); err != nil {
			return err
		}
	}
	return nil
}

// sendDue sends the paced requests that are due by now, and says when the next one is.
func (g *Generator) sendDue(f *flow, now time.Duration) (time.Duration, error) {
	if f.Rate == 0 {
		return never, nil
	}
	for ; f.due(f.paced) <= min(now, f.end); f.paced++ {
		if err := g.ask(f.Conns[f.paced%len(f.Conns)], 1, now); err != nil {
			return 0, err
		}
	}
	return f.due(f.paced), nil
}

func (g *Generator) ask(c *conn, count int, now time.Duration) error {
	if c.transient {
		if err := g.dial(c); err != nil {
			return err
		}
	}
	f := c.flow
	for range count {
		c.sentAt[c.asked%len(c.sentAt)] = now
		c.unsent += len(f.Script.exchanges[c.nextAsk].Request)
		c.nextAsk = f.Script.after(c.nextAsk)
		c.asked++
	}
	f.owed += count
	return c.flush()
}

func (c *conn) flush() error {
	for c.unsent > 0 {
		requests := c.flow.Script.requests
		cycle := len(requests) / 2
		batch := requests[c.sendFrom:][:min(c.unsent, cycle)]
		n, err := c.send(batch)
		if err != nil {
			return fmt.Errorf("sending: %w", err)
		}
		c.sendFrom, c.unsent = (c.sendFrom+n)%cycle, c.unsent-n
		if n < len(batch) {
			break
		}
	}
	return nil
}

// serve takes what has arrived on a connection, and replaces the requests that it answers.
func (g *Generator) serve(c *conn, events uint32) error {
	before, now := c.answered, time.Duration(0)
	c.readable = events&^unix.EPOLLOUT != 0
	c.hungUp = events&^(unix.EPOLLIN|unix.EPOLLOUT) != 0
	for c.readable || c.tls != nil {
		n, err := c.receive(g.buffer)
		if err != nil {
			return fmt.Errorf("receiving with %d replies owed: %w", c.asked-c.answered, err)
		}
		if n == 0 {
			break
		}
		now = g.now()
		if err := c.check(g.buffer[:n], now); err != nil {
			return err
		}
		if c.transient && c.answered > before {
			c.close()
		}
	}
	if answered := c.answered - before; answered > 0 && c.flow.Rate == 0 && now < c.flow.end {
		return g.ask(c, answered, now)
	}
	return c.flush()
}

var errWrongReply = errors.New("wrong reply")

func (c *conn) check(data []byte, now time.Duration) error {
	if len(c.held) > 0 {
		c.held = append(c.held, data...)
		data = c.held
	}
	for len(data) > 0 {
		if c.answered == c.asked {
			return fmt.Errorf("%w: %.80q answers no request", errWrongReply, data)
		}
		script := c.flow.Script
		exchange := &script.exchanges[c.nextAnswer]
		size, verdict := c.judge(data, exchange.Reply)
		if verdict == Wrong {
			return fmt.Errorf("%w to %.80q: from byte %d got %.80q, want %.80q",
				errWrongReply, exchange.Request, c.matched, data, exchange.Reply[c.matched:])
		}
		data = data[size:]
		if verdict == Incomplete {
			break
		}
		c.count(verdict, now)
	}
	c.held = append(c.held[:0], data...)
	return nil
}

// judge compares exact replies piece by piece, so that a large one is never copied.
func (c *conn) judge(data, want []byte) (int, Verdict) {
	if match := c.flow.Script.Match; match != nil {
		return match(data, want)
	}
	rest := want[c.matched:]
	size := min(len(data), len(rest))
	switch {
	case !bytes.Equal(data[:size], rest[:size]):
		return 0, Wrong
	case size < len(rest):
		c.matched += size
		return size, Incomplete
	}
	c.matched = 0
	return size, Right
}

func (c *conn) count(verdict Verdict, now time.Duration) {
	f := c.flow
	if verdict == Refused {
		f.tally.Refused++
	} else {
		since := c.sentAt[c.answered%len(c.sentAt)]
		if f.Rate > 0 {
			since = f.due(c.answered*len(f.Conns) + c.member)
		}
		f.tally.Right++
		_ = f.tally.latency.RecordValue(int64(now - since)) // fails only past an hour
	}
	c.nextAnswer = f.Script.after(c.nextAnswer)
	c.answered++
	f.owed--
}
