package httpd

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/hsha-go/hsha/codec"
)

// A framed request is a frame together with the frames of its body.
type framed struct {
	text     string
	flags    codec.Flags // without More, which depends on how much of the body has arrived
	complete bool
}

var errNoBody = errors.New("the framer streams a body that net/http's parser does not see")

func hasBody(head []byte) bool {
	request, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(head)))
	return err != nil || request.ContentLength != 0
}

// frameAll feeds input to the framer in pieces of the given size, and then ends it.
func frameAll(input string, piece, maxFrame int) (requests []framed, err error) {
	in := codec.Input{Max: maxFrame}
	data := []byte(input)
	var text strings.Builder // of the last request
	for start, arrived := 0, 0; start < len(data); {
		if start+in.Seen == arrived {
			arrived = min(arrived+piece, len(data))
		}
		in.Data, in.EOF = data[start:arrived], arrived == len(data)
		frame, err := new(framer).Decode(&in)
		if err != nil {
			return requests, err
		}
		if frame.Size == 0 {
			if in.EOF {
				return requests, codec.ErrTruncated
			}
			in.Seen = len(in.Data)
			continue
		}
		start, in.Seen = start+frame.Size, 0
		if frame.Flags&codec.Skip != 0 {
			continue
		}
		if len(requests) == 0 || requests[len(requests)-1].complete {
			if frame.Flags&codec.More != 0 && !hasBody(in.Data[:frame.End]) {
				return requests, errNoBody
			}
			requests = append(requests, framed{flags: frame.Flags &^ codec.More})
			text.Reset()
		}
		last := &requests[len(requests)-1]
		text.Write(in.Data[frame.Start:frame.End])
		last.text, last.complete = text.String(), frame.Flags&codec.More == 0
	}
	if in.Mark != 0 {
		return requests, codec.ErrTruncated
	}
	return requests, nil
}

const (
	get         = "GET / HTTP/1.1\r\nHost: h\r\n"
	post        = "POST / HTTP/1.1\r\nHost: h\r\n"
	postChunked = post + "Transfer-Encoding: chunked\r\n\r\n"
	testMax     = 64 << 10
)

var accepted = map[string]struct {
	text  string
	flags codec.Flags
}{
	"plain":           {get + "\r\n", 0},
	"bare LF":         {"GET / HTTP/1.1\nHost: h\n\n", 0},
	"later minor":     {"GET / HTTP/1.2\r\nHost: h\r\n\r\n", 0},
	"unsafe method":   {"DELETE / HTTP/1.1\r\nHost: h\r\n\r\n", codec.Exclusive},
	"lowercase get":   {"get / HTTP/1.1\r\nHost: h\r\n\r\n", codec.Exclusive},
	"CONNECT":         {"CONNECT h:443 HTTP/1.1\r\n\r\n", codec.Exclusive | codec.Pivot},
	"upgrade":         {get + "Upgrade: x\r\n\r\n", codec.Pivot},
	"close":           {get + "connection: x , CLOSE\r\n\r\n", codec.Last | codec.Pivot},
	"not quite close": {get + "Connection: closed\r\n\r\n", 0},
	"1.0":             {"GET / HTTP/1.0\r\n\r\n", codec.Last | codec.Pivot},
	"1.0 keep-alive":  {"GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n", 0},
	"small body":      {post + "CONTENT-LENGTH:\t5 \r\n\r\nhe\n\no", codec.Exclusive},
	"equal lengths":   {post + "Content-Length: 1\r\nContent-Length: 1\r\n\r\nx", codec.Exclusive},
	"large body": {
		post + "Content-Length: 100000\r\n\r\n" + strings.Repeat("x", 100000), codec.Exclusive,
	},
	"expected body":  {post + "Expect: 100-continue\r\nContent-Length: 1\r\n\r\nx", codec.Exclusive},
	"expect nothing": {post + "Expect: 100-continue\r\nContent-Length: 0\r\n\r\n", codec.Exclusive},
	"chunks":         {postChunked + "A;a=b\r\n0\r\n\r\n56789\r\n01\r\nx\r\n0\r\n\r\n", codec.Exclusive},
	"trailers":       {postChunked + "0\r\nA: b\r\nC: d\r\n\r\n", codec.Exclusive},
}

