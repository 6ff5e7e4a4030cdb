package httpd

import (
	"bytes"
	"net/http"
	"strconv"

	"golang.org/x/net/http/httpguts"
)

const (
	// maxWholeBody is the largest body that the reactor collects before it starts the handler.
	maxWholeBody = 32 << 10
	// maxFields keeps a head of tiny fields from growing many times larger when it becomes a map.
	maxFields = 1000
)

// A head is what a request's head says about framing and order. net/http's parser reads the rest later, and lets
// through much of what is refused here.
type head struct {
	size   int   // with the empty line; 0 while the head is incomplete
	length int64 // of the body, unless it is chunked

	http11, safe       bool
	hasHost, hasLength bool
	expects            bool
	close, keepAlive   bool
	// What Transfer-Encoding lists: anything at all, chunked as the last so far, something other than chunked.
	encoded, chunked, otherCoding bool
}

// closes reports whether the request is its connection's last.
func (h *head) closes() bool { return h.close || !h.http11 && !h.keepAlive }

// streams reports whether the body follows in frames of its own, where a frame holds at most maxFrame bytes.
func (h *head) streams(maxFrame int) bool {
	return h.chunked || h.length > 0 && (h.expects || h.length > int64(min(maxWholeBody, maxFrame-h.size)))
}

// scanHead checks the whole lines of the head that starts data.
func scanHead(data []byte) (h head, err error) {
	for start, lines := 0, 0; err == nil; lines++ {
		length := bytes.IndexByte(data[start:], '\n')
		if length < 0 {
			// Turn away other protocols, TLS above all, without waiting for a line that may never end.
			if lines == 0 && len(data) > 0 && !isTokenByte(data[0]) && string(data) != "\r" {
				err = errRequestLine
			}
			break
		}
		line := data[start : start+length]
		start += length + 1
		if length > 0 && line[length-1] == '\r' {
			line = line[:length-1]
		}
		switch {
		case lines == 0:
			err = h.noteRequestLine(line)
		case len(line) == 0:
			h.size = start
			err = h.check()
			return h, err
		case lines > maxFields:
			err = errTooManyFields
		default:
			err = h.noteField(line)
		}
	}
	return h, err
}

func (h *head) noteRequestLine(line []byte) error {
	method := line[:tokenLength(line)]
	space := bytes.LastIndexByte(line, ' ')
	if len(method) == 0 || space <= len(method) || line[len(method)] != ' ' {
		return errRequestLine
	}
	major, minor, ok := http.ParseHTTPVersion(string(line[space+1:]))
	if !ok {
		return errRequestLine
	}
	if major != 1 {
		return errVersion
	}
	h.http11 = minor > 0
	switch string(method) {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
		h.safe = true
	}
	return nil
}

func (h *head) noteField(line []byte) error {
	name, value, ok := cutField(line)
	switch {
	case !ok:
		return errField
	case isWord(name, "host"):
		if h.hasHost {
			return errHost
		}
		h.hasHost = true
	case isWord(name, "content-length"):
		return h.noteLength(trim(value))
	case isWord(name, "transfer-encoding"):
		return h.noteCodings(value)
	case isWord(name, "connection"):
		for option := range bytes.SplitSeq(value, []byte(",")) {
			h.close = h.close || isWord(trim(option), "close")
			h.keepAlive = h.keepAlive || isWord(trim(option), "keep-alive")
		}
	case isWord(name, "expect"):
		h.expects = true
	}
	return nil
}

func (h *head) noteLength(value []byte) error {
	length, err := strconv.ParseUint(string(value), 10, 64)
	if err != nil || length > maxLength {
		return errLength
	}
	if h.hasLength && h.length != int64(length) {
		return errLengthsDiffer
	}
	h.hasLength, h.length = true, int64(length)
	return nil
}

func (h *head) noteCodings(value []byte) error {
	h.encoded = true
	for coding := range bytes.SplitSeq(value, []byte(",")) {
		if h.chunked {
			return errNotChunked
		}
		h.chunked = isWord(trim(coding), "chunked")
		h.otherCoding = h.otherCoding || !h.chunked
	}
	return nil
}

// check applies the rules of RFC 9112, sections 3.2 and 6, that concern the head as a whole.
func (h *head) check() error {
	switch {
	case h.http11 && !h.hasHost:
		return errMissingHost
	case h.encoded && h.hasLength:
		return errLengthAndChunk
	case h.encoded && (!h.chunked || !h.http11):
		return errNotChunked
	case h.otherCoding:
		return errCoding
	}
	return nil
}

// cutField splits a field line. It refuses a space before the colon, and a line folded onto the one before.
func cutField(line []byte) (name, value []byte, ok bool) {
	colon := tokenLength(line)
	if colon == 0 || colon == len(line) || line[colon] != ':' {
		return nil, nil, false
	}
	return line[:colon], line[colon+1:], true
}

func tokenLength(text []byte) int {
	for i, c := range text {
		if !isTokenByte(c) {
			return i
		}
	}
	return len(text)
}

func isTokenByte(c byte) bool { return httpguts.IsTokenRune(rune(c)) }

// isWord compares without case. Equal lengths keep out the letters beyond ASCII that fold to k and s.
func isWord(text []byte, word string) bool {
	return len(text) == len(word) && bytes.EqualFold(text, []byte(word))
}

const blanks = " \t"

func trim(text []byte) []byte { return bytes.Trim(text, blanks) }

func trimEnd(text []byte) []byte { return bytes.TrimRight(text, blanks) }
