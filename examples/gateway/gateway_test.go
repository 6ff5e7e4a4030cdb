package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/hshatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const syncTime = 10 * time.Millisecond

// A slowDisk takes syncTime on the test's clock to sync.
type slowDisk struct {
	bytes.Buffer
	syncs int
	err   error
}

func (d *slowDisk) Sync() error {
	time.Sleep(syncTime)
	d.syncs++
	return d.err
}

// A rig is a gateway under test.
type rig struct {
	*testing.T
	*hshatest.Harness
	gateway *gateway
	server  *hsha.Server
	disk    *slowDisk
}

func runRig(t *testing.T, test func(r rig)) {
	disk := new(slowDisk)
	g := newGateway("secret", disk)
	srv := g.deviceServer()
	hshatest.Run(t, srv, func(t *testing.T, h *hshatest.Harness) { test(rig{t, h, g, srv, disk}) })
}

func (r rig) ask(c *hshatest.Conn, request, want string) {
	r.Helper()
	c.Send(request)
	if got := c.Received(); got != want {
		r.Errorf("%.40q: got %.200q, want %.200q", request, got, want)
	}
}

func (r rig) logIn(id string) *hshatest.Conn {
	c := r.Dial()
	r.ask(c, "LOGIN "+id+" "+r.gateway.token(id)+"\n", "OK\n")
	return c
}

// readings returns count readings of the device "pump", their acknowledgements and their records.
func readings(count int) (data, acks, records string) {
	var d, a, r strings.Builder
	for n := range count {
		fmt.Fprintf(&d, "DATA %d %d°C\x1b\n", n, n)
		fmt.Fprintf(&a, "ACK %d\n", n)
		fmt.Fprintf(&r, `"pump" %d "%d°C\x1b"`+"\n", n, n)
	}
	return d.String(), a.String(), r.String()
}

func TestNothingWorksWithoutTheDevicesOwnToken(t *testing.T) {
	runRig(t, func(r rig) {
		r.ask(r.Dial(), "DATA 1 x\nPING\n", "ERR log in first\n")
		r.ask(r.Dial(), "LOGIN pump "+r.gateway.token("fan")+"\nDATA 1 x\n", "ERR wrong id or token\n")
		silent := r.Dial()
		if r.Advance(loginTime + time.Second); !silent.Closed() || r.disk.Len() > 0 {
			r.Errorf("closed: %v; stored: %q", silent.Closed(), r.disk)
		}
	})
}

func TestADeviceIsOnlineWhileItKeepsItsHeartbeat(t *testing.T) {
	runRig(t, func(r rig) {
		c := r.logIn("pump")
		for range 5 {
			r.Advance(heartbeat - time.Second)
			r.ask(c, "PING\n", "PONG\n")
		}
		r.Advance(heartbeat * 11 / 10)
		if answer := r.gateway.command("pump", "stop"); !c.Closed() || answer != "ERR offline" {
			r.Errorf("closed: %v; command: %s", c.Closed(), answer)
		}
	})
}

func TestCommandsFollowADeviceThatReconnects(t *testing.T) {
	runRig(t, func(r rig) {
		old, other := r.logIn("pump"), r.logIn("fan")
		current := r.logIn("pump")
		if answer := r.gateway.command("pump", "set 3"); answer != "SENT" || !old.Closed() {
			r.Errorf("command: %s; old connection closed: %v", answer, old.Closed())
		}
		r.ask(current, "", "CMD set 3\n")
		r.ask(other, "", "")
	})
}

func TestReadingsShareACommitAndAreAcknowledgedAfterIt(t *testing.T) {
	runRig(t, func(r rig) {
		data, acks, records := readings(1000)
		c := r.logIn("pump")
		// The first acknowledgement shows the server how small they are, and so how many it can wait for at once.
		first, firstAck, firstRecord := readings(1)
		r.ask(c, first, "")
		r.Advance(syncTime)
		r.ask(c, data+"PING\n", firstAck)
		r.Advance(2 * syncTime)
		r.ask(c, "", acks+"PONG\n")
		if r.disk.String() != firstRecord+records || r.disk.syncs > 1+2 {
			r.Errorf("%d syncs stored %.200q", r.disk.syncs, r.disk)
		}
	})
}

func TestAFailedCommitIsNeverAcknowledged(t *testing.T) {
	runRig(t, func(r rig) {
		for _, r.disk.err = range []error{errors.New("disk full"), nil} {
			c := r.logIn("pump")
			c.Send("DATA 1 x\nDATA 2 y\n")
			r.Advance(time.Second)
			r.ask(c, "", "ERR not stored\n")
		}
	})
}

func TestShutdownWaitsForTheCommit(t *testing.T) {
	runRig(t, func(r rig) {
		c := r.logIn("pump")
		c.Send("DATA 7 x\n")
		if err := r.server.Shutdown(r.Context()); err != nil {
			r.Error(err)
		}
		r.ask(c, "", "ACK 7\n")
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestOverSocketsAndARealFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "readings.log")
	const torn = `"pump" 9 "ha`
	if err := os.WriteFile(path, []byte(torn), 0o600); err != nil {
		t.Fatal(err)
	}
	file := must(openJournal(path))
	defer func() { _ = file.Close() }()
	g := newGateway("secret", file)
	connect := func(srv *hsha.Server) net.Conn {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		go func() { _ = srv.Serve(listener) }()
		c := must(net.Dial("tcp", listener.Addr().String()))
		t.Cleanup(func() { _, _ = c.Close(), srv.Close() })
		_ = c.SetDeadline(time.Now().Add(30 * time.Second))
		return c
	}
	ask := func(c net.Conn, request, want string) {
		go func() { _, _ = io.WriteString(c, request) }()
		got := make([]byte, len(want))
		if _, err := io.ReadFull(c, got); string(got) != want {
			t.Fatalf("got %.100q and %v, want %.100q", got, err, want)
		}
	}
	pump, operator := connect(g.deviceServer()), connect(g.operatorServer())
	data, acks, records := readings(20_000)
	// printf pump | openssl dgst -sha256 -hmac secret
	ask(pump, "LOGIN pump 67dffded8347229435d568c25541f1da8da4931012800e0b5f8328e908fb5980\n"+data, "OK\n"+acks)
	ask(operator, "pump set 3\nfan stop\npump\n", "SENT\nERR offline\nERR want id text\n")
	ask(pump, "", "CMD set 3\n")
	if got := string(must(os.ReadFile(path))); got != torn+"\n"+records {
		t.Errorf("the file holds %.200q", got)
	}
}
