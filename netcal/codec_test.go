package netcal

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hsha-go/hsha/codec"
)

// decodeAll feeds the codec as the server does, and lists the requests, with their tags, and any final error.
func decodeAll(stream []byte, piece, limit int) (found []string) {
	in := codec.Input{Max: limit}
	for start, arrived := 0, 0; !in.EOF; {
		in.EOF = arrived == len(stream)
		arrived = min(arrived+piece, len(stream))
		for start < arrived {
			in.Data = stream[start:arrived]
			frame, err := Codec().Decode(&in)
			if err != nil {
				return append(found, fmt.Sprintf("%d:%v", frame.Tag, err))
			}
			if frame.Size == 0 {
				in.Seen = len(in.Data)
				break
			}
			if frame.Flags&codec.Skip == 0 {
				found = append(found, fmt.Sprintf("%d:%s", frame.Tag, in.Data[frame.Start:frame.End]))
			}
			start, in.Seen = start+frame.Size, 0
		}
	}
	return found
}

const testLimit = 40

var framings = map[string][]string{
	"3\r\n1+1\r\n3\n1\n1\n":                 {"0:\r\n1+1", "1:\n1\n1"},
	"\n\r\n \t\n1+1\r\n\n2+2\n3+3\r":        {"2:1+1", "3:2+2", "3:3+3"},
	"12 \n":                                 {"3:12 "},
	"1+1\n  ":                               {"3:1+1"},
	"0\n\n003\n1+1\n":                       {"1:\n", "1:\n1+1"},
	strings.Repeat("0", 30) + "1\nx\n":      {"1:\nx"},
	strings.Repeat("9", 30) + "+1\n":        {"3:" + strings.Repeat("9", 30) + "+1"},
	strings.Repeat("9", 30) + "\n":          {"1:frame too large"},
	"18446744073709551619\n1+1\n":           {"1:frame too large"},
	"41\r\n":                                {"0:frame too large"},
	"40\n" + strings.Repeat("x", 40) + "\n": {"1:\n" + strings.Repeat("x", 40)},
	strings.Repeat("x", 40) + "\r\n":        {"2:" + strings.Repeat("x", 40)},
	strings.Repeat("x", 41) + "\n1+1\n":     {"0:frame too large"},
	"3\r\n1+1\n":                            {"0:no closing separator"},
	"3\n1+1\r\n":                            {"1:no closing separator"},
	"3\r\n1+1\r":                            {"0:input ended inside a frame"},
	"3\n1+":                                 {"1:input ended inside a frame"},
	"1+1\n26":                               {"3:1+1", "0:input ended inside a frame"},
	"26\r":                                  {"0:input ended inside a frame"},
}

func TestFramingDoesNotDependOnHowBytesArrive(t *testing.T) {
	for stream, want := range framings {
		for piece := 1; piece <= len(stream); piece++ {
			if got := decodeAll([]byte(stream), piece, testLimit); !slices.Equal(got, want) {
				t.Fatalf("%q in pieces of %d gave %q, want %q", stream, piece, got, want)
			}
		}
	}
}

// A decoder that read the frame again for each byte would need hours for these.
func TestMegabyteFramesMayArriveAByteAtATime(t *testing.T) {
	const size = 1 << 20
	zeros := strings.Repeat("0", size-4)
	for _, stream := range []string{zeros + "+1\n", zeros + "1\nx\n", fmt.Sprintf("%0999d\n%s\n", len(zeros), zeros)} {
		if got := decodeAll([]byte(stream), 1, size); len(got) != 1 || strings.Contains(got[0], "frame") {
			t.Errorf("%.20q… gave %.40q, want one request", stream, got)
		}
	}
}

func FuzzFraming(f *testing.F) {
	for stream := range framings {
		f.Add([]byte(stream), uint8(0), uint8(testLimit))
	}
	f.Fuzz(func(t *testing.T, stream []byte, piece, limit uint8) {
		whole, pieces := decodeAll(stream, len(stream), int(limit)), decodeAll(stream, int(piece)+1, int(limit))
		if !slices.Equal(whole, pieces) {
			t.Errorf("whole: %q\nin pieces: %q", whole, pieces)
		}
	})
}

func frameOf(payload string) string { return fmt.Sprintf("%d\r\n%s\r\n", len(payload), payload) }

var replyFrames = map[string]Reply{
	frameOf(`{"code":0,"desc":"success","result":-2147483648}` + "\n"): {Success, "success", -2147483648},
	frameOf(`{"code":6,"desc":"busy","result":0}` + "\n"):              {Busy, "busy", 0},
	frameOf("{\n  \"result\" : 7,\n  \"code\" : 0\n}\n"):               {Success, "code 0", 7},
}

func TestDecodeReplyWaitsForTheWholeFrame(t *testing.T) {
	for frame, want := range replyFrames {
		for n := range len(frame) {
			if _, size, err := DecodeReply([]byte(frame[:n])); size != 0 || err != nil {
				t.Errorf("%q gave size %d, %v", frame[:n], size, err)
			}
		}
		if got, size, err := DecodeReply([]byte(frame + "40")); got != want || size != len(frame) || err != nil {
			t.Errorf("%q gave %+v, size %d, %v", frame, got, size, err)
		}
	}
}

func TestDecodeReplyRefusesWhatIsNoReply(t *testing.T) {
	for _, data := range []string{
		"HTTP/1.1 400", "\r\n", "220 mail ready\r\n", "99999\r\n", strings.Repeat("1", MaxReplySize), frameOf("0 30"),
		frameOf(`{"oper":43,"x":1,"y":2}`), frameOf(`{"code":0,"desc":"success","result":4294967297}` + "\n"),
		frameOf(`{"code":0,"desc":"success","result":1.5}` + "\n"), frameOf(`{"code":0,"desc":"success","result":}`),
	} {
		if got, size, err := DecodeReply([]byte(data)); size != 0 || !errors.Is(err, ErrProtocol) {
			t.Errorf("%.60q gave %+v, size %d, %v", data, got, size, err)
		}
	}
}

func FuzzDecodeReply(f *testing.F) {
	for frame := range replyFrames {
		f.Add([]byte(frame))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, size, err := DecodeReply(data)
		if size > len(data) || size > 0 && err != nil || size == 0 && err == nil && len(data) >= MaxReplySize {
			t.Errorf("size %d, %v", size, err)
		}
	})
}
