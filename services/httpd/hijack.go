package httpd

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
	"weak"

	"github.com/hsha-go/hsha"
)

// stopSilence is how long a hijacked connection must be idle for a stop to close it. Its owner, who hears of the stop
// through RegisterOnShutdown, has that long to say goodbye.
const stopSilence = time.Second

// Hijack sends what the handler has written, and gives it the connection. What is unread of the body is read from
// there.
func (w *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	if w.late.cancel(); w.stage != unstarted && w.err == nil {
		w.flush(nil)
		w.send(w.out) // A chunk's last bytes wait there.
	}
	if w.checkTime(); w.err != nil {
		return nil, nil, w.err
	}
	taken, err := hsha.Hijack(w.ctx.job)
	if err != nil {
		return nil, nil, err
	}
	w.needStream().open(w.ctx.job)
	w.stream.Load().endAt(time.Time{}, nil)
	conn := &hijackedConn{HijackedConn: taken, closed: make(chan struct{})}
	if w.body != nil {
		w.body.withdrawContinue()
		conn.unread = w.body.surrender()
	}
	w.stream.Load().taken, w.stage, w.err = conn, hijacked, http.ErrHijacked
	_ = conn.SetDeadline(time.Time{})
	conn.closeAfter(w.ctx.service.standIn.stopped)
	return conn, bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn)), nil
}

// A hijackedConn knows enough of its use to tell whether it is idle.
type hijackedConn struct {
	*hsha.HijackedConn
	closed chan struct{}

	mu               sync.Mutex
	unread           []byte // of the request's body
	opening          string // the start of the first Write
	readers, writers int
	moved            bool        // since the last look
	owesAnswer       bool        // it has read since it last wrote
	unwatch          func() bool // nil once it is closed
}

func (c *hijackedConn) Read(p []byte) (n int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n = copy(p, c.unread); n > 0 {
		c.unread = c.unread[n:]
	} else {
		c.readers++
		c.mu.Unlock()
		n, err = c.HijackedConn.Read(p)
		c.mu.Lock()
		c.readers--
	}
	if n > 0 {
		c.moved, c.owesAnswer = true, true
	}
	return n, err
}

func (c *hijackedConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	if c.writers++; c.opening == "" {
		c.opening = string(p[:min(len(p), len("HTTP/1.1 101"))])
	}
	c.mu.Unlock()
	n, err := c.HijackedConn.Write(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.writers--
	c.moved, c.owesAnswer = c.moved || n > 0, false
	return n, err
}

func (c *hijackedConn) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unwatch != nil {
		c.unwatch()
		close(c.closed)
	}
	c.unread, c.unwatch = nil, nil
	return c.HijackedConn.Close()
}

// status is that of the response which the owner has begun to write by itself, or 0.
func (c *hijackedConn) status() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	version, code, _ := strings.Cut(c.opening, " ")
	if status, _ := strconv.Atoi(code); status >= 100 && len(version) == len("HTTP/1.1") {
		return status
	}
	return 0
}

// stayedIdle reports whether nothing has happened since the last call, and nothing is under way.
func (c *hijackedConn) stayedIdle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	busy := c.moved || c.writers > 0 || c.owesAnswer && c.readers == 0
	c.moved = false
	return !busy
}

// closeAfter has the connection closed once it is idle after the stop. Until the stop it holds it weakly, so that one
// which its owner drops is still collected.
func (c *hijackedConn) closeAfter(stopped context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := weak.Make(c)
	c.unwatch = context.AfterFunc(stopped, func() {
		if c := held.Value(); c != nil {
			c.closeWhenIdle()
		}
	})
	runtime.AddCleanup(c, func(unwatch func() bool) { unwatch() }, c.unwatch)
}

func (c *hijackedConn) closeWhenIdle() {
	defer c.Close()
	c.stayedIdle()
	for idle := false; !idle; idle = c.stayedIdle() {
		select {
		case <-c.closed:
			return
		case <-time.After(stopSilence):
		}
	}
}
