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
	line, fields, ok := cutLine(string(frame[:size]))
	if !ok || !s.parseRequestLine(line) || !s.parseFields(fields) {
		return 0
	}
	return size
}

func cutLine(text string) (line, rest string, endsWell bool) {
	end := strings.IndexByte(text, '\n')
	if end < 1 || text[end-1] != '\r' {
		return "", "", false
	}
	return text[:end-1], text[end+1:], true
}

func (s *requestStorage) parseRequestLine(line string) bool {
	const version = " HTTP/1.1"
	r := &s.request
	start, end := strings.IndexByte(line, ' ')+1, len(line)-len(version)
	if start >= end || line[start] != '/' || line[end:] != version {
		return false
	}
	r.Method, r.RequestURI, r.Body = line[:start-1], line[start:end], http.NoBody
	r.Proto, r.ProtoMajor, r.ProtoMinor = version[1:], 1, 1
	path, query := r.RequestURI, ""
	if mark := strings.IndexByte(path, '?'); mark >= 0 {
		path, query, s.url.ForceQuery = path[:mark], path[mark+1:], mark == len(path)-1
	}
	if consistsOf(path, pathByte) && consistsOf(query, queryByte) {
		s.url.Path, s.url.RawQuery, r.URL = path, query, &s.url
		return true
	}
	var err error
	r.URL, err = url.ParseRequestURI(r.RequestURI)
	return err == nil && !strings.Contains(r.RequestURI, " ")
}

func (s *requestStorage) parseFields(fields string) bool {
	r, count := &s.request, strings.Count(fields, "\n")-2 // less Host and the empty line
	values := s.values[:]
	if count > len(values) {
		values = make([]string, count)
	}
	r.Header = make(http.Header, max(count, 0))
	for stored := 0; fields != crlf; {
		line, rest, ok := cutLine(fields)
		colon := strings.IndexByte(line, ':')
		if !ok || colon < 0 || !consistsOf(line[colon:], valueByte) {
			return false
		}
		name, value := canonical(line[:colon]), trim(line[colon+1:])
		if fields = rest; !s.noteField(name, value) {
			return false
		}
		if name == "Host" {
			continue
		}
		if len(values) == 0 {
			return false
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
