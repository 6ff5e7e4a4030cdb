package handoff

import (
	"sync"
	"sync/atomic"

	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/memory"
	"github.com/hsha-go/hsha/internal/mono"
)

// Kind says what a job is to do. The hooks' kinds also make a set.
type Kind uint8

// The kinds of job.
const (
	// Requests runs the handler on each request.
	Requests Kind = 1 << iota
	// Failure answers the job's Err in place of its one request, which is empty if the codec found none.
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

	touched   = 1 << 59 // the current request has been, by some goroutine
	started   = 1 << 60
	announce  = 1 << 61 // the session wants to hear of the start
	recalled  = 1 << 62 // stop after the current request
	cancelled = 1 << 63 // do not start
)

// A Job is work for one worker: consecutive requests of one session, or a hook.
//
// From when the session hands it out until its JobDone event, only the worker sets its fields and calls the methods in
// this file. Meanwhile the session may take finished replies and recall unstarted requests (collect.go), so a batch
// never makes one request wait for another's worker.
type Job struct {
	Kind Kind
	// Expected is the size of the connection's recent replies.
	Expected memory.Estimate
	Err      error
	Requests []Request
	// Arrived is when the first request was read, or when the session stopped holding it back.
	Arrived mono.Time
	// Started is set by Begin, and Ended by the worker.
	Started, Ended mono.Time
	// Finished counts the requests that have an outcome, and Length the bytes of their replies.
	Finished, Length int
	// Verdict is set by the worker to close the connection after this job's output: ErrClose or the cause.
	// A Failure that has it from the start is past answering.
	Verdict error
	// Repeat says that the job's request has been counted, when it was deferred.
	Repeat bool
	// Observer is that of the deferred request which a Failure answers.
	Observer func(reply []byte, err error)
	// Batch has the Requests.
	Batch *Batch
	Allowance

	counted   int  // of the output, in progress
	deferring bool // the current request is
	progress  atomic.Uint64
	output
}

// An Allowance is what a job may take of memory.
type Allowance struct {
	Budget *memory.Budget
	// Room is the output at which the rest is handed back.
	Room int
	// Promise is what a deferred reply takes of the room, and Pledge of the budget, if that is worth charging at once.
	Promise, Pledge int
	// Inline says that the job has ended by the time that the session looks.
	Inline bool

	charged, pledged int // to the budget, by the worker
}

// output is a job's replies.
type output struct {
	mu    sync.Mutex // guards these two against the session's collecting
	out   *buffer.Buffer
	holes []hole
	parts *buffer.Buffer // a copy of a huge out

	inPlace *inPlaceReply // goes before out

	collected, filled int // the output and holes that the session has taken
}

// Begin reports whether the job should run, and whether to post a Nudge first. JobDone is due either way.
func (j *Job) Begin(now mono.Time) (run, post bool) {
	j.Started = now
	word := j.progress.Or(started)
	return word&cancelled == 0, word&announce != 0
}

// StreamsBody reports whether the job runs a handler while the body of its request arrives.
func (j *Job) StreamsBody() bool { return j.Batch != nil && j.Batch.Body != nil && !j.Repeat }

// Demand is what the job asks of the budget.
func (j *Job) Demand() memory.Demand {
	return memory.Demand{Arrived: j.Arrived, Reply: j.Expected, Exempt: j.Kind != Requests || j.Err != nil}
}

// Payload returns the bytes of one of the job's requests.
func (j *Job) Payload(r Request) []byte { return j.Batch.Data[r.Start:r.End:r.End] }

// TakePayload returns the current request in a buffer of its own. Only a job on the reactor may call it.
func (j *Job) TakePayload() *buffer.Buffer {
	b, payload := j.Batch, j.Payload(j.Requests[j.Finished])
	if b.Buffer == nil || len(payload) != len(b.Buffer.B) {
		return buffer.Copy(payload)
	}
	taken := b.Buffer
	b.Buffer = nil
	return taken
}

