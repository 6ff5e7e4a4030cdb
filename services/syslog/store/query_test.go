package store

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

func TestSearches(t *testing.T) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) {
		file, err := os.ReadFile("testdata/version1.db")
		check(t, err)
		location := filepath.Join(t.TempDir(), "logs.db")
		check(t, os.WriteFile(location, file, 0o600))
		testSearches(t, "sqlite", location)
	})
	t.Run("postgres", func(t *testing.T) {
		dump, err := os.ReadFile("testdata/version1.sql")
		check(t, err)
		location := syslogtest.NewPostgres(t).URL
		execute(t, "pgx", location, string(dump))
		testSearches(t, "pgx", location)
	})
}

func TestAReaderNeedsNoRightToTheListOfNames(t *testing.T) {
	location := syslogtest.NewPostgres(t).URL
	records := parseAll(noon, append([]string{"<13>1 - rare a - - - m"}, numbered("n", 0, spanIDs)...)...)
	check(t, mustOpen(t, location).Insert(t.Context(), records))
	execute(t, "pgx", location, "CREATE ROLE reader LOGIN; GRANT SELECT ON records, records_schema TO reader")
	reader, err := OpenReadOnly(t.Context(), strings.Replace(location, "hsha@", "reader@", 1))
	check(t, err)
	defer func() { check(t, reader.Close()) }()
	expectTail(t, reader, Query{Hosts: []string{"rare"}}, 5, records[0])
}

func TestARecordThatIsCommittedLateIsFoundByItsHost(t *testing.T) {
	location := syslogtest.NewPostgres(t).URL
	s, records := mustOpen(t, location), parseAll(noon, numbered("n", 0, spanIDs)...)
	check(t, s.Insert(t.Context(), records))
	expectSpans(t, s.db, 1)
	// To the list of names, a changed host is the same as a row that was not visible yet.
	execute(t, "pgx", location, "UPDATE records SET host = 'late' WHERE id = 1")
	if stored, err := s.Confirm(t.Context(), &Unconfirmed{lastID: 1, lastReceived: noon}); !stored || err != nil {
		t.Fatalf("got %v, %v", stored, err)
	}
	records[0].Host = []byte("late")
	expect(t, s.Find(Query{Hosts: []string{"late"}}), records[0])
}

// testSearches starts from a database that has no search indexes, as the first release made it.
func testSearches(t *testing.T, driver, location string) {
	// An old server fills the first span, with ids 7 to 32,768.
	execute(t, driver, location, `WITH RECURSIVE n(i) AS (SELECT 7 UNION ALL SELECT i + 1 FROM n WHERE i < 32768)
		INSERT INTO records (time, received, facility, severity, flags, peer, host, app, pid, msgid, data, message)
		SELECT time, received, 1, 5, 0, peer, 'filler', '', '', '', '', '' FROM n, records WHERE id = 1`)
	reader, err := OpenReadOnly(t.Context(), location)
	check(t, err)
	defer func() { check(t, reader.Close()) }()
	old := parseAll(noon, samples...)
	expectTail(t, reader, Query{Hosts: []string{"db1"}}, 5, old[2], old[3])
	expect(t, reader.Find(Query{Since: noon}), old[4])
	if reader.hasIndexes(t.Context()) {
		t.Error("a reader changed the database")
	}

	s := mustOpen(t, location)
	expectSpans(t, s.db, 1)
	expectTail(t, reader, Query{Hosts: []string{"db1"}}, 5, old[2], old[3])
	testTexts(t, s)
	testNames(t, s, reader)

	_, err = s.Prune(t.Context(), noon.Add(time.Hour), time.Minute)
	check(t, err)
	check(t, s.Insert(t.Context(), parseAll(noon, numbered("n", 0, pageIDs)...)))
	expectSpans(t, s.db, 0)
}

func expectSpans(t *testing.T, db *sql.DB, want int) {
	t.Helper()
	var got int
	if check(t, db.QueryRowContext(t.Context(), "SELECT count(*) FROM records_names").Scan(&got)); got != want {
		t.Errorf("%d spans are listed, want %d", got, want)
	}
}

func expectTail(t *testing.T, s *Store, query Query, count int, want ...record.Record) {
	t.Helper()
	cursor := s.Find(query)
	check(t, cursor.Tail(t.Context(), count))
	expect(t, cursor, want...)
	expect(t, cursor)
}

