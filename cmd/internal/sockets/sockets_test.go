//go:build linux

package sockets

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func mustOpen(t *testing.T, have Set, wanted ...Address) Set {
	t.Helper()
	set, err := Open(wanted, have)
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func accepts(network, address string) bool {
	conn, err := net.Dial(network, address)
	return err == nil && conn.Close() == nil
}

func TestInheritedSocketsAreMatchedByKindAndOrderAndTheRestAreClosed(t *testing.T) {
	const place = "127.0.0.1:0"
	stream, admin, packet := Address{Stream, place}, Address{Admin, place}, Address{Packet, place}
	path := filepath.Join(t.TempDir(), "s")
	old := mustOpen(t, nil, admin, stream, stream, packet, Address{Stream, "unix:" + path})
	set := mustOpen(t, old, stream, stream, packet, admin)
	defer set.Close()
	for i, want := range []Socket{old[1], old[2], old[3], old[0]} {
		if set[i] != want {
			t.Errorf("socket %d is %+v, want %+v", i, set[i], want)
		}
	}
	if accepts("unix", path) {
		t.Error("the socket that is no longer wanted still listens")
	}
}

func TestActivatedSocketIsKeptAndStandsInForTheSameAddress(t *testing.T) {
	have := Set{
		{Address: Address{Stream, "[::]:8888"}, handle: handle{-1}, Activated: true},
		{Address: Address{Admin, "127.0.0.1:9090"}, handle: handle{-1}, Activated: true},
	}
	if set := mustOpen(t, have, Address{Stream, ":8888"}); len(set) != 2 || set[0] != have[0] || set[1] != have[1] {
		t.Errorf("got %+v, want %+v", set, have)
	}
}

func TestSocketOutlivesItsListenersAndItsFileOutlivesClose(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	set := mustOpen(t, nil, Address{Stream, "unix:" + path})
	listener, err := set[0].Listener()
	if err != nil || listener.Close() != nil || !accepts("unix", path) {
		t.Fatalf("the socket did not survive a listener: %v", err)
	}
	set.Close()
	if _, err := os.Stat(path); err != nil {
		t.Errorf("Close removed the file: %v", err)
	}
	set.Unlink()
	if _, err := os.Stat(path); err == nil {
		t.Error("Unlink left the file")
	}
}

func TestBusyPortLeavesNothingBehind(t *testing.T) {
	busy := mustOpen(t, nil, Address{Stream, "127.0.0.1:0"})
	defer busy.Close()
	path := filepath.Join(t.TempDir(), "s")
	_, err := Open([]Address{{Stream, "unix:" + path}, {Stream, busy[0].Bound}}, nil)
	if err == nil || !strings.Contains(err.Error(), busy[0].Bound+": address already in use") {
		t.Errorf("got %v", err)
	}
	if _, err := os.Stat(path); err == nil {
		t.Error("the first socket's file is still there")
	}
}
