package websocket

import "unicode/utf8"

// continuesText reports whether joined, seen and fresh together are the start of UTF-8 text or, if last, all of it.
// The first two have passed already, and only their ends are read again.
func continuesText(joined, seen, fresh []byte, last bool) bool {
	var room [2 * utf8.UTFMax]byte
	if open := openRune(append(append(room[:0], ending(joined)...), ending(seen)...)); len(open) > 0 {
		split := append(append(room[:0], open...), fresh[:min(len(fresh), utf8.UTFMax)]...)
		if !utf8.FullRune(split) {
			return !last
		}
		_, size := utf8.DecodeRune(split)
		if size == 1 {
			return false
		}
		fresh = fresh[size-len(open):]
	}
	if !last {
		fresh = fresh[:len(fresh)-len(openRune(fresh))]
	}
	return utf8.Valid(fresh)
}

// ending is as much of the end of text as an unfinished character can take.
func ending(text []byte) []byte { return text[max(len(text)-(utf8.UTFMax-1), 0):] }

// openRune returns the end of text that more bytes could still make a character of.
func openRune(text []byte) []byte {
	text = ending(text)
	for len(text) > 0 && utf8.FullRune(text) {
		text = text[1:]
	}
	return text
}
