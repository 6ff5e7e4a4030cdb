package hsha_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

// talk serves srv for one client, which sends the input and prints all that comes back. Then it stops the server.
func talk(srv *hsha.Server, input string) {
	listener := orExit(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = srv.Serve(listener) }()
	client := orExit(net.Dial("tcp", listener.Addr().String())).(*net.TCPConn)
	orExit(io.WriteString(client, input))
	_ = client.CloseWrite()
	orExit(io.Copy(os.Stdout, client))
	_ = client.Close()
	if err := srv.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func orExit[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func shout(_ context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
	return append(reply, bytes.ToUpper(request)...), nil
}

func Example() {
	srv := &hsha.Server{
		Codec: codec.Lines(),
		Handler: func(_ context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
			return append(reply, bytes.ToUpper(request)...), nil
		},
	}
	talk(srv, "hello\nworld\n")
	// Output:
	// HELLO
	// WORLD
}

func ExampleServer_onError() {
	srv := &hsha.Server{
		Limits: hsha.Limits{MaxFrame: 8},
		Handler: func(_ context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
			if string(request) == "quit" {
				return append(reply, "bye"...), hsha.ErrClose
			}
			n, err := strconv.ParseInt(string(request), 10, 32)
			return strconv.AppendInt(reply, n*n, 10), err
		},
		OnError: func(_ *hsha.Conn, err error, _, reply []byte) ([]byte, bool) {
			switch {
			case errors.Is(err, strconv.ErrSyntax):
				return append(reply, "not a number"...), true
			case errors.Is(err, hsha.ErrFrameTooLarge):
				return append(reply, "too long"...), true
			}
			return append(reply, "internal error"...), false
		},
	}
	talk(srv, "3\nx\n123456789\n4\nquit\n5\n")
	// Output:
	// 9
	// not a number
	// too long
	// 16
	// bye
}

func ExampleState() {
	type tally struct{ lines int }
	srv := &hsha.Server{
		OnOpen: func(_ context.Context, c *hsha.Conn) error {
			c.SetHeartbeat(time.Minute)
			return c.Send([]byte("welcome"))
		},
		Handler: func(_ context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
			t := hsha.State[tally](c)
			t.lines++
			return fmt.Appendf(reply, "%d %s", t.lines, request), nil
		},
	}
	talk(srv, "a\nb\n")
	// Output:
	// welcome
	// 1 a
	// 2 b
}

func ExampleBroadcast() {
	var mu sync.Mutex
	members := map[*hsha.Conn]bool{}
	srv := &hsha.Server{
		Handler: func(_ context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
			mu.Lock() // also gives every member the messages in one order
			defer mu.Unlock()
			members[c] = true
			return append(reply, "sent"...), hsha.Broadcast(request, maps.Keys(members))
		},
		OnClose: func(c *hsha.Conn, _ error) {
			mu.Lock()
			defer mu.Unlock()
			delete(members, c)
		},
	}
	talk(srv, "hello, all\n")
	// Output:
	// sent
	// hello, all
}

func ExampleConn_Pause() {
	srv := &hsha.Server{
		Handler: func(_ context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
			c.Pause(10 * time.Millisecond) // at most 100 requests a second from each connection
			return append(reply, request...), nil
		},
	}
	talk(srv, "a\nb\n")
	// Output:
	// a
	// b
}

func ExampleServer_parallel() {
	srv := &hsha.Server{
		Parallel: 32,
		Handler: func(_ context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
			delay, err := time.ParseDuration(string(request))
			time.Sleep(delay) // stands for a query
			return append(reply, request...), err
		},
	}
	talk(srv, "30ms\n20ms\n10ms\n")
	// Output:
	// 30ms
	// 20ms
	// 10ms
}

func ExampleDefer() {
	srv := &hsha.Server{
		Handler: func(ctx context.Context, _ *hsha.Conn, request, _ []byte) ([]byte, error) {
			later, job := hsha.Defer(ctx), string(request) // a copy, since request is ours only until we return
			time.AfterFunc(10*time.Millisecond, func() { later.Done([]byte(job+" is done"), nil) })
			return nil, nil
		},
	}
	talk(srv, "a\nb\n")
	// Output:
	// a is done
	// b is done
}

func ExampleReply_Write() {
	srv := &hsha.Server{
		Handler: func(ctx context.Context, _ *hsha.Conn, _, _ []byte) ([]byte, error) {
			out := hsha.Defer(ctx)
			_, err := io.Copy(out, strings.NewReader("any number\nof lines\n"))
			out.Done([]byte("END"), err)
			return nil, nil
		},
	}
	talk(srv, "get\n")
	// Output:
	// any number
	// of lines
	// END
}

// paragraphs makes a line the request, and the lines after it, up to an empty one, its body.
type paragraphs struct{ codec.Codec }

func (p paragraphs) Decode(in *codec.Input) (codec.Frame, error) {
	frame, err := p.Codec.Decode(in)
	if frame.End > frame.Start {
		frame.Flags |= codec.More
	}
	return frame, err
}

func ExampleReply_Read() {
	srv := &hsha.Server{
		Codec: paragraphs{codec.Lines()},
		Handler: func(ctx context.Context, _ *hsha.Conn, name, reply []byte) ([]byte, error) {
			upload, hash := hsha.Defer(ctx), sha256.New()
			size, err := io.Copy(hash, upload)
			upload.Done(fmt.Appendf(reply, "%s: %d bytes, %.4x", name, size, hash.Sum(nil)), err)
			return nil, nil
		},
	}
	talk(srv, "notes\na\nbc\n\n")
	// Output: notes: 3 bytes, ba7816bf
}

func ExampleServer_ServePacket() {
	srv := &hsha.Server{Handler: shout}
	packets := orExit(net.ListenPacket("udp", "127.0.0.1:0"))
	go func() { _ = srv.ServePacket(packets) }()
	defer func() { _ = srv.Close() }()

	client := orExit(net.Dial("udp", packets.LocalAddr().String()))
	defer func() { _ = client.Close() }()
	orExit(io.WriteString(client, "hello"))
	answer := make([]byte, 1500)
	size := orExit(client.Read(answer))
	fmt.Printf("%s\n", answer[:size])
	// Output: HELLO
}

func ExampleServer_Shutdown() {
	stopping, stop := context.WithCancel(context.Background()) // in a program, signal.NotifyContext
	srv := &hsha.Server{
		Handler: func(_ context.Context, _ *hsha.Conn, _, reply []byte) ([]byte, error) {
			stop()
			time.Sleep(10 * time.Millisecond)
			return append(reply, "finished"...), nil
		},
		OnDrain: func(_ context.Context, c *hsha.Conn) { _ = c.Send([]byte("goodbye")) },
	}
	listener := orExit(net.Listen("tcp", "127.0.0.1:0"))
	client := orExit(net.Dial("tcp", listener.Addr().String()))
	defer func() { _ = client.Close() }()
	orExit(io.WriteString(client, "work\n"))

	go func() {
		if err := srv.Serve(listener); !errors.Is(err, hsha.ErrServerClosed) {
			log.Fatal(err)
		}
	}()
	<-stopping.Done()
	grace, cancel := context.WithTimeout(context.Background(), 8*time.Second)
	defer cancel()
	if err := srv.Shutdown(grace); err != nil {
		log.Print(err) // says what was dropped
	}

	orExit(io.Copy(os.Stdout, client))
	// Output:
	// finished
	// goodbye
}

func ExampleServer_Stats() {
	srv := &hsha.Server{Handler: shout}
	talk(srv, "a\nb\n")
	stats := srv.Stats()
	fmt.Println(stats.Accepted, "connection,", stats.Requests, "requests")
	// Output:
	// A
	// B
	// 1 connection, 2 requests
}
