package httpd

import (
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpguts"
)

const crlf, usualVersion = "\r\n", " HTTP/1.1"

// A class is a set of the places in a head where a byte may stand.
type class uint8

const (
	tokenByte class = 1 << iota
	valueByte
	hostByte
	pathByte // one that package url neither escapes nor unescapes
	queryByte
)

var classes = func() (table [256]class) {
	for i := range table {
		text := string([]byte{byte(i)})
		for class, allowed := range map[class]bool{
			tokenByte: httpguts.ValidHeaderFieldName(text),
			valueByte: httpguts.ValidHeaderFieldValue(text),
			hostByte:  httpguts.ValidHostHeader(text),
			pathByte:  (&url.URL{Path: "/" + text}).EscapedPath() == "/"+text,
			queryByte: i > ' ' && i != 0x7f,
		} {
			if allowed {
				table[i] |= class
			}
		}
	}
	return table
}()

type chars interface{ string | []byte }

// span returns how many bytes at the start of s are of the class.
func span[T chars](s T, c class) int {
	for i := range len(s) {
		if classes[s[i]]&c == 0 {
			return i
		}
	}
	return len(s)
}

func consistsOf[T chars](s T, c class) bool { return span(s, c) == len(s) }

func trim[T chars](s T) T {
	for len(s) > 0 && isBlank(s[0]) {
		s = s[1:]
	}
	return trimEnd(s)
}

func trimEnd[T chars](s T) T {
	for len(s) > 0 && isBlank(s[len(s)-1]) {
		s = s[:len(s)-1]
	}
	return s
}

func isBlank(c byte) bool { return c == ' ' || c == '\t' }

// isWord compares with a word in lower case. Only the letters of ASCII fold.
func isWord(s []byte, word string) bool {
	if len(s) != len(word) {
		return false
	}
	for i, c := range s {
		if c != word[i] && (c-'A' > 'Z'-'A' || c+'a'-'A' != word[i]) {
			return false
		}
	}
	return true
}

// canonical is http.CanonicalHeaderKey, with a short cut for the names that nearly every message has.
func canonical(name string) string {
	switch name {
	case "Host", "Accept", "User-Agent", "Accept-Encoding", "Connection", "Content-Type", "Content-Length":
		return name
	}
	return http.CanonicalHeaderKey(name)
}

// cutField splits a field line. It refuses a space before the colon, and a line folded onto the one before.
func cutField(line []byte) (name, value []byte, ok bool) {
	colon := span(line, tokenByte)
	if colon == 0 || colon == len(line) || line[colon] != ':' {
		return nil, nil, false
	}
	return line[:colon], line[colon+1:], true
}
