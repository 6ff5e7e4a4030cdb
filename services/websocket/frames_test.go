package websocket_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/services/websocket"
)

// The numbers in the names of these tests are sections of RFC 6455.

func Test5_1_AnUnmaskedFrameIsRefused(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.refuses(1002, "\x81\x05Hello")
		f.refuses(1002, frame(text, "a")+"\x80\x00")
		f.refuses(1002, "\x89\x00")
	})
}

func Test5_2_EveryFormOfLength(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		c := f.dial()
		for _, size := range []int{0, 1, 125, 126, 127, 128, 2047, 2048, 65535, 65536, 65537, 1 << 20} {
			c.echoes(strings.Repeat("*", size))
			c.send(frame(fin|blob, noise(size)))
			c.expect(fin|blob, noise(size))
		}
	})
}

func Test5_2_MalformedHeadersAreRefused(t *testing.T) {
	const mask = "\x00\x00\x00\x00"
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		for _, first := range []byte{
			rsv1 | text, rsv2 | text, rsv3 | blob, rsv1 | rsv2 | rsv3 | text, rsv1 | ping, rsv2 | closing,
			3, 4, 5, 6, 7, 11, 12, 13, 14, 15,
		} {
			f.refuses(1002, frame(fin|first, ""))
		}
		f.refuses(1002, "\x82\xfe\x00\x01"+mask+"a")
		f.refuses(1002, "\x82\xff\x00\x00\x00\x00\x00\x00\xff\xff"+mask)
		f.refuses(1002, "\x82\xff\x80\x00\x00\x00\x00\x00\x00\x00"+mask)
	})
}

func Test5_4_FragmentsAreJoined(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		c := f.dial()
		c.send(frame(text, ""), frame(more, "frag"), frame(more, ""), frame(more, "ments"), frame(fin|more, ""))
		c.expect(fin|text, "fragments")
		large := noise(1 << 20)
		c.send(frame(blob, large[:70001]), frame(more, large[70001:70004]), frame(fin|more, large[70004:]))
		c.expect(fin|blob, large)
	})
}

func Test5_4_FragmentsCountOnlyByTheirPayload(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.app.Limits.MaxFrame = 20000
		c := f.dial()
		c.send(frame(text, ""), strings.Repeat(frame(more, "x")+frame(more, ""), 20000), frame(fin|more, ""))
		c.expect(fin|text, strings.Repeat("x", 20000))
	})
}

func Test5_4_ControlFramesAreAnsweredBetweenFragments(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		c := f.dial()
		c.send(frame(text, "a"), frame(fin|ping, "1"))
		c.expect(fin|pong, "1")
		c.send(frame(more, "b"), frame(fin|pong, "unasked"), frame(fin|ping, ""), frame(fin|ping, "3"))
		c.expect(fin|pong, "")
		c.expect(fin|pong, "3")
		c.send(frame(fin|more, "c"), frame(text, "never finished"), closeFrame(1000, ""))
		c.expect(fin|text, "abc")
		c.expectClose(1000)
	})
}

func Test5_4_AFloodOfPingsInsideALargeMessageIsAnswered(t *testing.T) {
	const pings = 1000
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.app.Limits.MaxPending = 4096
		c, large := f.dial(), noise(1<<20)
		go func() {
			_, _ = c.Write([]byte(frame(blob, large) + strings.Repeat(frame(fin|ping, "p"), pings) + frame(fin|more, "")))
		}()
		for range pings {
			c.expect(fin|pong, "p")
		}
		c.expect(fin|blob, large)
	})
}

func Test5_4_FragmentsOutOfOrderAreRefused(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.refuses(1002, frame(fin|more, "a"))
		f.refuses(1002, frame(more, "a"))
		f.refuses(1002, frame(text, "a")+frame(fin|text, "b"))
		f.refuses(1002, frame(blob, "a")+frame(text, "b"))
	})
}

func Test5_5_ControlFramesAreShortAndWhole(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		for _, opcode := range []byte{ping, pong, closing} {
			f.refuses(1002, frame(fin|opcode, "\x03\xe8"+strings.Repeat("a", 124)))
			f.refuses(1002, frame(opcode, "")+frame(fin|more, ""))
		}
	})
}

func Test5_5_2_PingsAreAnsweredAndPongsAreNot(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.app.Limits.MaxFrame = 8 // which does not bound control frames
		f.app.Handler = func(ctx context.Context, c *hsha.Conn, message, reply []byte) ([]byte, error) {
			if string(message) != "last" {
				t.Errorf("the handler got %q", message)
			}
			return echo(ctx, c, message, reply)
		}
		c := f.dial()
		for _, payload := range []string{"", "\xff\x00", noise(125)} {
			c.send(frame(fin|pong, payload), frame(fin|ping, payload))
			c.expect(fin|pong, payload)
		}
		c.echoes("last")
	})
}

