package hsha_test

// These benchmarks time each feature through a real server on loopback TCP, with the client in the same process, so
// a figure includes both ends. Sizes come in pairs ten times apart: a cost that outgrows its job shows between them.

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
	"github.com/hsha-go/hsha/internal/certs/certstest"
)

const largestFrame = 1 << 20 // the default Limits.MaxFrame

var (
	frameSizes = []int{16, largestFrame / 10, largestFrame}
	framings   = []struct {
		name    string
		forSize func(size int) codec.Codec
	}{
		{"Lines", func(int) codec.Codec { return codec.Lines() }},
		{"Delimited", func(int) codec.Codec { return codec.Delimited([]byte("end\r\n")) }}, // its start is common in text
		{"Prefixed", func(int) codec.Codec { return codec.LengthPrefixed(4, binary.BigEndian) }},
		{"Varint", func(int) codec.Codec { return codec.LengthPrefixed(codec.Varint, nil) }},
		{"Fixed", codec.Fixed},
		{"Raw", func(int) codec.Codec { return codec.Raw() }},
	}
)

func must(b *testing.B, err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}

// serveFor runs a server until the benchmark ends, and returns its address.
func serveFor(b *testing.B, srv *hsha.Server) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(b, err)
	go func() { _ = srv.Serve(listener) }()
	b.Cleanup(func() { _ = srv.Close() })
	return listener.Addr().String()
}

func connectTo(b *testing.B, address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	must(b, err)
	b.Cleanup(func() { _ = conn.Close() })
	return conn
}

// randomFrames returns frames of random letters.
func randomFrames(b *testing.B, framing codec.Codec, size, count int) (stream []byte) {
	random, payload := rand.New(rand.NewPCG(1, 2)), make([]byte, size)
	for range count {
		for i := range payload {
			payload[i] = byte('a' + random.IntN(26))
		}
		var err error
		stream, err = framing.Encode(stream, payload, 0)
		must(b, err)
	}
	return stream
}

// timeEchoes pipelines a few MiB of frames at a time, and requires the same bytes back.
func timeEchoes(b *testing.B, conn net.Conn, framing codec.Codec, size int) {
	count := 4 * largestFrame / size
	stream := randomFrames(b, framing, size, count)
	got := make([]byte, len(stream))
	b.SetBytes(int64(len(stream)))
	for b.Loop() {
		go func() { _, _ = conn.Write(stream) }()
		expectBytes(b, conn, got, stream)
	}
	reportEach(b, count, "frame")
}

func expectBytes(b *testing.B, conn net.Conn, scratch, want []byte) {
	_, err := io.ReadFull(conn, scratch)
	must(b, err)
	if !bytes.Equal(scratch, want) {
		b.Fatal("wrong bytes")
	}
}

func reportEach(b *testing.B, perLoop int, unit string) {
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*perLoop), "ns/"+unit)
}

func atSizes(b *testing.B, prefix string, sizes []int, run func(b *testing.B, size int)) {
	for _, size := range sizes {
		b.Run(fmt.Sprint(prefix, size), func(b *testing.B) { run(b, size) })
	}
}

func BenchmarkWideCodec(b *testing.B) {
	for _, f := range framings {
		atSizes(b, f.name+"/bytes=", frameSizes, func(b *testing.B, size int) {
			srv := &hsha.Server{Codec: f.forSize(size), Handler: echo}
			timeEchoes(b, connectTo(b, serveFor(b, srv)), srv.Codec, size)
		})
	}
}

// BenchmarkWideTrickle sends one frame in small pieces, and lets the server read each before the next.
func BenchmarkWideTrickle(b *testing.B) {
	const pieceSize = 64
	for _, f := range framings[:len(framings)-1] { // Raw has no frames to assemble
		atSizes(b, f.name+"/bytes=", frameSizes[1:], func(b *testing.B, size int) {
			srv := &hsha.Server{Codec: f.forSize(size), Handler: echo}
			conn, frame := connectTo(b, serveFor(b, srv)), randomFrames(b, srv.Codec, size, 1)
			got, sent := make([]byte, len(frame)), uint64(0)
			for b.Loop() {
				for at := 0; at < len(frame); at += pieceSize {
					n, err := conn.Write(frame[at:min(at+pieceSize, len(frame))])
					must(b, err)
					for sent += uint64(n); srv.Stats().BytesRead < sent; {
						runtime.Gosched()
					}
				}
				expectBytes(b, conn, got, frame)
			}
			reportEach(b, size/pieceSize, "piece")
		})
	}
}

