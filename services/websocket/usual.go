package websocket

import (
	"bytes"
	"context"
	"net/http"
	"strings"
	"sync"

	"github.com/hsha-go/hsha"
)

// A usualRequest is the part of a well-formed handshake that a route looks at. A whole http.Request leaves garbage of
// several times the connection's own size, and a crowd that connects would have the process keep that memory.
type usualRequest struct {
	http.Request
	// values go with usualFields. They outlast a request, since the next one mostly has the same.
	values [len(usualFields)]string
}

var usualFields = [...]string{
	"Host", "Origin", "Upgrade", "Connection", keyField, versionField, protocolField, extensionsField,
	"Content-Length", "Transfer-Encoding", "Expect", // which a usual one lacks
}

var usualRequests = sync.Pool{New: func() any {
	u := new(usualRequest)
	u.Method, u.ProtoMajor, u.ProtoMinor, u.Header = http.MethodGet, 1, 1, http.Header{}
	return u
}}

// parse takes a request that httpd's codec has passed, and reports false if it is in any way unusual.
func (u *usualRequest) parse(head []byte) bool {
	line, fields, _ := bytes.Cut(head, []byte("\n"))
	if !bytes.HasPrefix(line, []byte("GET /")) || !bytes.HasSuffix(line, []byte(" HTTP/1.1\r")) {
		return false
	}
	clear(u.Header)
	for line := range bytes.Lines(fields) {
		name, value, _ := bytes.Cut(line, []byte(":"))
		for i, usual := range usualFields {
			if len(name) != len(usual) || !strings.EqualFold(string(name), usual) {
				continue
			}
			if u.Header[usual] != nil {
				return false
			}
			if value = bytes.Trim(value, " \t\r\n"); u.values[i] != string(value) {
				u.values[i] = string(value)
			}
			u.Header[usual] = u.values[i : i+1]
		}
	}
	u.Host, u.Close = u.Header.Get("Host"), lists(u.Header["Connection"], "close")
	return u.Header["Content-Length"] == nil && u.Header["Transfer-Encoding"] == nil && u.Header["Expect"] == nil
}

// before accepts the usual handshakes by itself, and leaves all other requests to the handler of an HTTP server.
func (r *route) before(web hsha.Handler) hsha.Handler {
	return func(ctx context.Context, c *hsha.Conn, head, reply []byte) ([]byte, error) {
		u := usualRequests.Get().(*usualRequest)
		u.TLS = c.TLS()
		var agreed agreement
		if u.parse(head) && r.judge(&u.Request) == nil {
			agreed = r.agree(u.Header)
		}
		u.TLS = nil
		usualRequests.Put(u)
		if agreed.server == nil || hsha.Switch(ctx, agreed.server) != nil {
			return web(ctx, c, head, reply)
		}
		agreed.note(c)
		reply = append(reply, "HTTP/1.1 101 Switching Protocols\r\n"...)
		for name, value := range agreed.fields {
			reply = append(append(append(append(reply, name...), ": "...), value...), "\r\n"...)
		}
		return append(reply, "\r\n"...), nil
	}
}
