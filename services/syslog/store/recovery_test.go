package store

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

// follow returns a function that waits for the next record, and the count of looks that found the database away.
func follow(t *testing.T, location string) (next func(want string), outages *atomic.Int32) {
	reader, err := OpenReadOnly(t.Context(), location)
	check(t, err)
	messages, outages := make(chan string, 100), new(atomic.Int32)
	go func() {
		defer close(messages)
		err := reader.Find(Query{}).Follow(t.Context(), func(r *record.Record) error {
			messages <- string(r.Message)
			return nil
		}, func(away error) error {
			if away != nil {
				outages.Add(1)
			}
			return nil
		})
		if err := errors.Join(err, reader.Close()); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() {
		for extra := range messages {
			t.Errorf("the follower also got %q", extra)
		}
	})
	return func(want string) {
		t.Helper()
		syslogtest.Eventually(t, "the follower gets "+want, func() bool { return len(messages) > 0 || t.Failed() })
		if got := <-messages; got != want {
			t.Fatalf("the follower got %q, want %q", got, want)
		}
	}, outages
}

func insertEventually(t *testing.T, s *Store, message string) {
	t.Helper()
	syslogtest.Eventually(t, "the insert succeeds", func() bool {
		return s.Insert(t.Context(), parseAll(noon, message)) == nil
	})
}

func TestAFollowerOutlastsARestartOfPostgreSQL(t *testing.T) {
	t.Parallel()
	pg := syslogtest.NewPostgres(t)
	s := mustOpen(t, pg.URL)
	next, outages := follow(t, pg.URL)
	insertEventually(t, s, "before")
	next("before")
	pg.Crash()
	syslogtest.Eventually(t, "the outage is reported", func() bool { return outages.Load() > 1 })
	pg.Start()
	insertEventually(t, s, "after")
	next("after")
}

func TestAFollowerGoesOnInTheNextSQLiteFile(t *testing.T) {
	syslogtest.NeedUnix(t)
	path := filepath.Join(t.TempDir(), "logs.db")
	s := mustOpen(t, path)
	next, _ := follow(t, path)
	insertEventually(t, s, "old")
	check(t, os.Rename(path, path+".1"))
	check(t, s.Close())
	insertEventually(t, mustOpen(t, path), "new")
	next("old")
	next("new")
}

func TestAnIdleDatabaseIsWholeInItsMainFile(t *testing.T) {
	t.Parallel()
	path, records := filepath.Join(t.TempDir(), "logs.db"), parseAll(noon, samples...)
	check(t, mustOpen(t, path).Insert(t.Context(), records))
	syslogtest.Eventually(t, "a copy has the records", func() bool {
		file, err := os.ReadFile(path)
		duplicate, count := filepath.Join(t.TempDir(), "copy.db"), 0
		check(t, errors.Join(err, os.WriteFile(duplicate, file, 0o600)))
		if reader, err := OpenReadOnly(t.Context(), duplicate); err == nil {
			_ = reader.Find(Query{}).Read(t.Context(), func(*record.Record) error { count++; return nil })
			check(t, reader.Close())
		}
		return count == len(records)
	})
}

func TestABackEndThatFreezesInItsTurnIsPassedBy(t *testing.T) {
	pg := syslogtest.NewPostgres(t)
	s := mustOpen(t, pg.URL)
	w := s.writer.(*postgresWriter)
	w.timeout = time.Second
	frozen, err := s.db.BeginTx(t.Context(), nil)
	check(t, err)
	var pid int
	check(t, frozen.QueryRow("SELECT pg_backend_pid()").Scan(&pid))
	_, err = frozen.Exec(w.takeTurn())
	check(t, err)
	thaw := pg.FreezeProcess(pid) // at once, before its session times out
	insertEventually(t, s, "meanwhile")
	thaw()
	_ = frozen.Rollback() // its session has timed out
	expect(t, s.Find(Query{}), parseAll(noon, "meanwhile")...)
}

func TestAnUnansweredCommitIsLookedUp(t *testing.T) {
	t.Parallel()
	pg := syslogtest.NewPostgres(t)
	s := mustOpen(t, pg.URL)
	// The trigger runs during the commit. It waits for the test's verdict, and ignores a cancellation, even one that
	// comes between two sleeps.
	pg.Query(`CREATE TABLE verdict (good boolean);
		CREATE FUNCTION wait() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			LOOP BEGIN
				WHILE NOT EXISTS (SELECT FROM verdict) LOOP
					BEGIN PERFORM pg_sleep(0.2); EXCEPTION WHEN query_canceled THEN END;
				END LOOP;
				EXIT;
			EXCEPTION WHEN query_canceled THEN END; END LOOP;
			ASSERT (SELECT good FROM verdict);
			RETURN NULL;
		END $$;
		CREATE CONSTRAINT TRIGGER wait AFTER INSERT ON records INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION wait()`)
	for _, verdict := range []string{"false", "true"} {
		pg.Query("DELETE FROM verdict")
		ctx, giveUp := context.WithCancel(t.Context())
		result := make(chan error)
		go func() { result <- s.Insert(ctx, parseAll(noon, verdict)) }()
		syslogtest.Eventually(t, "the commit is under way", func() bool {
			return pg.Query("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1"
		})
		giveUp()
		doubt, ok := errors.AsType[*Unconfirmed](<-result)
		if !ok {
			t.Fatal("the insert is not in doubt")
		}
		if _, err := s.Confirm(t.Context(), doubt); err == nil {
			t.Error("a running commit counts as decided")
		}
		pg.Query("INSERT INTO verdict VALUES (" + verdict + ")")
		syslogtest.Eventually(t, "the commit is decided", func() bool {
			stored, err := s.Confirm(t.Context(), doubt)
			if err == nil && stored != (verdict == "true") {
				t.Errorf("stored is %v", stored)
			}
			return err == nil
		})
	}
	expect(t, s.Find(Query{}), parseAll(noon, "true")...)
}

func TestPostgreSQLKeepsTheNewestRecordsThatFitWhoeverStoredThem(t *testing.T) {
	t.Parallel()
	const limit, rounds, batch = 2 << 20, 6, 5000
	url := syslogtest.NewPostgres(t).URL
	servers := []*Store{mustOpen(t, url), mustOpen(t, url)}
	for round := range rounds {
		s := servers[round%2]
		check(t, s.Insert(t.Context(), parseAll(noon, numbered(strings.Repeat("x", 100), 0, batch)...)))
		_, err := s.Trim(t.Context(), limit)
		check(t, err)
	}
	for range 20 { // a busy machine may need several to catch up
		_, err := servers[0].Trim(t.Context(), limit)
		check(t, err)
	}
	execute(t, "pgx", url, "VACUUM FULL records")
	var count, first, size int
	const left = "SELECT count(*), min(id), pg_total_relation_size('records') FROM records"
	check(t, servers[0].db.QueryRow(left).Scan(&count, &first, &size))
	if first+count-1 != rounds*batch || size < limit*3/4 || size > limit*5/4 {
		t.Errorf("%d records from %d on are left, which take %d bytes", count, first, size)
	}
}