// BenchmarkWideDefer answers from another goroutine, in batches, as a group commit does.
func BenchmarkWideDefer(b *testing.B) {
	type deferred struct {
		reply   *hsha.Reply
		request []byte
	}
	atSizes(b, "bytes=", frameSizes, func(b *testing.B, size int) {
		queue := make(chan deferred, 1<<16)
		go func() {
			for d := range queue {
				d.reply.Done(d.request, nil)
			}
		}()
		defer close(queue)
		srv := &hsha.Server{Handler: func(ctx context.Context, _ *hsha.Conn, request, _ []byte) ([]byte, error) {
			queue <- deferred{hsha.Defer(ctx), bytes.Clone(request)}
			return nil, nil
		}}
		timeEchoes(b, connectTo(b, serveFor(b, srv)), codec.Lines(), size)
	})
}

// BenchmarkWideSend answers each request with a push in place of a reply.
func BenchmarkWideSend(b *testing.B) {
	atSizes(b, "bytes=", frameSizes, func(b *testing.B, size int) {
		srv := &hsha.Server{
			Limits: hsha.Limits{MaxPending: 32 << 20}, // a whole burst of pushes may be waiting
			Handler: func(_ context.Context, c *hsha.Conn, request, _ []byte) ([]byte, error) {
				return nil, c.Send(request)
			},
		}
		timeEchoes(b, connectTo(b, serveFor(b, srv)), codec.Lines(), size)
	})
}

// BenchmarkWidePush sends bursts of 1,000 messages to each peer, from a goroutine that is no handler.
func BenchmarkWidePush(b *testing.B) {
	const burst = 1000
	atSizes(b, "peers=", []int{1, 100, 1000}, func(b *testing.B, count int) {
		opened := make(chan *hsha.Conn)
		address := serveFor(b, &hsha.Server{Handler: echo, OnOpen: func(_ context.Context, c *hsha.Conn) error {
			opened <- c
			return nil
		}})
		peers := map[*hsha.Conn]net.Conn{}
		for range count {
			conn := connectTo(b, address)
			peers[<-opened] = conn
		}
		message := []byte("sixteen letters.")
		for b.Loop() {
			var readers sync.WaitGroup
			for _, conn := range peers {
				readers.Go(func() {
					if _, err := io.CopyN(io.Discard, conn, int64(burst*(len(message)+1))); err != nil {
						b.Error(err)
					}
				})
			}
			for range burst {
				must(b, hsha.Broadcast(message, maps.Keys(peers)))
			}
			readers.Wait()
		}
		reportEach(b, count*burst, "delivery")
	})
}

// streamShapes are a stream's length and the size of its pieces.
var streamShapes = []struct{ total, piece int }{
	{1 << 20, 64}, {10 << 20, 64}, {10 << 20, 32 << 10}, {100 << 20, 32 << 10},
}

func BenchmarkWideDownload(b *testing.B) {
	for _, shape := range streamShapes {
		b.Run(fmt.Sprintf("piece=%d/MiB=%d", shape.piece, shape.total>>20), func(b *testing.B) {
			piece, scratch := make([]byte, shape.piece), make([]byte, 1<<20)
			conn := connectTo(b, serveFor(b, &hsha.Server{
				Handler: func(ctx context.Context, _ *hsha.Conn, _, _ []byte) (_ []byte, err error) {
					out := hsha.Defer(ctx)
					for sent := 0; sent < shape.total && err == nil; sent += len(piece) {
						_, err = out.Write(piece)
					}
					out.Done(nil, err)
					return nil, nil
				},
			}))
			b.SetBytes(int64(shape.total))
			for b.Loop() {
				_, err := io.WriteString(conn, "get\n")
				for left := shape.total; left > 0 && err == nil; left -= len(scratch) {
					_, err = io.ReadFull(conn, scratch)
				}
				must(b, err)
			}
		})
	}
}

