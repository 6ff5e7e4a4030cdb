package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	coder "github.com/coder/websocket"
	gorilla "github.com/gorilla/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/services/httpd"
)

// These tests are here so that importers of the library need not download the packages that they run on it.

func require(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serveHTTPD(t *testing.T, h http.Handler, config *tls.Config) (server *hsha.Server, address string) {
	server = httpd.Options{CleartextHTTP2: true}.NewServer(h)
	server.TLS = config
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require(t, err)
	require(t, server.Add(listener))
	t.Cleanup(func() { _ = server.Close() })
	return server, listener.Addr().String()
}

func certified(t *testing.T) (server, client *tls.Config) {
	source := httptest.NewTLSServer(nil)
	defer source.Close()
	return &tls.Config{Certificates: source.TLS.Certificates}, source.Client().Transport.(*http.Transport).TLSClientConfig
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	t.Cleanup(cancel)
	return ctx
}

func echoWithGorilla(w http.ResponseWriter, r *http.Request) {
	if c, err := new(gorilla.Upgrader).Upgrade(w, r, nil); err == nil {
		go func() { // It outlives its handler.
			defer c.Close()
			for {
				kind, message, err := c.ReadMessage()
				if err != nil || c.WriteMessage(kind, message) != nil {
					return
				}
			}
		}()
	}
}

func echoWithCoder(w http.ResponseWriter, r *http.Request) {
	c, err := coder.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = c.CloseNow() }()
	for c.SetReadLimit(-1); ; {
		kind, message, err := c.Read(r.Context())
		if err != nil || c.Write(r.Context(), kind, message) != nil {
			return
		}
	}
}

func TestWebSocketLibrariesRunOnHijackedConnections(t *testing.T) {
	serverTLS, clientTLS := certified(t)
	for name, h := range map[string]http.HandlerFunc{"gorilla": echoWithGorilla, "coder": echoWithCoder} {
		t.Run(name, func(t *testing.T) {
			ctx := patient(t)
			back, plain := serveHTTPD(t, h, nil)
			front, secure := serveHTTPD(t, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: plain}), serverTLS)
			for _, target := range []string{"ws://" + plain, "wss://" + secure} {
				c, _, err := (&gorilla.Dialer{TLSClientConfig: clientTLS}).DialContext(ctx, target, nil)
				require(t, err)
				require(t, c.SetReadDeadline(time.Now().Add(20*time.Second)))
				for _, size := range []int{0, 1, 70_000, 3 << 20} {
					sent := bytes.Repeat([]byte{byte(size)}, size)
					require(t, c.WriteMessage(gorilla.BinaryMessage, sent))
					if _, got, err := c.ReadMessage(); !bytes.Equal(got, sent) || err != nil {
						t.Fatalf("%s: got %d bytes of %d, %v", target, len(got), size, err)
					}
				}
				require(t, c.WriteMessage(gorilla.CloseMessage, gorilla.FormatCloseMessage(gorilla.CloseNormalClosure, "")))
				if _, _, err := c.ReadMessage(); !gorilla.IsCloseError(err, gorilla.CloseNormalClosure) {
					t.Errorf("%s: closed with %v", target, err)
				}
				require(t, c.Close())
			}
			idle, _, err := gorilla.DefaultDialer.DialContext(ctx, "ws://"+plain, nil)
			require(t, err)
			defer idle.Close()
			require(t, errors.Join(front.Shutdown(ctx), back.Shutdown(ctx)))
		})
	}
}

func TestGRPCCallsAndStreamsAndOutlastsAStop(t *testing.T) {
	serverTLS, clientTLS := certified(t)
	for name, c := range map[string]struct {
		server *tls.Config
		client credentials.TransportCredentials
	}{"clear text": {nil, insecure.NewCredentials()}, "TLS": {serverTLS, credentials.NewTLS(clientTLS)}} {
		t.Run(name, func(t *testing.T) {
			ctx, service, states := patient(t), grpc.NewServer(), health.NewServer()
			healthpb.RegisterHealthServer(service, states)
			server, address := serveHTTPD(t, service, c.server)
			conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(c.client), grpc.WithNoProxy())
			require(t, err)
			defer conn.Close()
			client := healthpb.NewHealthClient(conn)
			expect := func(got *healthpb.HealthCheckResponse, err error) healthpb.HealthCheckResponse_ServingStatus {
				require(t, err)
				return got.GetStatus()
			}
			if got := expect(client.Check(ctx, nil)); got != healthpb.HealthCheckResponse_SERVING {
				t.Errorf("got %v", got)
			}
			large := &healthpb.HealthCheckRequest{Service: string(make([]byte, 2<<20))}
			if _, err := client.Check(ctx, large); status.Code(err) != codes.NotFound {
				t.Errorf("got %v", err)
			}
			watching, stopWatching := context.WithCancel(ctx)
			defer stopWatching()
			watch, err := client.Watch(watching, nil)
			require(t, err)
			expect(watch.Recv())
			stopped := make(chan error, 1)
			go func() { stopped <- server.Shutdown(ctx) }()
			if !conn.WaitForStateChange(ctx, connectivity.Ready) {
				t.Fatal("no GOAWAY came")
			}
			states.Shutdown()
			if got := expect(watch.Recv()); got != healthpb.HealthCheckResponse_NOT_SERVING {
				t.Errorf("got %v during the stop", got)
			}
			stopWatching()
			require(t, <-stopped)
		})
	}
}
