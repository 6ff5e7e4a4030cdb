package httpd

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/hshatest"
	"github.com/hsha-go/hsha/internal/certs/certstest"
	"github.com/hsha-go/hsha/internal/crowd"
)

func TestSlowPeersFinishAndStalledOnesStopNobody(t *testing.T) {
	t.Parallel()
	authority := certstest.NewAuthority(t, "authority")
	serverTLS := &tls.Config{Certificates: []tls.Certificate{authority.Issue(t, "server").Certificate}}
	var rows sync.WaitGroup
	defer rows.Wait()
	for _, secure := range []bool{false, true} {
		for _, row := range crowd.SmallRows {
			if !row.Suits(secure, true) {
				continue
			}
			rows.Go(func() {
				t.Run(fmt.Sprintf("%s, TLS %v", row.Name, secure), func(t *testing.T) {
					var server *hsha.Server
					target := crowd.Target{HTTP: true}
					target.Address = serve(t, crowd.HTTPHandler, func(s *hsha.Server) {
						if server, s.Limits = s, row.Limits(); secure {
							s.TLS, target.TLS = serverTLS, &tls.Config{ServerName: "localhost", RootCAs: authority.Pool()}
						}
					})
					row.Play(t, target, server)
				})
			})
		}
	}
}

func TestTheDefaultsLetATransferPause(t *testing.T) {
	const pause, half = 40 * time.Second, 1 << 20
	hshatest.Run(t, NewServer(http.HandlerFunc(echo)), func(t *testing.T, h *hshatest.Harness) {
		c, part := h.Dial(), strings.Repeat("x", half)
		c.Send(fmt.Sprintf("POST / HTTP/1.1\r\nHost: h\r\nContent-Length: %d\r\n\r\n%s", 2*half, part))
		h.Advance(pause)
		c.Send(part)
		h.Advance(pause)
		response, err := http.ReadResponse(bufio.NewReader(strings.NewReader(c.Received())), nil)
		must(t, err)
		if body, err := io.ReadAll(response.Body); err != nil || string(body) != "/"+part+part {
			t.Errorf("got %s with %d bytes, and %v", response.Status, len(body), err)
		}
	})
}

func TestTheDefaultsLetAHandlerWait(t *testing.T) {
	save := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/events" {
			w.(http.Flusher).Flush()
		}
		select {
		case <-time.After(time.Hour):
			_, _ = io.WriteString(w, "saved")
		case <-r.Context().Done():
		}
	})
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "backend"})
	proxy.Transport = &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			ours, theirs := net.Pipe()
			_ = (&http.Server{Handler: save}).Serve(&loneListener{theirs})
			return ours, nil
		},
	}
	mux := http.NewServeMux()
	mux.Handle("/", save)
	mux.Handle("/proxy", proxy)
	onBothClocks(t, mux.ServeHTTP, 0, func(t *testing.T, connect func() *client) {
		for _, path := range []string{"/wait", "/events", "/proxy"} {
			c := connect()
			must(t, c.SetDeadline(time.Time{}))
			c.send(getPath(path)).expect(http.StatusOK, "saved")
		}
	})
}
