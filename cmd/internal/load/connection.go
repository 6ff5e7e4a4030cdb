package load

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/netcal"
)

// resendPause keeps a server that is down from being asked in a tight loop.
const resendPause = 20 * time.Millisecond

var errSilence = errors.New("no reply within the timeout")

// A connection is one stream of requests. With Config.Reconnect its client may use one socket after another.
type connection struct {
	run    *run
	tally  *tally
	client *hsha.Client
	// The replies of one read share a look at the clock. These two are the reactor's.
	readAt time.Duration
	timed  bool

	// The tally's lock guards these.
	window    window
	idle      []*request
	failed    []*request // to be resent
	failure   error      // of the first of them, until a reply comes
	connected bool       // at least once
	ended     bool
}

// A request is used again and again, which spares each one the allocation of its callback.
type request struct {
	place int64 // in the script
	done  func(answer []byte, err error)
}

func newConnection(r *run, index int, host *hsha.Server, tally *tally) *connection {
	c := &connection{run: r, tally: tally, client: r.Dialer.Link(r.Address), window: newWindow(r, index)}
	c.client.Host, c.client.Greeting, c.client.OnClose = host, c.opened, c.closed
	c.client.Codec = codec.Wrap(c.client.Codec, func(inner codec.Decoder, in *codec.Input) (codec.Frame, error) {
		c.timed = false
		return inner.Decode(in)
	})
	r.running.Add(1)
	return c
}

// send sends all that the window allows.
func (c *connection) send() {
	for now, more := c.run.now(), true; more; {
		c.tally.mu.Lock()
		next := c.next(now)
		c.tally.mu.Unlock()
		if more = next != nil; more {
			c.post(next)
		}
	}
}

// post must be called without the lock, since a refusal comes back at once.
func (c *connection) post(r *request) {
	c.client.Go(context.Background(), c.run.script.frames[r.place], r.done)
}

func (c *connection) next(now time.Duration) *request {
	number := c.window.issued
	if c.ended || len(c.failed) > 0 || !c.window.issue(now) {
		return nil
	}
	var r *request
	if last := len(c.idle) - 1; last >= 0 {
		r, c.idle = c.idle[last], c.idle[:last]
	} else {
		r = c.newRequest()
	}
	r.place = c.window.place(number)
	return r
}

func (c *connection) newRequest() *request {
	r := new(request)
	r.done = func(answer []byte, err error) {
		if err != nil {
			c.setAside(r, err)
		} else if next := c.judge(r, answer); next != nil {
			c.post(next)
		}
	}
	return r
}

// judge counts a reply, and returns the request that takes its place, if any.
func (c *connection) judge(r *request, answer []byte) *request {
	if !c.timed {
		c.readAt, c.timed = c.run.now(), true
	}
	now := c.readAt
	verdict, why := c.run.script.check(r.place, answer)
	c.tally.mu.Lock()
	defer c.tally.mu.Unlock()
	if c.ended {
		return nil
	}
	c.tally.count(verdict, c.window.answer(now), why)
	c.idle, c.failure = append(c.idle, r), nil
	if c.window.finished() {
		c.end(nil)
	}
	return c.next(now)
}

// setAside keeps a request whose connection failed. Whether that ends the run is for closed to say.
func (c *connection) setAside(r *request, err error) {
	c.tally.mu.Lock()
	defer c.tally.mu.Unlock()
	if c.failed = append(c.failed, r); len(c.failed) == 1 && c.run.Reconnect {
		c.failure = err
		time.AfterFunc(resendPause, c.resend)
	}
}

func (c *connection) resend() {
	c.tally.mu.Lock()
	failed, ended := c.failed, c.ended
	c.failed = nil
	c.tally.mu.Unlock()
	if ended {
		return
	}
	for _, r := range failed {
		c.post(r)
	}
	c.send()
}

func (c *connection) opened(context.Context, func([]byte) ([]byte, error)) error {
	c.tally.mu.Lock()
	defer c.tally.mu.Unlock()
	if c.connected && !c.ended && c.run.Reconnect {
		c.tally.Reconnects++
	}
	c.connected = true
	return nil
}

func (c *connection) closed(cause error) {
	c.tally.mu.Lock()
	defer c.tally.mu.Unlock()
	if errors.Is(cause, hsha.ErrUnasked) {
		cause = fmt.Errorf("%w: it answers no request", netcal.ErrProtocol)
	} else if fromCodec := errors.Unwrap(cause); errors.Is(fromCodec, netcal.ErrProtocol) {
		cause = fromCodec
	}
	switch {
	case c.ended:
	case errors.Is(cause, netcal.ErrProtocol):
		c.tally.Wrong++
		c.end(cause)
	case !c.run.Reconnect:
		c.end(cause)
	}
}

// review ends a connection that has finished or is overdue, or else with giveUp if that is not nil.
func (c *connection) review(giveUp error) {
	c.tally.mu.Lock()
	defer c.tally.mu.Unlock()
	switch overdue := c.window.overdue(c.run.now()); {
	case c.ended:
	case c.window.finished():
		c.end(nil)
	case overdue && c.failure != nil:
		c.end(fmt.Errorf("%w: %w", errSilence, c.failure))
	case overdue:
		c.end(errSilence)
	case giveUp != nil:
		c.end(giveUp)
	}
}

// end settles the connection's account. With an error, it was lost.
func (c *connection) end(err error) {
	c.ended = true
	c.tally.Missing += c.window.inFlight()
	if c.run.Rate > 0 && c.run.stopped.Load() {
		c.tally.Unsent += max(c.window.dueBy(c.run.stopAt)-c.window.issued, 0)
	}
	if err != nil {
		c.tally.Lost++
		c.tally.note(err)
	}
	c.run.running.Done()
}
