package hshatest_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/hshatest"
	"github.com/hsha-go/hsha/services/httpd"
)

var visitor = netip.MustParseAddr("198.51.100.7")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestARealClientConnectsFromAnAddressOfItsChoice(t *testing.T) {
	const size = 1 << 20
	srv := httpd.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		time.Sleep(time.Hour)
		host, _, _ := net.SplitHostPort(r.RemoteAddr)
		_, _ = fmt.Fprint(w, host, strings.Repeat(".", int(n)))
	}))
	hshatest.Run(t, srv, func(t *testing.T, h *hshatest.Harness) {
		client := http.Client{Transport: &http.Transport{
			DialContext: func(context.Context, string, string) (net.Conn, error) { return h.DialFrom(visitor) },
		}}
		defer client.CloseIdleConnections()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://example.org/",
			strings.NewReader(strings.Repeat("x", size)))
		check(t, err)
		response, err := client.Do(request)
		check(t, err)
		defer response.Body.Close()
		if body, err := io.ReadAll(response.Body); string(body) != visitor.String()+strings.Repeat(".", size) {
			t.Errorf("got %d bytes, starting %.20q, and error %v", len(body), body, err)
		}
	})
}

func TestAConnectionBlocksAndClosesAsASocketDoes(t *testing.T) {
	closed := make(chan error, 1)
	srv := &hsha.Server{
		Handler: func(_ context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
			return append(reply, request...), nil
		},
		OnClose: func(_ *hsha.Conn, cause error) { closed <- cause },
	}
	hshatest.Run(t, srv, func(t *testing.T, h *hshatest.Harness) {
		conn, err := h.DialFrom(visitor)
		check(t, err)
		check(t, conn.SetDeadline(time.Now().Add(time.Second)))
		flood := []byte(strings.Repeat(strings.Repeat("x", 1023)+"\n", 16<<10))
		if n, err := conn.Write(flood); !errors.Is(err, os.ErrDeadlineExceeded) || n > len(flood)/2 {
			t.Errorf("a client that does not read wrote %d bytes, with error %v", n, err)
		}
		check(t, conn.Close())
		if _, err := conn.Read(flood); !errors.Is(err, net.ErrClosed) {
			t.Errorf("a read after Close gave %v", err)
		}
		if h.Advance(0); len(closed) == 0 || !errors.Is(<-closed, syscall.ECONNRESET) {
			t.Error("closing with replies unread was no reset")
		}
	})
}

func TestTheTestPlaysABackEndThatIsDownSlowOrSilent(t *testing.T) {
	client := &hsha.Client{Address: "db:6379", Limits: hsha.Limits{RequestTimeout: 10 * time.Second}}
	srv := &hsha.Server{
		Handler: func(ctx context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
			return client.Call(ctx, request, reply)
		},
		OnError: func(_ *hsha.Conn, err error, _, reply []byte) ([]byte, bool) {
			return fmt.Append(reply, errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, context.DeadlineExceeded)), true
		},
	}
	hshatest.Run(t, srv, func(t *testing.T, h *hshatest.Harness) {
		defer client.Close()
		c := h.Dial()
		expect := func(want string) {
			t.Helper()
			if got := c.Received(); got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
		c.Send("down\n")
		expect("true false\n")

		backEnd := h.BackEnd("db:6379")
		c.Send("slow\n")
		conn, err := backEnd.Accept()
		check(t, err)
		question, err := bufio.NewReader(conn).ReadString('\n')
		check(t, err)
		h.Advance(9 * time.Second)
		expect("")
		_, err = io.WriteString(conn, strings.ToUpper(question))
		check(t, err)
		expect("SLOW\n")

		c.Send("silent\n")
		h.Advance(15 * time.Second)
		expect("false true\n")
	})
}
