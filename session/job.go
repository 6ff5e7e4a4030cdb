package session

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
// From [Session.NextJob] until its JobDone event, the exported fields and methods are the worker's. Meanwhile the
// session may take finished replies and recall unstarted requests, so a batch never makes one request wait for
// another's worker.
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
	// StreamsBody says that the job's one request has a body that arrives while its handler runs.
	StreamsBody bool
	// Repeat says that the job's request has been counted, when it was deferred.
	Repeat bool
	// Observer is that of the deferred request which a Failure answers.
	Observer func(reply []byte, err error)

	batch     *batch
	first     int // index in the batch
	budget    *memory.Budget
	room      int // output at which the rest is handed back
	promise   int // what a deferred reply takes of the room
	pledge    int // and of the budget, if that is worth charging at once
	pledged   int
	counted   int  // of the output, in progress
	charged   int  // to the budget by the worker
	deferring bool // the current request is
	inline    bool // it has ended by the time that the session looks
	progress  atomic.Uint64

	mu    sync.Mutex // guards these two against the session's collecting
	out   *buffer.Buffer
	holes []hole
	parts *buffer.Buffer // a copy of a huge out

	inPlace *inPlaceReply // goes before out

	// The session's own.
	place     place
	covered   int // requests that the job may still run, and has run
	deferred  int // of those, the ones that the session knows to be deferred
	collected int // output taken so far
	filled    int // and holes
	exclusive bool
}

// Begin reports whether the job should run, and whether to post a Nudge first. JobDone is due either way.
func (j *Job) Begin(now mono.Time) (run, post bool) {
	j.Started = now
	word := j.progress.Or(started)
	return word&cancelled == 0, word&announce != 0
}

// Payload returns the bytes of one of the job's requests.
func (j *Job) Payload(r Request) []byte { return j.batch.data[r.start:r.end:r.end] }

// TakePayload returns the current request in a buffer of its own. Only a job on the reactor may call it.
func (j *Job) TakePayload() *buffer.Buffer {
	b, payload := j.batch, j.Payload(j.Requests[j.Finished])
	if b.buffer == nil || len(payload) != len(b.buffer.B) {
		return buffer.Copy(payload)
	}
	taken := b.buffer
	b.buffer = nil
	return taken
}

// framingRoom is enough for the standard codecs' framing. A codec that adds more costs a copy.
const framingRoom = 32

// Frame encodes a message into a buffer of its own, which is nil if that gives no bytes.
func Frame(framing codec.Codec, message []byte, tag codec.Tag) (*buffer.Buffer, error) {
	framed := buffer.Get(len(message) + framingRoom)
	out, err := framing.Encode(framed.B, message, tag)
	switch {
	case err != nil || len(out) == 0:
		framed.Release()
		return nil, err
	case cap(out) != cap(framed.B):
		defer framed.Release()
		return buffer.Copy(out), nil
	}
	framed.B = out
	return framed, nil
}

// Send frames the current request's reply into the job's output.
func (j *Job) Send(framing codec.Codec, reply []byte, tag codec.Tag) error {
	if len(reply) >= largeFrame && j.sendInPlace(framing, reply, tag) {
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
		want = max(want, 2*j.Length, min(left*size, 2*len(j.batch.data), j.room))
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
		j.budget.AddReplies(grown.Cap() - j.charged)
		j.charged, j.room = grown.Cap(), min(j.room, j.budget.Share())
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
	if word&(touched|recalled) != 0 || j.Finished+1 == len(j.Requests) || j.Length >= j.room ||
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
		j.deferring, j.room = false, j.room-j.promise
		// Jobs that were handed out together were all offered the same free memory.
		if j.pledge > 0 {
			j.budget.AddReplies(j.pledge)
			j.pledged, j.room = j.pledged+j.pledge, min(j.room, j.budget.Share()-j.pledged)
		}
	}
	if stop || j.Finished == len(j.Requests) || j.Length >= j.room || j.Verdict != nil {
		return false
	}
	step := oneFinished + uint64(j.Length-j.counted) - j.progress.Load()&touched
	j.counted = j.Length
	return j.progress.Add(step)&recalled == 0
}

// recall is for the session. It stops the job after its current request, and returns how many have begun.
func (j *Job) recall() (begun int) {
	if j.inline {
		return j.Finished
	}
	return int(j.progress.Or(recalled)>>lengthBits&finishedMask) + 1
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
	at, index int
}

// Defer makes d the current request's reply, which times out at due.
func (j *Job) Defer(d *Deferred, due mono.Time) {
	d.Tag, j.deferring = j.Requests[j.Finished].Tag, true
	d.Renew(due)
	if j.batch.body != nil {
		d.body.Store(j.batch.body)
	}
	j.addHole(hole{d, j.counted, j.first + j.Finished})
}

// AdmitPushes is for between Next and the handler. The pushes posted before its event precede that handler's reply.
func (j *Job) AdmitPushes() Event {
	j.addHole(hole{at: j.counted})
	return Event{Kind: pushesAdmitted, Job: j}
}

func (j *Job) addHole(h hole) {
	if !j.inline {
		j.mu.Lock()
		defer j.mu.Unlock()
	}
	j.holes = append(j.holes, h)
}
