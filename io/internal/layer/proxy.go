// Package layer is what may lie between a socket and its session: a PROXY header, and TLS. It does no I/O.
// Its types belong to one reactor, but for the goroutine of a handshake.
package layer

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/pires/go-proxyproto"
)

const (
	longestProxyV1 = 107
	proxyV2Fixed   = 16
	// longestProxyV2 leaves room for the extensions that load balancers add.
	longestProxyV2 = proxyV2Fixed + 4096
)

var errNoProxyHeader = errors.New("no PROXY header from a peer that must send one")

// A Proxy reads a PROXY header, version 1 or 2.
type Proxy struct {
	// Remote and Local are as the header names them. They stay nil if the proxy speaks for itself, as in a health check.
	Remote, Local net.Addr
	header        []byte
}

// Withheld is the size of the part of a header that has arrived.
func (p *Proxy) Withheld() int { return len(p.header) }

// Receive takes input. Once the header is whole, it says so and returns the bytes that follow.
func (p *Proxy) Receive(data []byte) (rest []byte, whole bool, err error) {
	if len(p.header) > 0 {
		data = append(p.header, data...)
	}
	size, err := proxyHeaderSize(data)
	if err != nil {
		return nil, false, err
	}
	if size == 0 || size > len(data) {
		p.header = append(p.header[:0], data...)
		return nil, false, nil
	}
	p.header = nil
	return data[size:], true, p.parse(data[:size])
}

// proxyHeaderSize returns 0 while the size is unknown.
func proxyHeaderSize(data []byte) (int, error) {
	startsLike := func(signature []byte) bool { return bytes.HasPrefix(signature, data[:min(len(data), len(signature))]) }
	switch {
	case startsLike(proxyproto.SIGV1):
		end := bytes.IndexByte(data[:min(len(data), longestProxyV1)], '\n')
		if end < 0 && len(data) >= longestProxyV1 {
			return 0, fmt.Errorf("PROXY header is longer than %d bytes", longestProxyV1)
		}
		return end + 1, nil
	case !startsLike(proxyproto.SIGV2):
		return 0, errNoProxyHeader
	case len(data) < proxyV2Fixed:
		return 0, nil
	}
	size := proxyV2Fixed + int(binary.BigEndian.Uint16(data[proxyV2Fixed-2:]))
	if size > longestProxyV2 {
		return 0, fmt.Errorf("PROXY header is longer than %d bytes", longestProxyV2)
	}
	return size, nil
}

func (p *Proxy) parse(wire []byte) error {
	if bytes.HasPrefix(wire, []byte("PROXY TCP6 ")) {
		wire = mapIPv4(wire)
	}
	header, err := proxyproto.Read(bufio.NewReaderSize(bytes.NewReader(wire), len(wire)))
	if err == nil && header.Command.IsProxy() {
		p.Remote, p.Local = header.SourceAddr, header.DestinationAddr
	}
	return err
}

// mapIPv4 is for nginx, which says TCP6 when only one of the two addresses is.
func mapIPv4(line []byte) []byte {
	fields := strings.Split(string(line), " ")
	for i, field := range fields {
		if ip, err := netip.ParseAddr(field); err == nil && ip.Is4() {
			fields[i] = netip.AddrFrom16(ip.As16()).String()
		}
	}
	return []byte(strings.Join(fields, " "))
}
