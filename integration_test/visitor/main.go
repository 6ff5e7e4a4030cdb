// Command visitor is the client that the compose tests put in containers, for what hshactl does not do.
// It talks to the default ports of one host. Each connection has a goroutine of its own.
//
//	visitor metric HOST NAME   prints one metric
//	visitor backlog HOST       leaves replies unread until the server stops, then checks that none is missing
//	visitor flood HOST         sends for some seconds what the server can neither answer nor be rid of
package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const patience = time.Minute

type host string

func main() {
	log.SetFlags(0)
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "metric":
		fmt.Println(host(args[1]).metric(args[2]))
	case len(args) == 2 && args[0] == "backlog":
		host(args[1]).backlog()
	case len(args) == 2 && args[0] == "flood":
		host(args[1]).flood()
	default:
		log.Fatal("usage: visitor metric HOST NAME | backlog HOST | flood HOST")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func (h host) metric(name string) int {
	client := http.Client{Timeout: patience}
	response := must(client.Get("http://" + string(h) + ":9090/metrics"))
	defer func() { _ = response.Body.Close() }()
	for line := range strings.Lines(string(must(io.ReadAll(response.Body)))) {
		if value, found := strings.CutPrefix(line, name+" "); found {
			return int(must(strconv.ParseFloat(strings.TrimSpace(value), 64)))
		}
	}
	return must(0, fmt.Errorf("there is no metric %s", name))
}

func (h host) dial() net.Conn { return must(net.DialTimeout("tcp", string(h)+":8888", patience)) }

// Numbered requests all have one size, so the server's count of bytes tells how many it has read.
const (
	firstOperand = 100_000_000
	requestSize  = len("100000000+1\n")
)

func (h host) backlog() {
	conns := []net.Conn{h.dial(), h.dial(), h.dial(), h.dial()}
	var clients sync.WaitGroup
	for _, conn := range conns {
		clients.Go(func() { sendUntilStalled(conn) })
	}
	clients.Wait()
	read := h.metric("hsha_read_bytes_total")/requestSize - len(conns) // each may end in a part of a request
	fmt.Println("stalled")
	for deadline := time.Now().Add(patience); h.metric("hsha_draining") == 0; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			log.Fatal("the server was not stopped")
		}
	}
	var answered atomic.Int64
	for _, conn := range conns {
		clients.Go(func() { answered.Add(countReplies(conn)) })
	}
	clients.Wait()
	fmt.Printf("the server had read %d requests and answered %d\n", read, answered.Load())
	if answered.Load() < int64(read) {
		os.Exit(1)
	}
}

func sendUntilStalled(conn net.Conn) {
	const batch, most = 1000, 10_000_000
	var requests []byte
	for first := firstOperand; first < firstOperand+most; first += batch {
		requests = requests[:0]
		for n := first; n < first+batch; n++ {
			requests = append(strconv.AppendInt(requests, int64(n), 10), "+1\n"...)
		}
		_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
		if _, err := conn.Write(requests); errors.Is(err, os.ErrDeadlineExceeded) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
	}
	log.Fatal("the server never stopped reading")
}

// countReplies reads to the end, which must not be a reset.
func countReplies(conn net.Conn) (count int64) {
	defer func() { _ = conn.Close() }()
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	replies := bufio.NewScanner(conn)
	for ; replies.Scan(); count++ {
		if want := strconv.FormatInt(firstOperand+count+1, 10); replies.Text() != want {
			log.Fatalf("reply %d is %q, want %s", count, replies.Text(), want)
		}
	}
	return must(count, replies.Err())
}

// flood offers several times what a small container can hold, and prints the most that the server buffered.
func (h host) flood() {
	const conns, duration = 150, 5 * time.Second
	unfinished := []byte("1000000\r\n" + strings.Repeat(" ", 990_000))
	unread := []byte(strings.Repeat("{}\n", 330_000)) // each reply is twenty times as long
	end := time.Now().Add(duration)
	var clients sync.WaitGroup
	for i := range conns {
		payload := unfinished
		if i%3 == 0 {
			payload = unread
		}
		clients.Go(func() {
			conn := h.dial()
			_ = conn.SetDeadline(end)
			_, _ = conn.Write(payload) // the server may stall or close the connection
			time.Sleep(time.Until(end))
			_ = conn.Close()
		})
	}
	most := 0
	for ; time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		most = max(most, h.metric("hsha_buffered_bytes"))
	}
	clients.Wait()
	fmt.Println(most)
}
