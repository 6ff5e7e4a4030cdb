package httpd

import (
	"bytes"
	"net/http"
	"strconv"
)

const (
	// maxWholeBody is the largest body that travels in its request's frame.
	maxWholeBody = 32 << 10
	// maxFields keeps a head of tiny fields from growing many times larger when it becomes a map.
	maxFields = 1000
)

// A head is what a request's head says about framing and order. A worker parses the rest later.
// net/http's parser lets through much of what is refused here.
type head struct {
	size   int   // with the empty line; 0 while the head is incomplete
	length int64 // of the body, unless it is chunked

	http11, safe, connect bool
	hasHost, hasLength    bool
	expects, chunked      bool
	close, keepAlive      bool
	upgrades              bool
}

// closes reports whether the request is its connection's last.
func (h *head) closes() bool { return h.close || !h.http11 && !h.keepAlive }

// streams reports whether the body follows in frames of its own, where the request's can have at most size bytes.
func (h *head) streams(size int) bool {
	return h.chunked || h.length > 0 && (h.expects || h.length > int64(min(maxWholeBody, size-h.size)))
}

// scan checks the whole lines of the head that starts data.
func (h *head) scan(data []byte) (err error) {
	for start, lines := 0, 0; err == nil; lines++ {
		length := bytes.IndexByte(data[start:], '\n')
		if length < 0 {
			// Turn away other protocols, TLS above all, without waiting for a line that may never end.
			if lines == 0 && len(data) > 0 && !consistsOf(data[:1], tokenByte) && string(data) != "\r" {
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
			return h.check()
		case lines > maxFields:
			err = errTooManyFields
		default:
			err = h.noteField(line)
		}
	}
	return err
}

func (h *head) noteRequestLine(line []byte) error {
	if len(line) > len("GET "+usualVersion) && string(line[:len("GET ")]) == "GET " &&
		string(line[len(line)-len(usualVersion):]) == usualVersion {
		h.http11, h.safe = true, true
		return nil
	}
	method := line[:span(line, tokenByte)]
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
	case http.MethodConnect:
		h.connect = true
	}
	return nil
}

func (h *head) noteField(line []byte) error {
	name, value, ok := cutField(line)
	switch {
	case !ok:
		return errField
	case isWord(name, "host"):
		if h.hasHost || !consistsOf(trim(value), hostByte) {
			return errHost
		}
		h.hasHost = true
	case isWord(name, "content-length"):
		return h.noteLength(trim(value))
	case isWord(name, "transfer-encoding"):
		if h.chunked || !isWord(trim(value), "chunked") {
			return errCoding
		}
		h.chunked = true
	case isWord(name, "connection"):
		for option := range bytes.SplitSeq(value, []byte(",")) {
			h.close = h.close || isWord(trim(option), "close")
			h.keepAlive = h.keepAlive || isWord(trim(option), "keep-alive")
		}
	case isWord(name, "expect"):
		h.expects = true
	case isWord(name, "upgrade"):
		h.upgrades = true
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

// check applies the rules of RFC 9112, sections 3.2 and 6, that concern the head as a whole.
func (h *head) check() error {
	switch {
	case h.http11 && !h.hasHost && !h.connect:
		return errMissingHost
	case h.chunked && h.hasLength:
		return errLengthAndChunk
	case h.chunked && !h.http11:
		return errChunkedHTTP10
	}
	return nil
}
