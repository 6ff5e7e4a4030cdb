//go:build linux

package integration

import (
	"io"
	"math/rand/v2"
	"net"
	"path/filepath"
	"strings"
	"testing"
)

// overEachFamily runs a test against a service on IPv4, IPv6 and a unix socket.
func overEachFamily(t *testing.T, service string, test func(t *testing.T, s *server)) {
	for family, address := range map[string]string{
		"IPv4": "127.0.0.1:0", "IPv6": "[::1]:0", "unix": "unix:" + filepath.Join(t.TempDir(), "s"),
	} {
		t.Run(family, func(t *testing.T) {
			if family == "IPv6" {
				probe, err := net.Listen("tcp", address)
				if err != nil {
					t.Skipf("no IPv6 loopback: %v", err)
				}
				check(t, probe.Close())
			}
			test(t, startServer(t, service, "-listen", address))
		})
	}
}

func TestEchoReturnsEveryByteAfterAHalfClose(t *testing.T) {
	sent := make([]byte, 16<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	overEachFamily(t, "echo", func(t *testing.T, s *server) {
		conn := dial(t, s.addr)
		go func() {
			_, _ = conn.Write(sent)
			_ = conn.(interface{ CloseWrite() error }).CloseWrite()
		}()
		got, err := io.ReadAll(conn)
		if err != nil || string(got) != string(sent) {
			t.Errorf("%d bytes came back as %d others: %v", len(sent), len(got), err)
		}
		s.stop()
	})
}

func TestChatMembersTalkAndAreSeenOffAtAStop(t *testing.T) {
	const welcome = ": you are in #lobby; /help lists the commands\n"
	overEachFamily(t, "chat", func(t *testing.T, s *server) {
		ann := dial(t, s.addr)
		send(t, ann, "/nick ann\n")
		check(t, expect(ann, "* welcome, guest1"+welcome+"* you are ann\n"))

		got := exchange(t, s.addr, "/nick bob\nhi \x1b[2J\n/msg ann psst\n/who\n/quit\nunheard\n")
		if want := "* welcome, guest2" + welcome + "* you are bob\n* in #lobby: ann, bob\n* goodbye\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		check(t, expect(ann, strings.Join([]string{
			"#lobby * guest2 joined", "#lobby * guest2 is now bob", `#lobby <bob> hi \x1b[2J`, "private <bob> psst",
			"#lobby * bob left\n",
		}, "\n")))

		s.stop()
		check(t, expect(ann, "* the server is stopping, goodbye\n"))
	})
}