// Send frames the current request's reply into the job's output.
func (j *Job) Send(framing codec.Codec, reply []byte, tag codec.Tag) error {
	if len(reply) >= LargeFrame && j.sendInPlace(framing, reply, tag) {
		return nil
	}
	if size := len(reply) + framingRoom; j.out.Cap()-j.Length < size {
		j.grow(size)
	}
	out, err := framing.Encode(j.out.B[:j.Length], reply, tag)
	if err != nil {
		return err
	}
	if added := out[j.Length:]; cap(out) != cap(j.out.B) { // the codec's append outgrew the buffer
		j.grow(len(added))
		copy(j.out.B[j.Length:len(out)], added)
	}
	j.Length = len(out)
	return nil
}

func (j *Job) grow(size int) {
	const worthCharging = 4 << 10
	want := j.Length + size
	if left := len(j.Requests) - j.Finished; left > 1 {
		want = max(want, 2*j.Length, min(left*size, 2*len(j.Batch.Data), j.Room))
	}
	grown := buffer.Get(want)
	j.mu.Lock()
	if j.out != nil {
		copy(grown.B[:j.Length], j.out.B[:j.Length])
		j.out.Release()
	}
	j.out = grown
	j.mu.Unlock()
	// Many workers can outrun the reactor's accounting, so each charges its large output at once.
	if grown.Cap() > worthCharging {
		j.Budget.AddReplies(grown.Cap() - j.charged)
		j.charged, j.Room = grown.Cap(), min(j.Room, j.Budget.Share())
	}
}

// Touch reports whether the job is still at its request number index. If so, TryNext fails until Next has been called,
// which is how a request's context knows, at no cost to the others, that its handler has not been left behind.
// Any goroutine may call it while the job runs.
func (j *Job) Touch(index int) bool {
	return int(j.progress.Or(touched)>>lengthBits&finishedMask) == index
}

// Touched reports whether TryNext is sure to fail.
func (j *Job) Touched() bool { return j.progress.Load()&touched != 0 }

// TryNext is Next for a request that has not been touched and that another is to follow. Otherwise it does nothing.
func (j *Job) TryNext() bool {
	word := j.progress.Load()
	if word&(touched|recalled) != 0 || j.Finished+1 == len(j.Requests) || j.Length >= j.Room ||
		!j.progress.CompareAndSwap(word, word+oneFinished+uint64(j.Length-j.counted)) {
		return false
	}
	j.Finished, j.counted = j.Finished+1, j.Length
	return true
}

// Next counts the current request as finished, and reports whether the worker should run the following one.
// If stop is set, or the output limit is reached, the rest is handed back.
func (j *Job) Next(stop bool) bool {
	if j.Finished++; j.deferring {
		j.deferring, j.Room = false, j.Room-j.Promise
		// Jobs that were handed out together were all offered the same free memory.
		if j.Pledge > 0 {
			j.Budget.AddReplies(j.Pledge)
			j.pledged, j.Room = j.pledged+j.Pledge, min(j.Room, j.Budget.Share()-j.pledged)
		}
	}
	if stop || j.Finished == len(j.Requests) || j.Length >= j.Room || j.Verdict != nil {
		return false
	}
	step := oneFinished + uint64(j.Length-j.counted) - j.progress.Load()&touched
	j.counted = j.Length
	return j.progress.Add(step)&recalled == 0
}

// End is the worker's last call. It cuts up a huge output, whose memory then comes back as its parts are sent.
func (j *Job) End(now mono.Time) {
	if j.Ended = now; j.out.Cap() > buffer.Largest {
		j.parts = (&buffer.Buffer{B: j.out.B[:j.Length]}).Parted()
	}
}

// A hole is where in a job's output the reply of a deferred request belongs, or else the pushes so far.
type hole struct {
	reply     *Deferred
	at, index int // in the output, and among the requests
}

// Defer makes d the current request's reply, which times out at due.
func (j *Job) Defer(d *Deferred, due mono.Time) {
	d.Tag, j.deferring = j.Requests[j.Finished].Tag, true
	d.Renew(due)
	if j.Batch.Body != nil {
		d.body.Store(j.Batch.Body)
	}
	j.addHole(hole{d, j.counted, j.Finished})
}

// AdmitPushes is for between Next and the handler. The pushes posted before its event precede that handler's reply.
func (j *Job) AdmitPushes() Event {
	j.addHole(hole{at: j.counted})
	return Event{Kind: PushesAdmitted, Job: j}
}

func (j *Job) addHole(h hole) {
	if !j.Inline {
		j.mu.Lock()
		defer j.mu.Unlock()
	}
	j.holes = append(j.holes, h)
}
