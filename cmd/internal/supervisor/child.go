//go:build linux

package supervisor

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hsha-go/hsha/cmd/internal/admin"
	"github.com/hsha-go/hsha/cmd/internal/process"
	"github.com/hsha-go/hsha/cmd/internal/sockets"
	"github.com/hsha-go/hsha/internal/sharing"
)

const connsTimeout = 2 * time.Second

// A Child is a serving process's tie to its master.
type Child struct {
	// Drain ends when the master says to drain, or has died. Force ends when it says to stop at once.
	Drain, Force context.Context

	drain, force context.CancelFunc
	conn         net.Conn
	sharer       *sharer
}

// Join ties this process to the master that launched it as one of count.
func Join(in *process.Inheritance, count int) (*Child, error) {
	// Started as /proc/self/exe, the process would be "exe" to ps and pgrep.
	_ = os.WriteFile("/proc/self/comm", []byte(filepath.Base(os.Args[0])), 0)
	shared, err := mapBoard(in.Files[boardFile], count)
	_ = syscall.Close(in.Files[boardFile])
	if err != nil {
		return nil, err
	}
	c := &Child{sharer: &sharer{board: shared, slot: in.Child - 1, now: monotonic}}
	if c.conn, err = connOf(in.Files[linkFile]); err != nil {
		return nil, err
	}
	c.Drain, c.drain = context.WithCancel(context.Background())
	c.Force, c.force = context.WithCancel(context.Background())
	return c, nil
}

// Share makes a listener take turns with the siblings' listeners.
func (c *Child) Share(listener sockets.Listener) sockets.Listener {
	return struct {
		sockets.Listener
		sharing.Sharer
	}{listener, c.sharer}
}

// Obey carries out the master's orders until the master is gone. The end of the link is the one sure sign of that:
// the parent's pid may be 1 all along, and the parent-death signal follows a thread, not the process.
func (c *Child) Obey(servers admin.Source) {
	defer c.drain()
	c.sharer.MayAccept() // which tells the siblings that this process is there
	for orders := json.NewDecoder(c.conn); ; {
		var o order
		if orders.Decode(&o) != nil {
			return
		}
		switch o {
		case orderStatus:
			c.Report(servers)
		case orderConns:
			go c.listConns(servers) // it waits for the reactors, and an order to stop must not wait for it
		case orderForce:
			c.force()
			c.drain()
		case orderDrain:
			c.drain()
		}
	}
}

// Report sends the statistics. A child does so unasked before it exits, so that its last requests are counted.
func (c *Child) Report(servers admin.Source) {
	status := servers.Status()
	c.send(answer{Status: &status})
}

func (c *Child) listConns(servers admin.Source) {
	ctx, cancel := context.WithTimeout(context.Background(), connsTimeout)
	defer cancel()
	conns, err := servers.Conns(ctx)
	if err != nil {
		c.send(answer{Error: err.Error()})
		return
	}
	c.send(answer{Conns: conns})
}

func (c *Child) send(a answer) {
	_ = json.NewEncoder(c.conn).Encode(a) // Obey sees a dead master
}
