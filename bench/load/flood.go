package load

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hsha-go/hsha/bench/rawio"
)

// floodStall is how long a server must take nothing before a flood counts as stopped.
const floodStall = 150 * time.Millisecond

// A Flood is clients that send and never read. The zero value is ready to use.
type Flood struct {
	// Sent is the bytes that the sockets took, and Dropped the clients that the server closed meanwhile.
	Sent, Dropped int
	generator     *Generator
}

// Send has so many clients each send the bytes, and returns once the server has taken them all or takes no more.
// The clients stay connected until Close.
func (f *Flood) Send(server netip.AddrPort, clients int, data []byte) (err error) {
	if f.generator, err = New(Config{Server: server}); err != nil {
		return err
	}
	unsent := map[*conn][]byte{}
	for _, c := range f.generator.add(clients) {
		c.narrow, unsent[c] = true, data
		if err := f.generator.dial(c); err != nil {
			return err
		}
	}
	for moved := time.Now(); time.Since(moved) < floodStall; time.Sleep(time.Millisecond) {
		for c, rest := range unsent {
			n, err := rawio.Send(c.fd, rest)
			if errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE) {
				f.Dropped++
				delete(unsent, c)
			} else if err != nil {
				return fmt.Errorf("flooding: %w", err)
			} else if n > 0 {
				f.Sent, unsent[c], moved = f.Sent+n, rest[n:], time.Now()
			}
		}
	}
	return nil
}

// Close resets the clients.
func (f *Flood) Close() {
	if f.generator != nil {
		f.generator.Close()
	}
}

// narrow gives a socket Ethernet's segment size and small buffers. With loopback's, the kernel would hold megabytes
// for each client and the server would have nothing to hold.
func narrow(fd int) error {
	return errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_MAXSEG, 1460),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 4<<10),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, 32<<10),
	)
}
