package hsha_test

import (
	"bytes"
	"crypto/tls"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/netcal"
	"github.com/hsha-go/hsha/services/chat"
)

func TestAProxyHeaderMayMixAddressFamilies(t *testing.T) {
	f := newFixture(t, model{})
	f.Handler, f.ProxyFrom = tellAddresses, []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
	f.start()
	for addresses, want := range map[string]string{
		"2001:db8::7 192.0.2.1": "[2001:db8::7]:4000 192.0.2.1:80",
		"192.0.2.7 2001:db8::1": "192.0.2.7:4000 [2001:db8::1]:80",
	} {
		f.dial().ask("PROXY TCP6 "+addresses+" 4000 80\r\nme", "me "+want)
	}
}

// An exitingCodec tells how deep the stack is, and ends its goroutine at the line "exit".
type exitingCodec struct {
	codec.Codec
	depths chan int
}

func (e exitingCodec) Decode(in *codec.Input) (codec.Frame, error) {
	if bytes.HasPrefix(in.Data, []byte("exit")) {
		e.depths <- runtime.Callers(0, make([]uintptr, 10000))
		runtime.Goexit()
	}
	return e.Codec.Decode(in)
}

func TestACodecThatKeepsExitingGrowsNoStack(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		exiting := exitingCodec{codec.Lines(), make(chan int, 1)}
		f.Codec = exiting
		f.start()
		var depths []int
		for range 40 {
			c := f.dial()
			c.send("exit\n")
			depths = append(depths, receive(t, exiting.depths))
			c.expectEnd()
			c.close()
		}
		if f.probe(); slices.Max(depths) > 2*depths[0] {
			t.Errorf("the stack's depths were %v", depths)
		}
	})
}

func TestATLSCallbacksContextEndsWithItsHandshake(t *testing.T) {
	for name, end := range map[string]func(*fixture, *client){
		"reset":   func(_ *fixture, c *client) { c.reset() },
		"stop":    func(f *fixture, _ *client) { f.stopInBackground() },
		"close":   func(f *fixture, _ *client) { _ = f.Close() },
		"timeout": func(*fixture, *client) {},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, model{tls: true})
			if f.Limits.ReadTimeout = time.Hour; name == "timeout" {
				f.Limits.ReadTimeout = 500 * time.Millisecond
			}
			ended := make(chan struct{})
			f.TLS.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
				f.waiting.Add(1)
				select {
				case <-hello.Context().Done():
					close(ended)
				case <-f.gate:
				}
				return nil, errAsked
			}
			f.start()
			c := f.dialPlain()
			go func() { _ = tls.Client(c.socket, f.clientTLS).Handshake() }()
			f.awaitWaiting(1)
			end(f, c)
			receive(t, ended)
			if check(t, f.stop()); f.Stats().Buffered != 0 {
				t.Errorf("%d bytes are still counted", f.Stats().Buffered)
			}
		})
	}
}

func TestALastLineCountsUnlessTLSShowsThatItMayBeCut(t *testing.T) {
	for _, service := range []struct {
		newServer    func() *hsha.Server
		line, answer string
	}{{netcal.NewServer, "6*7", "42"}, {chat.NewServer, "/nick zebra", "zebra"}} {
		for _, ending := range []string{"FIN", "close_notify", "FIN under TLS"} {
			f := newFixture(t, model{tls: ending != "FIN"})
			server := service.newServer()
			server.TLS, server.Logger, f.Server = f.TLS, f.Logger, server
			f.start()
			c := f.dial()
			if c.send(service.line); ending == "close_notify" {
				c.closeWrite()
			} else {
				check(t, c.socket.(*net.TCPConn).CloseWrite())
			}
			var got strings.Builder
			_, _ = c.reader.WriteTo(&got)
			if strings.Contains(got.String(), service.answer) != (ending != "FIN under TLS") {
				t.Errorf("%q and then %s: got %q", service.line, ending, &got)
			}
		}
	}
}

func TestAUnixDatagramIsAnsweredAtItsSendersAddress(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no unix datagrams")
	}
	onEveryModel(t, func(t *testing.T, f *fixture) {
		dir, err := os.MkdirTemp("", "packets") // the test's own folder is too long for a socket
		check(t, err)
		defer os.RemoveAll(dir)
		conn, err := net.ListenPacket("unixgram", dir+"/server")
		check(t, err)
		f.serve(func() error { return f.ServePacket(conn) }, conn)
		for _, name := range []string{"a", "bb"} {
			sender, err := net.ListenPacket("unixgram", dir+"/"+name)
			check(t, err)
			defer sender.Close()
			check(t, sender.SetDeadline(time.Now().Add(patience)))
			_, err = sender.WriteTo([]byte(name), conn.LocalAddr())
			check(t, err)
			reply := make([]byte, 9)
			if n, _, err := sender.ReadFrom(reply); err != nil || string(reply[:n]) != name {
				t.Errorf("got %q and %v, want %q", reply[:n], err, name)
			}
		}
	})
}
