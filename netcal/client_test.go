package netcal_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hsha-go/hsha/internal/certs/certstest"
	"github.com/hsha-go/hsha/internal/netcaltest"
	"github.com/hsha-go/hsha/netcal"
)

func dial(t testing.TB, dialer netcal.Dialer, address string) *netcal.Client {
	t.Helper()
	client, err := dialer.Dial(t.Context(), address)
	check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func patiently(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// checkCalc may be called from any goroutine.
func checkCalc(ctx context.Context, t *testing.T, client *netcal.Client, n int32) {
	t.Helper()
	if got, err := client.Calc(ctx, n, '*', 2); got != 2*n || err != nil {
		t.Errorf("%d * 2 gave %d, %v", n, got, err)
	}
}

func doublings(n int) []netcal.Request {
	requests := make([]netcal.Request, n)
	for i := range requests {
		requests[i] = netcal.Request{X: int32(i), Op: '*', Y: 2}
	}
	return requests
}

func checkBatch(ctx context.Context, t *testing.T, client *netcal.Client, n int) {
	t.Helper()
	replies, err := client.Batch(ctx, doublings(n))
	if len(replies) != n || err != nil {
		t.Errorf("%d replies to %d requests: %v", len(replies), n, err)
	}
	for i, reply := range replies {
		if reply != (netcal.Reply{Desc: "success", Result: int32(2 * i)}) {
			t.Errorf("reply %d is %+v", i, reply)
			return
		}
	}
}

func TestClientReachesEveryKindOfAddress(t *testing.T) {
	unix := "unix:" + filepath.Join(t.TempDir(), "s")
	for name, address := range map[string]string{"IPv4": netcaltest.AnyPort, "IPv6": "[::1]:0", "unix": unix} {
		t.Run(name, func(t *testing.T) {
			if name == "IPv6" {
				probe, err := net.Listen("tcp", address)
				if err != nil {
					t.Skipf("no IPv6 loopback here: %v", err)
				}
				check(t, probe.Close())
			}
			checkCalc(patiently(t), t, dial(t, netcal.Dialer{}, netcaltest.Serve(t, netcal.NewServer(), address)), 21)
		})
	}
}

func TestClientSpeaksTLS(t *testing.T) {
	authority := certstest.NewAuthority(t, "ca")
	identity := []tls.Certificate{authority.Issue(t, "both").Certificate}
	server := netcal.NewServer()
	server.TLS = &tls.Config{
		Certificates: identity, ClientCAs: authority.Pool(), ClientAuth: tls.RequireAndVerifyClientCert,
	}
	address, ctx := netcaltest.Serve(t, server, netcaltest.AnyPort), patiently(t)

	trusted := netcal.Dialer{TLS: &tls.Config{RootCAs: authority.Pool(), Certificates: identity}}
	checkBatch(ctx, t, dial(t, trusted, address), 10000)

	_, err := netcal.Dialer{TLS: &tls.Config{}}.Dial(ctx, address)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); !ok {
		t.Errorf("an unknown authority gave %v", err)
	}
	anonymous := netcal.Dialer{TLS: &tls.Config{RootCAs: authority.Pool()}, Attempts: 1 << 30}
	client, err := anonymous.Dial(ctx, address)
	if err == nil { // in TLS 1.3 the refusal follows the handshake, and may not have arrived yet
		_, err = client.Calc(ctx, 1, '+', 1)
		check(t, client.Close())
	}
	if alert, ok := errors.AsType[*net.OpError](err); !ok || alert.Op != "remote error" {
		t.Errorf("no client certificate gave %v, want the server's alert without retries", err)
	}
}

func TestRefusalsAreErrorsWithTheirCode(t *testing.T) {
	client := dial(t, netcal.Dialer{}, netcaltest.Serve(t, netcal.NewServer(), netcaltest.AnyPort))
	for op, want := range map[byte]netcal.Error{
		'/': {Code: netcal.DivZero, Desc: "div zero"},
		'%': {Code: netcal.ModZero, Desc: "mod zero"},
		'"': {Code: netcal.IllegalOperation, Desc: "illegal operation"},
	} {
		_, err := client.Calc(patiently(t), 1, op, 0)
		if got, ok := errors.AsType[*netcal.Error](err); !ok || *got != want {
			t.Errorf("1 %c 0 gave %v, want %+v", op, err, want)
		}
	}
}

func TestConcurrentCallersGetTheirOwnReplies(t *testing.T) {
	client := dial(t, netcal.Dialer{}, netcaltest.Serve(t, netcal.NewServer(), netcaltest.AnyPort))
	ctx := patiently(t)
	var callers sync.WaitGroup
	callers.Go(func() { checkBatch(ctx, t, client, 200000) }) // more than every buffer on the way
	for n := range int32(6000) {                              // more than the client queues
		callers.Go(func() { checkCalc(ctx, t, client, n) })
	}
	callers.Wait()
}

func TestLostConnectionsLoseNoCalculation(t *testing.T) {
	address := netcaltest.ServeFaulty(t, func(n int, right []byte) ([]byte, bool) {
		if n == 137 {
			return right[:len(right)/2], true
		}
		return right, false
	})
	client, ctx := dial(t, netcal.Dialer{Attempts: 2}, address), patiently(t)
	var callers sync.WaitGroup
	for caller := range int32(8) {
		callers.Go(func() {
			checkBatch(ctx, t, client, 500)
			for n := range int32(100) {
				checkCalc(ctx, t, client, 1000*caller+n)
				hasty, cancel := context.WithTimeout(ctx, time.Duration(n)*5*time.Microsecond)
				if replies, err := client.Batch(hasty, doublings(20)); err == nil && replies[19].Result != 38 {
					t.Errorf("a hasty batch gave %+v", replies)
				}
				cancel()
			}
		})
	}
	callers.Wait()
}

func TestClientOutlivesAServerRestart(t *testing.T) {
	first, ctx := netcal.NewServer(), patiently(t)
	address := netcaltest.Serve(t, first, "unix:"+filepath.Join(t.TempDir(), "s"))
	client := dial(t, netcal.Dialer{Attempts: 1 << 30}, address)
	checkCalc(ctx, t, client, 1)
	check(t, first.Shutdown(ctx))

	hasty, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	if _, err := client.Calc(hasty, 1, '+', 1); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with no server: %v, want the context's error", err)
	}
	var caller sync.WaitGroup
	caller.Go(func() { checkCalc(ctx, t, client, 2) })
	netcaltest.Serve(t, netcal.NewServer(), address)
	caller.Wait()
}

