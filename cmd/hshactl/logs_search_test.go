package main

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/store"
	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

func TestLogsFindsASenderInAnotherZoneAmongRecentRecords(t *testing.T) {
	west := time.Now().UTC().Add(-5 * time.Hour)
	if _, offset := time.Now().Zone(); offset == -5*3600 {
		west = west.Add(-time.Hour)
	}
	db := storeLogs(t, "<13>"+west.Format(time.Stamp)+" h a: west", "<13>"+west.Format(time.RFC3339)+" h a: late")
	got := hshactl(t, "", "logs", "-db", db, "-since", "15m", "-json")
	if strings.Count(got.stdout, "\n") != 1 || !strings.Contains(got.stdout, `"west","peer":"peer","doubtful_time":true`) {
		t.Error(got)
	}
}

func TestLogsShowsAndFindsARecordWithOnlyStructuredData(t *testing.T) {
	db := storeLogs(t, `<13>1 - h a - - [door@1 state="open"]`)
	if got := hshactl(t, "", "logs", "-db", db, "-text", "open"); !strings.Contains(got.stdout, `[door@1 state="open"]`) {
		t.Error(got)
	}
}

func TestLogsSelectsCountsAndCharts(t *testing.T) {
	local := func(clock string) string {
		moment, err := time.ParseInLocation(time.DateTime, "2026-05-05 "+clock, time.Local)
		syslogtest.Check(t, err)
		return moment.Format(time.RFC3339)
	}
	t.Setenv("HSHA_DB", storeLogs(t,
		"<11>1 "+local("10:00:10")+" web1 shop - - - Ärger", "<14>1 "+local("10:00:50")+" web2 - - - - sold7",
		"<14>1 "+local("10:20:00")+" web2 shop - - - sold8"))
	for args, want := range map[string]string{
		"-last 2":                   "sold7 sold8",
		"-last 1 -host web1":        "Ärger",
		"-last 0":                   "",
		"-i -text äRG":              "Ärger",
		`-i -match ^SOLD[1-7]`:      "sold7",
		"-host web[2-9] -app !shop": "sold7",
		"-peer 10.0.0.0/8":          "",
		"-severity !err":            "sold7 sold8",
	} {
		stdout, stderr, code := runLogsWith(t, args)
		var got []string
		for line := range strings.Lines(stdout) {
			got = append(got, strings.Fields(line)[4])
		}
		if strings.Join(got, " ") != want || code != 0 {
			t.Errorf("%s gave %q, %q and status %d, want %q", args, got, stderr, code, want)
		}
	}
	for args, want := range map[string]string{
		"-count host":                     "2  web2\n1  web1\n",
		"-count app,severity -last 2":     "1  -  info\n1  shop  info\n",
		"-count severity -json -text old": `{"count":2,"severity":"info"}` + "\n",
		"-chart -text absent":             "",
	} {
		if stdout, stderr, _ := runLogsWith(t, args); stdout != want || stderr != "" {
			t.Errorf("%s gave %q and %q, want %q", args, stdout, stderr, want)
		}
	}
	stdout, _, _ := runLogsWith(t, "-chart -since 2026-05-05T09:59 -until 2026-05-05T10:21")
	want := "2026-05-05 09:59  0\n2026-05-05 10:00  2  " + strings.Repeat("#", 58) + "\n"
	for minute := 1; minute < 20; minute++ {
		want += fmt.Sprintf("2026-05-05 10:%02d  0\n", minute)
	}
	if want += "2026-05-05 10:20  1  " + strings.Repeat("#", 29) + "\n"; stdout != want {
		t.Errorf("the chart is\n%swant\n%s", stdout, want)
	}
	for args, want := range map[string]string{
		"-last -1": "-last", "-count colour": "host, app", "-match (": "-match: ", "-host web[": "-host: ",
		"-peer web1": "-peer: ", "-follow -chart": "only one of",
	} {
		if _, stderr, code := runLogsWith(t, args); !strings.Contains(stderr, want) || code != 2 {
			t.Errorf("%s gave %q and status %d", args, stderr, code)
		}
	}
}

