package httpd

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// usualFields is how many fields can be sorted without an allocation.
const usualFields = 12

// sniffLength is how much of a body http.DetectContentType looks at.
const sniffLength = 512

// stated is what the handler's header said at WriteHeader, as far as the rest of the response depends on it.
type stated struct {
	rare *rareFields // nil if it had none of them

	hasLength, hasTrailers, hasType, hasDate bool
}

type rareFields struct {
	connection string
	coding     string // of Transfer-Encoding
	trailers   string // the names that Trailer lists
}

var noRareFields rareFields

func (s *stated) get() *rareFields { return cmp.Or(s.rare, &noRareFields) }

func (s *stated) set() *rareFields {
	if s.rare == nil {
		s.rare = new(rareFields)
	}
	return s.rare
}

// openHead writes the handler's fields at once, which spares the copy of the header that net/http takes here.
func (w *response) openHead(status int) {
	w.stage, w.status = headOpen, status
	w.out = appendStatusLine(w.out, w.http11, status)
	var types []string
	if len(w.header) == 1 {
		// This is the commonest header, and a look-up costs a fraction of starting to range over a map.
		types = w.header["Content-Type"]
	}
	if types != nil && status != http.StatusNotModified {
		w.out, w.stated.hasType = appendFields(w.out, "Content-Type", types), true
	} else if len(w.header) > 0 {
		w.appendHeader()
	}
	w.ready = len(w.out)
}

func (w *response) appendHeader() {
	var scratch [usualFields]field
	fields, prefixed := sortedFields(w.header, scratch[:0])
	w.stated.hasTrailers = prefixed
	for _, f := range fields {
		if w.noteField(f) {
			w.out = appendFields(w.out, f.name, f.values)
		}
	}
}

// noteField reports whether a field goes out as it is. Transfer-Encoding and Connection are left to closeHead.
func (w *response) noteField(f field) (verbatim bool) {
	first := ""
	if len(f.values) > 0 {
		first = f.values[0]
	}
	switch f.name {
	case "Content-Length":
		return w.noteLength(first) && allowsBody(w.status)
	case "Transfer-Encoding":
		w.stated.set().coding = first
		return false
	case "Connection":
		w.stated.set().connection = strings.Join(f.values, ", ")
		w.closing = w.closing || httpguts.HeaderValuesContainsToken(f.values, "close")
		return false
	case "Content-Type":
		w.stated.hasType = true
		return w.status != http.StatusNotModified
	case "Content-Encoding":
		w.stated.hasType = w.stated.hasType || first != "" // Sniffing would describe the encoding.
	case "Date":
		w.stated.hasDate = true
	case "Trailer":
		w.stated.set().trailers = strings.Join(f.values, ",")
		w.stated.hasTrailers = w.stated.hasTrailers || len(f.values) > 0
	}
	return true
}

// noteLength reports whether the handler's Content-Length goes out, which it never does beside a transfer coding.
func (w *response) noteLength(value string) (verbatim bool) {
	w.stated.hasLength = true // Even with no value, which asks for none to be sent.
	coding := w.header.Get("Transfer-Encoding")
	length, err := strconv.ParseInt(value, 10, 64)
	if err != nil || length < 0 {
		if value != "" {
			w.ctx.conn.Report(fmt.Errorf("httpd: invalid Content-Length of %q", value))
		}
		return w.isHead || !w.http11 || coding == "identity"
	}
	if w.length = length; coding != "" && coding != "identity" {
		w.ctx.conn.Report(fmt.Errorf("httpd: both a Transfer-Encoding of %q and a Content-Length", coding))
		return false
	}
	return true
}

// measure gives a length to a short response that is complete before any of it was sent. An empty answer to HEAD gets
// none, since its handler may have skipped the body.
func (w *response) measure() {
	if !w.stated.hasLength && !w.stated.hasTrailers && w.stated.get().coding == "" && w.written <= maxMeasuredBody &&
		(!w.isHead || w.written > 0) {
		w.length = w.written
	}
}

