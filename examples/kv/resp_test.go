package main

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/hsha-go/hsha/codec"
)

// decodeFirst offers the data in steps, as the server does, until there is a frame or an error.
func decodeFirst(data []byte, step int) (frame codec.Frame, err error) {
	in := codec.Input{Max: 1 << 20}
	for ; in.Seen < len(data) && frame.Size == 0 && err == nil; in.Seen = len(in.Data) {
		in.Data = data[:min(in.Seen+step, len(data))]
		frame, err = resp{}.Decode(&in)
	}
	return frame, err
}

func FuzzTrickledInputDecodesAsWholeInput(f *testing.F) {
	for _, conversation := range conversations {
		f.Add([]byte(conversation.send))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		frame, err := decodeFirst(data, len(data))
		if trickled, trickledErr := decodeFirst(data, 1); trickled != frame || !errors.Is(trickledErr, err) {
			t.Fatalf("whole: %+v, %v; trickled: %+v, %v", frame, err, trickled, trickledErr)
		}
		words, _ := appendWords(nil, data[:frame.End])
		again := appendNumber(nil, '*', int64(len(words)))
		for _, word := range words {
			again = appendString(again, word)
		}
		if got, _ := appendWords(nil, again); !slices.EqualFunc(got, words, bytes.Equal) {
			t.Fatalf("%q became %q", words, got)
		}
	})
}

// BenchmarkTrickle shows linear time as a rate that does not fall with the number of strings.
func BenchmarkTrickle(b *testing.B) {
	for _, count := range []int{100, 100_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			data := []byte(array(slices.Repeat([]string{"key"}, count)...))
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				if frame, err := decodeFirst(data, 1); frame.Size != len(data) {
					b.Fatal(frame, err)
				}
			}
		})
	}
}
