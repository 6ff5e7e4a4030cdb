package codec_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hsha-go/hsha/codec"
)

const maxFrame = 20

var framings = map[string]codec.Codec{
	"lines":     codec.Lines(),
	"lenient":   codec.LenientLines(),
	"delimited": codec.Delimited([]byte("\r\n\r\n")),
	"fixed":     codec.Fixed(3),
	"prefix1":   codec.LengthPrefixed(1, nil),
	"prefix2":   codec.LengthPrefixed(2, binary.LittleEndian),
	"prefix4":   codec.LengthPrefixed(4, binary.BigEndian),
	"prefix8":   codec.LengthPrefixed(8, binary.LittleEndian),
	"varint":    codec.LengthPrefixed(codec.Varint, nil),
}

// decodeAll feeds input in pieces, by the contract of Decoder, and lists the payloads and errors.
func decodeAll(c codec.Codec, input []byte, piece int) (got []string) {
	in := codec.Input{Max: maxFrame}
	for at, arrived := 0, 0; at < len(input); {
		if arrived <= at || in.Seen > 0 {
			in.EOF = arrived == len(input)
			arrived = min(max(arrived, at)+piece, len(input))
		}
		in.Data = input[at:arrived]
		frame, err := c.Decode(&in)
		switch {
		case err != nil:
			got = append(got, "error: "+err.Error())
		case frame.Size > 0 && frame.Flags&codec.Skip == 0:
			got = append(got, string(in.Data[frame.Start:frame.End]))
		}
		switch {
		case frame.Size > 0:
			at, in.Seen = at+min(frame.Size, len(input)), 0
		case err != nil:
			return got
		case in.EOF:
			return append(got, "truncated")
		default:
			in.Seen = len(in.Data)
		}
	}
	return got
}

func TestFramesHoweverTheyArrive(t *testing.T) {
	const tooLarge = "error: frame too large"
	full := strings.Repeat("x", maxFrame)
	for _, test := range []struct {
		codec, input string
		want         []string
	}{
		{"lines", "a\nb\r\n\n\r\nc\rd\nlast", []string{"a", "b", "", "", "c\rd", "truncated"}},
		{"lenient", "a\nlast", []string{"a", "last"}},
		{"lines", full + "\r\n" + full + "x\n" + full + full + "\nok\n", []string{full, tooLarge, tooLarge, "ok"}},
		{"delimited", "a\r\n\r\nb\r\nc\r\n\r\n" + full + "\r\n\r\n", []string{"a", "b\r\nc", full}},
		{"delimited", full + full + "\r\n\r\nok\r\n\r\ncut", []string{tooLarge, "ok", "truncated"}},
		{"fixed", "abcdefg", []string{"abc", "def", "truncated"}},
		{"prefix1", "\x02ab\x00\x15" + full + "x\x01c\x05d", []string{"ab", "", tooLarge, "c", "truncated"}},
		{"prefix2", "\x01\x00a\x00\x01", []string{"a", tooLarge}},
		{"prefix4", "\x00\x00\x00\x01a\x00\x00", []string{"a", "truncated"}},
		{"prefix8", "\xff\xff\xff\xff\xff\xff\xff\xffrest", []string{tooLarge}},
		{"varint", "\x01a\x80\x01" + strings.Repeat("x", 128) + "\x01b", []string{"a", tooLarge, "b"}},
		{"varint", strings.Repeat("\xff", 11), []string{"error: length prefix overflows 64 bits"}},
	} {
		for piece := 1; piece <= len(test.input); piece++ {
			if got := decodeAll(framings[test.codec], []byte(test.input), piece); !slices.Equal(got, test.want) {
				t.Errorf("%s, %q in pieces of %d: got %q, want %q", test.codec, test.input, piece, got, test.want)
			}
		}
	}
}

func TestDecodeUndoesEncode(t *testing.T) {
	for name, c := range framings {
		lengths := map[bool]string{true: "{3}", false: "{0,20}"}[name == "fixed"]
		property := func(t *rapid.T) {
			payloads := rapid.SliceOf(rapid.StringMatching(`[a-z\x00]`+lengths)).Draw(t, "payloads")
			var wire []byte
			for _, payload := range payloads {
				wire, _ = c.Encode(wire, []byte(payload), 0)
			}
			if got := decodeAll(c, wire, rapid.IntRange(1, 50).Draw(t, "piece")); !slices.Equal(got, payloads) {
				t.Fatalf("got %q", got)
			}
		}
		t.Run(name, func(t *testing.T) {
			if err := flag.Set("rapid.seed", "1"); err != nil {
				t.Fatal(err)
			}
			rapid.Check(t, property)
		})
	}
}

func FuzzSplittingChangesNothing(f *testing.F) {
	f.Add([]byte("a\r\n\r\n\x01b\n"+strings.Repeat("x", 30)+"\r\n\r\n"), uint8(1))
	f.Fuzz(func(t *testing.T, input []byte, piece uint8) {
		for name, c := range framings {
			whole, split := decodeAll(c, input, len(input)), decodeAll(c, input, int(piece)+1)
			if !slices.Equal(whole, split) {
				t.Errorf("%s: whole %q, split %q", name, whole, split)
			}
		}
	})
}

func TestALinesReplyGetsItsRequestsEnding(t *testing.T) {
	for _, ending := range []string{"\n", "\r\n"} {
		frame, _ := codec.Lines().Decode(&codec.Input{Data: []byte("ask" + ending), Max: maxFrame})
		if got, _ := codec.Lines().Encode(nil, []byte("reply"), frame.Tag); string(got) != "reply"+ending {
			t.Errorf("got %q", got)
		}
	}
}

func TestSeenBytesAreNotSearchedAgain(t *testing.T) {
	frame, _ := codec.Lines().Decode(&codec.Input{Data: []byte("a\nb\n"), Seen: 2, Max: maxFrame})
	if frame.End != 3 {
		t.Errorf("got %+v", frame)
	}
}

func TestRawCutsAtTheLimit(t *testing.T) {
	if got := decodeAll(codec.Raw(), make([]byte, maxFrame+1), 100); len(got) != 2 || len(got[0]) != maxFrame {
		t.Errorf("got %q", got)
	}
}

func TestAReplyTooLongForItsPrefixFails(t *testing.T) {
	if _, err := framings["prefix1"].Encode(nil, make([]byte, 256), 0); !errors.Is(err, codec.ErrFrameTooLarge) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkDecode(b *testing.B) {
	for name, c := range framings {
		for _, size := range []int{3, 250, 1 << 20} {
			wire, err := c.Encode(nil, bytes.Repeat([]byte("x"), size), 0)
			if err != nil || name == "fixed" && size != 3 {
				continue
			}
			b.Run(fmt.Sprint(name, "/whole/", size), func(b *testing.B) {
				for in := (codec.Input{Data: wire, Max: size}); b.Loop(); {
					_, _ = c.Decode(&in)
				}
			})
			b.Run(fmt.Sprint(name, "/bytewise/", size), func(b *testing.B) {
				for in := (codec.Input{Max: size}); b.Loop(); {
					for in.Seen = range wire {
						in.Data = wire[:in.Seen+1]
						_, _ = c.Decode(&in)
					}
				}
			})
		}
	}
}