func Test5_6_MessagesHaveTheirType(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.app.Handler = func(ctx context.Context, _ *hsha.Conn, _, reply []byte) ([]byte, error) {
			if hsha.Tag(ctx) == websocket.Binary {
				hsha.SetTag(ctx, websocket.Text)
				return append(reply, "was binary"...), nil
			}
			hsha.SetTag(ctx, websocket.Binary)
			return append(reply, "was text"...), nil
		}
		c := f.dial()
		c.send(frame(fin|blob, ""), frame(text, ""), frame(fin|more, ""))
		c.expect(fin|text, "was binary")
		c.expect(fin|blob, "was text")

		conn := receive(t, f.opened)
		if err := conn.Send([]byte("\xff")); err == nil || !strings.Contains(err.Error(), "UTF-8") {
			t.Errorf("pushing bytes as text: %v", err)
		}
		if conn.SendTag(nil, closing) == nil {
			t.Error("a push passed for a Close frame")
		}
		check(t, errors.Join(conn.Send([]byte("a")), conn.SendTag([]byte("\xff"), websocket.Binary)))
		c.expect(fin|text, "a")
		c.expect(fin|blob, "\xff")
	})
}

func Test5_7_TheExamples(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		c := f.dial()
		c.send("\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58", "\x89\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58")
		if got := c.take(14); string(got) != "\x81\x05Hello\x8a\x05Hello" {
			t.Errorf("got %q", got)
		}
	})
}

func Test6_2_AMessageCutShortIsNeverHandled(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		for _, cut := range []string{frame(fin|text, "DEL user:123")[:16], frame(text, "DEL user:1"), "\x81"} {
			c := f.dial()
			c.send(cut)
			check(t, c.Conn.(interface{ CloseWrite() error }).CloseWrite())
			c.expectClose(1002)
			if receive(t, f.causes) == nil {
				t.Error("the close passed for an orderly one")
			}
		}
	})
}

func Test8_1_TextMaySplitInsideACharacter(t *testing.T) {
	const message = "\x00κόσμε € \ufffd\U0010ffff😀"
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		c := f.dial()
		c.send(frame(text, ""))
		for i := range len(message) {
			c.send(frame(more, message[i:i+1]))
		}
		c.send(frame(fin|more, ""))
		c.expect(fin|text, message)
	})
}

func Test8_1_BadTextIsRefusedAsItArrives(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		for _, bad := range []string{
			"\xff", "\x80", "\xc0\xaf", "\xe0\x80\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82",
		} {
			f.refuses(1007, frame(fin|text, "κ"+bad))
			f.refuses(1007, frame(text, bad[:1])+frame(fin|more, bad[1:]))
		}
		// Neither the message nor the frame ever ends.
		for _, start := range []string{frame(text, "κ\xf4") + frame(more, "\x90"), frame(fin|text, "κ\xed\xa0 and on")[:10]} {
			c := f.dial()
			c.send(start)
			c.expectClose(1007)
		}
	})
}

func Test10_4_AnOversizeMessageIsRefusedByItsHeader(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.app.Limits.MaxFrame = 100
		for _, start := range []string{
			frame(fin|blob, noise(101))[:6], frame(blob, noise(60)) + frame(more, noise(41))[:6],
			"\x82\xff\x7f\xff\xff\xff\xff\xff\xff\xffmask",
		} {
			c := f.dial()
			c.echoes(strings.Repeat("a", 100))
			c.send(start)
			c.expectClose(1009)
			check(t, c.Close())
			if cause := receive(t, f.causes); !errors.Is(cause, hsha.ErrFrameTooLarge) {
				t.Errorf("the cause is %v", cause)
			}
		}
		f.refuses(1009, frame(fin|blob, noise(2<<20)))
	})
}

func TestAReplyMayBeAnyPartOfALargeMessage(t *testing.T) {
	const cut = 5
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.app.Handler = func(_ context.Context, _ *hsha.Conn, message, _ []byte) ([]byte, error) {
			switch message[0] {
			case 'h':
				return message[:len(message)-cut], nil
			case 't':
				return message[cut:], nil
			case 'x':
				message[1] = 0xff
			}
			return message, nil
		}
		c := f.dial()
		for _, size := range []int{40_000, 70_000, 1<<20 - 1} {
			body := strings.Repeat("0123456", size/7)
			c.echoes("w" + body)
			c.send(frame(fin|blob, "h"+body), frame(fin|blob, "small"))
			c.expect(fin|blob, "h"+body[:len(body)-cut])
			c.expect(fin|blob, "small")
			c.send(frame(text, "t"), frame(fin|ping, "p"), frame(fin, body))
			c.expect(fin|pong, "p")
			c.expect(fin|text, body[cut-1:])
		}
		c.send(frame(fin|text, strings.Repeat("x", 1<<20)))
		c.expectClose(1011)
	})
}
