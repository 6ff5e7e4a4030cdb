package websocket_test

import (
	"bytes"
	"compress/flate"
	"context"
	"encoding/hex"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/hshatest"
	"github.com/hsha-go/hsha/services/websocket"
)

// The numbers in the names of these tests are sections of RFC 7692.

const offer = "Sec-WebSocket-Extensions: permessage-deflate; client_max_window_bits"

func deflate(message string) string {
	var out bytes.Buffer
	w, _ := flate.NewWriter(&out, flate.DefaultCompression)
	_, _ = io.WriteString(w, message)
	_ = w.Flush()
	return string(out.Bytes()[:out.Len()-4])
}

// expectDeflated inflates with an empty window, as a client that was promised no context takeover may.
func (c *client) expectDeflated(opcode byte, want string) {
	c.t.Helper()
	first, payload := c.read()
	got, err := io.ReadAll(flate.NewReader(strings.NewReader(payload + "\x00\x00\xff\xff\x01\x00\x00\xff\xff")))
	if first != fin|rsv1|opcode || err != nil || string(got) != want || len(payload) >= len(want) {
		c.t.Fatalf("got %#x with %d bytes, which inflate to %.60q and %v", first, len(payload), got, err)
	}
}

func onEveryModelCompressing(t *testing.T, scenario func(*testing.T, *fixture)) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.options.Compress = true
		scenario(t, f)
	})
}

func TestDeflate6_OnlyAMessagesFirstFrameIsMarked(t *testing.T) {
	onEveryModelCompressing(t, func(_ *testing.T, f *fixture) {
		hello := deflate("Hello")
		f.refuses(1002, frame(rsv1|text, hello[:3])+frame(fin|rsv1|more, hello[3:]), offer)
		f.refuses(1002, frame(fin|rsv1|ping, hello), offer)
		f.refuses(1002, frame(fin|rsv1|rsv2|text, hello), offer)
		f.refuses(1002, frame(fin|rsv1|text, hello)) // with no offer
	})
}

func TestDeflate7_1_TheFirstOfferThatCanBeMetIsTaken(t *testing.T) {
	const name, terms = "permessage-deflate", "permessage-deflate; server_no_context_takeover; client_no_context_takeover"
	onEveryModelCompressing(t, func(t *testing.T, f *fixture) {
		for offered, want := range map[string]string{
			name: terms, terms: terms,
			name + "; client_max_window_bits":             terms,
			name + `;client_max_window_bits = "8"`:        terms,
			name + "; server_max_window_bits=15":          terms + "; server_max_window_bits=15",
			name + "; server_max_window_bits=10, " + name: terms,
			"x-webkit-deflate-frame, " + name:             terms,

			name + "; server_max_window_bits=10": "", name + "; server_max_window_bits": "",
			name + "; client_max_window_bits=7": "", name + "; client_max_window_bits=09": "",
			name + "; server_no_context_takeover=1": "", name + "; unknown": "",
			terms + "; client_no_context_takeover": "", "permessage-bzip2": "",
		} {
			c := f.dial("Sec-WebSocket-Extensions: " + offered)
			if got := c.response.Header.Get("Sec-WebSocket-Extensions"); got != want {
				t.Errorf("%q: got %q, want %q", offered, got, want)
			}
		}
	})
}

func TestDeflate7_2_1_MessagesAreCompressedAloneAndOnlyToGain(t *testing.T) {
	onEveryModelCompressing(t, func(_ *testing.T, f *fixture) {
		f.app.Limits.MaxFrame = 70000
		c, prose := f.dial(offer), strings.Repeat("κόσμε ", 1000)
		c.send(frame(fin|text, prose), frame(fin|rsv1|text, deflate(prose)), frame(fin|ping, strings.Repeat("p", 125)))
		c.expectDeflated(text, prose)
		c.expectDeflated(text, prose)
		c.expect(fin|pong, strings.Repeat("p", 125))
		c.send(frame(fin|rsv1|blob, deflate(noise(70000)))) // larger than the limit until it is inflated
		c.expect(fin|blob, noise(70000))
	})
}

func TestDeflate7_2_2_BadPayloadsAreRefused(t *testing.T) {
	onEveryModelCompressing(t, func(_ *testing.T, f *fixture) {
		f.refuses(1007, frame(fin|rsv1|text, deflate("\xff")), offer)
		f.refuses(1007, frame(fin|rsv1|blob, "\xff\xff\xff"), offer)
		f.refuses(1007, frame(fin|rsv1|blob, deflate(noise(1000))[:500]), offer)
		f.refuses(1007, frame(fin|rsv1|blob, "\xf2\x00\x11\x00\x00"), offer) // leans on an earlier message's window
		f.refuses(1007, frame(fin|rsv1|blob, strings.Repeat("\x03\x00", 1000)), offer)
	})
}

