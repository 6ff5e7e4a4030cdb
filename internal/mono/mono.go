// Package mono is the engine's notion of time, which is monotonic and reads no clock.
package mono

import (
	"math"
	"time"
)

// Time is an instant, counted from an epoch of the caller's choice.
type Time = time.Duration

// Never is later than any deadline, and the length of a timeout that is off.
const Never Time = math.MaxInt64

// Later adds d to t, and stops at Never.
func Later(t Time, d time.Duration) Time { return t + min(d, Never-t) }
