package handoff

import "github.com/hsha-go/hsha/internal/buffer"

// The methods in this file are the session's.

// Announce reports whether the job has begun. If not, its worker will post a Nudge when it does.
func (j *Job) Announce() (begun bool) { return j.progress.Or(announce)&started != 0 }

// Recall stops the job after its current request, and returns how many have begun.
func (j *Job) Recall() (begun int) {
	if j.Inline {
		return j.Finished
	}
	return int(j.progress.Or(recalled)>>lengthBits&finishedMask) + 1
}

// Cancel is Recall, and keeps a job that has not begun from running.
func (j *Job) Cancel() { j.progress.Or(recalled | cancelled) }

// Published is the length of the replies that a running job has finished.
func (j *Job) Published() int { return int(j.progress.Load() & (oneFinished - 1)) }

// Collect passes on, in order, the job's deferred replies and its output up to length. It stops at a hole for pushes,
// which may still be on their way. The bytes are lent for the call, and the index is among the job's requests.
func (j *Job) Collect(length int, replies func([]byte), deferred func(d *Deferred, index int)) {
	take := func(length int) {
		if length > j.collected {
			replies(j.out.B[j.collected:length])
			j.collected = length
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for ; j.filled < len(j.holes); j.filled++ {
		h := j.holes[j.filled]
		if take(h.at); h.reply == nil {
			return
		}
		deferred(h.reply, h.index)
	}
	clear(j.holes)
	j.holes, j.filled = j.holes[:0], 0
	take(length)
}

// PassPushes lets Collect go on from the hole at which it has stopped.
func (j *Job) PassPushes() { j.filled++ }

// Charged is what the worker of a job that has ended has charged to the budget.
func (j *Job) Charged() int { return j.charged + j.pledged }

// HasHoles reports whether a job that has ended has deferred replies or pushes for Collect.
func (j *Job) HasHoles() bool { return len(j.holes) > 0 }

// TakeOutput returns the whole output of a job that has ended, as a chain. It returns nil if that is empty, or must go
// through Collect.
func (j *Job) TakeOutput() (whole *buffer.Buffer) {
	switch {
	case j.HasHoles() || j.collected > 0 || j.Length == 0:
		return nil
	case j.parts != nil:
		whole = j.parts
	default:
		whole, j.out.B = j.out, j.out.B[:j.Length]
	}
	j.out, j.parts = nil, nil
	return whole
}

// DropOutput frees what is left of it.
func (j *Job) DropOutput() {
	j.out.Release()
	j.out, j.parts = nil, nil
}

// Reset readies the job to be used again.
func (j *Job) Reset() {
	holes := j.holes
	*j = Job{}
	j.holes = holes
}
