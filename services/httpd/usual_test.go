package httpd

import (
	"bufio"
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/hsha-go/hsha/codec"
)

// checkUsual compares the short cut with net/http's parser, and reports whether the short cut was taken.
func checkUsual(t *testing.T, input string) bool {
	t.Helper()
	in := codec.Input{Data: []byte(input), Max: testMax}
	frame, err := new(framer).Decode(&in)
	if err != nil || frame.End == 0 {
		return false
	}
	data := in.Data[:frame.End]
	var storage requestStorage
	size := storage.parseUsual(data)
	if size == 0 {
		return false
	}
	reader := bufio.NewReader(bytes.NewReader(data))
	want, err := http.ReadRequest(reader)
	if err != nil {
		t.Fatalf("%q: net/http refuses it: %v", input, err)
	}
	if rest, _ := io.ReadAll(reader); len(rest) != len(data)-size {
		t.Fatalf("%q: a head of %d bytes, but net/http leaves %q", input, size, rest)
	}
	if want.ContentLength > 0 {
		want.Body = http.NoBody
	}
	if got := &storage.request; !reflect.DeepEqual(got, want) {
		t.Fatalf("%q:\nours     %+v %#v\nnet/http %+v %#v", input, got, got.URL, want, want.URL)
	}
	return true
}

var usualRequests = []string{
	get + "\r\n",
	"GET /a/b.c?x=1&y=%20 HTTP/1.1\r\nHost: h:80\r\nUser-Agent: a b\r\naccept:\t*/* \r\nCookie: a\r\nCookiE2:\r\n\r\n",
	"POST /a%2Fb? HTTP/1.1\r\nhost: h\r\nContent-Length: 02\r\nConnection: a, Close\r\nTrailer: A\r\n\r\nxy",
	"CONNECT /rpc HTTP/1.1\r\nHost: h\r\nA: 1\r\nB: 2\r\nC: 3\r\nD: 4\r\nE: 5\r\nF: 6\r\n\r\n",
}

func TestUsualRequestsAreParsedAsByNetHTTP(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for _, request := range usualRequests {
		if !checkUsual(t, request) {
			t.Errorf("%q is not taken for usual", request)
		}
		for at := range len(request) {
			for c := range 256 {
				checkUsual(t, request[:at]+string([]byte{byte(c)})+request[at+r.IntN(2):])
			}
		}
	}
}

func TestAddingToOneFieldLeavesTheOthers(t *testing.T) {
	dial(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		r.Header.Add("A", "3")
		_, _ = io.WriteString(w, strings.Join(append(r.Header["A"], r.Header["B"]...), ""))
	})).send(get+"A: 1\r\nB: 2\r\n\r\n").expect(http.StatusOK, "132")
}

func FuzzUsualRequest(f *testing.F) {
	for _, request := range usualRequests {
		f.Add(request)
	}
	f.Add(post + "Pragma: no-cache\r\nContent-Length: 1\r\nContent-Length: 1\r\n\r\nx")
	f.Add(postChunked)
	f.Fuzz(func(t *testing.T, input string) {
		if input != "" {
			checkUsual(t, input)
		}
	})
}