func testTexts(t *testing.T, s *Store) {
	records := parseAll(noon,
		"<13>Oct 12 07:00:00 t sshd[7]: Failed for ÖZ 50%",
		`<13>1 2026-10-12T07:00:00Z t a - - [x@1 k="v_1"]`,
		"<13>1 2026-10-12T07:00:00Z t a - - - failed for öz\xff")
	records[2].Peer = []byte("2001:db8::1")
	check(t, s.Insert(t.Context(), records))
	peers := func(words ...string) record.Peers {
		parsed, err := record.ParsePeers(words)
		check(t, err)
		return parsed
	}
	for _, c := range []struct {
		query Query
		want  []int
	}{
		{Query{Since: noon.Add(-time.Minute)}, []int{0}},
		{Query{Since: records[0].Time, Until: noon.Add(-time.Minute)}, []int{0, 1, 2}},
		{Query{Text: "sshd[7]: Failed"}, []int{0}},
		{Query{Text: "cron[7]: Failed"}, nil},
		{Query{Text: "sshd"}, nil},
		{Query{Text: `k="v_1"`}, []int{1}},
		{Query{Text: "FOR Öz", IgnoreCase: true}, []int{0, 2}},
		{Query{Text: "z 50%", IgnoreCase: true}, []int{0}},
		{Query{Text: "f_r", IgnoreCase: true}, nil},
		{Query{Pattern: regexp.MustCompile(`(?i)^failed FOR ö`)}, []int{0, 2}},
		{Query{Pattern: regexp.MustCompile(`Failed|v_\d`)}, []int{0, 1}},
		{Query{Pattern: regexp.MustCompile(`(nothing)?öz.$`)}, []int{2}},
		{Query{Peers: peers("2001:DB8:0::1")}, []int{2}},
		{Query{Peers: peers("192.0.2.0/24")}, []int{0, 1}},
		{Query{Apps: []string{"!s[r-t]hd"}}, []int{1, 2}},
	} {
		var want []record.Record
		for _, i := range c.want {
			want = append(want, records[i])
		}
		c.query.Hosts = []string{"t"}
		expect(t, s.Find(c.query), want...)
	}
}

func testNames(t *testing.T, s, reader *Store) {
	long := strings.Repeat("h", 3000)
	var messages []string
	for i := range 2*spanIDs + 1000 {
		messages = append(messages, fmt.Sprintf("<13>1 - web%d app%d - - - %d", i%7, i%2, i))
	}
	// The first record gets the id 32,772, so these lie on both sides of a block's end and of a span's.
	var rare []int
	for _, id := range []int{spanIDs + blockIDs - 1, spanIDs + blockIDs, 2*spanIDs - 1, 2 * spanIDs, 3*spanIDs + 5} {
		rare = append(rare, id-spanIDs-4)
		messages[id-spanIDs-4] = fmt.Sprintf("<13>1 - Rare app0 - - - %d", id)
	}
	messages[9000] = "<13>1 - " + long + " lone - - - m"
	records := parseAll(noon, messages...)
	for batch := range slices.Chunk(records, 5000) {
		check(t, s.Insert(t.Context(), batch))
	}
	check(t, s.Insert(t.Context(), parseAll(noon, numbered("n", 0, pageIDs)...)))
	expectSpans(t, s.db, 3)

	var want []record.Record
	for _, i := range rare {
		want = append(want, records[i])
	}
	query := Query{Hosts: []string{"rare"}}
	expect(t, reader.Find(query), want...)
	expectTail(t, reader, query, 4, want[1:]...)
	expectTail(t, reader, query, 0)
	expect(t, reader.Find(Query{Hosts: []string{"!web*", "!filler"}, Apps: []string{"app?"}}), want...)
	expect(t, reader.Find(Query{Hosts: []string{long}}), records[9000])
	expect(t, reader.Find(Query{Apps: []string{"lone"}}), records[9000])
	expectTail(t, reader, Query{Apps: []string{"app*"}, Hosts: []string{"!rare"}}, 900, records[len(records)-900:]...)

	filter, read := reader.Find(query).filter, int64(0)
	for ids := range reader.candidates(t.Context(), &filter, idRange{1, 3*spanIDs - 1}, false) {
		read += ids.last - ids.first + 1
	}
	if read != 5*blockIDs { // theirs, and that of the name that is too long to list
		t.Errorf("a search for four records reads %d", read)
	}
}
