package routes

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/sink"
)

const example = `# Routes are tried from the top.
[sink.all]
sqlite = "logs.db"
retain = "30d"

[sink.auth]
file = "auth.log"
format = "json"

[sink.printer]
command = ["lp", "-d", "office"]

[[route]]
app = "chatty"
severity = "=debug"
stop = true

[[route]]
facility = ["auth", "authpriv"]
to = "auth"

[[route]]
severity = "crit"
host = ["db-*", "gateway"]
message = 'disk \d+'
to = ["printer", "screen"]

[[route]]
to = "all"
`

func mustParse(t testing.TB, text string) *Table {
	t.Helper()
	table, err := parse("r.toml", []byte(text), time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func sinksFor(table *Table, message string) string {
	var names []string
	chosen := table.Route([]byte(message), record.Origin{Peer: []byte("gateway")})
	for i, s := range table.Sinks {
		if chosen>>i&1 != 0 {
			names = append(names, strings.ToLower(s.Name))
		}
	}
	return strings.Join(names, " ")
}

func TestARecordGoesToEveryMatchingRouteUpToAStop(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(example)
	if err != nil {
		t.Fatal(err)
	}
	for saved, text := range map[string]string{
		"plainly":          example,
		"by Notepad":       "\ufeff" + strings.ReplaceAll(example, "\n", "\r\n"),
		"by PowerShell":    utf16,
		"with padding":     strings.NewReplacer("\n", " \t\n\n  ", `"crit"`, `" crit "`, `"all"`, `"all "`).Replace(example),
		"in capitals":      strings.ReplaceAll(strings.ToUpper(example), `TRUE`, `true`),
		"without last end": strings.TrimSpace(example),
	} {
		table := mustParse(t, strings.ReplaceAll(text, `DISK \D`, `disk \d`))
		for message, want := range map[string]string{
			"<15>1 - h chatty - - - m":         "",
			"<14>1 - h chatty - - - m":         "all",
			"<86>1 - h sshd - - - m":           "auth all",
			"<33>1 - DB-2 a - - - lost disk 7": "auth printer screen all",
			"<10>disk 7":                       "printer screen all",
			"<11>1 - db-2 a - - - disk 7":      "all",
			"<10>1 - xdb-2 a - - - disk 7":     "all",
			"<10>1 - db-2 a - - - disk x":      "all",
		} {
			if got := sinksFor(table, message); got != want {
				t.Errorf("saved %s, %q goes to %q, want %q", saved, message, got, want)
			}
		}
	}
}

func TestSinksGetTheirSettings(t *testing.T) {
	table := mustParse(t, example+"[sink.pg]\npostgres = 'postgres://h/d'\n[[route]]\nto = 'pg'")
	for _, want := range []sink.Spec{
		{Kind: sink.Database, Target: "logs.db", Retain: 30 * 24 * time.Hour},
		{Kind: sink.Database, Target: "postgres://h/d", Retain: time.Hour},
		{Kind: sink.File, Target: "auth.log", Format: record.JSON},
		{Kind: sink.Command, Target: "lp", Args: []string{"-d", "office"}},
	} {
		if table.Index(want) < 0 {
			t.Errorf("no %+v in %+v", want, table.Sinks)
		}
	}
}

func TestSendAllIgnoresStopAndStoresOnce(t *testing.T) {
	table := mustParse(t, example)
	if err := table.SendAll(Database("./logs.db", 30*24*time.Hour)); err != nil {
		t.Fatal(err)
	}
	if got := sinksFor(table, "<15>1 - h chatty - - - m"); got != "all" {
		t.Errorf("goes to %q", got)
	}
}

var mistakes = []struct{ old, new, want string }{
	{`"crit"`, `"grave"`, `r.toml:23: unknown severity "grave"`},
	{`"crit"`, `crit`, `r.toml:23: `},
	{`"crit"`, `2`, ``},
	{`"authpriv"`, `"autpriv"`, `r.toml:19: unknown facility "autpriv"`},
	{`["auth", "authpriv"]`, `[]`, `r.toml:19: facility is an empty list`},
	{`["db-*", "gateway"]`, `"db-*, gateway"`, `r.toml:24: "db-*, gateway" is not one host`},
	{`\d+`, `(`, `r.toml:25: error parsing regexp`},
	{`"printer", `, `"plotter", `, `r.toml:26: unknown sink "plotter": want one of all, auth, printer, screen`},
	{`to = "all"`, ``, `r.toml:28: the route does nothing`},
	{`host =`, `hosts =`, `r.toml:24: unknown key "route.hosts"`},
	{`[sink.auth]`, `[sinks.auth]`, `r.toml:6: unknown key "sinks.auth"`},
	{`[sink.auth]`, `[sink.all]`, `r.toml:6: `},
	{`[sink.auth]`, `[sink.ALL]`, `r.toml:6: two sinks are named`},
	{`stop = true`, `stop = "yes"`, `r.toml:16: `},
	{`"json"`, `"xml"`, `r.toml:8: sink auth: unknown format "xml"`},
	{`format = "json"`, `retain = "1d"`, `r.toml:8: sink auth: only a database has retain`},
	{`format = "json"`, `sqlite = "a.db"`, `r.toml:8: sink auth: give file or sqlite, not both`},
	{`file = "auth.log"`, ``, `r.toml:6: sink auth: give one of`},
	{`file = "auth.log"`, `file = "logs.db"`, `r.toml:29: sinks auth and all have one destination`},
	{`"30d"`, `"a month"`, `r.toml:4: sink all: "a month" is not a length of time`},
	{`sqlite =`, `postgres =`, `r.toml:3: sink all: want a URL`},
	{`["lp", "-d", "office"]`, `"lp -d office"`, `r.toml:11: sink printer: there is no shell`},
	{example, ``, `r.toml:1: there is no [[route]]`},
	{example, "route = [\n{to = 'screen'},\n{to = 'paper'}]", `r.toml:3: unknown sink "paper"`},
}

func TestAMistakeIsReportedWithItsLine(t *testing.T) {
	for _, m := range mistakes {
		_, err := parse("r.toml", []byte(strings.Replace(example, m.old, m.new, 1)), 0)
		if got := fmt.Sprint(err); m.want == "" && err != nil || !strings.HasPrefix(got, m.want) {
			t.Errorf("%s for %s:\n got %s\nwant %s", m.new, m.old, got, m.want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	for _, m := range mistakes {
		f.Add(strings.Replace(example, m.old, m.new, 1))
	}
	located := regexp.MustCompile(`^r\.toml:[1-9]\d*: `)
	f.Fuzz(func(t *testing.T, text string) {
		table, err := parse("r.toml", []byte(text), 0)
		if err == nil {
			sinksFor(table, "<10>1 - db-2 a - - - disk 7")
		} else if !located.MatchString(err.Error()) {
			t.Errorf("no line in %q", err)
		}
	})
}

func BenchmarkRoute(b *testing.B) {
	table, message := mustParse(b, example), []byte("<34>Oct 11 22:14:15 db-1 sshd[8710]: Accepted publickey for deploy")
	from := record.Origin{Received: time.Now()}
	b.ReportAllocs()
	for b.Loop() {
		table.Route(message, from)
	}
}

func TestTheManualsExampleLoads(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/syslog.md")
	if err != nil {
		t.Fatal(err)
	}
	_, text, _ := strings.Cut(string(manual), "```toml\n")
	text, _, _ = strings.Cut(text, "```")
	got := sinksFor(mustParse(t, text), "<34>1 - db-1 smartd - - - disk 2 failed")
	if got != "logins terminals screen all" {
		t.Errorf("goes to %q", got)
	}
}
