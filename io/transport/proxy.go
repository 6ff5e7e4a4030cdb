package transport

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/pires/go-proxyproto"
)

const (
	longestProxyV1 = 107
	proxyV2Fixed   = 16
	// longestProxyV2 leaves room for the extensions that load balancers add.
	longestProxyV2 = proxyV2Fixed + 4096
)

var errNoProxyHeader = errors.New("no PROXY header from a peer that must send one")

// receiveProxyHeader returns the bytes that follow the header, once that is whole.
func (c *Conn) receiveProxyHeader(data []byte) []byte {
	l := c.layers
	if len(l.proxyHeader) > 0 {
		data = append(l.proxyHeader, data...)
	}
	size, err := proxyHeaderSize(data)
	if err == nil && (size == 0 || size > len(data)) {
		l.proxyHeader = append(l.proxyHeader[:0], data...)
		return nil
	}
	l.proxyHeader = nil
	if err == nil {
		err = l.believe(data[:size])
	}
	switch {
	case err != nil:
		c.failOpening(err)
		return nil
	case c.site.hub.engine.config.TLS != nil:
		l.stage = shakingHands
	default:
		c.establish()
	}
	return data[size:]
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

func (l *layers) believe(wire []byte) error {
	header, err := proxyproto.Read(bufio.NewReaderSize(bytes.NewReader(wire), len(wire)))
	if err != nil {
		return err
	}
	if header.Command.IsProxy() { // else the proxy speaks for itself, as in a health check
		l.remote, l.local = header.SourceAddr, header.DestinationAddr
	}
	return nil
}
