package crowd

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/internal/memory"
)

// A Row is a crowd, and what the server owes it and a fresh client.
type Row struct {
	Name  string
	Peers int
	Act   Act
	// Fresh is what the fresh client does. The default is a small Ping.
	Fresh Act
	// Stalls says that the server may close these peers.
	Stalls bool
	// Overloads says that the fresh client may have to wait for the crowd.
	Overloads bool
	// TLSOnly and HTTPOnly say what the act needs.
	TLSOnly, HTTPOnly bool
	MaxConns          int
}

// Suits reports whether the row can be played against such a server.
func (r Row) Suits(secure, http bool) bool { return (secure || !r.TLSOnly) && (http || !r.HTTPOnly) }

// Visit has the fresh client do its part once.
func (r Row) Visit(ctx context.Context, target Target) (time.Duration, error) {
	if r.Fresh == nil {
		return target.Visit(ctx, Ping(0))
	}
	return target.Visit(ctx, r.Fresh)
}

const smallBudget = 4 << 20

// SmallRows are for servers with [Row.Limits]. Each would fill that budget, or most of it.
var SmallRows = []Row{
	{Name: "one slow download of most of the budget", Peers: 1, Act: Download(smallBudget*25/32, 48<<10)},
	{Name: "steady readers", Peers: 10, Act: Download(256<<10, 32<<10)},
	{Name: "more steady readers than fit", Peers: 80, Act: Download(256<<10, 32<<10), Overloads: true},
	{Name: "uploads", Peers: 60, Act: Upload(100_000, 400*time.Millisecond)},
	{Name: "trickling heads", Peers: 40, Act: Trickle(100_000), Fresh: Ping(8000), Stalls: true},
	{Name: "deferred replies", Peers: 1, Act: Pipeline(100, 256<<10)},
	{Name: "deferred replies on cold connections", Peers: 10, Act: Pipeline(60, 32<<10)},
	{Name: "stalled uploads", Peers: 100, Act: StallUpload(50_000, 60_000), Fresh: Ping(8000), Stalls: true},
	{Name: "stalled streaming uploads", Peers: 150, Act: StallChunkedUpload(1), Stalls: true, HTTPOnly: true},
	{Name: "stalled downloads", Peers: 20, Act: StallDownload(400_000), Stalls: true},
	{Name: "stalled at every connection", Peers: 30, Act: StallUpload(1, 60_000), Stalls: true, MaxConns: 20},
	{
		Name: "trickling bodies", Peers: 30, Act: TrickleAfter(StallChunkedUpload(1)),
		Stalls: true, HTTPOnly: true, MaxConns: 20,
	},
	{Name: "stalled inside a record", Peers: 30, Act: StallInRecord, Stalls: true, TLSOnly: true, MaxConns: 20},
	{Name: "stalled handshakes", Peers: 100, Act: StallHandshake, Stalls: true, TLSOnly: true},
}

// Limits are those of the server for one of the SmallRows. No timeout comes to its help.
func (r Row) Limits() hsha.Limits {
	return hsha.Limits{
		MaxMemory: smallBudget, MaxFrame: smallBudget / 32, MaxPending: smallBudget / 32, MaxConns: r.MaxConns,
		ReadTimeout: hsha.Off, WriteTimeout: hsha.Off,
	}
}

// Play checks that the budget holds, that fresh clients are answered beside the crowd, and that steady peers finish.
// It keeps them slow for long enough to be taken for stalled.
func (r Row) Play(t *testing.T, target Target, server *hsha.Server) {
	ctx, cancel := context.WithTimeout(t.Context(), 40*time.Second)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			if held := server.Stats().Buffered; held > 2*smallBudget {
				t.Errorf("the server holds %d bytes, with a budget of %d", held, smallBudget)
				return
			}
		}
	})
	c := target.Gather(ctx, r.Peers, r.Act)
	defer c.Leave()
	visit := func() {
		if _, err := r.Visit(ctx, target); err != nil {
			t.Fatalf("the fresh client: %v; %+v", err, server.Stats())
		}
	}
	for end := time.Now().Add(memory.Patience + 2*time.Second); time.Now().Before(end); {
		if time.Sleep(time.Second); !r.Overloads {
			visit()
		}
	}
	if c.Hurry(); r.Stalls {
		return
	}
	if err := c.Wait(); err != nil {
		t.Fatalf("%v; %+v", err, server.Stats())
	}
	visit()
}
