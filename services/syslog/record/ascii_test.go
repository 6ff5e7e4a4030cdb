package record

import (
	"bytes"
	"testing"
)

func TestEveryByteIsJudgedInEveryPlace(t *testing.T) {
	for _, filler := range []string{"!", "~"} {
		for length := 8; length <= 25; length++ {
			for place := range length {
				for c := range 256 {
					text := bytes.Repeat([]byte(filler), length)
					text[place] = byte(c)
					plain, printable := ' ' <= c && c <= '~', place
					if plain && c != ' ' {
						printable = length
					}
					if surelyPlain(text) != plain || printableLength(text) != printable {
						t.Fatalf("%q: plain %v, printable %d", text, surelyPlain(text), printableLength(text))
					}
				}
			}
		}
	}
}
