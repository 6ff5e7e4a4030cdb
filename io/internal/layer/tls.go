package layer

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"net"
	"syscall"

	"github.com/hsha-go/hsha/internal/buffer"
)

const (
	recordHeader  = 5
	recordPayload = 16 << 10
	// longestRecord is what RFC 5246 allows a record's ciphertext.
	longestRecord = recordHeader + recordPayload + 2048
	// sealedPerWrite is the most that is encrypted ahead of the socket.
	sealedPerWrite = 7 * recordPayload
)

// recordSize is the size of the record at the start of data, or of its header while that is incomplete.
// What is no record has the size of its header, which crypto/tls then refuses.
func recordSize(data []byte) int {
	const firstType, lastType = 20, 23
	if len(data) < recordHeader || data[0] < firstType || data[0] > lastType {
		return recordHeader
	}
	if size := recordHeader + int(binary.BigEndian.Uint16(data[3:])); size <= longestRecord {
		return size
	}
	return recordHeader
}

// A TLS encrypts and decrypts one connection with stock crypto/tls, which it gives only whole records.
// So half a record lies here, where it can be counted and timed.
type TLS struct {
	conn      *tls.Conn
	pipe      pipe
	partial   *buffer.Buffer
	handshake *handshake // nil once it is through

	wire     *buffer.Buffer // ciphertext offered to the socket
	wireSent int
	// plain is how much of the session's output the wire holds. It stays with the session until the wire is sent,
	// and so counts against the limits.
	plain int
	// goodbye is the size of close_notify, once it is made.
	goodbye int

	readsEnded, writesEnded bool
}

// NewTLS returns a layer whose handshake is still to come. The side is tls.Server or tls.Client.
func NewTLS(side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config, addresses Addresses, peer Peer) *TLS {
	t := new(TLS)
	t.pipe.Addresses, t.pipe.arrived.L = addresses, &t.pipe.mu
	t.conn, t.handshake = side(&t.pipe, config), &handshake{tls: t, peer: peer}
	return t
}

// Shaking reports whether the handshake is not through.
func (t *TLS) Shaking() bool { return t.handshake != nil }

// Heard reports whether a handshake that is not through has had any input.
func (t *TLS) Heard() bool { return t.partial != nil || t.handshake.queued }

// State describes the finished handshake.
func (t *TLS) State() *tls.ConnectionState { return new(t.conn.ConnectionState()) }

// Withheld is how much input the layer holds.
func (t *TLS) Withheld() (bytes int) {
	if t.partial != nil {
		bytes = len(t.partial.B)
	}
	if t.Shaking() {
		bytes += t.pipe.buffered()
	}
	return bytes
}

// assemble calls each with the records that data completes, and keeps the rest.
func (t *TLS) assemble(data []byte, each func(records []byte)) {
	for t.partial != nil && len(data) > 0 {
		missing := min(recordSize(t.partial.B)-len(t.partial.B), len(data))
		t.partial, data = buffer.Append(t.partial, data[:missing]), data[missing:]
		if whole := t.partial; len(whole.B) == recordSize(whole.B) {
			t.partial = nil
			each(whole.B)
			whole.Release()
		}
	}
	whole := 0
	for whole+recordSize(data[whole:]) <= len(data) {
		whole += recordSize(data[whole:])
	}
	if whole < len(data) {
		t.partial = buffer.Copy(data[whole:])
	}
	if whole > 0 {
		each(data[:whole])
	}
}

// Open decrypts data, after what arrived with the end of the handshake, and passes it to deliver in scratch.
// It fails once: with io.EOF at close_notify, or for a corrupt record. From then on it discards its input.
func (t *TLS) Open(data, scratch []byte, deliver func(plain []byte)) (err error) {
	filled := 0
	read := func(records []byte) {
		for t.pipe.in = records; !t.readsEnded; {
			n, readErr := t.conn.Read(scratch[filled:])
			if filled += n; filled == len(scratch) {
				filled = 0
				deliver(scratch)
			} else if readErr == nil && len(t.pipe.in) == 0 { // it had room for all of the last record
				break
			}
			if errors.Is(readErr, syscall.EAGAIN) {
				break
			}
			if readErr != nil {
				t.readsEnded, err = true, readErr
			}
		}
		t.pipe.in = nil
	}
	if len(data) == 0 {
		read(t.pipe.in)
	} else if !t.readsEnded {
		t.assemble(data, read)
	}
	if filled > 0 {
		deliver(scratch[:filled])
	}
	return err
}

// Seal returns what the socket should get next, and encrypts up to most of the pieces if nothing is left to send.
// It gathers them in scratch, so that small replies share a record.
func (t *TLS) Seal(pieces [][]byte, scratch []byte, most int) (wire []byte, err error) {
	if t.wire == nil && len(pieces) > 0 && !t.Shaking() && !t.writesEnded {
		most = min(max(most, recordPayload), sealedPerWrite)
		plain := pieces[0][:min(len(pieces[0]), most)]
		if len(pieces) > 1 && len(plain) < recordPayload {
			plain = scratch[:0]
			for _, piece := range pieces {
				plain = append(plain, piece[:min(len(piece), most-len(plain))]...)
			}
		}
		if t.plain, err = t.conn.Write(plain); err != nil {
			t.writesEnded, t.plain = true, 0
			return nil, err
		}
	}
	if t.wire == nil {
		if t.wire, t.wireSent = t.pipe.takeOutput(), 0; t.wire == nil {
			return nil, nil
		}
	}
	return t.wire.B[t.wireSent:], nil
}

// CloseWrite makes close_notify the last thing that Seal returns.
func (t *TLS) CloseWrite() {
	if !t.writesEnded && !t.Shaking() {
		t.writesEnded = true
		_ = t.conn.CloseWrite() // if it cannot be made, there is nothing better to send
		if t.pipe.out != nil {
			t.goodbye = len(t.pipe.out.B)
		}
	}
}

// Goodbye is how much of the output is close_notify.
func (t *TLS) Goodbye() int { return t.goodbye }

// Sent takes the bytes of ciphertext written, and returns the bytes of the session's output that this completes.
func (t *TLS) Sent(n int) (plain int) {
	if t.wireSent += n; t.wire == nil || t.wireSent < len(t.wire.B) {
		return 0
	}
	t.wire.Release()
	plain, t.wire, t.plain = t.plain, nil, 0
	return plain
}

// Unsent is how much ciphertext the socket has not taken.
func (t *TLS) Unsent() int {
	if t.wire == nil {
		return 0
	}
	return len(t.wire.B) - t.wireSent
}

// DropOutput gives up writing. If lent, the kernel may still be reading the wire.
func (t *TLS) DropOutput(lent bool) {
	if !lent {
		t.wire.Release()
	}
	t.pipe.takeOutput().Release()
	t.wire, t.plain, t.writesEnded = nil, 0, true
}
