package crowd

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

// PingSize is the size of the reply to a [Ping].
const PingSize = 4

// request asks for size bytes. Its padding and the blank line that ends an HTTP head are still to come.
func (p *Peer) request(verb string, size int) string {
	if p.target.HTTP {
		return fmt.Sprintf("GET /%d HTTP/1.1\r\nHost: h\r\nPadding: ", size)
	}
	return fmt.Sprintf("%s %d ", verb, size)
}

func (p *Peer) requestEnd() string {
	if p.target.HTTP {
		return "\r\n\r\n"
	}
	return "\n"
}

func (p *Peer) uploadHead(size int) string {
	if p.target.HTTP {
		return fmt.Sprintf("POST /calc HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n", size)
	}
	return "put "
}

func (p *Peer) send(head string, padding int, tail string) error {
	if padding > 16<<10 { // spares a large crowd a copy each
		_, err := (&net.Buffers{[]byte(head), filler[:padding], []byte(tail)}).WriteTo(p.conn)
		return err
	}
	_, err := io.WriteString(p.conn, head+string(filler[:padding])+tail)
	return err
}

var readBuffers = sync.Pool{New: func() any { return new([16 << 10]byte) }}

// receive reads and checks a reply of size bytes, at rate bytes a second unless that is 0.
func (p *Peer) receive(size, rate int) error {
	if p.target.HTTP {
		response, err := http.ReadResponse(p.reader, nil)
		if err != nil {
			return err
		}
		if response.StatusCode != http.StatusOK || response.ContentLength != int64(size) {
			return fmt.Errorf("got %s with %d bytes, want %d", response.Status, response.ContentLength, size)
		}
	} else if _, err := p.reader.Peek(1); err != nil {
		return err
	}
	buffer := readBuffers.Get().(*[16 << 10]byte)
	defer readBuffers.Put(buffer)
	for start, got := time.Now(), 0; got < size; {
		part := buffer[:min(len(buffer), size-got)]
		if rate > 0 && p.pause(start.Add(time.Duration(got)*time.Second/time.Duration(rate))) {
			part = part[:min(len(part), rate/4)]
		}
		if _, err := io.ReadFull(p.reader, part); err != nil {
			return fmt.Errorf("after %d of %d bytes: %w", got, size, err)
		}
		if got += len(part); !bytes.Equal(part, filler[:len(part)]) {
			return fmt.Errorf("wrong bytes before offset %d", got)
		}
	}
	if !p.target.HTTP {
		if end, err := p.reader.ReadByte(); err != nil || end != '\n' {
			return fmt.Errorf("the reply ends with %q and %v", end, err)
		}
	}
	return nil
}

func get(padding, size, rate int) Act {
	return func(p *Peer) error {
		if err := p.send(p.request("get", size), padding, p.requestEnd()); err != nil {
			return err
		}
		return p.receive(size, rate)
	}
}

// Ping sends a request with so many bytes of padding, and reads its small reply.
func Ping(padding int) Act { return get(padding, PingSize, 0) }

// Download reads a reply at rate bytes a second.
func Download(size, rate int) Act { return get(0, size, rate) }

// Upload sends size bytes evenly over some time, and waits for the answer.
func Upload(size int, over time.Duration) Act {
	const parts = 10
	return func(p *Peer) error {
		// A large crowd's own queues would use up the TCP memory of the machine that it shares with the server.
		_ = p.socket.(*net.TCPConn).SetWriteBuffer(16 << 10)
		head, tail := p.uploadHead(size/parts*parts), ""
		for i := range parts {
			if i == parts-1 && !p.target.HTTP {
				tail = "\n"
			}
			if err := p.send(head, size/parts, tail); err != nil {
				return err
			}
			if head = ""; i < parts-1 {
				p.pause(time.Now().Add(over / (parts - 1)))
			}
		}
		return p.receive(0, 0)
	}
}

// Pipeline sends count requests at once, whose replies are deferred, and reads the replies.
func Pipeline(count, size int) Act {
	return func(p *Peer) error {
		var sender sync.WaitGroup
		defer sender.Wait()
		requests := strings.Repeat(p.request("later", size)+p.requestEnd(), count)
		sender.Go(func() { _ = p.send(requests, 0, "") }) // a failure shows in the replies
		for i := range count {
			if err := p.receive(size, 0); err != nil {
				return fmt.Errorf("reply %d: %w", i, err)
			}
		}
		return nil
	}
}

// Trickle sends size bytes of a request's head, and then a byte each 0.4 s until it is hurried.
func Trickle(size int) Act {
	return TrickleAfter(func(p *Peer) error { return p.send(p.request("get", PingSize), size, "") })
}

// TrickleAfter does an act, and then sends a byte each 0.4 s until it is hurried.
func TrickleAfter(act Act) Act {
	return func(p *Peer) error {
		err := act(p)
		for err == nil && p.pause(time.Now().Add(400*time.Millisecond)) {
			err = p.send("x", 0, "")
		}
		return err
	}
}

// StallUpload sends the first bytes of an upload of size bytes.
func StallUpload(sent, size int) Act {
	return func(p *Peer) error { return p.send(p.uploadHead(size), sent, "") }
}

// StallChunkedUpload is [StallUpload] for HTTP with no length given, so that the handler reads what is sent.
func StallChunkedUpload(sent int) Act {
	return func(p *Peer) error {
		return p.send("POST /calc HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\nfffff\r\n", sent, "")
	}
}

// StallDownload asks for size bytes, and reads none.
func StallDownload(size int) Act {
	return func(p *Peer) error { return p.send(p.request("get", size), 0, p.requestEnd()) }
}

// StallInRecord completes the TLS handshake, and sends all but the end of a full record.
func StallInRecord(p *Peer) error {
	if err := p.conn.(*tls.Conn).Handshake(); err != nil {
		return err
	}
	_, err := p.socket.Write(append([]byte{23, 3, 3, 0x40, 0}, filler[:16000]...))
	return err
}

// StallHandshake sends a ClientHello, and then nothing.
func StallHandshake(p *Peer) error {
	_ = tls.Client(deaf{p.socket}, p.target.TLS).Handshake() // fails at its first read
	return nil
}

type deaf struct{ net.Conn }

func (deaf) Read([]byte) (int, error) { return 0, io.EOF }

// Silent sends nothing.
func Silent(*Peer) error { return nil }