func TestDeflate7_2_3_TheExamples(t *testing.T) {
	onEveryModelCompressing(t, func(_ *testing.T, f *fixture) {
		c := f.dial(offer)
		for _, payload := range []string{
			"\xf2\x48\xcd\xc9\xc9\x07\x00",
			"\x00\x05\x00\xfa\xffHello\x00",
			"\xf3\x48\xcd\xc9\xc9\x07\x00\x00",
			"\xf2\x48\x05\x00\x00\x00\xff\xff\xca\xc9\xc9\x07\x00",
		} {
			c.send(frame(fin|rsv1|text, payload), frame(rsv1|text, payload[:3]), frame(fin|more, payload[3:]))
			c.expect(fin|text, "Hello")
			c.expect(fin|text, "Hello")
		}
		c.send(frame(fin|rsv1|text, "\x00"), frame(fin|rsv1|text, "\xf3\x48\xcd\xc9\xc9\x07\x00"+"\xf2\x00\x11\x00\x00"))
		c.expect(fin|text, "")
		c.expect(fin|text, "HelloHello")
	})
}

func TestInflatingStopsAtTheLimit(t *testing.T) {
	bomb := frame(fin|rsv1|blob, strings.Repeat(deflate(strings.Repeat("a", 1<<20))+"\x00\x00\xff\xff", 4)+"\x00")
	onEveryModelCompressing(t, func(_ *testing.T, f *fixture) {
		f.app.Limits.MaxFrame = 10000
		c, largest := f.dial(offer), strings.Repeat("a", 10000)
		c.send(frame(fin|rsv1|text, deflate(largest)))
		c.expectDeflated(text, largest)
		f.refuses(1009, frame(fin|rsv1|text, deflate(largest+"a")), offer)
		f.refuses(1009, bomb, offer)
	})
}

func TestLargeInflatedMessagesShareAQuarterOfTheMemory(t *testing.T) {
	const peers, places = 8, 2
	large := strings.Repeat("a", 70<<10)
	onEveryPool(t, func(t *testing.T, f *fixture) {
		f.options.Compress, f.app.Limits = true, hsha.Limits{MaxFrame: 1 << 20, MaxMemory: 4 * places << 20}
		var holding atomic.Int32
		gate := make(chan bool)
		f.app.Handler = func(_ context.Context, _ *hsha.Conn, message, _ []byte) ([]byte, error) {
			if len(message) == len(large) {
				if holding.Add(1) > places {
					t.Error("too many handlers hold a large message")
				}
				<-gate
				holding.Add(-1)
			}
			return message, nil
		}
		var clients []*client
		for i := range peers {
			clients = append(clients, f.dial(offer))
			clients[i].send(frame(fin|rsv1|text, deflate(large)))
		}
		eventually(t, "the places are taken", func() bool { return holding.Load() >= places })
		small := f.dial(offer)
		small.send(frame(fin|rsv1|text, deflate("small")))
		small.expect(fin|text, "small")
		close(gate)
		for _, c := range clients {
			c.expectDeflated(text, large)
		}
	})
}

func TestABroadcastReachesEachInItsOwnForm(t *testing.T) {
	onEveryModelCompressing(t, func(t *testing.T, f *fixture) {
		f.options.BinaryPushes = true
		var clients []*client
		var conns []*hsha.Conn
		for range 4 {
			clients = append(clients, f.dial(), f.dial(offer))
			conns = append(conns, receive(t, f.opened), receive(t, f.opened))
		}
		news := strings.Repeat("news\xff", 1000)
		check(t, hsha.Broadcast([]byte(news), slices.Values(conns)))
		for pair := range slices.Chunk(clients, 2) {
			pair[0].expect(fin|blob, news)
			pair[1].expectDeflated(blob, news)
		}
	})
}

func TestABroadcastIsCompressedOnce(t *testing.T) {
	const members, size = 8, 2 << 20
	opened := make(chan *hsha.Conn, members)
	app := &hsha.Server{Handler: echo, OnOpen: func(_ context.Context, c *hsha.Conn) error { opened <- c; return nil }}
	server := websocket.NewServer(app, websocket.Options{Compress: true})
	hshatest.Run(t, server, func(t *testing.T, h *hshatest.Harness) {
		var conns []*hsha.Conn
		for range members {
			h.Dial().Send(requestWith(offer))
			conns = append(conns, <-opened)
		}
		noise := make([]byte, size/2)
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
		check(t, hsha.Broadcast(hex.AppendEncode(nil, noise), slices.Values(conns)))
		h.Advance(0)
		// Nobody reads, so each compressed form that was made is still held.
		if held := server.Stats().Buffered; held < size/2 || held >= 2*size {
			t.Errorf("the server holds %d bytes", held)
		}
	})
}
