package driver

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/internal/memory"
)

const (
	// idleRead is the buffer that a connection waits with. A read of that much earns one readGrowth times as large.
	idleRead   = memory.LeastShare
	readGrowth = 16
	// readPatience is how long a larger buffer waits for bytes.
	readPatience = 20 * time.Millisecond
)

// An inbox holds one read until the reactor has taken it.
type inbox struct {
	next  chan *buffer.Buffer // for the next read, or nil for the idle buffer; closed at the release
	taken int                 // the reactor's: the size of the read that it has yet to answer on next

	mu   sync.Mutex
	data []byte
	end  error // follows data
	// filled says that the last read left no room, so that more has most likely arrived.
	filled bool
	// draining says to end the input after what has arrived.
	draining bool
}

// take returns data and then the end, each once. The data is valid until readOn. A large read was sized to the room
// that there was, so only the small buffer is ever left to wait.
func (in *inbox) take(hasRoom bool) (data []byte, waits bool, end error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case len(in.data) == 0:
		end, in.end = in.end, nil
	case hasRoom || cap(in.data) > idleRead:
		data, in.data, in.taken = in.data, nil, len(in.data)
	}
	return data, len(in.data) > 0, end
}

func (in *inbox) unread() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.filled {
		return len(in.data) + 1
	}
	return len(in.data)
}

func (in *inbox) put(data []byte, filled bool, end error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.data, in.filled, in.end = data, filled, end
}

// readOn lets the reader go on if its last read was taken. It charges the buffer here, so that the next connection in
// this turn finds that much less room.
func (c *netConn) readOn(room int) {
	in := &c.in
	if in.taken == 0 {
		return
	}
	var large *buffer.Buffer
	if size := min(room, in.taken*readGrowth); in.taken >= idleRead && size > idleRead {
		large = buffer.Get(size)
		large.B = large.B[:size]
		c.chargeInput(large.Cap())
	}
	in.taken = 0
	in.next <- large
}

// read runs until the end of input, or the release.
func (c *netConn) read() {
	var idle [idleRead]byte
	var large, next *buffer.Buffer
	err := c.handshake()
	for timed := false; err == nil; large = next {
		into := idle[:]
		if large != nil {
			into = large.B
		}
		next, timed, err = c.readOnce(into, timed)
		c.free(large)
	}
	c.free(large)
	c.in.put(nil, false, socketError(err))
	c.notify()
}

func (c *netConn) free(large *buffer.Buffer) {
	c.chargeInput(-large.Cap())
	large.Release()
}

// handshake gives that of a tls.Conn a time limit, since the session cannot see that one has begun.
func (c *netConn) handshake() error {
	secured, ok := c.conn.(interface{ HandshakeContext(context.Context) error })
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), c.opening)
	defer cancel()
	return secured.HandshakeContext(ctx)
}

func (c *netConn) chargeInput(bytes int) {
	account := memory.Account{Budget: c.net.Budget}
	account.AddInput(bytes)
	account.Publish()
}

// readOnce returns when the reactor is done with the bytes. Timed says whether the connection has a read deadline.
func (c *netConn) readOnce(into []byte, wasTimed bool) (next *buffer.Buffer, timed bool, err error) {
	in := &c.in
	in.mu.Lock()
	draining := in.draining
	if timed = draining || in.filled || len(into) > idleRead; timed {
		// Without deadlines the buffer stays, and stays counted, and nothing would take back the guess that more waits.
		in.filled = c.conn.SetReadDeadline(time.Now().Add(readPatience)) == nil && in.filled
	} else if wasTimed {
		_ = c.conn.SetReadDeadline(time.Time{})
	}
	in.mu.Unlock()

	n, err := c.conn.Read(into)
	expired := pastDeadline(err) && (timed || c.isDraining())
	if in.put(into[:n], n == len(into), nil); expired {
		err = nil
	}
	if n > 0 {
		c.notify()
		var open bool
		if next, open = <-in.next; !open {
			return nil, timed, net.ErrClosed
		}
	}
	if _, bare := c.conn.(*net.TCPConn); draining && err == nil && (expired || bare && n < len(into)) {
		c.close() // so that the peer's next write fails
		err = io.EOF
	}
	return next, timed, err
}

func (c *netConn) isDraining() bool {
	c.in.mu.Lock()
	defer c.in.mu.Unlock()
	return c.in.draining
}

// drain stands in for shutting down the read side, which on other systems than Linux drops what has arrived.
func (c *netConn) drain() {
	c.in.mu.Lock()
	defer c.in.mu.Unlock()
	c.in.draining = true
	_ = c.conn.SetReadDeadline(time.Now().Add(readPatience)) // without one, the stop's own deadline ends the wait
}
