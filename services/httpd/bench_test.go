package httpd

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// BenchmarkPipelined counts the allocations of a whole small request. Its client makes none.
func BenchmarkPipelined(b *testing.B) {
	const depth = 64
	client := dial(b, serve(b, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		_, _ = io.WriteString(w, r.URL.Path)
	}))
	requests := []byte(strings.Repeat(get+"User-Agent: bench/1.0\r\nAccept: */*\r\n\r\n", depth))
	const response = "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nDate: " + http.TimeFormat +
		"\r\nContent-Length: 1\r\n\r\n/"
	responses := make([]byte, depth*len(response))
	b.ReportAllocs()
	b.ResetTimer()
	for range b.N / depth {
		_, err := client.Write(requests)
		must(b, err)
		_, err = io.ReadFull(client, responses)
		must(b, err)
	}
}

func BenchmarkEcho(b *testing.B) {
	for _, size := range []int{1 << 10, 64 << 10, 16 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			client := dial(b, serve(b, func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }))
			request := fmt.Appendf(nil, "%sContent-Length: %d\r\n\r\n%s", post, size, make([]byte, size))
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				go func() { _, _ = client.Write(request) }()
				_, err := io.CopyN(io.Discard, client.head(http.MethodPost).Body, int64(size)+1)
				if err != io.EOF { //nolint:errorlint // CopyN returns it bare.
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkTrickle feeds the framer one byte at a time. Its speed must not fall as the request grows.
func BenchmarkTrickle(b *testing.B) {
	for _, size := range []int{300, 30000} {
		filler := strings.Repeat("x", size)
		request := fmt.Sprintf("%sA: %s\r\nContent-Length: %d\r\n\r\n%s", post, filler, size, filler)
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.SetBytes(int64(len(request)))
			for b.Loop() {
				_, err := frameAll(request, 1, testMax)
				must(b, err)
			}
		})
	}
}
