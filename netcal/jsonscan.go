package netcal

import (
	"bytes"
	"encoding/hex"
)

// The scanners here follow RFC 8259. Each takes the position of a token and returns the position after it, or
// malformed, which every scanner passes on. They exist because the general libraries round numbers, allocate their
// errors, limit nesting, and spend more time on a small request than the rest of the server does.

// A word is the last eight characters of a JSON string, in lower case, one to a byte and the last lowest. No character
// packs to 0, so a word equals that of a shorter ASCII string only if the strings match.
type word uint64

// otherCharacter is how a word holds an escape for something that is not printable ASCII.
const otherCharacter = 0xff

func scanString(text []byte, i int) (w word, end int) {
	if at(text, i) != '"' {
		return 0, malformed
	}
	for i++; uint(i) < uint(len(text)); i++ {
		c := text[i]
		switch {
		case c == '"':
			return w, i + 1
		case c < ' ':
			return 0, malformed
		case c == '\\':
			if c, i = scanEscape(text, i+1); i == malformed {
				return 0, malformed
			}
		}
		w = w<<8 | word(c|0x20) // lowers capitals, and turns nothing else printable into a letter or an operator
	}
	return 0, malformed
}

// scanEscape reads what follows a backslash, and returns the position of its last byte.
func scanEscape(text []byte, i int) (c byte, last int) {
	switch c = at(text, i); c {
	case '"', '\\', '/':
		return c, i
	case 'b', 'f', 'n', 'r', 't':
		return otherCharacter, i
	case 'u':
		var unit [2]byte
		if n, _ := hex.Decode(unit[:], text[i+1:min(i+5, len(text))]); n < len(unit) {
			break
		}
		if unit[0] != 0 || unit[1] < ' ' {
			return otherCharacter, i + 4
		}
		return unit[1], i + 4
	}
	return 0, malformed
}

// scanKey reads a member's name and colon, and returns the position of its value.
func scanKey(text []byte, i int) (key word, value int) {
	key, i = scanString(text, i)
	if i = skipSpace(text, i); at(text, i) != ':' {
		return 0, malformed
	}
	return key, skipSpace(text, i+1)
}

// startsNumber says whether a JSON number starts at i. Unlike text, JSON allows no plus sign and no leading zero.
func startsNumber(text []byte, i int) bool {
	i += oneIf(at(text, i) == '-')
	c := at(text, i)
	return isDigit(c) && (c != '0' || !isDigit(at(text, i+1)))
}

// skipValue checks a value of any kind. It keeps its own stack, so deep nesting costs a byte a level.
func skipValue(text []byte, i int) int {
	closers := make([]byte, 0, 64)
	for {
		if opener := at(text, i); opener == '[' || opener == '{' {
			closer := opener + (']' - '[') // the same distance parts the braces
			closers = append(closers, closer)
			if i = skipSpace(text, i+1); at(text, i) != closer {
				i = skipToElement(text, i, closer)
				continue
			}
		} else {
			i = skipSpace(text, skipScalar(text, i))
		}
		for len(closers) > 0 && at(text, i) == closers[len(closers)-1] {
			closers, i = closers[:len(closers)-1], skipSpace(text, i+1)
		}
		if len(closers) == 0 {
			return i
		}
		if at(text, i) != ',' {
			return malformed
		}
		i = skipToElement(text, skipSpace(text, i+1), closers[len(closers)-1])
	}
}

// skipToElement passes the key that precedes a value in an object.
func skipToElement(text []byte, i int, closer byte) int {
	if closer == '}' {
		_, i = scanKey(text, i)
	}
	return i
}

var literals = [...][]byte{[]byte("true"), []byte("false"), []byte("null")}

func skipScalar(text []byte, i int) (end int) {
	switch {
	case i == malformed:
	case at(text, i) == '"':
		_, end = scanString(text, i)
		return end
	case startsNumber(text, i):
		_, end, _ = scanNumber(text, i)
		return end
	default:
		for _, literal := range literals {
			if bytes.HasPrefix(text[i:], literal) {
				return i + len(literal)
			}
		}
	}
	return malformed
}