func BenchmarkWideUpload(b *testing.B) {
	for _, shape := range streamShapes {
		b.Run(fmt.Sprintf("piece=%d/MiB=%d", shape.piece, shape.total>>20), func(b *testing.B) {
			conn := connectTo(b, serveFor(b, &hsha.Server{
				Codec: codec.Wrap(codec.Lines(), paragraphs),
				Handler: func(ctx context.Context, _ *hsha.Conn, _, reply []byte) ([]byte, error) {
					in := hsha.Defer(ctx)
					size, err := io.Copy(io.Discard, in)
					in.Done(fmt.Append(reply, size), err)
					return nil, nil
				},
			}))
			body := randomFrames(b, codec.Lines(), shape.piece, shape.total/shape.piece)
			request, want := fmt.Appendf(nil, "put\n%s\n", body), fmt.Appendln(nil, shape.total)
			b.SetBytes(int64(shape.total))
			for b.Loop() {
				_, err := conn.Write(request)
				must(b, err)
				expectBytes(b, conn, make([]byte, len(want)), want)
			}
		})
	}
}

func serveTLSFor(b *testing.B) (address string, client *tls.Config) {
	authority := certstest.NewAuthority(b, "authority")
	server := &tls.Config{Certificates: []tls.Certificate{authority.Issue(b, "server").Certificate}}
	return serveFor(b, &hsha.Server{Handler: echo, TLS: server}),
		&tls.Config{ServerName: "localhost", RootCAs: authority.Pool()}
}

// roundTrip is one short request and its reply.
func roundTrip(b *testing.B, conn net.Conn) {
	request := []byte("hello\n")
	_, err := conn.Write(request)
	must(b, err)
	expectBytes(b, conn, make([]byte, len(request)), request)
}

func BenchmarkWideTLS(b *testing.B) {
	address, config := serveTLSFor(b)
	atSizes(b, "bytes=", frameSizes, func(b *testing.B, size int) {
		timeEchoes(b, tls.Client(connectTo(b, address), config), codec.Lines(), size)
	})
	b.Run("handshake", func(b *testing.B) {
		for b.Loop() {
			conn, err := tls.Dial("tcp", address, config)
			must(b, err)
			roundTrip(b, conn)
			must(b, conn.Close())
		}
	})
}

// BenchmarkWideLone has one request in flight.
func BenchmarkWideLone(b *testing.B) {
	for _, network := range []struct {
		name    string
		connect func(b *testing.B) net.Conn
	}{
		{"TCP", func(b *testing.B) net.Conn { return connectTo(b, serveFor(b, &hsha.Server{Handler: echo})) }},
		{"TLS", func(b *testing.B) net.Conn {
			address, config := serveTLSFor(b)
			return tls.Client(connectTo(b, address), config)
		}},
		{"UDP", func(b *testing.B) net.Conn {
			srv := &hsha.Server{Handler: echo}
			packets, err := net.ListenPacket("udp", "127.0.0.1:0")
			must(b, err)
			go func() { _ = srv.ServePacket(packets) }()
			conn, err := net.Dial("udp", packets.LocalAddr().String())
			must(b, err)
			b.Cleanup(func() { _, _ = srv.Close(), conn.Close() })
			return conn
		}},
	} {
		b.Run(network.name, func(b *testing.B) {
			for conn := network.connect(b); b.Loop(); {
				roundTrip(b, conn)
			}
		})
	}
}

// BenchmarkWideHandler adds one call to a handler that echoes tiny frames.
func BenchmarkWideHandler(b *testing.B) {
	errRefused := errors.New("refused")
	for _, call := range []struct {
		name string
		do   func(context.Context, *hsha.Conn) error
	}{
		{"State", func(_ context.Context, c *hsha.Conn) error { *hsha.State[int](c)++; return nil }},
		{"RemoteAddr", func(_ context.Context, c *hsha.Conn) error { _ = c.RemoteAddr(); return nil }},
		{"SetHeartbeat", func(_ context.Context, c *hsha.Conn) error { c.SetHeartbeat(time.Minute); return nil }},
		{"ctx.Done", func(ctx context.Context, _ *hsha.Conn) error { _ = ctx.Done(); return nil }},
		{"WithTimeout", func(ctx context.Context, _ *hsha.Conn) error {
			_, cancel := context.WithTimeout(ctx, time.Second)
			cancel()
			return nil
		}},
		{"OnError", func(context.Context, *hsha.Conn) error { return errRefused }},
	} {
		b.Run(call.name, func(b *testing.B) {
			srv := &hsha.Server{
				Handler: func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
					return append(reply, request...), call.do(ctx, c)
				},
				OnError: func(_ *hsha.Conn, _ error, request, reply []byte) ([]byte, bool) {
					return append(reply, request...), true
				},
			}
			timeEchoes(b, connectTo(b, serveFor(b, srv)), codec.Lines(), frameSizes[0])
		})
	}
}
