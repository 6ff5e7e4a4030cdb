//go:build linux

package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hsha-go/hsha/cmd/internal/admin"
)

// The names of the descriptors that a child inherits.
const (
	linkFile  = "link"
	boardFile = "board"
)

// An order is what a master sends to a child, as a line of JSON. Signals would not do: a terminal or systemd signals
// the children as well as the master, and they would take the master's copy for a second one.
type order string

const (
	orderStatus order = "status" // answered
	orderConns  order = "conns"  // answered
	orderDrain  order = "drain"
	orderForce  order = "force"
)

type answer struct {
	Status *admin.Status `json:",omitempty"`
	Conns  []admin.Conn  `json:",omitempty"`
	Error  string        `json:",omitempty"`
}

var errEnded = errors.New("the process has ended")

// connOf takes over one end of a socket pair.
func connOf(fd int) (net.Conn, error) {
	file := os.NewFile(uintptr(fd), linkFile)
	defer func() { _ = file.Close() }()
	return net.FileConn(file)
}

// A link is the master's end of the socket pair to one child. It has at most one question outstanding, so the socket
// never fills and a stopped child blocks nobody. Any goroutine may use it.
type link struct {
	conn  net.Conn
	turn  chan struct{} // full while a question is outstanding
	ended chan struct{}

	mu      sync.Mutex
	waiting chan answer // nil unless a question is outstanding
	asked   time.Time
	status  admin.Status // the latest heard
}

func newLink(conn net.Conn) *link {
	l := &link{conn: conn, turn: make(chan struct{}, 1), ended: make(chan struct{})}
	go l.listen()
	return l
}

func (l *link) listen() {
	defer close(l.ended)
	for answers := json.NewDecoder(l.conn); ; {
		var heard answer
		if answers.Decode(&heard) != nil {
			return
		}
		l.mu.Lock()
		if heard.Status != nil {
			l.status = *heard.Status
		}
		if l.waiting != nil {
			l.waiting <- heard
			l.waiting = nil
			<-l.turn
		}
		l.mu.Unlock()
	}
}

func (l *link) tell(o order) {
	_ = json.NewEncoder(l.conn).Encode(o) // a child that has ended is dealt with where it is reaped
}

func (l *link) ask(ctx context.Context, question order) (answer, error) {
	reply := make(chan answer, 1)
	for turn := l.turn; ; {
		select {
		case turn <- struct{}{}:
			turn = nil
			l.mu.Lock()
			l.waiting, l.asked = reply, time.Now()
			l.mu.Unlock()
			l.tell(question)
		case heard := <-reply:
			return heard, nil
		case <-l.ended:
			return answer{}, errEnded
		case <-ctx.Done():
			return answer{}, ctx.Err()
		}
	}
}

// latest returns the last statistics heard. A child that owes an answer has been stalled for at least that long.
func (l *link) latest() admin.Status {
	l.mu.Lock()
	defer l.mu.Unlock()
	stats := l.status
	if l.waiting != nil {
		stats.Stalled = max(stats.Stalled, time.Since(l.asked))
	}
	return stats
}

// close returns the counters of a child that has ended, with no gauges.
func (l *link) close() admin.Status {
	_ = l.conn.Close()
	<-l.ended
	stats := l.latest()
	stats.Conns, stats.Queued, stats.Workers, stats.Buffered, stats.Stalled = 0, 0, 0, 0, 0
	stats.Samples = slices.DeleteFunc(slices.Clone(stats.Samples),
		func(s admin.Sample) bool { return s.Kind != admin.Counter })
	return stats
}
