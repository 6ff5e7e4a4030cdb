package hsha_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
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
	"sync/atomic"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

// talk serves srv for one client, which sends the input and prints all that comes back. Then it stops the server.
func talk(srv *hsha.Server, input string) {
	client := orExit(net.Dial("tcp", serve(srv))).(*net.TCPConn)
	orExit(io.WriteString(client, input))
	_ = client.CloseWrite()
	orExit(io.Copy(os.Stdout, client))
	_ = client.Close()
	exitOn(srv.Shutdown(context.Background()))
}

// serve serves srv on a free port, and returns its address.
func serve(srv *hsha.Server) string {
	listener := orExit(net.Listen("tcp", "127.0.0.1:0"))
	exitOn(srv.Add(listener))
	return listener.Addr().String()
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func orExit[T any](value T, err error) T {
	exitOn(err)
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

func ExampleConn_Broadcast() {
	var mu sync.Mutex
	members := map[*hsha.Conn]bool{}
	srv := &hsha.Server{
		Handler: func(_ context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
			mu.Lock() // also gives every member the messages in one order
			defer mu.Unlock()
			members[c] = true
			return append(reply, "sent"...), c.Broadcast(request, maps.Keys(members))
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

func ExampleConn_SendContext() {
	srv := &hsha.Server{
		OnOpen: func(_ context.Context, c *hsha.Conn) error {
			go func() {
				defer c.Close()
				for _, event := range []string{"ready", "steady", "go"} {
					if c.SendContext(c.Context(), []byte(event)) != nil {
						return
					}
				}
			}()
			return nil
		},
		Handler: shout,
	}
	defer srv.Close()
	subscriber := orExit(net.Dial("tcp", serve(srv)))
	defer subscriber.Close()
	orExit(io.Copy(os.Stdout, subscriber))
	// Output:
	// ready
	// steady
	// go
}

func ExampleConn_SetValues() {
	type userKey struct{}
	srv := &hsha.Server{
		BaseContext: context.WithValue(context.Background(), userKey{}, "nobody"),
		Handler: func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
			if name, ok := strings.CutPrefix(string(request), "login "); ok {
				c.SetValues(context.WithValue(context.Background(), userKey{}, name))
				return nil, nil
			}
			return fmt.Append(reply, ctx.Value(userKey{})), nil
		},
	}
	talk(srv, "who\nlogin ann\nwho\n")
	// Output:
	// nobody
	// ann
}

func ExampleAfterReply() {
	var failures atomic.Int64
	counted := func(next hsha.Handler) hsha.Handler {
		return func(ctx context.Context, c *hsha.Conn, request, reply []byte) ([]byte, error) {
			hsha.AfterReply(ctx, func(_ []byte, err error) {
				if err != nil && !errors.Is(err, hsha.ErrClose) {
					failures.Add(1)
				}
			})
			return next(ctx, c, request, reply)
		}
	}
	srv := &hsha.Server{
		Handler: counted(func(ctx context.Context, _ *hsha.Conn, _, _ []byte) ([]byte, error) {
			go hsha.Defer(ctx).Done(nil, errors.New("out of stock"))
			return nil, nil
		}),
		OnError: func(_ *hsha.Conn, err error, _, reply []byte) ([]byte, bool) { return fmt.Append(reply, err), true },
	}
	talk(srv, "order\n")
	fmt.Println(failures.Load(), "failed")
	// Output:
	// out of stock
	// 1 failed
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

func ExampleReply_Send() {
	srv := &hsha.Server{
		Handler: func(ctx context.Context, _ *hsha.Conn, request, _ []byte) ([]byte, error) {
			out := hsha.Defer(ctx)
			for row := range bytes.FieldsSeq(request) {
				if err := out.Send(row); err != nil {
					return nil, err
				}
			}
			out.Done([]byte("END"), nil)
			return nil, nil
		},
	}
	talk(srv, "one two\n")
	// Output:
	// one
	// two
	// END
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
func paragraphs(lines codec.Decoder, in *codec.Input) (codec.Frame, error) {
	frame, err := lines.Decode(in)
	if frame.End > frame.Start {
		frame.Flags |= codec.More
	}
	return frame, err
}

func ExampleReply_Read() {
	srv := &hsha.Server{
		Codec: codec.Wrap(codec.Lines(), paragraphs),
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

// pivotAtUpgrade keeps what follows the line "upgrade" from being decoded until its handler has returned.
func pivotAtUpgrade(lines codec.Decoder, in *codec.Input) (codec.Frame, error) {
	frame, err := lines.Decode(in)
	if string(in.Data[frame.Start:frame.End]) == "upgrade" {
		frame.Flags |= codec.Pivot
	}
	return frame, err
}

func ExampleSwitch() {
	loud := &hsha.Server{Codec: codec.Delimited([]byte(";")), Handler: shout}
	srv := &hsha.Server{
		Codec: codec.Wrap(codec.Lines(), pivotAtUpgrade),
		Handler: func(ctx context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
			if string(request) == "upgrade" {
				return append(reply, "ok"...), hsha.Switch(ctx, loud)
			}
			return append(reply, request...), nil
		},
	}
	talk(srv, "a\nupgrade\nb;c;")
	// Output:
	// a
	// ok
	// B;C;
}

func ExampleHijack() {
	srv := &hsha.Server{
		Codec: codec.Wrap(codec.Lines(), pivotAtUpgrade),
		Handler: func(ctx context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
			if string(request) != "upgrade" {
				return append(reply, request...), nil
			}
			conn, err := hsha.Hijack(ctx)
			if err != nil {
				return nil, err
			}
			defer conn.Close()
			_, err = io.Copy(hex.NewEncoder(conn), conn)
			return nil, err
		},
	}
	talk(srv, "a\nupgrade\nb\n")
	// Output:
	// a
	// 620a
}

func ExampleServer_onFarewell() {
	srv := &hsha.Server{
		Handler:    shout,
		OnFarewell: func(*hsha.Conn, error) []byte { return []byte("-- end --\n") },
	}
	talk(srv, "a\n")
	// Output:
	// A
	// -- end --
}

func ExampleServer_host() {
	srv := &hsha.Server{Handler: shout}
	admin := &hsha.Server{
		Host: srv,
		Handler: func(_ context.Context, _ *hsha.Conn, _, reply []byte) ([]byte, error) {
			return fmt.Append(reply, srv.Stats().Listeners, " listeners"), nil
		},
	}
	serve(srv)
	talk(admin, "stats\n")
	// Output: 2 listeners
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

func ExampleClient_Call() {
	backEnd := &hsha.Server{Handler: shout}
	defer backEnd.Close()
	address := serve(backEnd)

	client := &hsha.Client{Address: address, Codec: codec.Lines()}
	defer client.Close()
	srv := &hsha.Server{
		Handler: func(ctx context.Context, _ *hsha.Conn, request, reply []byte) ([]byte, error) {
			return client.Call(ctx, request, append(reply, "it says "...))
		},
	}
	talk(srv, "hello\n")
	// Output: it says HELLO
}

func ExampleClient_Forward() {
	backEnd := &hsha.Server{Handler: shout}
	defer backEnd.Close()
	client := &hsha.Client{Address: serve(backEnd)}
	defer client.Close()

	proxy := &hsha.Server{
		Handler: func(ctx context.Context, _ *hsha.Conn, request, _ []byte) ([]byte, error) {
			client.Forward(ctx, request)
			return nil, nil
		},
	}
	talk(proxy, "a\nb\n")
	// Output:
	// A
	// B
}

func ExampleClient_Go() {
	backEnd := &hsha.Server{Handler: shout}
	defer backEnd.Close()
	client := &hsha.Client{Address: serve(backEnd)}
	defer client.Close()

	proxy := &hsha.Server{
		Handler: func(ctx context.Context, _ *hsha.Conn, request, _ []byte) ([]byte, error) {
			later := hsha.Defer(ctx)
			client.Go(ctx, request, func(answer []byte, err error) {
				later.Done(fmt.Appendf(nil, "%q", answer), err)
			})
			return nil, nil
		},
	}
	talk(proxy, "hello\n")
	// Output: "HELLO"
}

func ExampleClient_greeting() {
	backEnd := &hsha.Server{Handler: shout}
	defer backEnd.Close()
	address := serve(backEnd)

	client := &hsha.Client{
		Address: address,
		Greeting: func(_ context.Context, call func([]byte) ([]byte, error)) error {
			answer, err := call([]byte("login ann"))
			if err == nil && string(answer) != "OK" {
				err = fmt.Errorf("refused: %s", answer)
			}
			return err
		},
	}
	defer client.Close()
	fmt.Println(client.Connect(context.Background()))
	// Output: greeting: refused: LOGIN ANN
}

func ExampleServer_Dial() {
	feed := &hsha.Server{
		Handler: func(_ context.Context, c *hsha.Conn, topic, reply []byte) ([]byte, error) {
			defer c.Close()
			return append(reply, "subscribed"...), c.Send(fmt.Appendf(nil, "no %s today", topic))
		},
	}
	defer feed.Close()
	ctx, address := context.Background(), serve(feed)

	ended := make(chan error, 1)
	subscriber := &hsha.Server{
		OnOpen: func(_ context.Context, c *hsha.Conn) error { return c.Send([]byte("news")) },
		Handler: func(_ context.Context, _ *hsha.Conn, message, _ []byte) ([]byte, error) {
			fmt.Printf("%s\n", message)
			return nil, nil
		},
		OnClose: func(_ *hsha.Conn, cause error) { ended <- cause },
	}
	defer subscriber.Close()
	if _, err := subscriber.Dial(ctx, address); err != nil {
		log.Fatal(err)
	}
	exitOn(<-ended)
	// Output:
	// subscribed
	// no news today
}

func ExampleJoin() {
	backEnd := &hsha.Server{Handler: shout}
	defer backEnd.Close()
	address := serve(backEnd)

	unused := func(context.Context, *hsha.Conn, []byte, []byte) ([]byte, error) { return nil, hsha.ErrClose }
	relay := &hsha.Server{Handler: unused}
	outbound := &hsha.Server{Host: relay}
	relay.OnOpen = func(ctx context.Context, c *hsha.Conn) error {
		other, err := outbound.Dial(ctx, address)
		if err == nil {
			hsha.Join(c, other)
		}
		return err
	}
	talk(relay, "hello\n")
	// Output: HELLO
}
