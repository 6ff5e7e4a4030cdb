package admin

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/hsha-go/hsha"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixedSource struct {
	status Status
	conns  []Conn
	err    error
}

func (f fixedSource) Status() Status                        { return f.status }
func (f fixedSource) Conns(context.Context) ([]Conn, error) { return f.conns, f.err }

func get(handler http.Handler, url string) (int, string) {
	ctx := context.WithValue(context.Background(), http.LocalAddrContextKey, &net.TCPAddr{})
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, httptest.NewRequestWithContext(ctx, http.MethodGet, url, nil))
	return recorder.Code, recorder.Body.String()
}

func monitoring(status Status, draining bool) http.Handler {
	return Monitoring(fixedSource{status: status}, About{Draining: func() bool { return draining }})
}

func TestHealthAndReadiness(t *testing.T) {
	for name, c := range map[string]struct {
		status        Status
		draining      bool
		health, ready int
	}{
		"serving":     {Status{Processes: 1}, false, 200, 200},
		"a long turn": {Status{Stats: hsha.Stats{Stalled: stallLimit / 2}, Processes: 1}, false, 200, 200},
		"stuck":       {Status{Stats: hsha.Stats{Stalled: stallLimit}, Processes: 1}, false, 503, 503},
		"draining":    {Status{Processes: 1}, true, 200, 503},
		"no children": {Status{}, false, 200, 503},
	} {
		handler := monitoring(c.status, c.draining)
		health, _ := get(handler, "/healthz")
		ready, _ := get(handler, "/readyz")
		if health != c.health || ready != c.ready {
			t.Errorf("%s: /healthz %d and /readyz %d, want %d and %d", name, health, ready, c.health, c.ready)
		}
	}
}

func TestMetricsCarryTheStatsAndFollowPrometheusConventions(t *testing.T) {
	status := Status{Stats: hsha.Stats{Conns: 3, Requests: 7}}
	status.Closes[0] = 5
	times := &status.HandlerTime
	times.Counts[0], times.Counts[1], times.Counts[len(times.Counts)-1], times.Sum = 2, 3, 1, 90*time.Second
	_, body := get(monitoring(status, true), "/metrics")
	for _, want := range []string{
		"hsha_connections 3", "hsha_requests_total 7",
		`hsha_connections_closed_total{cause="normal"} 5`, "hsha_draining 1",
		`hsha_handler_seconds_bucket{le="1.024e-06"} 2`, `hsha_handler_seconds_bucket{le="17.179869184"} 5`,
		`hsha_handler_seconds_bucket{le="+Inf"} 6`, "hsha_handler_seconds_count 6", "hsha_handler_seconds_sum 90",
	} {
		if !strings.Contains(body, "\n"+want+"\n") {
			t.Errorf("no line %q", want)
		}
	}
	if problems, err := promlint.New(strings.NewReader(body)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("lint: %v %v", problems, err)
	}
}

func TestMonitoringShowsNoDebugPages(t *testing.T) {
	for _, path := range []string{"/conns", "/debug/pprof/"} {
		if code, _ := get(monitoring(Status{}, false), path); code != http.StatusNotFound {
			t.Errorf("%s: %d", path, code)
		}
	}
}

func TestDebuggingAnswersOnlyToLoopbackNames(t *testing.T) {
	for host, want := range map[string]int{
		"localhost": 200, "127.0.0.1:6060": 200, "[::1]:6060": 200, "[::1]": 200,
		"rebound.example:6060": 403, "127.0.0.1.example": 403,
	} {
		if code, _ := get(Debugging(fixedSource{}), "http://"+host+"/conns"); code != want {
			t.Errorf("%s: %d, want %d", host, code, want)
		}
	}
}

func TestConnsIsAnEmptyListOrAnErrorButNeverNull(t *testing.T) {
	if _, body := get(Debugging(fixedSource{}), "http://localhost/conns"); body != "[]\n" {
		t.Errorf("got %q", body)
	}
	code, body := get(Debugging(fixedSource{err: errors.New("stuck")}), "http://localhost/conns")
	if code != http.StatusServiceUnavailable || !strings.Contains(body, "stuck") {
		t.Errorf("got %d %q", code, body)
	}
}

// A watchedListener says when it has accepted and when it was closed.
type watchedListener struct {
	net.Listener
	events chan struct{}
}

func (l watchedListener) Accept() (net.Conn, error) {
	defer func() { l.events <- struct{}{} }()
	return l.Listener.Accept()
}

func TestClosingEndpointAnswersAConnectionThatItHadAccepted(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	events := make(chan struct{}, 2)
	endpoint := Serve(watchedListener{listener, events}, monitoring(Status{}, false), zerolog.Nop())
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	<-events
	_, _ = io.WriteString(conn, "GET /healthz HTTP/1.1\r\n")
	go endpoint.Close()
	<-events
	_, _ = io.WriteString(conn, "Host: localhost\r\n\r\n")
	if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, "200") {
		t.Errorf("got %q, %v", line, err)
	}
}
