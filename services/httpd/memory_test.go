package httpd

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/internal/memory"
)

func TestMaxMemoryBoundsTheHandlersThatWait(t *testing.T) {
	const budget = 8 << 20
	const most, polls = hsha.DefaultWorkers + budget/memory.HandlerCost, 1000
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int64
		release := make(chan struct{})
		server := NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { started.Add(1); <-release }))
		connect := serveOnClock(t, server, func(s *hsha.Server) { s.Limits.MaxMemory = budget })
		var clients []*client
		for range polls {
			clients = append(clients, connect().send(getPath("/")))
			synctest.Wait()
		}
		if count, charged := started.Load(), server.Stats().Buffered; count <= hsha.DefaultWorkers || count > most ||
			charged < budget/2 {
			t.Errorf("%d handlers wait, and %d bytes are charged", count, charged)
		}
		close(release)
		for _, client := range clients {
			client.expect(http.StatusOK, "")
		}
	})
}

// BenchmarkWaiting measures the heap and stack that a waiting request holds, and what MaxMemory is charged for it.
// The first includes the client's connection.
func BenchmarkWaiting(b *testing.B) {
	const count = 500
	for name, request := range map[string]string{
		"poll":           getPath("/poll"),
		"events":         getPath("/events"),
		"upload":         post + "Content-Length: 1000000\r\n\r\n" + text(50000),
		"chunked upload": postChunked + "fffff\r\n" + text(50000),
		"download":       getPath("/download"),
	} {
		b.Run(name, func(b *testing.B) {
			var server *hsha.Server
			address := serve(b, wait, func(s *hsha.Server) { server, s.Limits.MaxPending = s, 16<<10 })
			before := liveBytes()
			for range count {
				client := dial(b, address).send(request)
				client.reader = nil
				must(b, client.Conn.(*net.TCPConn).SetReadBuffer(4<<10))
			}
			time.Sleep(2 * time.Second)
			b.ReportMetric(float64(liveBytes()-before)/count, "live-B/request")
			b.ReportMetric(float64(server.Stats().Buffered)/count, "charged-B/request")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func wait(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/download":
		_, _ = io.Copy(w, zeros{})
	case "/events":
		_, _ = fmt.Fprint(w, "data: 1\n\n")
		w.(http.Flusher).Flush()
	default:
		_, _ = io.Copy(io.Discard, r.Body)
	}
	<-r.Context().Done()
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The second empties the pools.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}