func TestClientGivesUpAfterItsAttemptsAndStaysUsable(t *testing.T) {
	var attempts atomic.Int32
	address := netcaltest.ServeFaulty(t, func(_ int, right []byte) ([]byte, bool) {
		if attempts.Add(1) <= 3 {
			return nil, true
		}
		return right, false
	})
	client, ctx := dial(t, netcal.Dialer{Attempts: 3}, address), patiently(t)
	if _, err := client.Calc(ctx, 1, '+', 1); err == nil || attempts.Load() != 3 {
		t.Errorf("%v after %d attempts, want a failure after 3", err, attempts.Load())
	}
	checkCalc(ctx, t, client, 5)
}

func TestTheReplyToACancelledCallGoesToNobody(t *testing.T) {
	ctx, cancel := context.WithCancel(patiently(t))
	var withheld []byte
	address := netcaltest.ServeFaulty(t, func(n int, right []byte) ([]byte, bool) {
		if n == 0 {
			withheld = right
			cancel()
			return nil, false
		}
		return append(withheld, right...), false
	})
	client := dial(t, netcal.Dialer{}, address)
	if _, err := client.Calc(ctx, 1, '+', 1); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	checkCalc(patiently(t), t, client, 50)
}

func TestAPeerThatIsNoNetCalServerIsNotRetried(t *testing.T) {
	address := netcaltest.ServeFaulty(t, func(int, []byte) ([]byte, bool) { return []byte("HTTP/1.1 400\r\n"), false })
	_, err := dial(t, netcal.Dialer{Attempts: 1 << 30}, address).Calc(patiently(t), 1, '+', 1)
	if !errors.Is(err, netcal.ErrProtocol) {
		t.Errorf("got %v, want ErrProtocol", err)
	}
}

func TestCloseEndsWaitingAndLaterCalls(t *testing.T) {
	arrived := make(chan struct{})
	address := netcaltest.ServeFaulty(t, func(n int, _ []byte) ([]byte, bool) {
		if n == 1000 {
			close(arrived)
		}
		return nil, false
	})
	client, ctx := dial(t, netcal.Dialer{}, address), patiently(t)
	expectClosed := func() {
		if _, err := client.Calc(ctx, 1, '+', 1); !errors.Is(err, net.ErrClosed) {
			t.Errorf("got %v, want net.ErrClosed", err)
		}
	}
	var callers sync.WaitGroup
	for range 5000 {
		callers.Go(expectClosed)
	}
	<-arrived
	check(t, client.Close())
	callers.Wait()
	expectClosed()
}

func BenchmarkClient(b *testing.B) {
	client := dial(b, netcal.Dialer{}, netcaltest.Serve(b, netcal.NewServer(), netcaltest.AnyPort))
	calc := func(b *testing.B) {
		if got, err := client.Calc(b.Context(), 6, '*', 7); got != 42 {
			b.Errorf("got %d, %v", got, err)
		}
	}
	b.Run("lone", func(b *testing.B) {
		for b.Loop() {
			calc(b)
		}
	})
	b.Run("128-callers-a-cpu", func(b *testing.B) {
		b.SetParallelism(128)
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				calc(b)
			}
		})
	})
	b.Run("batch", func(b *testing.B) {
		requests := doublings(100000)
		for left := b.N; left > 0; left -= len(requests) {
			_, err := client.Batch(b.Context(), requests[:min(left, len(requests))])
			check(b, err)
		}
	})
}
