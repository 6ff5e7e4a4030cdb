package spool

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/services/syslog/framing"
	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/sink"
)

// A memorySink fails or hangs on demand, so that minutes of outage can pass on the test's clock.
type memorySink struct {
	traits       sink.Traits
	broken, hung atomic.Bool
	batch        []string
	spool        *Spool

	mu     sync.Mutex
	stored []string
}

func (m *memorySink) Add(r *record.Record) { m.batch = append(m.batch, string(r.Message)) }
func (m *memorySink) Discard() bool        { m.batch = nil; return true }
func (m *memorySink) Reopen() error        { return nil }
func (m *memorySink) Close() error         { return nil }
func (m *memorySink) Traits() sink.Traits  { return m.traits }

func (m *memorySink) Commit(ctx context.Context, _ bool) error {
	for m.hung.Load() && ctx.Err() == nil {
		time.Sleep(100 * time.Millisecond)
	}
	if m.broken.Load() || ctx.Err() != nil {
		return errors.New("broken")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stored, m.batch = append(m.stored, m.batch...), nil
	return nil
}

func (m *memorySink) expect(t *testing.T, want ...string) {
	t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Equal(m.stored, want) {
		t.Errorf("the sink has %.20q, want %.20q", m.stored, want)
	}
}

var database, screen = sink.Traits{Keeps: true}, sink.Traits{}

func startSink(t *testing.T, traits sink.Traits) *memorySink {
	m := &memorySink{traits: traits}
	m.spool = Start("test", m, new(atomic.Uint64), zerolog.Nop())
	t.Cleanup(func() { _ = m.spool.Close(t.Context()) })
	return m
}

// A connection is a RELP sender.
type connection struct {
	Courier

	ctx   context.Context
	leave context.CancelFunc
}

func connect(t *testing.T) *connection {
	c := &connection{}
	c.SetMaxPending(1 << 20)
	c.ctx, c.leave = context.WithCancel(t.Context())
	return c
}

func (c *connection) send(text string, to ...*memorySink) outcome {
	parcels, result := make([]Parcel, len(to)), make(outcome, 1)
	for i := range to {
		parcels[i] = Parcel{To: to[i].spool, Sink: 1 << i, Origin: record.Origin{Received: time.Now()}}
		parcels[i].Add(framing.Message{Text: []byte(text)}, 1<<len(to)-1)
	}
	c.Post(Request{Context: c.ctx, Reply: result, Answer: []byte("ok"), Size: len(text)}, parcels)
	return result
}

// after waits, and then says what has become of the request.
func (o outcome) after(t *testing.T, wait time.Duration, want string) {
	t.Helper()
	time.Sleep(wait)
	got := "waiting"
	if len(o) > 0 {
		if got = "refused"; <-o == nil {
			got = "acknowledged"
		}
	}
	if got != want {
		t.Fatalf("after %v the request is %s, want %s", wait, got, want)
	}
}

func TestASenderGoesOnWithoutAFailedSinkOnceAnotherHasItsRecords(t *testing.T) {
	for _, trouble := range []string{"broken", "hung"} {
		synctest.Test(t, func(t *testing.T) {
			good, bad, c := startSink(t, database), startSink(t, database), connect(t)
			flag := map[string]*atomic.Bool{"broken": &bad.broken, "hung": &bad.hung}[trouble]
			flag.Store(true)
			first := c.send("first", good, bad)
			first.after(t, patience-time.Second, "waiting")
			first.after(t, 2*time.Second, "acknowledged")
			c.send("second", good, bad).after(t, time.Second, "acknowledged")
			c.leave()
			time.Sleep(400 * time.Second)
			flag.Store(false)
			time.Sleep(3 * time.Second)
			good.expect(t, "first", "second")
			bad.expect(t, "first", "second")
			if stats := bad.spool.Stats(); stats.Failing || stats.Stored != 2 || stats.Backlog+stats.Dropped != 0 {
				t.Errorf("got %+v", stats)
			}
		})
	}
}

func TestAFailedSinksOwnBacklogIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		good, bad, c := startSink(t, database), startSink(t, database), connect(t)
		bad.broken.Store(true)
		c.send("first", good, bad).after(t, patience+time.Second, "acknowledged")
		for range 40 {
			c.send(strings.Repeat("x", 1<<20), good, bad).after(t, time.Second, "acknowledged")
		}
		if stats := bad.spool.Stats(); stats.Backlog != 16 || stats.Dropped != 25 {
			t.Errorf("got %+v", stats)
		}
	})
}

func TestTheScreenDoesNotStandInForADatabaseNorShowEachResend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shown, bad := startSink(t, screen), startSink(t, database)
		bad.broken.Store(true)
		for range 4 {
			c := connect(t)
			result := c.send("record", shown, bad)
			result.after(t, 90*time.Second, "waiting")
			c.leave()
			result.after(t, 3*time.Second, "refused")
		}
		result := connect(t).send("record", shown, bad)
		bad.broken.Store(false)
		result.after(t, 3*time.Second, "acknowledged")
		bad.expect(t, "record")
		shown.expect(t, "record", "record") // once before the failure was known
	})
}

func TestASenderWhoseCloseCannotBeSeenIsLetGoBeforeItRepeatsItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bad, c := startSink(t, database), connect(t)
		bad.broken.Store(true)
		first, second := c.send(strings.Repeat("x", 1<<20), bad), c.send("small", bad)
		first.after(t, 75*time.Second, "waiting")
		first.after(t, 14*time.Second, "refused")
		second.after(t, 0, "refused")
		bad.broken.Store(false)
		time.Sleep(3 * time.Second)
		bad.expect(t)
	})
}

func TestACommandIsRetriedForEverOnlyForARecordThatIsNowhereElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		good, command := startSink(t, database), startSink(t, sink.Traits{Acts: true})
		command.broken.Store(true)
		connect(t).send("shared", good, command).after(t, 100*time.Millisecond, "acknowledged")
		only := connect(t).send("only", command)
		only.after(t, time.Hour, "waiting")
		command.broken.Store(false)
		only.after(t, 3*time.Second, "acknowledged")
		command.expect(t, "only")
		if stats := command.spool.Stats(); stats.Dropped != 1 {
			t.Errorf("got %+v", stats)
		}
	})
}
