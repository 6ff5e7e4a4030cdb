package httpd

import (
	"bytes"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// maxUsualHead bounds what a handler keeps alive by keeping one string of its request, since all are cut from one.
const maxUsualHead = 4 << 10

// requestStorage is room for a usual request, for which net/http's parser would allocate each part by itself.
type requestStorage struct {
	request http.Request
	url     url.URL
	values  [4]string
}

// parseUsual fills in the request just as http.ReadRequest would, but for a body, and returns the size of its head.
// It returns 0 for anything unusual or malformed.
// The framer has checked the method, the names, the host and the length.
func (s *requestStorage) parseUsual(frame []byte) (size int) {
	const end = crlf + crlf
	// Most frames are a head alone, and need no search.
	if size = len(frame); !bytes.HasSuffix(frame, []byte(end)) {
		size = bytes.Index(frame, []byte(end)) + len(end)
	}
	if size > maxUsualHead {
		return 0
	}
	fields, ok := s.parseRequestLine(string(frame[:size]))
	if !ok || !s.parseFields(fields) {
		return 0
	}
	return size
}

func (s *requestStorage) parseRequestLine(head string) (fields string, ok bool) {
	r, start := &s.request, span(head, tokenByte)+1
	if start >= len(head) || head[start] != '/' {
		return "", false
	}
	pathEnd := start + span(head[start:], pathByte)
	end := pathEnd + span(head[pathEnd:], queryByte)
	if fields, ok = strings.CutPrefix(head[end:], usualVersion+crlf); !ok {
		return "", false
	}
	r.Method, r.RequestURI, r.Body = head[:start-1], head[start:end], http.NoBody
	r.Proto, r.ProtoMajor, r.ProtoMinor = usualVersion[1:], 1, 1
	switch r.URL, s.url.Path = &s.url, head[start:pathEnd]; head[pathEnd] {
	case ' ':
	case '?':
		s.url.RawQuery, s.url.ForceQuery = head[pathEnd+1:end], pathEnd+1 == end
	default:
		var err error
		r.URL, err = url.ParseRequestURI(r.RequestURI)
		ok = err == nil
	}
	return fields, ok
}

func (s *requestStorage) parseFields(fields string) bool {
	const worthCounting = 128 // bytes, in which there are seldom more fields than a new map has room for
	r, values := &s.request, s.values[:]
	if len(fields) < worthCounting {
		r.Header = http.Header{}
	} else {
		r.Header = make(http.Header, max(strings.Count(fields, "\n")-2, 0)) // less Host and the empty line
	}
	for stored := 0; fields != crlf; {
		colon := span(fields, tokenByte)
		end := colon + span(fields[colon:], valueByte)
		if end == colon || !strings.HasPrefix(fields[end:], crlf) {
			return false
		}
		name, value := canonical(fields[:colon]), trim(fields[colon+1:end])
		if fields = fields[end+len(crlf):]; !s.noteField(name, value) {
			return false
		}
		if name == "Host" {
			continue
		}
		if len(values) == 0 {
			values = make([]string, strings.Count(fields, "\n")+1)
		}
		values[0] = value
		r.Header[name], values = values[:1:1], values[1:]
		if stored++; len(r.Header) < stored {
			return false // The name is repeated.
		}
	}
	return true
}

// noteField reports false for a field that asks for more than it does.
func (s *requestStorage) noteField(name, value string) bool {
	switch r := &s.request; name {
	case "Host":
		r.Host = value
	case "Connection":
		r.Close = r.Close || httpguts.HeaderValuesContainsToken([]string{value}, "close")
	case "Content-Length":
		r.ContentLength, _ = strconv.ParseInt(value, 10, 64)
	case "Transfer-Encoding", "Pragma", "Expect":
		return false
	}
	return true
}
