package session

import (
	"sync"
	"sync/atomic"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/buffer"
)

// Kind says what a job is to do. The hooks' kinds also make a set.
type Kind uint8

// The kinds of job.
const (
	// Requests runs the handler on each request.
	Requests Kind = 1 << iota
	// Failure answers the job's Err in place of its one, empty request.
	Failure
	OpenHook
	DrainHook
	// CloseHook has the cause in the job's Err.
	CloseHook
)

// A job's progress is one word, so that a single atomic step both publishes a reply and claims the next request.
const (
	lengthBits   = 44 // bytes of finished replies
	oneFinished  = 1 << lengthBits
	finishedMask = 1<<14 - 1

	started   = 1 << 60
	announce  = 1 << 61 // the session wants to hear of the start
	recalled  = 1 << 62 // stop after the current request
	cancelled = 1 << 63 // do not start
)

// A Job is work for one worker: consecutive requests of one session, or a hook.
//
// From [Session.NextJob] until its JobDone event, the exported fields and methods are the worker's. Meanwhile the
// session may take finished replies and recall unstarted requests, so a batch never makes one request wait for
// another's worker.
type Job struct {
	// Owner is the caller's, to find the connection again.
	Owner    any
	Kind     Kind
	Err      error
	Requests []Request
	// Arrived is when the first request was read, or when the session stopped holding it back.
	Arrived Time
	// Started is set by Begin, and Ended by the worker.
	Started, Ended Time
	// Finished counts the requests that have an outcome.
	Finished int
	// Verdict is set by the worker to close the connection after this job's output: ErrClose or the cause.
	Verdict error

	batch    *batch
	budget   *Budget
	room     int  // output at which the rest is handed back
	length   int  // of the output
	counted  int  // of the output, in progress
	charged  int  // to the budget by the worker
	inline   bool // nobody reads progress
	progress atomic.Uint64

	mu    sync.Mutex // guards these two against the session's collecting
	out   *buffer.Buffer
	holes []hole

	// The session's own.
	reply     reply
	first     int // index in the batch
	covered   int // requests that the job may still run, and has run
	collected int // output taken so far
	exclusive bool
}

// A hole is the place of a deferred reply in a job's output.
type hole struct {
	at    int
	reply *Deferred
}

// Begin reports whether the job should run, and whether to post a Nudge first. JobDone is due either way.
func (j *Job) Begin(now Time) (run, post bool) {
	j.Started = now
	word := j.progress.Or(started)
	return word&cancelled == 0, word&announce != 0
}

// Payload returns the bytes of one of the job's requests.
func (j *Job) Payload(r Request) []byte { return j.batch.data[r.start:r.end:r.end] }

// FramingRoom is enough for the standard codecs' framing. A codec that adds more costs a copy.
const FramingRoom = 32

// Send frames the current request's reply into the job's output.
func (j *Job) Send(framing codec.Codec, reply []byte, tag codec.Tag) error {
	if size := len(reply) + FramingRoom; j.out.Cap()-j.length < size {
		j.grow(size)
	}
	out, err := framing.Encode(j.out.B[:j.length], reply, tag)
	if err != nil {
		return err
	}
	if added := out[j.length:]; cap(out) != cap(j.out.B) { // the codec's append outgrew the buffer
		j.grow(len(added))
		copy(j.out.B[j.length:len(out)], added)
	}
	j.length = len(out)
	return nil
}

func (j *Job) grow(size int) {
	want := j.length + size
	if left := len(j.Requests) - j.Finished; left > 1 {
		want = max(want, 2*j.length, min(left*size, 2*len(j.batch.data), j.room))
	}
	grown := buffer.Get(want)
	j.mu.Lock()
	if j.out != nil {
		copy(grown.B[:j.length], j.out.B[:j.length])
		j.out.Release()
	}
	j.out = grown
	j.mu.Unlock()
	// Many workers can outrun the reactor's accounting, so each charges its large output at once.
	if grown.Cap() > allowance {
		j.budget.AddOutput(grown.Cap() - j.charged)
		j.charged = grown.Cap()
		if j.budget.Tight() {
			j.room = 0
		}
	}
}

// Next counts the current request as finished, and reports whether the worker should run the following one.
// If stop is set, or the output limit is reached, the rest is handed back.
func (j *Job) Next(stop bool) bool {
	j.Finished++
	if stop || j.Finished == len(j.Requests) || j.length >= j.room || j.Verdict != nil {
		return false
	}
	if j.inline {
		return true
	}
	word := j.progress.Add(oneFinished + uint64(j.length-j.counted))
	j.counted = j.length
	return word&recalled == 0
}

// Defer makes d the current request's reply.
func (j *Job) Defer(d *Deferred) {
	request := j.Requests[j.Finished]
	d.init(j.batch.body, int(request.end-request.start))
	j.mu.Lock()
	j.holes = append(j.holes, hole{at: j.length, reply: d})
	j.mu.Unlock()
}

func (s *Session) recycleJob(j *Job) {
	*j = Job{}
	s.env.jobs.put(j)
}
