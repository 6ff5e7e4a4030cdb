package memory

import "math"

// An Estimate follows the size of recent replies. It rises fast and falls slowly. The zero value has measured none.
type Estimate uint32

const guessed Estimate = 1 << 31

// Guess returns an Estimate that stands until a reply has been measured.
func Guess(size int) Estimate { return estimateOf(size) | guessed }

func estimateOf(size int) Estimate { return Estimate(min(max(size, 1), math.MaxInt32)) }

// Measured reports whether any reply has been seen.
func (e Estimate) Measured() bool { return e != 0 && e&guessed == 0 }

// Size is the size to expect, or 0 if nothing was measured or guessed.
func (e Estimate) Size() int { return int(e &^ guessed) }

// Add takes in the size of one more reply.
func (e *Estimate) Add(size int) {
	switch next := estimateOf(size); {
	case !e.Measured():
		*e = next
	case next > *e:
		*e += (next - *e + 1) / 2
	default:
		*e -= (*e - next) / 8
	}
}
