package syslog_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/services/syslog"
	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/store"
	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

func TestMain(m *testing.M) {
	syslogtest.Overlap()
	goleak.VerifyTestMain(m)
}

var check, numbered, eventually = syslogtest.Check, syslogtest.Numbered, syslogtest.Eventually

// A logServer is the service with a server for each transport.
type logServer struct {
	*syslog.Service

	t                          *testing.T
	stream, packet, relp       *hsha.Server
	tcpAddr, udpAddr, relpAddr string
	log                        sharedText
	stop                       func() error
	grace                      time.Duration
}

func start(t *testing.T, config syslog.Config, settings ...func(*hsha.Server)) *logServer {
	t.Helper()
	s := &logServer{}
	config.Logger = zerolog.New(&s.log)
	var err error
	s.Service, err = syslog.Open(t.Context(), config)
	check(t, err)
	return serve(t, s, settings...)
}

func serve(t *testing.T, s *logServer, settings ...func(*hsha.Server)) *logServer {
	t.Helper()
	s.t, s.grace = t, syslogtest.Patience
	s.stream, s.packet, s.relp = s.NewStreamServer(), s.NewPacketServer(), s.NewRELPServer()
	for _, server := range []*hsha.Server{s.stream, s.packet, s.relp} {
		server.Logger = zerolog.New(&s.log).Level(zerolog.DebugLevel)
		for _, set := range settings {
			set(server)
		}
		check(t, server.Start())
	}
	var serving sync.WaitGroup
	listen := func(server *hsha.Server) string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		serving.Go(func() { _ = server.Serve(listener) })
		return listener.Addr().String()
	}
	packets, err := net.ListenPacket("udp", "127.0.0.1:0")
	check(t, err)
	s.tcpAddr, s.relpAddr, s.udpAddr = listen(s.stream), listen(s.relp), packets.LocalAddr().String()
	serving.Go(func() { _ = s.packet.ServePacket(packets) })
	s.stop = sync.OnceValue(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), s.grace)
		defer cancel()
		defer serving.Wait()
		return errors.Join(s.stream.Shutdown(ctx), s.packet.Shutdown(ctx), s.relp.Shutdown(ctx), s.Close(ctx))
	})
	t.Cleanup(func() {
		if t.Failed() {
			s.grace = 0
			t.Logf("log:\n%s", &s.log)
		}
		_ = s.stop()
	})
	return s
}

// startWithFile sends every record to a file of JSON lines.
func startWithFile(t *testing.T, dir string, settings ...func(*hsha.Server)) (*logServer, string) {
	t.Helper()
	path := filepath.Join(dir, "all.json")
	return start(t, syslog.Config{Routes: writeRoutes(t, t.TempDir(), toFile("all", path))}, settings...), path
}

func toFile(name, path string) string {
	return "[sink." + name + "]\nfile = '" + path + "'\nformat = 'json'\n[[route]]\nto = '" + name + "'\n"
}

// fullDevice is a path that takes no byte.
func fullDevice(t *testing.T) string {
	t.Helper()
	const path = "/dev/full"
	if _, err := os.Stat(path); err != nil {
		t.Skip(err)
	}
	return path
}

func writeRoutes(t *testing.T, dir, text string) string {
	t.Helper()
	path := filepath.Join(dir, "routes.toml")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (s *logServer) dial(network, address string) net.Conn {
	s.t.Helper()
	conn, err := net.Dial(network, address)
	check(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	check(s.t, conn.SetDeadline(time.Now().Add(syslogtest.Patience)))
	return conn
}

func (s *logServer) dialRELP() *syslogtest.RELPClient {
	s.t.Helper()
	client, err := syslogtest.DialRELP(s.relpAddr)
	check(s.t, err)
	s.t.Cleanup(func() { _ = client.Close() })
	return client
}

func (s *logServer) awaitLog(text string) {
	s.t.Helper()
	eventually(s.t, "the log says "+text, func() bool { return strings.Contains(s.log.String(), text) })
}

func send(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	check(t, err)
}

func acknowledged(t *testing.T, client *syslogtest.RELPClient, count int) {
	t.Helper()
	for range count {
		check(t, client.Acknowledged())
	}
}

// deliver sends over RELP and waits for the acknowledgements.
func deliver(t *testing.T, client *syslogtest.RELPClient, messages ...string) {
	t.Helper()
	check(t, client.Send("syslog", messages...))
	acknowledged(t, client, len(messages))
}

func asLines(messages []string) string { return strings.Join(messages, "\n") + "\n" }

type entry struct {
	Host, Message       string
	Raw                 []byte
	Unparsed, Truncated bool
}

func inFile(t *testing.T, path string) (entries []entry) {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	for line := range strings.Lines(string(text)) {
		if strings.HasSuffix(line, "\n") {
			entries = append(entries, entry{})
			check(t, json.Unmarshal([]byte(line), &entries[len(entries)-1]))
		}
	}
	return entries
}

func sizeOf(t *testing.T, path string) int {
	t.Helper()
	info, err := os.Stat(path)
	check(t, err)
	return int(info.Size())
}

func awaitFile(t *testing.T, path string, count int) (entries []entry) {
	t.Helper()
	eventually(t, "the records are in the file", func() bool {
		entries = inFile(t, path)
		return len(entries) >= count
	})
	return entries
}

func inDatabase(t *testing.T, location string) (entries []entry) {
	t.Helper()
	logs, err := store.OpenReadOnly(t.Context(), location)
	check(t, err)
	defer func() { check(t, logs.Close()) }()
	check(t, logs.Find(store.Query{}).Read(t.Context(), func(r *record.Record) error {
		entries = append(entries, entry{Message: string(r.Message)})
		return nil
	}))
	return entries
}

func expectMessages(t *testing.T, entries []entry, want ...string) {
	t.Helper()
	var got []string
	for _, e := range entries {
		got = append(got, e.Message)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %d messages, want %d:\n got %.40q\nwant %.40q",
			len(got), len(want), got[:min(len(got), 9)], want[:min(len(want), 9)])
	}
}

// sharedText is a writer that a test may read, and may stall by holding gate.
type sharedText struct {
	gate, mu sync.Mutex
	text     strings.Builder
}

func (s *sharedText) Write(p []byte) (int, error) {
	s.gate.Lock()
	defer s.gate.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *sharedText) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// stall blocks writes until the result is called or the test ends.
func (s *sharedText) stall(t *testing.T) (resume func()) {
	s.gate.Lock()
	resume = sync.OnceFunc(s.gate.Unlock)
	t.Cleanup(resume)
	return resume
}

// onScreen takes the messages from text lines.
func (s *sharedText) onScreen() (entries []entry) {
	for line := range strings.Lines(s.String()) {
		_, message, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		entries = append(entries, entry{Message: message})
	}
	return entries
}
