// Package plaintext makes untrusted text safe to show on one line of a terminal or of a line-oriented file.
// It keeps no state, so any goroutine may use it.
package plaintext

import (
	"strconv"
	"unicode/utf8"
)

const hexDigits = "0123456789abcdef"

// Append appends text to dst, with a visible escape in place of whatever could end the line, drive a terminal or
// reorder what is shown: control characters other than tab (\n, \x1b, \u0085), line and paragraph separators (\u2028),
// bidirectional overrides and isolates (\u202e), and bytes that are not UTF-8 (\xff).
//
// Backslashes stay as they are, so escaping twice changes nothing, and the original cannot always be recovered.
func Append(dst, text []byte) []byte {
	for {
		safe := safePrefix(text)
		dst, text = append(dst, text[:safe]...), text[safe:]
		if len(text) == 0 {
			return dst
		}
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError {
			dst = append(dst, '\\', 'x', hexDigits[text[0]>>4], hexDigits[text[0]&0xf])
		} else {
			var room [len(`'\u0000'`)]byte
			quoted := strconv.AppendQuoteRuneToASCII(room[:0], r)
			dst = append(dst, quoted[1:len(quoted)-1]...)
		}
		text = text[size:]
	}
}

// String is [Append] for a string. Text that needs no escape is returned as it is.
func String(text string) string {
	if safePrefix([]byte(text)) == len(text) {
		return text
	}
	return string(Append(nil, []byte(text)))
}

// safePrefix is the length of the start of text that needs no escape.
func safePrefix(text []byte) int {
	for i := 0; i < len(text); {
		if c := text[i]; ' ' <= c && c <= '~' || c == '\t' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		if size == 1 || isUnsafe(r) { // one byte here is a control character or invalid
			return i
		}
		i += size
	}
	return len(text)
}

func isUnsafe(r rune) bool {
	const lastC1Control = 0x9f
	return r <= lastC1Control ||
		'\u2028' <= r && r <= '\u202e' || // separators, embeddings and overrides
		'\u2066' <= r && r <= '\u2069' // isolates
}
