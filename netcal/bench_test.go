package netcal

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/hsha-go/hsha/codec"
)

// dialects make a request from two operands and an operator.
var dialects = []struct {
	name, format string
	frame        func(payload string) string
}{
	{"json", `{"oper":%[3]d,"x":%[1]d,"y":%[2]d}` + "\n", frameOf},
	{"json-indented", "{\n   \"op\" : %[3]d,\n   \"x\" : %[1]d,\n   \"y\" : %[2]d\n}\n", frameOf},
	{"json-exit-code", `{"first":%[1]d,"oper":%[3]d,"second":%[2]d}` + "\n", frameOf},
	{"json-unknown-keys", `{"id":"a1","x":%[1]d.0,"y":%[2]d,"tags":[1,{"a":null}],"op":"%[3]c"}`, frameOf},
	{"json-line", `{"x":%[1]d,"y":%[2]d,"op":"%[3]c"}`, lineOf},
	{"text-frame", "%[1]d %[3]c %[2]d", frameOf},
	{"text-line", "%[1]d%[3]c%[2]d", lineOf},
	{"error-div-zero", `{"oper":47,"x":%[1]d,"y":0}` + "\n", frameOf},
	{"error-bad-json", `{"oper":%[3]d,"x":%[1]d,"y":%[2]d,}` + "\n", frameOf},
	{"error-text-line", "%[1]d %[3]c", lineOf},
}

func lineOf(payload string) string { return payload + "\n" }

// variety is too many requests for the branch predictor to learn.
const variety = 8192

func variedRequests(format string, frame func(string) string) (stream []byte) {
	random := rand.New(rand.NewPCG(3, 4))
	for range variety {
		x, y := random.IntN(19999)-9999, random.IntN(19999)-9999
		stream = append(stream, frame(fmt.Sprintf(format, x, y, "+-*/%"[random.IntN(5)]))...)
	}
	return stream
}

// serveForever returns a function that decodes, answers and frames the stream's next request, as a server would.
func serveForever(stream []byte) func() {
	framing, in := Codec(), &codec.Input{Max: 1 << 21}
	reply, out := make([]byte, 0, 128), make([]byte, 0, 128)
	return func() {
		if len(in.Data) == 0 {
			in.Data = stream
		}
		frame, _ := framing.Decode(in)
		reply, _ = Handle(context.Background(), nil, in.Data[frame.Start:frame.End], reply[:0])
		out, _ = framing.Encode(out[:0], reply, frame.Tag)
		in.Data = in.Data[frame.Size:]
	}
}

func TestNoDialectAllocates(t *testing.T) {
	for _, d := range dialects {
		if n := testing.AllocsPerRun(100, serveForever(variedRequests(d.format, d.frame))); n != 0 {
			t.Errorf("%s: %v allocations for a request", d.name, n)
		}
	}
}

func TestClientFramesDoNotAllocate(t *testing.T) {
	out, reply := make([]byte, 0, 128), []byte(frameOf(`{"code":1,"desc":"div zero","result":0}`+"\n"))
	if n := testing.AllocsPerRun(100, func() {
		Request{X: -1 << 31, Op: 255, Y: -1 << 31}.AppendFrame(out)
		_, _, _ = DecodeReply(reply)
	}); n != 0 {
		t.Errorf("%v allocations for a request and its reply", n)
	}
}

func BenchmarkRequest(b *testing.B) {
	for _, d := range dialects {
		b.Run(d.name, func(b *testing.B) {
			for serve := serveForever(variedRequests(d.format, d.frame)); b.Loop(); {
				serve()
			}
		})
	}
}

func BenchmarkMegabyteRequest(b *testing.B) {
	for name, e := range hugeExamples(1 << 20) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(e.request)))
			for serve := serveForever([]byte(frameOf(e.request))); b.Loop(); {
				serve()
			}
		})
	}
}

// BenchmarkSocket pipelines each dialect through a server on loopback TCP, with the client in the same process.
func BenchmarkSocket(b *testing.B) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	server := NewServer()
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	for _, d := range dialects {
		for _, copies := range []int{10, 100} {
			b.Run(fmt.Sprintf("%s/requests=%d", d.name, copies*variety), func(b *testing.B) {
				stream := bytes.Repeat(variedRequests(d.format, d.frame), copies)
				for b.Loop() {
					pipeline(b, listener.Addr().String(), stream)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*copies*variety), "ns/request")
			})
		}
	}
	if stats := server.Stats(); stats.Requests%variety != 0 {
		b.Errorf("%d requests are not a whole number of streams", stats.Requests)
	}
}

// pipeline sends the stream on a new connection, and reads replies to their end.
func pipeline(b *testing.B, address string, stream []byte) {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		b.Fatal(err)
	}
	defer conn.Close()
	go func() {
		_, _ = conn.Write(stream)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	if _, err := io.Copy(io.Discard, conn); err != nil {
		b.Fatal(err)
	}
}
