package netcal

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/io/socket"
)

// A Dialer holds a client's settings. The zero value is ready to use.
type Dialer struct {
	// TLS, if set, secures the connection. An empty ServerName means the address's host.
	TLS *tls.Config
	// Timeout bounds each attempt to connect, with its handshake. The default is 10 s.
	Timeout time.Duration
	// Attempts is how many connections in a row may fail to bring any reply before the waiting calls fail.
	// The pause between them doubles from 25 ms to 1 s. The default is 12, which is about 7 s of refusals.
	Attempts int
}

const (
	defaultDialTimeout = 10 * time.Second
	defaultAttempts    = 12
	// longestSilence gives up on a host that vanished, to which Linux would retransmit for 15 minutes.
	longestSilence = 30 * time.Second
)

// Dial is [Dialer.Dial] with the default settings.
func Dial(ctx context.Context, address string) (*Client, error) { return Dialer{}.Dial(ctx, address) }

// Dial connects a client to "host:port" or "unix:/path". It tries once, so a wrong address fails at once.
// The context bounds only this first connection.
func (d Dialer) Dial(ctx context.Context, address string) (*Client, error) {
	client := newClient(d, address)
	if err := client.link.Connect(valueless{ctx}); err != nil {
		_ = client.Close()
		return nil, err
	}
	return client, nil
}

// Link returns what a [Client] is built on, for callers that do not wait for each reply. Its requests are the frames
// of [Request.AppendFrame], and its answers those of [DecodeReply]. It resends nothing, and leaves it to the caller
// to bound how many requests wait, and for how long.
func (d Dialer) Link(address string) *hsha.Client {
	return &hsha.Client{Address: address, Codec: replyFraming{}, TLS: d.TLS, Limits: hsha.Limits{
		ReadTimeout: cmp.Or(d.Timeout, defaultDialTimeout), WriteTimeout: longestSilence,
		RequestTimeout: hsha.Off, MaxPending: hsha.Off,
	}}
}

// Connect opens a bare connection, for callers that speak the protocol themselves.
func (d Dialer) Connect(ctx context.Context, address string) (net.Conn, error) {
	network, rest := socket.SplitAddress(address)
	dialer := &net.Dialer{Timeout: cmp.Or(d.Timeout, defaultDialTimeout)}
	if network == "tcp" {
		dialer.Control = limitRetransmission
	}
	if d.TLS != nil {
		return (&tls.Dialer{NetDialer: dialer, Config: d.TLS}).DialContext(ctx, network, rest)
	}
	return dialer.DialContext(ctx, network, rest)
}
