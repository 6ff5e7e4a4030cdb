package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/hsha-go/hsha/netcal"
)

const (
	// directDepth is the deepest closed loop whose reader does the writing too, which saves a wake-up per reply.
	// So few requests fit in the socket's buffers, so the write cannot wait for a server that waits for our reading.
	directDepth = 256
	redialPause = 20 * time.Millisecond
)

var (
	errServerClosed = errors.New("the server closed the connection")
	errSilence      = errors.New("no reply within the timeout")
)

// A connection is one stream of requests. With Config.Reconnect it may use one socket after another.
type connection struct {
	run    *run
	tally  *tally
	direct bool          // see directDepth
	wake   chan struct{} // tells the writer that there may be requests to send

	mu      sync.Mutex // taken before the tally's
	window  window
	written int64 // the next request to write on this socket
}

func newConnection(r *run, index int) *connection {
	return &connection{
		run:    r,
		tally:  &r.tallies[index%len(r.tallies)],
		direct: r.Rate == 0 && r.Depth <= directDepth,
		wake:   make(chan struct{}, 1),
		window: newWindow(r, index),
	}
}

// work runs the connection to its end. Between sockets no other goroutine touches the window.
func (c *connection) work(ctx context.Context, socket net.Conn) {
	var err error
	for socket != nil {
		answered := c.window.answered
		err = c.exchange(ctx, socket)
		if socket = nil; c.mayReconnect(ctx, err) {
			socket, err = c.redial(ctx, c.window.answered == answered)
		}
	}
	c.tally.mu.Lock()
	defer c.tally.mu.Unlock()
	c.tally.Missing += c.window.inFlight()
	if c.run.Rate > 0 && c.run.stopped.Load() {
		c.tally.Unsent += max(c.window.dueBy(c.run.stopAt)-c.window.issued, 0)
	}
	if err != nil {
		c.tally.Lost++
		c.tally.note(cmp.Or(context.Cause(ctx), err))
	}
}

func (c *connection) mayReconnect(ctx context.Context, err error) bool {
	return err != nil && c.run.Reconnect && ctx.Err() == nil &&
		!errors.Is(err, netcal.ErrProtocol) && !errors.Is(err, errSilence)
}

// redial returns neither a socket nor an error if the run ends with nothing in flight.
func (c *connection) redial(ctx context.Context, pause bool) (net.Conn, error) {
	ctx, cancel := context.WithDeadline(ctx, c.run.start.Add(c.window.deadline(c.run.now())))
	defer cancel()
	for cause := errServerClosed; !c.window.finished(); pause = true {
		if pause {
			select {
			case <-time.After(redialPause):
			case <-ctx.Done():
				return nil, fmt.Errorf("%w: %w", errSilence, cause)
			}
		}
		socket, err := c.run.Dialer.Connect(ctx, c.run.Address)
		if err == nil {
			c.tally.mu.Lock()
			defer c.tally.mu.Unlock()
			c.tally.Reconnects++
			return socket, nil
		}
		if ctx.Err() == nil {
			cause = err
		}
	}
	return nil, nil
}

// exchange uses a socket until the connection has finished, or else says why it failed. It closes the socket.
func (c *connection) exchange(ctx context.Context, socket net.Conn) error {
	hangUp := func() { _ = socket.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	c.written = c.window.answered
	readEnded := make(chan struct{})
	var writer sync.WaitGroup
	if !c.direct {
		writer.Go(func() { c.write(socket, readEnded) })
	}
	err := c.read(socket)
	close(readEnded)
	hangUp()
	writer.Wait()
	if c.window.finished() && !errors.Is(err, netcal.ErrProtocol) {
		return nil
	}
	return err
}

func (c *connection) wakeWriter() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *connection) write(socket net.Conn, readEnded <-chan struct{}) {
	for stop := c.run.stop; ; {
		for c.sendSome(socket, c.run.now()) {
		}
		select {
		case <-c.wake:
		case <-readEnded:
			return
		case <-stop:
			stop = nil
			c.mu.Lock()
			finished := c.window.finished()
			c.mu.Unlock()
			if finished {
				_ = socket.Close() // no reply will come to wake the reader
			}
		}
	}
}

// sendSome makes at most one write, and says whether it did. A failed write is for the reader to find and explain.
func (c *connection) sendSome(socket net.Conn, now time.Duration) bool {
	c.mu.Lock()
	c.window.issue(now, c.written+scriptLength-c.window.issued)
	count := min(c.window.issued-c.written, scriptLength)
	frames := c.run.script.stretch(c.window.place(c.written), count)
	c.written += count
	c.mu.Unlock()
	if count == 0 {
		return false
	}
	_, err := socket.Write(frames)
	return err == nil
}

// read returns nil once the connection has finished.
func (c *connection) read(socket net.Conn) error {
	const usualReplySize = 64
	buffer := make([]byte, netcal.MaxReplySize+usualReplySize*min(cmp.Or(c.run.Depth, 256), 1024))
	if err := c.renewDeadline(socket); err != nil {
		return err
	}
	for held, now := 0, c.run.now(); ; {
		if !c.direct {
			c.wakeWriter()
		} else if !c.sendSome(socket, now) && c.window.finished() {
			return nil
		}
		n, readErr := socket.Read(buffer[held:])
		now = c.run.now()
		taken, finished, err := c.judge(buffer[:held+n], now)
		switch {
		case err != nil || finished:
			return err
		case errors.Is(readErr, os.ErrDeadlineExceeded):
			readErr = c.renewDeadline(socket)
		case errors.Is(readErr, io.EOF):
			readErr = errServerClosed
		}
		if readErr != nil {
			return readErr
		}
		held = copy(buffer, buffer[taken:held+n])
	}
}

// renewDeadline is called only when the last deadline has passed, which keeps timers out of the cost of a request.
func (c *connection) renewDeadline(socket net.Conn) error {
	now := c.run.now()
	c.mu.Lock()
	deadline := c.window.deadline(now)
	c.mu.Unlock()
	if deadline <= now {
		return errSilence
	}
	return socket.SetReadDeadline(c.run.start.Add(deadline))
}

// judge checks and counts the whole replies in data, and says how many bytes they took.
func (c *connection) judge(data []byte, now time.Duration) (taken int, finished bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tally.mu.Lock()
	defer c.tally.mu.Unlock()
	for taken < len(data) {
		verdict, size, why := c.run.script.check(c.window.place(c.window.answered), data[taken:])
		if c.window.inFlight() == 0 {
			size, why = 0, fmt.Errorf("%w: it answers no request", netcal.ErrProtocol)
		}
		if size == 0 {
			if err = why; err != nil {
				c.tally.Wrong++
			}
			break
		}
		c.tally.count(verdict, c.window.answer(now), why)
		taken += size
	}
	return taken, c.window.finished(), err
}