var refused = map[string]struct {
	text string
	want error
}{
	"length and chunked":   {post + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n", errLengthAndChunk},
	"chunked and length":   {post + "Transfer-Encoding: chunked\r\nContent-Length: 0\r\n\r\n", errLengthAndChunk},
	"differing lengths":    {post + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nxx", errLengthsDiffer},
	"list of lengths":      {post + "Content-Length: 1, 1\r\n\r\nx", errLength},
	"signed length":        {post + "Content-Length: +1\r\n\r\nx", errLength},
	"empty length":         {post + "Content-Length:\r\n\r\n", errLength},
	"enormous length":      {post + "Content-Length: 9223372036854775807\r\n\r\n", errLength},
	"space before colon":   {post + "Content-Length : 1\r\n\r\nx", errField},
	"folded line":          {get + "A: b\r\n c\r\n\r\n", errField},
	"no colon":             {get + "A\r\n\r\n", errField},
	"no name":              {get + ": a\r\n\r\n", errField},
	"no host":              {"GET / HTTP/1.1\r\n\r\n", errMissingHost},
	"no host, full URL":    {"GET http://h/ HTTP/1.1\r\n\r\n", errMissingHost},
	"two hosts":            {get + "host: h\r\n\r\n", errHost},
	"no version":           {"GET /\r\n\r\n", errRequestLine},
	"tab after method":     {"GET\t/ HTTP/1.1\r\nHost: h\r\n\r\n", errRequestLine},
	"leading space":        {" GET / HTTP/1.1\r\n\r\n", errRequestLine},
	"TLS":                  {"\x16\x03\x01", errRequestLine},
	"HTTP/9.9":             {"GET / HTTP/9.9\r\nHost: h\r\n\r\n", errVersion},
	"nearly HTTP/2":        {"PRI * HTTP/2.0\r\n\r\nsm\r\n\r\n", errVersion},
	"chunked in 1.0":       {"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", errChunkedHTTP10},
	"chunked not last":     {post + "Transfer-Encoding: chunked, gzip\r\n\r\n", errCoding},
	"chunked twice":        {post + "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n", errCoding},
	"kelvin sign":          {post + "Transfer-Encoding: chun\u212aed\r\n\r\n", errCoding},
	"compressed":           {post + "Transfer-Encoding: gzip, chunked\r\n\r\n", errCoding},
	"size not hex":         {postChunked + "0x1\r\nx\r\n0\r\n\r\n", errChunk},
	"size missing":         {postChunked + "\r\n", errChunk},
	"size overflows":       {postChunked + "ffffffffffffffff\r\n", errChunk},
	"size with bare LF":    {postChunked + "1\nx\r\n0\r\n\r\n", errChunk},
	"CR in extension":      {postChunked + "1;a\rb\r\nx\r\n0\r\n\r\n", errChunk},
	"endless extension":    {postChunked + "1;" + strings.Repeat("a", 5000), errChunk},
	"chunk too long":       {postChunked + "1\r\nxx\r\n0\r\n\r\n", errChunk},
	"request as trailer":   {postChunked + "0\r\nGET / HTTP/1.1\r\n\r\n", errChunk},
	"trailer with bare LF": {postChunked + "0\r\nA: b\n\r\n", errChunk},
	"long trailers":        {postChunked + "0\r\nA: " + strings.Repeat("a", 5000) + "\r\n\r\n", errTrailerSize},
	"long field":           {get + "A: " + strings.Repeat("a", testMax) + "\r\n\r\n", errHeadTooLarge},
	"many fields":          {get + strings.Repeat("A: b\r\n", maxFields) + "\r\n", errTooManyFields},
	"half a head":          {get, codec.ErrTruncated},
	"half a body":          {post + "Content-Length: 2\r\n\r\nx", codec.ErrTruncated},
}

func TestRequestsAreFramedHoweverTheyAreSplit(t *testing.T) {
	for name, c := range accepted {
		one := framed{c.text, c.flags, true}
		for _, piece := range []int{1, 2, 3, 7, 1 << 20} {
			if piece < 7 && len(c.text) > 1000 {
				continue
			}
			got, err := frameAll("\r\n"+c.text+"\r\n\n"+c.text, piece, testMax)
			if err != nil || !reflect.DeepEqual(got, []framed{one, one}) {
				t.Errorf("%s in pieces of %d: got %+.100v, %v", name, piece, got, err)
			}
		}
	}
}

func TestAmbiguousFramingIsRefusedHoweverItIsSplit(t *testing.T) {
	for name, c := range refused {
		for _, piece := range []int{1, 2, 3, 7, 1 << 20} {
			if _, err := frameAll(c.text, piece, testMax); !errors.Is(err, c.want) {
				t.Errorf("%s in pieces of %d: got %v, want %v", name, piece, err, c.want)
			}
		}
	}
}

func TestBodyIsStreamedUnlessItHasArrivedAndFitsTheFrame(t *testing.T) {
	request := post + "Content-Length: 30\r\n\r\n" + strings.Repeat("x", 30)
	for _, c := range []struct {
		arrived, maxFrame, size int
		flags                   codec.Flags
	}{
		{len(request), len(request), len(request), codec.Exclusive},
		{len(request), len(request) - 1, len(request) - 30, codec.Exclusive | codec.More},
		{len(request) - 1, len(request), len(request) - 30, codec.Exclusive | codec.More},
	} {
		frame, err := new(framer).Decode(&codec.Input{Data: []byte(request[:c.arrived]), Max: c.maxFrame})
		if err != nil || frame.Size != c.size || frame.Flags != c.flags {
			t.Errorf("%+v: got %+v, %v", c, frame, err)
		}
	}
}

// FuzzFramer checks that splitting changes nothing, and that net/http's parser ends each request that it accepts just
// where the framer does. Disagreement there is what request smuggling lives on.
func FuzzFramer(f *testing.F) {
	for _, c := range accepted {
		f.Add(c.text[:min(len(c.text), 200)]+get+"\r\n", uint8(0), uint8(255))
	}
	for _, c := range refused {
		f.Add(c.text[:min(len(c.text), 200)], uint8(2), uint8(60))
	}
	f.Fuzz(func(t *testing.T, input string, piece, maxFrame uint8) {
		whole, wholeErr := frameAll(input, len(input), int(maxFrame)+16)
		split, splitErr := frameAll(input, int(piece)+1, int(maxFrame)+16)
		if errors.Is(splitErr, errNoBody) || !errors.Is(splitErr, wholeErr) || !reflect.DeepEqual(whole, split) {
			t.Fatalf("whole: %+v, %v\nsplit: %+v, %v", whole, wholeErr, split, splitErr)
		}
		for _, r := range whole {
			if r.complete {
				checkAgainstParser(t, r)
			}
		}
	})
}

func checkAgainstParser(t *testing.T, r framed) {
	t.Helper()
	const next = "next request"
	reader := bufio.NewReader(strings.NewReader(r.text + next))
	request, err := http.ReadRequest(reader)
	if err != nil {
		return // It gets 400 and a close.
	}
	if request.Close != (r.flags&codec.Last != 0) {
		t.Errorf("%q: the parser says Close is %v", r.text, request.Close)
	}
	if _, err := io.Copy(io.Discard, request.Body); errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("%q: the parser wants more", r.text)
	} else if rest, _ := io.ReadAll(reader); err == nil && string(rest) != next {
		t.Errorf("%q: the parser leaves %q", r.text, rest)
	}
}
