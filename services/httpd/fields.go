package httpd

import (
	"net/http"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
)

func appendStatusLine(dst []byte, http11 bool, status int) []byte {
	if http11 && status == http.StatusOK {
		return append(dst, "HTTP/1.1 200 OK\r\n"...)
	}
	if http11 {
		dst = append(dst, "HTTP/1.1 "...)
	} else {
		dst = append(dst, "HTTP/1.0 "...)
	}
	dst = append(dst, byte('0'+status/100), byte('0'+status/10%10), byte('0'+status%10), ' ')
	if text := http.StatusText(status); text != "" {
		dst = append(dst, text...)
	} else {
		dst = strconv.AppendInt(append(dst, "status code "...), int64(status), 10)
	}
	return append(dst, crlf...)
}

// appendField turns the value's control characters into spaces, so that it cannot start another line.
func appendField(dst []byte, name, value string) []byte {
	dst = append(append(dst, name...), ": "...)
	start := len(dst)
	dst = append(dst, textproto.TrimString(value)...)
	for i, c := range dst[start:] {
		if classes[c]&valueByte == 0 {
			dst[start+i] = ' '
		}
	}
	return append(dst, crlf...)
}

func appendFields(dst []byte, name string, values []string) []byte {
	for _, value := range values {
		dst = appendField(dst, name, value)
	}
	return dst
}

func appendContentLength(dst []byte, length int64) []byte {
	return append(strconv.AppendInt(append(dst, "Content-Length: "...), length, 10), crlf...)
}

type field struct {
	name   string
	values []string
}

// sortedFields lists a header by name, in scratch while that has room. Like net/http, it drops a field whose name is
// not a token. It also reports whether any name announces a trailer with http.TrailerPrefix.
func sortedFields(header http.Header, scratch []field) (fields []field, prefixed bool) {
	fields = scratch
	for name, values := range header {
		if name != "" && consistsOf(name, tokenByte) {
			fields = append(fields, field{name, values})
		} else if strings.HasPrefix(name, http.TrailerPrefix) {
			prefixed = true
		}
	}
	slices.SortFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	return fields, prefixed
}
