package resp

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/hsha-go/hsha/codec"
)

// decodeFirst offers the data in steps, as the server does, until there is a frame or an error.
func decodeFirst(decoder codec.Decoder, data []byte, step int) (frame codec.Frame, err error) {
	in := codec.Input{Max: 1 << 20}
	for ; in.Seen < len(data) && frame.Size == 0 && err == nil; in.Seen = len(in.Data) {
		in.Data = data[:min(in.Seen+step, len(data))]
		frame, err = decoder.Decode(&in)
	}
	return frame, err
}

// samples give what each codec makes of a value: nil if it takes the whole.
var samples = map[string]struct{ command, answer error }{
	"*2\r\n$3\r\nGET\r\n$2\r\n\r\n\r\n":      {nil, nil},
	"*1\r\n$0\r\n\r\n":                       {nil, nil},
	"*0\r\n":                                 {nil, nil},
	"+OK\r\n":                                {nil, nil},
	"-ERR no\r\n":                            {nil, nil},
	"GET k\r\n":                              {nil, errAnswer},
	"+\n":                                    {nil, errAnswer},
	"*-1\r\n":                                {errCommand, nil},
	"*1\r\n$-1\r\n":                          {errCommand, nil},
	"*3\r\n*2\r\n:1\r\n+a\r\n*0\r\n-no\r\n":  {errCommand, nil},
	"*1\r\n$3\r\nPING\r\n":                   {errCommand, errAnswer},
	"*01\r\n$1\r\na\r\n":                     {errCommand, errAnswer},
	"*1\r\n$+1\r\na\r\n":                     {errCommand, errAnswer},
	"*1\r\n$-2\r\n":                          {errCommand, errAnswer},
	"*\r\n":                                  {errCommand, errAnswer},
	"*99999999999999999999\r\n":              {errCommand, errAnswer},
	"*2000000\r\n":                           {codec.ErrFrameTooLarge, codec.ErrFrameTooLarge},
	"*2\r\n$2000000\r\n":                     {codec.ErrFrameTooLarge, codec.ErrFrameTooLarge},
	"*1\r\n*1000000\r\n*1000000\r\n:1\r\n\n": {errCommand, codec.ErrFrameTooLarge},
}

func TestEachCodecTakesOnlyItsOwnValues(t *testing.T) {
	for value, want := range samples {
		for decoder, wantErr := range map[codec.Decoder]error{Commands{}: want.command, Answers{}: want.answer} {
			frame, err := decodeFirst(decoder, []byte(value+OK), 1)
			if !errors.Is(err, wantErr) || (frame.Size == len(value)) != (wantErr == nil) {
				t.Errorf("%T made %+v and %v of %q, want %v", decoder, frame, err, value, wantErr)
			}
		}
	}
}

func FuzzTrickledInputDecodesAsWholeInput(f *testing.F) {
	for value := range samples {
		f.Add([]byte(value))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		decode := func(decoder codec.Decoder) []byte {
			frame, err := decodeFirst(decoder, data, len(data))
			if trickled, trickledErr := decodeFirst(decoder, data, 1); trickled != frame || !errors.Is(trickledErr, err) {
				t.Fatalf("whole: %+v, %v; trickled: %+v, %v", frame, err, trickled, trickledErr)
			}
			return data[:frame.End]
		}
		answer := decode(Answers{})
		if texts, ok := AppendStrings(nil, answer); ok && !bytes.Equal(AppendArray(nil, texts...), answer) {
			t.Fatalf("%q became %q", answer, texts)
		}
		words, _ := AppendWords(nil, decode(Commands{}))
		if got, _ := AppendWords(nil, AppendArray(nil, words...)); !slices.EqualFunc(got, words, bytes.Equal) {
			t.Fatalf("%q became %q", words, got)
		}
	})
}

// BenchmarkTrickle shows linear time as a rate that does not fall with the number of strings.
func BenchmarkTrickle(b *testing.B) {
	for _, count := range []int{100, 100_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			data := AppendArray(nil, slices.Repeat([][]byte{[]byte("key")}, count)...)
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				if frame, err := decodeFirst(Commands{}, data, 1); frame.Size != len(data) {
					b.Fatal(frame, err)
				}
			}
		})
	}
}
