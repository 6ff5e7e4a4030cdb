package hsha_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

func TestTheFarewellEndsEveryOrderlyClose(t *testing.T) {
	onEveryModel(t, func(t *testing.T, f *fixture) {
		f.OnFarewell = func(_ *hsha.Conn, cause error) []byte { return fmt.Appendln(nil, "farewell", cause) }
		f.start()
		leaving, staying := f.dial(), f.dial()
		leaving.send("a\n")
		leaving.closeWrite()
		leaving.expect("a", "farewell <nil>")
		leaving.expectEnd()
		staying.ask("b", "b")
		stopped := f.stopInBackground()
		staying.expect("farewell server closed")
		staying.expectEnd()
		check(t, receive(t, stopped))
	})
}

func TestAFarewellThatPanicsCostsOnlyItself(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.OnFarewell = func(*hsha.Conn, error) []byte { panic("in the farewell") }
		f.start()
		c := f.dial()
		c.closeWrite()
		c.expectEnd()
		f.probe()
	})
}

// interrupted is lines in which dots are padding, and each ! is a request of its own.
type interrupted struct{ codec.Codec }

func (i interrupted) Decode(in *codec.Input) (codec.Frame, error) {
	line, _, whole := bytes.Cut(in.Data, []byte("\n"))
	if at := bytes.IndexByte(line[in.Mark:], '!'); at >= 0 {
		in.Mark += int64(at) + 1
		return codec.Frame{Start: int(in.Mark) - 1, End: int(in.Mark), Flags: codec.Aside}, nil
	}
	kept := copy(line, strings.NewReplacer(".", "", "!", "").Replace(string(line)))
	if in.Mark = 0; whole {
		return codec.Frame{End: kept, Size: len(line) + 1}, nil
	}
	return codec.Frame{End: kept, Flags: codec.Shrink}, nil
}

func TestAFrameMayHoldRequestsAndShedItsPadding(t *testing.T) {
	onEveryModel(t, func(_ *testing.T, f *fixture) {
		f.Codec, f.Limits.MaxFrame = interrupted{codec.Lines()}, 16
		f.start()
		c := f.dial()
		for _, letter := range "abc" {
			c.send(strings.Repeat(".", 3*codec.MaxOverhead) + string(letter) + "!")
			c.expect("!")
		}
		c.send("\nd\n")
		c.expect("abc", "d")
	})
}

func TestADatagramsSenderGetsNoFarewell(t *testing.T) {
	f := newFixture(t, model{})
	f.OnFarewell = func(*hsha.Conn, error) []byte {
		t.Error("OnFarewell ran")
		return []byte("farewell\n")
	}
	f.dialPackets().askPacket("a", "a")
	check(t, f.stop())
}
