package httpd

import (
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha"
)

func TestDefaultsSurviveAssigningLimits(t *testing.T) {
	server := NewServer(nil)
	server.Limits = hsha.Limits{MaxFrame: testMax, WriteTimeout: time.Hour}
	must(t, server.Start())
	defer func() { must(t, server.Shutdown(t.Context())) }()
	want := hsha.Limits{
		MaxFrame: testMax, RequestTimeout: hsha.Off, IdleTimeout: 2 * time.Minute, ReadTimeout: 2 * time.Minute,
		WriteTimeout: time.Hour,
	}
	if server.Limits != want || server.Workers != hsha.Off {
		t.Errorf("got %+v and %d workers", server.Limits, server.Workers)
	}
}

func TestSettingsThatWouldBreakHTTPAreRefused(t *testing.T) {
	for _, name := range []string{"Inline", "Unordered", "OneWay"} {
		server := NewServer(nil)
		reflect.ValueOf(server).Elem().FieldByName(name).SetBool(true)
		if err := server.Start(); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
		must(t, server.Shutdown(t.Context()))
	}
}

func TestServerWithoutItsPrepareSaysSoAndRunsNothing(t *testing.T) {
	var log logBook
	address := serve(t, echo, func(s *hsha.Server) { s.Prepare, s.Logger = nil, zerolog.New(&log) })
	dial(t, address).send(getPath("/")).expectEOF()
	log.await(t, errUnprepared.Error())
}

func TestStopAnswersAWholePipelineAndAnnouncesTheCloseLast(t *testing.T) {
	var server *hsha.Server
	started, hooked := make(chan struct{}), make(chan struct{})
	client := dial(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/a" {
			close(started)
			<-hooked
		}
		echo(w, r)
	}, func(s *hsha.Server) { server, s.OnShutdown = s, func() { close(hooked) } }))
	client.send(getPath("/a") + getPath("/b") + getPath("/c") + "\r\n")
	await(t, started)
	stopped := make(chan error, 1)
	go func() { stopped <- server.Shutdown(t.Context()) }()
	for _, path := range []string{"/a", "/b", "/c"} {
		if closes := client.expect(http.StatusOK, path).Close; closes != (path == "/c") {
			t.Errorf("%s: Close is %v", path, closes)
		}
	}
	client.expectEOF()
	must(t, await(t, stopped))
}
