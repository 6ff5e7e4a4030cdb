package load

import (
	"bytes"
	"slices"
)

// An Exchange is a request and its right reply, both as they cross the wire.
// With an empty Request, the connection only waits for the Reply.
type Exchange struct{ Request, Reply []byte }

// A Verdict is what a [Matcher] makes of the bytes received so far.
type Verdict int

// The verdicts. A refusal is a reply by which the server declines the work, and is counted apart.
const (
	Incomplete Verdict = iota
	Right
	Refused
	Wrong
)

// A Matcher judges the reply at the start of data, and gives its size if it is Right or Refused.
type Matcher func(data, want []byte) (size int, verdict Verdict)

// A Script is a cycle of exchanges, prepared so that sending costs no formatting and checking costs no parsing.
// Each connection enters the cycle at a place of its own.
type Script struct {
	// Match judges replies that may vary, such as those with a date. If it is nil, they must be equal byte for byte.
	Match Matcher

	exchanges []Exchange
	offsets   []int  // of each request in the cycle
	requests  []byte // the cycle twice, so that a batch across its end is still one write
}

// NewScript prepares at least one exchange.
func NewScript(exchanges ...Exchange) *Script {
	script := &Script{exchanges: exchanges}
	for _, exchange := range exchanges {
		script.offsets = append(script.offsets, len(script.requests))
		script.requests = append(script.requests, exchange.Request...)
	}
	script.requests = slices.Repeat(script.requests, 2)
	return script
}

// OrRefusal matches the right reply or, in its place, exactly this refusal.
func OrRefusal(refusal []byte) Matcher {
	return func(data, want []byte) (int, Verdict) {
		switch {
		case bytes.HasPrefix(data, want):
			return len(want), Right
		case bytes.HasPrefix(data, refusal):
			return len(refusal), Refused
		case bytes.HasPrefix(want, data), bytes.HasPrefix(refusal, data):
			return 0, Incomplete
		}
		return 0, Wrong
	}
}

func (s *Script) after(place int) int {
	if place++; place == len(s.exchanges) {
		return 0
	}
	return place
}
