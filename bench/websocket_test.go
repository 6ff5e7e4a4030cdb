package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	gorilla "github.com/gorilla/websocket"
	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/bench/harness"
	"github.com/hsha-go/hsha/services/websocket"
)

// comparedLimit is the largest message that either server takes.
const comparedLimit = 100_000

func serveOurWebSocket(t *testing.T) string {
	server := websocket.NewServer(&hsha.Server{
		Handler: func(_ context.Context, _ *hsha.Conn, message, _ []byte) ([]byte, error) { return message, nil },
		Limits:  hsha.Limits{MaxFrame: comparedLimit}, Logger: zerolog.Nop(),
	}, websocket.Options{Compress: true, Subprotocols: []string{"echo"}})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		err = server.Add(listener)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String()
}

func serveGorilla(t *testing.T) string {
	upgrader := gorilla.Upgrader{EnableCompression: true, Subprotocols: []string{"echo"}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c, err := upgrader.Upgrade(w, r, nil)
		if err != nil {
			return
		}
		defer c.Close()
		for c.SetReadLimit(comparedLimit); ; {
			kind, message, err := c.ReadMessage()
			if err != nil || c.WriteMessage(kind, message) != nil {
				break
			}
		}
		_, _ = io.Copy(io.Discard, c.NetConn()) // a reset could overtake its Close frame
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// converse has gorilla's client hold a seeded conversation, and lists all that it hears.
func converse(t *testing.T, address string, seed uint64) (heard []string) {
	random := rand.New(rand.NewPCG(seed, 7692))
	// The client cuts messages into fragments of its buffer's size.
	dialer := gorilla.Dialer{
		EnableCompression: random.IntN(2) == 0, WriteBufferSize: 16 << random.IntN(14), Subprotocols: []string{"x", "echo"},
	}
	c, _, err := dialer.Dial("ws://"+address, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	_ = c.NetConn().SetDeadline(time.Now().Add(30 * time.Second))
	c.SetPongHandler(func(payload string) error {
		heard = append(heard, "pong "+payload)
		return nil
	})
	spoken := make(chan struct{})
	go func() {
		defer close(spoken)
		speak(c, random, !dialer.EnableCompression)
	}()
	for heard = append(heard, c.Subprotocol()); ; {
		kind, message, err := c.ReadMessage()
		if closed, ok := errors.AsType[*gorilla.CloseError](err); ok {
			<-spoken
			return append(heard, fmt.Sprint("close ", closed.Code))
		} else if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		heard = append(heard, fmt.Sprint(kind, " ", string(message)))
	}
}

// speak ignores errors, since the server may rightly close first. Gorilla's limit counts compressed bytes, and it does
// not check text, so those two are left to our own tests.
func speak(c *gorilla.Conn, random *rand.Rand, mayBeOversize bool) {
	for range random.IntN(8) {
		w, err := c.NextWriter(gorilla.TextMessage + random.IntN(2))
		if err != nil {
			return
		}
		for range random.IntN(4) {
			_, _ = w.Write(bytes.Repeat(fmt.Append(nil, "κ€😀", random.IntN(1000)), random.IntN(1<<random.IntN(12))))
			if random.IntN(3) == 0 {
				_ = c.WriteControl(gorilla.PingMessage+random.IntN(2), fmt.Append(nil, random.Int()), time.Time{})
			}
		}
		_ = w.Close()
	}
	const mask = "\x00\x00\x00\x00"
	faults := []string{
		"\x81\x01a", "\x83\x80" + mask, "\x8b\x80" + mask, "\xa1\x80" + mask, "\x80\x80" + mask, "\x09\x80" + mask,
		"\x01\x80" + mask + "\x81\x80" + mask, "\x88\x82" + mask + "\x03\xed", "\x89\xfe\x00\x7e" + mask,
	}
	switch ending := random.IntN(3); {
	case ending == 0:
		_, _ = io.WriteString(c.NetConn(), faults[random.IntN(len(faults))])
	case ending == 1 && mayBeOversize:
		_ = c.WriteMessage(gorilla.BinaryMessage, make([]byte, comparedLimit+1))
	default:
		code := []int{1000, 1001, 1008, 3000, 4999}[random.IntN(5)]
		_ = c.WriteControl(gorilla.CloseMessage, gorilla.FormatCloseMessage(code, "bye"), time.Time{})
	}
}

func TestWebSocketConversationsGoAsWithGorilla(t *testing.T) {
	ours, theirs := serveOurWebSocket(t), serveGorilla(t)
	for seed := range uint64(300) {
		if got, want := converse(t, ours, seed), converse(t, theirs, seed); !slices.Equal(got, want) {
			t.Fatalf("seed %d:\nours:    %.40q\ngorilla: %.40q", seed, got, want)
		}
	}
}

func TestEveryWebSocketServerEchoes(t *testing.T) {
	runner := harness.Runner{
		Bin: t.TempDir(), Out: t.TempDir(), Rounds: 1, Duration: 20 * time.Millisecond, Progress: io.Discard,
	}
	jobs, err := harness.Select(suites(), "ws-bursts,ws-large", "")
	if err != nil {
		t.Fatal(err)
	}
	for _, job := range jobs {
		record, err := runner.Run(t.Context(), job)
		if err != nil {
			t.Fatal(err)
		}
		for _, series := range record.Series {
			t.Run(job.Workload.Name+"/"+series.Server, func(t *testing.T) { checkAnswers(t, record, series) })
		}
	}
}
