package transport

import (
	"crypto/tls"
	"errors"
	"io"
	"syscall"

	"github.com/hsha-go/hsha/internal/buffer"
	"github.com/hsha-go/hsha/session"
)

const (
	tlsRecordSize = 16 << 10
	// sealedPerWrite is how much is encrypted ahead of the socket.
	sealedPerWrite = 7 * tlsRecordSize
)

// A tlsLayer encrypts and decrypts on the reactor, once the handshake is through.
type tlsLayer struct {
	conn *tls.Conn
	pipe *tlsPipe

	wire     *buffer.Buffer // ciphertext offered to the socket
	wireSent int
	// plain is how much of the session's output the wire holds. It stays with the session until the wire is sent,
	// and so counts against the limits.
	plain int

	readsEnded, writesEnded bool
}

func (c *Conn) receiveRecords(data []byte) {
	h, t := c.site.hub, c.layers.tls
	if t.readsEnded {
		c.session.Receive(nil, h.now()) // the peer is still sending, which a linger needs to know
		return
	}
	if data != nil {
		t.pipe.lend(data)
	}
	plain := h.tlsScratch()
	for filled := 0; ; {
		n, err := t.conn.Read(plain[filled:])
		if filled += n; filled > 0 && (err != nil || filled == len(plain)) {
			c.receivePlain(plain[:filled])
			filled = 0
		}
		if err != nil {
			c.recordsEnded(err)
			return
		}
	}
}

func (c *Conn) recordsEnded(err error) {
	if errors.Is(err, syscall.EAGAIN) {
		return
	}
	c.layers.tls.readsEnded = true
	c.layers.tls.pipe.cut()
	if errors.Is(err, io.EOF) {
		c.clear(inputWaiting)
		c.endPlain()
	} else {
		c.session.EndInput(err)
	}
}

func (h *hub) tlsScratch() []byte {
	if h.plainBuffer == nil {
		h.plainBuffer = make([]byte, session.MaxRead)
	}
	return h.plainBuffer
}

// seal turns the session's output into what the socket should get next.
func (c *Conn) seal(pieces [][]byte) [][]byte {
	t := c.layers.tls
	if t.wire == nil {
		if c.layers.stage == established && !t.writesEnded {
			c.encrypt(pieces)
		}
		t.wire, t.wireSent = t.pipe.takeOutput(), 0
	}
	clear(pieces)
	if t.wire == nil {
		return nil
	}
	c.session.Lend(true)
	return append(pieces[:0], t.wire.B[t.wireSent:])
}

// encrypt gathers the pieces first, so that small replies share a record.
func (c *Conn) encrypt(pieces [][]byte) {
	t := c.layers.tls
	var err error
	switch {
	case len(pieces) > 0:
		plain := pieces[0][:min(len(pieces[0]), sealedPerWrite)]
		if len(pieces) > 1 && len(plain) < tlsRecordSize {
			plain = c.site.hub.tlsScratch()[:0]
			for _, piece := range pieces {
				plain = append(plain, piece[:min(len(piece), sealedPerWrite-len(plain))]...)
			}
		}
		t.plain, err = t.conn.Write(plain)
	case c.session.Flushed():
		t.writesEnded = true
		_ = t.conn.CloseWrite() // if close_notify cannot be made, there is nothing better to send
	}
	if err != nil {
		t.writesEnded, t.plain = true, 0
		c.abort(err)
	}
}

// sent takes the bytes of ciphertext written, and returns the bytes of the session's output that this completes.
func (t *tlsLayer) sent(n int) (plain int) {
	if t.wire == nil {
		return 0
	}
	if t.wireSent += n; t.wireSent < len(t.wire.B) {
		return 0
	}
	t.wire.Release()
	plain, t.wire, t.plain = t.plain, nil, 0
	return plain
}

func (t *tlsLayer) hasOutput() bool { return t.wire != nil }

func (t *tlsLayer) dropOutput(lent bool) {
	if !lent {
		t.wire.Release()
	}
	t.pipe.takeOutput().Release()
	t.wire, t.plain, t.writesEnded = nil, 0, true
}
