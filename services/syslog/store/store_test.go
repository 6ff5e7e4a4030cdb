package store

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

func TestMain(m *testing.M) {
	syslogtest.Overlap()
	goleak.VerifyTestMain(m)
}

var noon = time.Date(2026, 10, 12, 12, 0, 0, 0, time.UTC)

// samples are also what the stored databases in testdata hold.
var samples = []string{
	`<165>1 2026-10-11T10:00:00.000001Z web_1 shop 8710 ID47 [x@1 a="é"] paid 100% in full`,
	"<34>1 2026-10-11T12:00:00Z WEB21 sshd - - - '); DROP TABLE records; --",
	"<11>1 2026-10-11T11:00:00Z db1 postfix/smtpd - - - two\nlines",
	"<15>1 2026-10-11T13:00:00Z db1 shop - - - caf\xe9 \x00 Paid",
	`no header \ at all`,
	"<13>1 0001-01-01T00:00:00Z old - - - -",
}

func parseAll(received time.Time, messages ...string) []record.Record {
	records := make([]record.Record, len(messages))
	for i, message := range messages {
		records[i].Parse([]byte(message), record.Origin{Received: received, Peer: []byte("192.0.2.7")})
	}
	return records
}

var check, numbered = syslogtest.Check, syslogtest.Numbered