func TestTimesAreReadAsPeopleTypeThem(t *testing.T) {
	now := time.Date(2027, 3, 10, 10, 30, 0, 0, time.FixedZone("", 3600)) // a Wednesday
	for _, c := range []struct{ since, until, want string }{
		{"today", "now", "10 00:00 10 10:30"},
		{"Yesterday", "today", "09 00:00 10 00:00"},
		{"1w", "2 hours ago", "03 10:30 10 08:30"},
		{"9:00", "17:00", "10 09:00 10 17:00"},
		{"23:00", "01:00", "09 23:00 10 01:00"},
		{"yesterday 2pm", "3:30 PM", "09 14:00 09 15:30"},
		{"monday", "09:00", "08 00:00 10 09:00"},
		{"Thu 08:00", "2027/3/9", "04 08:00 09 00:00"},
		{"2027-03-01  14:30 UTC", "2027-03-02t08:00:00.5+0200", "01 15:30 02 07:00"},
	} {
		since, until, err := parsePeriod(c.since, c.until, now)
		got := since.In(now.Location()).Format("02 15:04 ") + until.In(now.Location()).Format("02 15:04")
		if got != c.want || err != nil {
			t.Errorf("%s to %s gave %s, %v", c.since, c.until, got, err)
		}
	}
	for _, text := range []string{"9", "25:00", "03/04/2027", "03/04/05", "today noonish"} {
		if moment, err := parseMoment(text, now); err == nil {
			t.Errorf("%s gave %s", text, moment)
		}
	}
}

// A transcript is the output of a command that is still running.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) await(t *testing.T, text string) (all string) {
	t.Helper()
	syslogtest.Eventually(t, "the output has "+text, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		all = s.text.String()
		return strings.Contains(all, text)
	})
	return all
}

func follow(t *testing.T, stdout, stderr io.Writer, args ...string) {
	ctx, cancel := context.WithCancel(t.Context())
	status := make(chan int)
	go func() { status <- run(ctx, append([]string{"logs", "-follow"}, args...), nil, stdout, stderr) }()
	t.Cleanup(func() {
		if cancel(); <-status != 0 {
			t.Error("the follower failed")
		}
	})
}

func addLogs(t *testing.T, location string, messages ...string) {
	t.Helper()
	logs, err := store.Open(t.Context(), location)
	syslogtest.Check(t, err)
	records := make([]record.Record, len(messages))
	for i, message := range messages {
		records[i].Parse([]byte(message), record.Origin{Received: time.Now(), Peer: []byte("peer")})
	}
	syslogtest.Check(t, logs.Insert(t.Context(), records))
	syslogtest.Check(t, logs.Close())
}

func TestFollowStartsAtTheTail(t *testing.T) {
	db := filepath.Join(t.TempDir(), "logs.db")
	addLogs(t, db, "one", "two")
	var stdout transcript
	follow(t, &stdout, io.Discard, "-db", db, "-last", "1")
	stdout.await(t, "two")
	addLogs(t, db, "three", "four")
	if got := stdout.await(t, "four"); strings.Count(got, "\n") != 3 || strings.Contains(got, "one") {
		t.Errorf("got %s", got)
	}
}

func TestFollowOutlastsARestartOfTheDatabase(t *testing.T) {
	cluster := syslogtest.NewPostgres(t)
	addLogs(t, cluster.URL, "before")
	var stdout, stderr transcript
	follow(t, &stdout, &stderr, "-db", cluster.URL)
	stdout.await(t, "before")
	cluster.Crash()
	stderr.await(t, "waiting for it")
	cluster.Start()
	addLogs(t, cluster.URL, "after")
	if got := stdout.await(t, "after"); strings.Count(got, "\n") != 2 {
		t.Errorf("got %s", got)
	}
	if got := stderr.await(t, "is back"); strings.Count(got, "\n") != 2 {
		t.Errorf("it said %s", got)
	}
}
