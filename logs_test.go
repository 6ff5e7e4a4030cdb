package hsha_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha"
)

func TestATraceLoggerShowsNoPayloads(t *testing.T) {
	f := newFixture(t, model{})
	f.Logger = zerolog.New(&f.log)
	f.start()
	c := f.dial()
	c.ask("AUTH hunter2", "AUTH hunter2")
	c.send("fail hunter2\n")
	c.expectEnd()
	if check(t, f.stop()); f.log.count("hunter2") > 0 || f.log.count("connection opened") != 1 {
		t.Errorf("the log is %s", &f.log.text)
	}
}

func TestAnErrorThatClosesAConnectionIsAWarningButNoFlood(t *testing.T) {
	// The last two may come from the handler's own back end, and then say nothing about the peer.
	for _, failure := range []error{errAsked, net.ErrClosed, context.Canceled} {
		f := newFixture(t, model{})
		f.Handler = func(context.Context, *hsha.Conn, []byte, []byte) ([]byte, error) {
			return nil, fmt.Errorf("back end: %w", failure)
		}
		f.start()
		for range 50 {
			c := f.dial()
			c.send("a\n")
			c.expectEnd()
		}
		check(t, f.stop())
		if count := f.log.count(`"level":"warn"`); count == 0 || count > 25 || f.log.count("back end: ") != count {
			t.Errorf("%v: the log is %s", failure, &f.log.text)
		}
	}
}

func TestAHandlerThatFailsBecauseItsPeerLeftIsNoWarning(t *testing.T) {
	f := newFixture(t, model{})
	f.Handler = func(ctx context.Context, _ *hsha.Conn, _, _ []byte) ([]byte, error) {
		f.waiting.Add(1)
		<-ctx.Done()
		return nil, ctx.Err()
	}
	f.start()
	c := f.dial()
	c.send("a\n")
	f.awaitWaiting(1)
	c.reset()
	if check(t, f.stop()); f.log.count("\n") > 0 {
		t.Errorf("the log is %s", &f.log.text)
	}
}

func TestTheZeroLoggerWarnsOnStandardError(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	check(t, err)
	defer func(original *os.File) { os.Stderr = original; _ = file.Close() }(os.Stderr)
	os.Stderr = file
	f := newFixture(t, model{})
	f.Logger = zerolog.Logger{}
	f.start()
	c := f.dial()
	c.send("fail\n")
	c.expectEnd()
	check(t, f.stop())
	text, err := os.ReadFile(file.Name())
	if check(t, err); strings.Count(string(text), "\n") != 1 || !strings.Contains(string(text), errAsked.Error()) {
		t.Errorf("standard error has %q", text)
	}
}
