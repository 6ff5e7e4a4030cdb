package httpd

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"time"
)

// scripted does what its query says, in order: "h=Name:value&status=201&write=3000&flush".
func scripted(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	for step := range strings.SplitSeq(r.URL.RawQuery, "&") {
		verb, argument, _ := strings.Cut(step, "=")
		n, _ := strconv.Atoi(argument)
		switch verb {
		case "h":
			at := strings.LastIndexByte(argument, ':')
			w.Header().Add(argument[:at], argument[at+1:])
		case "omit":
			w.Header()[argument] = nil
		case "status":
			w.WriteHeader(n)
		case "write":
			_, _ = w.Write([]byte(text(n)))
		case "string":
			_, _ = io.WriteString(w, text(n))
		case "flush":
			w.(http.Flusher).Flush()
		}
	}
}

func text(size int) string {
	return ("<html>" + strings.Repeat("0123456789", size/10+1))[:size]
}

// describe answers with all that a handler can learn about its request.
func describe(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	_, _ = fmt.Fprintln(w, r.Method, r.URL, r.RequestURI, r.Proto, r.Host, r.Header, r.Close)
	_, _ = fmt.Fprintln(w, r.ContentLength, r.TransferEncoding, r.Trailer, r.Body == http.NoBody)
	_, _ = fmt.Fprintln(w, r.Pattern, r.PathValue("name"), sha256.Sum256(body), err)
}

func comparedHandlers(t *testing.T) http.Handler {
	t.Helper()
	files := fstest.MapFS{}
	for name, size := range map[string]int{"small.txt": 100, "large": 200 << 10, "dir/page.html": 3000} {
		files[name] = &fstest.MapFile{Data: []byte(text(size)), ModTime: time.Unix(1e9, 0)}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/script", scripted)
	mux.HandleFunc("/describe/{name}", describe)
	mux.HandleFunc("PUT /put", describe)
	mux.Handle("/files/", http.StripPrefix("/files", http.FileServerFS(files)))
	mux.Handle("/timed/{name}", http.TimeoutHandler(http.HandlerFunc(describe), patience, ""))
	mux.Handle("/proxy/", proxyTo(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "text/plain")
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = w.Write(body)
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mux.ServeHTTP(w, r)
		// net/http may close with input unread, and the reset would cut its response short at random.
		_, _ = io.Copy(io.Discard, r.Body)
	})
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func randomSize(r *rand.Rand) int {
	return pick(r, 0, 1, 100, 511, 2048, 2049, maxHeldBody-1, maxHeldBody, 100<<10)
}

func randomScript(r *rand.Rand) string {
	var steps []string
	for range r.IntN(3) {
		steps = append(steps, pick(r, "h=A:1", "h=A:2", "h=Content-Type:a/b", "omit=Content-Type", "omit=Date",
			"h=Content-Encoding:br", "h=Trailer:Late", "h=Trailer:Prefixed:1", "h=Connection:close",
			"h=Content-Length:100", "omit=Content-Length",
			"h=Transfer-Encoding:chunked", "h=Transfer-Encoding:identity"))
	}
	for range r.IntN(5) {
		size := strconv.Itoa(randomSize(r))
		steps = append(steps, pick(r, "write="+size, "string="+size, "flush", "h=Late:1", "h=Trailer:Unannounced:1",

			"status="+pick(r, "103", "200", "201", "204", "304", "404", "599")))
	}
	return strings.Join(steps, "&")
}

// randomRequest makes a valid request.
func randomRequest(r *rand.Rand) (method, request string) {
	method = pick(r, "GET", "GET", "HEAD", "POST", "PUT", "OPTIONS")
	script := "/script?" + randomScript(r)
	target := pick(r, script, script, script, script, script, script, "/describe/a%2Fb?q=%20",
		"http://other/describe/x", "/put", "/timed/x", "/proxy/", "/missing", "/files/small.txt", "/files/large",
		"/files/dir", "/files/dir/", "/a/../files/dir/page.html", "*")
	version := pick(r, "1.1", "1.1", "1.1", "1.0")
	request = fmt.Sprintf("%s %s HTTP/%s\r\nhost: h\r\n", method, target, version)
	request += pick(r, "", "", "", "Connection: keep-alive\r\n", "Connection: close\r\n")
	request += pick(r, "", "x-a:  1 \r\nX-A:\r\n", "Pragma: no-cache\r\n", "Cookie: a\r\nCookie: b\r\n",
		"Range: bytes=10-49\r\n",
		"Range: bytes=-70000\r\n", "Range: bytes=999999-\r\n", "If-Modified-Since: Sat, 01 Jan 2022 00:00:00 GMT\r\n")
	if method != "POST" && method != "PUT" {
		return method, request + "\r\n"
	}
	if strings.Contains(target, "/describe/") && r.IntN(2) == 0 {
		request += "Expect: 100-Continue\r\n"
	}
	if version == "1.0" || r.IntN(2) == 0 {
		size := randomSize(r)
		return method, fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", request, size, text(size))
	}
	request += "Transfer-Encoding: chunked\r\n" + pick(r, "", "Trailer: Sum\r\n") + "\r\n"
	for range r.IntN(3) {
		size := randomSize(r) + 1
		request += fmt.Sprintf("%x%s\r\n%s\r\n", size, pick(r, "", ";a=b"), text(size))
	}
	return method, request + "0\r\n" + pick(r, "", "Sum: 1\r\n") + "\r\n"
}

// An outcome is what a client can tell from a response.
type outcome struct {
	Interim               []string
	Status                string
	Header, Trailer       http.Header
	Size                  int
	Sum                   [sha256.Size]byte
	Cut, Closes, Reusable bool
}

// observe sends the request and a second one behind it.
func observe(t *testing.T, address, method, request string) (o outcome) {
	t.Helper()
	client := dial(t, address)
	defer func() { _ = client.Close() }()
	client.send(request)
	response := client.head(method)
	for ; response.StatusCode < http.StatusOK; response = client.head(method) {
		if response.ProtoAtLeast(1, 1) { // We send none to an HTTP/1.0 client.
			o.Interim = append(o.Interim, fmt.Sprint(response.Status, response.Header))
		}
	}
	body, err := io.ReadAll(response.Body)
	o.Status, o.Header, o.Trailer = response.Proto+response.Status, response.Header, response.Trailer
	o.Size, o.Sum, o.Cut, o.Closes = len(body), sha256.Sum256(body), err != nil, response.Close
	if _, err := io.WriteString(client, getPath("/missing")); err == nil {
		next, err := http.ReadResponse(client.reader, nil)
		o.Reusable = err == nil && next.StatusCode == http.StatusNotFound
	}
	if o.Header["Date"] != nil {
		o.Header.Set("Date", "present")
	}
	return o
}

func TestResponsesAgreeWithNetHTTP(t *testing.T) {
	handler := comparedHandlers(t)
	reference := httptest.NewUnstartedServer(handler)
	reference.Config.ErrorLog = log.New(io.Discard, "", 0)
	reference.Start()
	defer reference.Close()
	address := serve(t, handler.ServeHTTP)
	for seed := range uint64(1500) {
		method, request := randomRequest(rand.New(rand.NewPCG(seed, 0)))
		ours := observe(t, address, method, request)
		theirs := observe(t, reference.Listener.Addr().String(), method, request)
		if !reflect.DeepEqual(ours, theirs) {
			t.Errorf("seed %d: %.250q\nours     %+v\nnet/http %+v", seed, request, ours, theirs)
		}
	}
}