// closeHead chooses the body's framing and ends the head. The body starts with what is held, and then more.
func (w *response) closeHead(more []byte) {
	var scratch [192]byte
	tail, coding := scratch[:0], w.stated.get().coding
	if !w.stated.hasDate {
		tail = w.ctx.service.dates.append(tail)
	}
	if !w.stated.hasType && coding == "" && w.held()+len(more) > 0 {
		tail = appendField(tail, "Content-Type", sniff(w.out[w.ready:], more))
	}
	switch {
	case w.length >= 0 && allowsBody(w.status) && (coding == "" || coding == "identity"):
		if !w.stated.hasLength {
			tail = appendContentLength(tail, w.length)
		}
	case !w.hasBody():
	case w.http11 && coding != "identity":
		w.framing = byChunks
		if coding != "" && coding != "chunked" {
			tail = appendField(tail, "Transfer-Encoding", coding)
		}
		tail = append(tail, "Transfer-Encoding: chunked\r\n"...)
	default:
		w.framing, w.closing = byClose, true
	}
	if w.ctx.switched.Load() { // A stop is then the next protocol's to announce.
		w.closing = w.closing || w.status != http.StatusSwitchingProtocols
	} else {
		w.closing = w.closing || !w.followed && w.ctx.service.standIn.stopping.Load()
	}
	if connection := w.connectionField(); connection != "" {
		tail = appendField(tail, "Connection", connection)
	}
	tail = append(tail, crlf...)
	w.out = slices.Insert(w.out, w.ready, tail...)
	w.ready += len(tail)
	w.stage = headClosed
}

func (w *response) connectionField() string {
	stated := w.stated.get().connection
	switch {
	case w.status == http.StatusSwitchingProtocols:
		return stated
	case w.closing && httpguts.HeaderValuesContainsToken([]string{stated}, "close"):
	case w.closing && w.http11:
		return "close"
	case w.closing:
		return "" // HTTP/1.0 closes unless it says otherwise.
	case stated == "" && !w.http11:
		return "keep-alive"
	}
	return stated
}

func sniff(held, more []byte) string {
	if len(held) < sniffLength && len(more) > 0 {
		held = slices.Concat(held, more[:min(len(more), sniffLength)])
	}
	return http.DetectContentType(held)
}

// sendInterim sends a 1xx response, which an HTTP/1.0 client would take for the final one.
func (w *response) sendInterim(status int) {
	if !w.http11 {
		return
	}
	if w.body != nil {
		w.body.interim.Lock()
		defer w.body.interim.Unlock()
		w.body.owesContinue = w.body.owesContinue && status != http.StatusContinue
	}
	out := appendStatusLine(w.out, true, status)
	fields, _ := sortedFields(w.header, nil)
	for _, f := range fields {
		if f.name != "Content-Length" && f.name != "Transfer-Encoding" {
			out = appendFields(out, f.name, f.values)
		}
	}
	w.send(append(out, crlf...))
}

// appendTrailers writes the fields that Trailer announced, and those named with http.TrailerPrefix.
func (w *response) appendTrailers(dst []byte) []byte {
	trailers := http.Header{}
	for name := range strings.SplitSeq(w.stated.get().trailers, ",") {
		if name = http.CanonicalHeaderKey(strings.TrimSpace(name)); w.header[name] != nil {
			trailers[name] = append(trailers[name], w.header[name]...)
		}
	}
	for name, values := range w.header {
		if name, ok := strings.CutPrefix(name, http.TrailerPrefix); ok {
			trailers[name] = slices.Concat(values, trailers[name])
		}
	}
	fields, _ := sortedFields(trailers, nil)
	for _, f := range fields {
		if httpguts.ValidTrailerHeader(f.name) {
			dst = appendFields(dst, f.name, f.values)
		}
	}
	return dst
}
