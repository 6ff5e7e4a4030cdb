// Package admin is the program's HTTP endpoints: metrics and health for monitors, connections and profiles for
// people. They run on net/http's goroutines, apart from the engine, so they answer while a reactor is stuck.
package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"strings"
	"time"

	"github.com/hsha-go/hsha"
)

const (
	// stallLimit is the length of one turn at which a reactor counts as stuck. A healthy turn takes milliseconds.
	stallLimit   = 2 * time.Second
	connsTimeout = 3 * time.Second
)

// A Source is the serving side of the program: this process's servers, or a master's children.
// Any goroutine may call it.
type Source interface {
	// Status returns promptly, whatever state the servers are in.
	Status() Status
	Conns(ctx context.Context) ([]Conn, error)
}

// Status is the sum over all servers and processes.
type Status struct {
	hsha.Stats
	// Processes is the number that serve now, and Restarts the number of times that one was replaced.
	Processes, Restarts int
	// Samples are the service's own metrics.
	Samples []Sample
}

// Conn is one entry of /conns.
type Conn struct {
	hsha.ConnInfo
	// Pid is the process that holds the connection. IDs are unique only within it.
	Pid int `json:"pid"`
}

// About is what the monitoring endpoint knows of the program beside its statistics.
type About struct {
	Version, Service string
	// Draining reports whether the program has been told to stop.
	Draining func() bool
}

// Monitoring serves /metrics, /healthz and /readyz.
func Monitoring(source Source, about About) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metricsHandler(source, about))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		verdict(w, illness(source.Status()))
	})
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if about.Draining() {
			verdict(w, "draining")
		} else if status := source.Status(); status.Processes == 0 {
			verdict(w, "no process is serving")
		} else {
			verdict(w, illness(status))
		}
	})
	mux.Handle("GET /{$}", index("/metrics", "/healthz", "/readyz"))
	return mux
}

func illness(status Status) string {
	if status.Stalled < stallLimit {
		return ""
	}
	return fmt.Sprintf("a reactor has been stuck for %v", status.Stalled.Round(100*time.Millisecond))
}

func verdict(w http.ResponseWriter, trouble string) {
	if trouble != "" {
		http.Error(w, trouble, http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}

func index(paths ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, strings.Join(paths, "\n")) }
}

// Debugging serves /conns and /debug/pprof.
func Debugging(source Source) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /conns", func(w http.ResponseWriter, r *http.Request) { listConns(w, r, source) })
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/cmdline", pprof.Cmdline)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	mux.Handle("GET /{$}", index("/conns", "/debug/pprof/"))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A web page can point a name of its own at 127.0.0.1, and a browser on this machine would then read these.
		_, overTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		if overTCP && r.Host != "" && !IsLoopback(r.Host) {
			http.Error(w, "ask for localhost or a loopback address", http.StatusForbidden)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// IsLoopback reports whether a host, with or without a port, names this machine alone.
func IsLoopback(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	ip, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

func listConns(w http.ResponseWriter, r *http.Request, source Source) {
	ctx, cancel := context.WithTimeout(r.Context(), connsTimeout)
	defer cancel()
	conns, err := source.Conns(ctx)
	if err != nil {
		http.Error(w, "cannot list the connections: "+err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(append([]Conn{}, conns...)) // [] rather than null
}
