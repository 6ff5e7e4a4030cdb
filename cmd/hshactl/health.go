package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/hsha-go/hsha/io/socket"
)

func runHealth(ctx context.Context, inv *invocation) error {
	admin := declareEndpoint(inv, "admin", "HSHA_ADMIN", "127.0.0.1:9090")
	ready := inv.flags.Bool("ready", false, "ask /readyz, which also fails during a stop, instead of /healthz")
	if err := inv.parse(); err != nil {
		return err
	}
	path := "/healthz"
	if *ready {
		path = "/readyz"
	}
	if _, err := admin.get(ctx, path); err != nil {
		return err
	}
	_, err := fmt.Fprintln(inv.stdout, "ok")
	return err
}

// An endpoint is one of hshaserver's HTTP endpoints.
type endpoint struct {
	serverFlag string
	address    string
	timeout    time.Duration
}

// declareEndpoint defaults to the server's own variable, so that the command needs no flag inside its container.
func declareEndpoint(inv *invocation, serverFlag, variable, fallback string) *endpoint {
	e := &endpoint{serverFlag: serverFlag}
	inv.flags.StringVar(&e.address, "addr", cmp.Or(strings.TrimSpace(os.Getenv(variable)), fallback),
		fmt.Sprintf("the server's -%s `address`, host:port or unix:/path; also from %s", serverFlag, variable))
	inv.flags.DurationVar(&e.timeout, "timeout", 5*time.Second, "give up after this `duration`; 0 never does")
	return e
}

// get returns the body of a successful answer.
func (e *endpoint) get(ctx context.Context, path string) ([]byte, error) {
	client := http.Client{Timeout: e.timeout, Transport: &http.Transport{DialContext: e.dial, DisableKeepAlives: true}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://localhost"+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("no answer from %s (is -%s set to it?): %w", e.address, e.serverFlag, failure.Err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return nil, fmt.Errorf("read from %s: %w", e.address, err)
	case response.StatusCode == http.StatusNotFound:
		return nil, fmt.Errorf("%s has no %s: it is not the server's -%s address", e.address, path, e.serverFlag)
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("%s: %.200s", response.Status, strings.TrimSpace(string(body)))
	}
	return body, nil
}

func (e *endpoint) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	network, address := socket.SplitAddress(strings.TrimSuffix(strings.TrimPrefix(e.address, "http://"), "/"))
	return new(net.Dialer).DialContext(ctx, network, address)
}
