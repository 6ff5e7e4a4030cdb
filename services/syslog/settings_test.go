package syslog_test

import (
	"crypto/tls"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/services/syslog"
	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

func TestSettingsThatWouldLoseOrReorderRecordsAreRefused(t *testing.T) {
	s := start(t, syslog.Config{Screen: &sharedText{}})
	for want, set := range map[string]func(*hsha.Server){
		"Parallel":     func(server *hsha.Server) { server.Parallel = 2 },
		"MaxQueueWait": func(server *hsha.Server) { server.Limits.MaxQueueWait = time.Second },
	} {
		for _, server := range []*hsha.Server{s.NewStreamServer(), s.NewPacketServer(), s.NewRELPServer()} {
			set(server)
			if err := server.Start(); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want it to name %s", err, want)
			}
			check(t, server.Close())
		}
	}
}

func TestUDPBesideTLSIsAnnounced(t *testing.T) {
	start(t, syslog.Config{Screen: &sharedText{}}, func(server *hsha.Server) {
		server.TLS = &tls.Config{Certificates: []tls.Certificate{{}}, ClientAuth: tls.RequireAndVerifyClientCert}
	}).awaitLog("anyone who can reach its port may write")
}

func TestSinkSettingsThatCannotWorkAreRefused(t *testing.T) {
	syslogtest.NeedUnix(t)
	t.Chdir(t.TempDir())
	for entry, want := range map[string]string{
		"file = 'logs/{hots}.log'":               `:2: sink a: unknown placeholder "{hots}"`,
		"file = 'logs/{host.log'":                `:2: sink a: unknown placeholder "{"`,
		"sqlite = '{date}.db'":                   ":2: sink a: only a file can have placeholders",
		"file = '{host}.toml'":                   ":2: sink a: a sender could name routes.toml",
		"file = '{app}-wal'":                     ":2: sink a: a sender could name logs.db-wal",
		"file = 'a'\nmax-files = 5":              ":3: sink a: max-files is",
		"file = '{app}.log'\nmax-files = 0":      ":3: sink a: max-files is",
		"file = 'a'\nmax-size = '1GB'":           ":3: sink a: only a database",
		"forward = 'logs:514'":                   `:2: sink a: "logs:514" is not relp:HOST:PORT`,
		"forward = 'relp://logs:514'":            `:2: sink a: "relp://logs:514" is not relp:HOST:PORT`,
		"forward = 'tcp:a:1'\ntls-ca = 'a'":      ":3: sink a: tls-ca is for a forward to relp+tls:",
		"forward = 'tcp+tls:a:1'\ntls-key = 'a'": ":3: sink a: give both",
		"forward = 'tcp+tls:a:1'\ntls-ca = 'no'": ": sink a: open no: ",
		"sqlite = 'a'\nmax-size = '1,5GB'":       `:3: sink a: "1,5GB" is not a size`,
		"sqlite = 'a'\nmax-size = '100'":         `:3: sink a: "100" is not a size`,
		"file = 'a'\ntimeout = '1s'":             ":3: sink a: timeout is",
	} {
		routes := writeRoutes(t, ".", "[sink.a]\n"+entry+"\n[[route]]\nto = 'a'")
		_, err := syslog.Open(t.Context(), syslog.Config{Routes: routes, Database: "logs.db"})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v, want %s", entry, err, want)
		}
	}
	routes := writeRoutes(t, ".", toFile("a", filepath.Join(t.TempDir(), "a")))
	_, err := syslog.Open(t.Context(), syslog.Config{Routes: routes, Retain: time.Hour})
	if !strings.Contains(fmt.Sprint(err), "-retain needs a database") {
		t.Errorf("got %v", err)
	}
}

func TestADatabaseKeepsItsNewestRecordsWithinItsSize(t *testing.T) {
	const limit, sent = 2 << 20, 8000
	path := filepath.Join(t.TempDir(), "logs.db")
	routes := "[sink.a]\nsqlite = '" + path + "'\nmax-size = '2 MiB'\n[[route]]\nto = 'a'"
	s := start(t, syslog.Config{Routes: writeRoutes(t, t.TempDir(), routes)})
	client, prefix := s.dialRELP(), strings.Repeat("x", 900)
	for n := 0; n < sent; n += 100 {
		deliver(t, client, numbered(prefix, n, n+100)...)
	}
	check(t, s.stop())
	kept := inDatabase(t, path)
	expectMessages(t, kept, numbered(prefix, sent-len(kept), sent)...)
	if size := sizeOf(t, path); size > limit*9/8 || len(kept)*len(prefix) < limit*2/3 {
		t.Errorf("%d records are kept in %d bytes", len(kept), size)
	}
}
