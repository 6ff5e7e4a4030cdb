package websocket

import (
	"bytes"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/hsha-go/hsha/codec"
)

const fuzzLimit = 3000

// decodeInPieces feeds the decoder as a server does, and lists the requests that it finds.
func decodeInPieces(t *testing.T, stream []byte, piece int) (requests []string, err error) {
	f, in := &framing{deflate: true}, codec.Input{Max: fuzzLimit}
	for chunk := range slices.Chunk(stream, piece) {
		for in.Data = append(in.Data, chunk...); len(in.Data) > 0; {
			frame, err := f.Decode(&in)
			if err != nil {
				return requests, err
			}
			if frame.Flags == codec.Shrink {
				in.Data = in.Data[:frame.End]
			}
			if frame.Size == 0 && frame.Flags != codec.Aside {
				if in.Seen = len(in.Data); in.Seen >= in.Max+codec.MaxOverhead {
					t.Fatalf("the decoder waits with %d bytes", in.Seen)
				}
				break
			}
			if request := in.Data[frame.Start:frame.End]; request[0]&opcodeBits != opPong {
				requests = append(requests, describe(request[0], request[1:]))
			}
			if in.Data, in.Seen = in.Data[frame.Size:], 0; frame.Flags == codec.Last {
				return requests, nil
			}
		}
	}
	return requests, nil
}

func describe(first byte, payload []byte) string {
	return string(first&^finalBit) + string(payload)
}

// decodePlainly reads whole frames one by one, sharing no code with the decoder. It stops at the first that is wrong,
// and judges neither an unfinished frame or message nor a Close's payload, and then says that it is unsure.
func decodePlainly(stream []byte) (requests []string, wrong, unsure bool) {
	var message []byte
	var kind byte
	for len(stream) >= 2 {
		first, length, at := stream[0], uint64(stream[1]&127), 2
		extra := map[uint64]int{126: 2, 127: 8}[length]
		if len(stream) < at+extra+4 {
			break
		}
		if extra > 0 {
			length = binary.BigEndian.Uint64(append(make([]byte, 8-extra), stream[at:at+extra]...))
		}
		if at += extra + 4; length > uint64(len(stream)-at) {
			break
		}
		payload := bytes.Clone(stream[at:][:length])
		for i := range payload {
			payload[i] ^= stream[at-4+i%4]
		}
		if stream[1] < 128 || extra == 2 && length < 126 || extra == 8 && length < 1<<16 {
			return requests, true, false
		}
		stream = stream[at+len(payload):]
		switch bare := first &^ 0x80; {
		case first >= 0x88 && first <= 0x8a && length <= 125:
			if first == 0x88 {
				return requests, false, true
			}
			if first == 0x89 {
				requests = append(requests, describe(first, payload))
			}
			continue
		case kind == 0 && (bare&^0x40 == 1 || bare&^0x40 == 2):
			kind, message = bare, payload
		case kind != 0 && bare == 0:
			message = append(message, payload...)
		default:
			return requests, true, false
		}
		if len(message) > fuzzLimit+int(kind>>6)*codec.MaxOverhead/2 || first >= 0x80 && kind == 1 && !utf8.Valid(message) {
			return requests, true, false
		}
		if first >= 0x80 {
			requests, kind = append(requests, describe(kind, message)), 0
		} else if kind == 1 && !couldBeText(message) {
			return requests, true, false
		}
	}
	return requests, false, len(stream) > 0
}

func couldBeText(start []byte) bool {
	return slices.ContainsFunc([]string{"", "\x80", "\x80\x80", "\xa0\x80", "\x80\x80\x80", "\x90\x80\x80"},
		func(end string) bool { return utf8.ValidString(string(start) + end) })
}

func checkStream(t *testing.T, stream []byte, piece int) {
	want, wrong, unsure := decodePlainly(stream)
	whole, wholeErr := decodeInPieces(t, stream, max(len(stream), 1))
	got, err := decodeInPieces(t, stream, piece)
	if !slices.Equal(got, whole) || err != wholeErr { //nolint:errorlint // The very same one.
		t.Fatalf("%q: whole, %q and %v; in pieces of %d, %q and %v", stream, whole, wholeErr, piece, got, err)
	}
	if unsure && len(got) == len(want)+1 && got[len(want)][0] == opClose {
		got = got[:len(want)]
	}
	if !slices.Equal(got, want) || !unsure && wrong != (err != nil) {
		t.Fatalf("%q: got %q and %v, want %q and an error: %t", stream, got, err, want, wrong)
	}
}

// randomStream is mostly valid, so that it gets far.
func randomStream(random *rand.Rand) (stream []byte) {
	add := func(first byte, payload []byte) {
		framed, key := appendFrame(nil, 0, payload), binary.BigEndian.AppendUint32(nil, random.Uint32())
		framed[0], framed[1] = first, framed[1]|maskedBit
		stream = append(append(stream, framed[:len(framed)-len(payload)]...), key...)
		for i, b := range payload {
			stream = append(stream, b^key[i%4])
		}
	}
	for range 1 + random.IntN(4) {
		var message []byte
		for range random.IntN([]int{5, 60, 1300}[random.IntN(3)]) {
			message = utf8.AppendRune(message, []rune("aκ€😀\ufffd")[random.IntN(5)])
		}
		for first := []byte{opText, opText, opBinary, opText | compressedBit}[random.IntN(4)]; ; first = opContinuation {
			size := random.IntN(len(message) + 1)
			if random.IntN(4) == 0 {
				add(finalBit|first, message)
				break
			}
			add(first, message[:size])
			if message = message[size:]; random.IntN(3) == 0 {
				add(finalBit|opPing+byte(random.IntN(2)), message[:min(len(message), random.IntN(126))])
			}
		}
	}
	if random.IntN(3) == 0 {
		stream[random.IntN(len(stream))] ^= 1 << random.IntN(8)
	}
	return stream
}

func TestHowInputIsCutNeverMatters(t *testing.T) {
	random := rand.New(rand.NewPCG(6455, 1))
	for range 1000 {
		checkStream(t, randomStream(random), 1+random.IntN(1<<random.IntN(12)))
	}
}

func FuzzDecode(f *testing.F) {
	random := rand.New(rand.NewPCG(6455, 2))
	for piece := range uint8(20) {
		stream := randomStream(random)
		f.Add(stream[:min(len(stream), 300)], piece)
	}
	f.Fuzz(func(t *testing.T, stream []byte, piece uint8) { checkStream(t, stream, 1+int(piece)) })
}

func FuzzInflate(f *testing.F) {
	f.Add([]byte("\xf3\x48\xcd\xc9\xc9\x07\x00\x00"))
	f.Add(bytes.Repeat([]byte("abc"), 100))
	limits := inflation{largest: fuzzLimit}
	f.Fuzz(func(t *testing.T, data []byte) {
		i, err := limits.inflate(context.Background(), data)
		if err == nil && len(i.message) > fuzzLimit {
			t.Fatalf("inflated to %d bytes", len(i.message))
		}
		i.release()
		framed := appendDeflated(nil, opBinary, data[:min(len(data), fuzzLimit)])
		if framed[0]&compressedBit == 0 {
			return
		}
		i, err = limits.inflate(context.Background(), framed[2+2*(framed[1]/length16):])
		defer i.release()
		if err != nil || !bytes.Equal(i.message, data[:min(len(data), fuzzLimit)]) {
			t.Fatalf("%q came back as %q, %v", data, i.message, err)
		}
	})
}
