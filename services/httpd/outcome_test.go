package httpd

import (
	"io"
	"net/http"
	"testing"
)

func TestEveryRequestHasOneOutcome(t *testing.T) {
	type seen struct {
		handled bool
		status  int
		bytes   int64
		aborted bool
	}
	outcomes := make(chan seen, 100)
	address := serveWith(t, observed(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/short" {
			w.Header().Set("Content-Length", "100")
		}
		if echo(w, r); r.URL.Query().Has("flush") {
			w.(http.Flusher).Flush()
		}
		switch r.URL.Path {
		case "/panic":
			panic("on purpose")
		case "/abort":
			panic(http.ErrAbortHandler)
		}
	}), func(o Outcome) { outcomes <- seen{o.Request != nil, o.Status, o.Bytes, o.Aborted} }))
	for request, want := range map[string]seen{
		getPath("/abc"):          {true, http.StatusOK, 4, false},
		getPath("/abc?flush"):    {true, http.StatusOK, 4, false},
		getPath("/short"):        {true, http.StatusOK, 6, true},
		getPath("/panic"):        {true, 0, 0, true},
		getPath("/panic?flush"):  {true, http.StatusOK, 6, true},
		getPath("/abort"):        {true, 0, 0, true},
		getPath("/%zz"):          {false, http.StatusBadRequest, 0, false},
		"GET / HTTP/3.0\r\n\r\n": {false, http.StatusHTTPVersionNotSupported, 0, false},
		postChunked + "oops\r\n": {true, http.StatusBadRequest, 0, false},
	} {
		client := dial(t, address).send(request)
		must(t, client.CloseWrite())
		_, err := io.Copy(io.Discard, client)
		must(t, err)
		if got := await(t, outcomes); got != want || len(outcomes) > 0 {
			t.Errorf("%q: got %+v and %d more, want %+v", request, got, len(outcomes), want)
		}
	}
}
