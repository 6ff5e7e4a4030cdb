package handoff

import (
	"time"

	"github.com/hsha-go/hsha/codec"
)

// MaxRead is the most that a session takes in one read.
const MaxRead = 256 << 10

// Config is what the sessions of one protocol have in common. A limit that is off has its type's largest value.
type Config struct {
	Codec                codec.Codec
	MaxFrame, MaxPending int
	Parallel             int
	// OneWay says that peers cannot learn what was dropped, so a close counts as the end of input and discards nothing.
	OneWay bool
	// Inline says that jobs run on the reactor, which so has no chance to split them.
	Inline bool
	// Farewell says that an orderly close waits for its last bytes.
	Farewell bool
	// Unordered lets replies leave as they finish.
	Unordered bool
	// Duplex says that the output does not answer the input, so neither holds up the other, and that a stop leaves
	// the session alone: others depend on it. HalfOpen says that the end of input only runs the drain hook.
	Duplex, HalfOpen bool

	MaxQueueWait, RequestTimeout           time.Duration
	IdleTimeout, ReadTimeout, WriteTimeout time.Duration
	// Hooks is the set of OpenHook, DrainHook and CloseHook jobs that each session gets.
	Hooks Kind
}