func mustOpen(t testing.TB, location string) *Store {
	t.Helper()
	s, err := Open(t.Context(), location)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func asJSON(records ...record.Record) (lines []string) {
	formatter := record.Formatter{Format: record.JSON}
	for i := range records {
		lines = append(lines, string(formatter.Append(nil, &records[i])))
	}
	return lines
}

func expect(t *testing.T, cursor *Cursor, want ...record.Record) {
	t.Helper()
	var got []string
	check(t, cursor.Read(t.Context(), func(r *record.Record) error {
		got = append(got, asJSON(*r)...)
		return nil
	}))
	if !slices.Equal(got, asJSON(want...)) {
		t.Errorf("%+v gave %d records, want %d:\n%.2000s", cursor.query, len(got), len(want), strings.Join(got, ""))
	}
}

func TestBothDatabases(t *testing.T) {
	t.Parallel()
	for name, places := range map[string]func(*testing.T) func(*testing.T) string{
		"sqlite": func(*testing.T) func(*testing.T) string {
			name := "odd ?#% name.db"
			if runtime.GOOS == "windows" {
				name = "odd #% name.db"
			}
			return func(t *testing.T) string { return filepath.Join(t.TempDir(), name) }
		},
		"postgres": func(t *testing.T) func(*testing.T) string {
			url := syslogtest.NewPostgres(t).URL
			return func(t *testing.T) string {
				execute(t, "pgx", url, "DROP TABLE IF EXISTS records, records_schema")
				return url
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			empty := places(t)
			for behaviour, test := range map[string]func(*testing.T, string){
				"filters": testFilters, "pages": testPages, "pruning": testPruning, "sharing": testSharing,
				"released versions": testReleasedVersions, "a newer version": testNewerVersion,
			} {
				t.Run(behaviour, func(t *testing.T) { test(t, empty(t)) })
			}
		})
	}
}

func execute(t *testing.T, driver, source, script string) {
	t.Helper()
	db, err := sql.Open(driver, source)
	check(t, err)
	_, err = db.ExecContext(t.Context(), script)
	check(t, err)
	check(t, db.Close())
}

func testFilters(t *testing.T, location string) {
	records := parseAll(noon, samples...)
	records[3].Flags |= record.Truncated
	check(t, mustOpen(t, location).Insert(t.Context(), records))
	reader, err := OpenReadOnly(t.Context(), location)
	check(t, err)
	defer func() { check(t, reader.Close()) }()
	for _, c := range []struct {
		query Query
		want  []int
	}{
		{Query{}, []int{0, 1, 2, 3, 4, 5}},
		{Query{Since: records[2].Time, Until: records[3].Time}, []int{1, 2}},
		{Query{Since: noon.Add(time.Second)}, nil},
		{Query{Severities: 0b1111}, []int{1, 2}},
		{Query{Facilities: 1 << 20}, []int{0}},
		{Query{Hosts: []string{"web*"}}, []int{0, 1}},
		{Query{Hosts: []string{"web_1", "%", `\`}}, []int{0}},
		{Query{Hosts: []string{"db1"}, Apps: []string{"POSTFIX/*"}}, []int{2}},
		{Query{Text: "paid"}, []int{0}},
		{Query{Text: "Paid"}, []int{3}},
		{Query{Text: "caf\xe9"}, []int{3}},
		{Query{Text: "%"}, []int{0}},
		{Query{Text: `\`}, []int{4}},
		{Query{Text: "'); DROP"}, []int{1}},
	} {
		var want []record.Record
		for _, i := range c.want {
			want = append(want, records[i])
		}
		expect(t, reader.Find(c.query), want...)
	}
}

func testPages(t *testing.T, location string) {
	s := mustOpen(t, location)
	cursor := s.Find(Query{Since: noon})
	expect(t, cursor)
	for _, messages := range [][]string{numbered("n", 0, pageIDs+100), numbered(strings.Repeat("x", 1<<20), 0, 6)} {
		records := parseAll(noon, messages...)
		check(t, s.Insert(t.Context(), records))
		expect(t, cursor, records...)
		expect(t, cursor)
	}
}

func testPruning(t *testing.T, location string) {
	s := mustOpen(t, location)
	future, old := parseAll(noon.Add(time.Hour), "future"), parseAll(noon.Add(-time.Hour), "old")
	fresh := parseAll(noon, samples[0])
	check(t, s.Insert(t.Context(), slices.Concat(future, old, fresh)))
	deleted, err := s.Prune(t.Context(), noon, time.Minute)
	if deleted != 1 || err != nil {
		t.Fatalf("deleted %d, %v", deleted, err)
	}
	follower := s.Find(Query{})
	expect(t, follower, future[0], fresh[0])

	_, err = s.Prune(t.Context(), noon.Add(24*time.Hour), time.Minute)
	check(t, err)
	expect(t, s.Find(Query{}))
	check(t, s.Insert(t.Context(), fresh))
	expect(t, follower, fresh...)
}

// testSharing has several servers start on one new database and write at once, while a follower must miss nothing.
func testSharing(t *testing.T, location string) {
	const servers, batches, each = 3, 20, 50
	var writers sync.WaitGroup
	defer writers.Wait()
	for server := range servers {
		writers.Go(func() {
			s, err := Open(t.Context(), location)
			if err != nil {
				t.Error(err)
				return
			}
			defer func() { _ = s.Close() }()
			for batch := range batches {
				messages := numbered(fmt.Sprint(server, " "), batch*each, (batch+1)*each)
				if err := s.Insert(t.Context(), parseAll(noon, messages...)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	follower, next, total := mustOpen(t, location).Find(Query{}), [servers]int{}, 0
	syslogtest.Eventually(t, "the follower has every record", func() bool {
		check(t, follower.Read(t.Context(), func(r *record.Record) error {
			server := r.Message[0] - '0'
			if want := fmt.Sprint(server, " ", next[server]); string(r.Message) != want {
				return fmt.Errorf("got %q, want %q", r.Message, want)
			}
			next[server]++
			total++
			return nil
		}))
		return total == servers*batches*each || t.Failed()
	})
}

func testReleasedVersions(t *testing.T, location string) {
	for version := 1; version <= len(sqlite{}.migrations()); version++ {
		if IsPostgres(location) {
			dump, err := os.ReadFile(fmt.Sprintf("testdata/version%d.sql", version))
			check(t, err)
			execute(t, "pgx", location, "DROP TABLE IF EXISTS records, records_schema;"+string(dump))
		} else {
			file, err := os.ReadFile(fmt.Sprintf("testdata/version%d.db", version))
			check(t, err)
			location = filepath.Join(t.TempDir(), "logs.db")
			check(t, os.WriteFile(location, file, 0o600))
		}
		s, added := mustOpen(t, location), parseAll(noon, "added")
		check(t, s.Insert(t.Context(), added))
		expect(t, s.Find(Query{}), append(parseAll(noon, samples...), added...)...)
	}
}

func testNewerVersion(t *testing.T, location string) {
	raise := "PRAGMA user_version = 99"
	if IsPostgres(location) {
		raise = "UPDATE records_schema SET version = 99"
	}
	_, err := mustOpen(t, location).db.ExecContext(t.Context(), raise)
	check(t, err)
	if _, err := Open(t.Context(), location); !strings.Contains(fmt.Sprint(err), "version 99") {
		t.Errorf("got %v", err)
	}
}

func TestOtherFilesAreRefusedAndLeftAlone(t *testing.T) {
	syslogtest.NeedUnix(t)
	dir := t.TempDir()
	execute(t, "sqlite", filepath.Join(dir, "other.db"), "CREATE TABLE recipes (name); PRAGMA user_version = 1")
	check(t, os.WriteFile(filepath.Join(dir, "notes.txt"), []byte(strings.Repeat("notes\n", 100)), 0o600))
	for name, want := range map[string]string{
		"other.db": "another program's", "notes.txt": "not a database", "no/dir.db": "no such file", ".": "is a directory",
	} {
		path := filepath.Join(dir, name)
		before, _ := os.ReadFile(path)
		if _, err := Open(t.Context(), path); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v, want %q", name, err, want)
		}
		if after, _ := os.ReadFile(path); !slices.Equal(before, after) {
			t.Errorf("%s was changed", name)
		}
	}
	_, err := OpenReadOnly(t.Context(), filepath.Join(dir, "typo.db"))
	if !strings.Contains(fmt.Sprint(err), "no such file") {
		t.Errorf("reading a missing file gave %v", err)
	}
}

func TestANameThatAnotherProgramWroteCannotDriveATerminal(t *testing.T) {
	s, records := mustOpen(t, filepath.Join(t.TempDir(), "logs.db")), parseAll(noon, "m")
	check(t, s.Insert(t.Context(), records))
	_, err := s.db.ExecContext(t.Context(), "UPDATE records SET host = char(27) || 'c'")
	check(t, err)
	records[0].Host = []byte(`\x1bc`)
	expect(t, s.Find(Query{}), records...)
}

func TestAStoppedServersDatabaseIsReadWithoutWritingAndCopiedAsOneFile(t *testing.T) {
	disk, records := syslogtest.NewDisk(t), parseAll(noon, samples...)
	path, duplicate := filepath.Join(disk.Dir, "logs.db"), filepath.Join(t.TempDir(), "copy.db")
	writer := mustOpen(t, path)
	check(t, writer.Insert(t.Context(), records))
	check(t, writer.Close())
	disk.Protect()
	file, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(duplicate, file, 0o600))
	for _, location := range []string{path, duplicate} {
		reader, err := OpenReadOnly(t.Context(), location)
		check(t, err)
		expect(t, reader.Find(Query{}), records...)
		check(t, reader.Close())
	}
}

func TestErrorsHideThePassword(t *testing.T) {
	nowhere := "postgres://hsha:secret@/logs?host=" + t.TempDir()
	for _, url := range []string{nowhere, nowhere + "&sslmode=wrong"} {
		if _, err := Open(t.Context(), url); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v", err)
		}
	}
}

func BenchmarkSQLiteInsert(b *testing.B) {
	s := mustOpen(b, filepath.Join(b.TempDir(), "logs.db"))
	const message = "<38>Oct 11 22:14:15 web1 sshd[8710]: Accepted publickey for deploy, port "
	records := parseAll(noon, numbered(message, 0, 4096)...)
	for b.Loop() {
		check(b, s.Insert(b.Context(), records))
	}
	b.ReportMetric(float64(b.N*len(records))/b.Elapsed().Seconds(), "records/s")
}
