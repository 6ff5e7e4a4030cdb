package record

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/leodido/go-syslog/v4/rfc5424"
	"pgregory.net/rapid"
)

var arrival = Origin{Received: time.Date(2026, 10, 12, 8, 0, 0, 0, time.UTC), Peer: []byte("192.0.2.7")}

const (
	modern = `<165>1 2026-10-11T22:14:15.003Z web1 shop 8710 ID47 [x@1 a="1"] paid for order 1234 in 17 ms`
	legacy = `<38>Oct 12 07:59:15 web1 sshd[8710]: Accepted publickey for deploy from 192.0.2.9 port 51234`
)

func parse(message string) *Record {
	var r Record
	r.Parse([]byte(message), arrival)
	return &r
}

// describe leaves out a time or host that only repeats the arrival.
func describe(r *Record) string {
	stamp, host := r.Time.UTC().Format(time.RFC3339Nano), string(r.Host)
	if r.Time.Equal(r.Received) {
		stamp = "now"
	}
	if bytes.Equal(r.Host, r.Peer) {
		host = "peer"
	}
	text := fmt.Sprintf("%s.%s|%s|%s|%s|%s|%s|%s|%s",
		r.Facility, r.Severity, stamp, host, r.App, r.PID, r.MsgID, r.Data, r.Message)
	for bit, name := range []string{"unparsed", "truncated", "guessed", "doubtful"} {
		if r.Flags>>bit&1 != 0 {
			text += "|" + name
		}
	}
	return text
}

var parseCases = []struct{ name, message, want string }{
	{
		"5424", modern,
		`local4.notice|2026-10-11T22:14:15.003Z|web1|shop|8710|ID47|[x@1 a="1"]|paid for order 1234 in 17 ms`,
	},
	{"5424 with a zone", "<0>1 2026-10-11T22:14:15+05:30 h a - - - m", "kern.emerg|2026-10-11T16:44:15Z|h|a||||m"},
	{"5424 with nothing", "<191>1 - - - - - -", "local7.debug|now|peer|||||"},
	{"5424 with a byte-order mark", "<13>1 - h a - - - \ufeffgrüß", "user.notice|now|h|a||||grüß"},
	{"5424 keeps spaces and newlines", "<13>1 - h a - - -  a\nb ", "user.notice|now|h|a|||| a\nb "},
	{
		"5424 with escapes in its data", `<13>1 - h a - - [a b="\"]\\" c="\]"][d] [e]`,
		`user.notice|now|h|a|||[a b="\"]\\" c="\]"][d]|[e]`,
	},
	{"5424 with unclosed data", `<13>1 - h a - - [a b="c] m`, `user.notice|now|h|a||||[a b="c] m|unparsed`},
	{
		"5424 with data that is not text", "<13>1 - h a - - [a b=\"\xff\"] m",
		"user.notice|now|h|a||||[a b=\"\xff\"] m|unparsed",
	},
	{"5424 without data", "<13>1 - h a - - -5 degrees", "user.notice|now|h|a||||-5 degrees|unparsed"},
	{"5424 with a bad stamp", "<11>1 noon h a - - - m", "user.err|now|peer|||||1 noon h a - - - m|unparsed"},
	{"the end of time", "<13>9999-12-31T23:00:00Z m", "user.notice|now|peer|||||9999-12-31T23:00:00Z m|unparsed"},
	{
		"3164", legacy,
		"auth.info|2026-10-12T07:59:15Z|web1|sshd|8710|||Accepted publickey for deploy from 192.0.2.9 port 51234",
	},
	{"3164 with a padded day", "<13>Oct  1 02:03:04 h a: m", "user.notice|2026-10-01T02:03:04Z|h|a||||m"},
	{"3164 with a zero in the day", "<13>Oct 01 02:03:04 h a: m", "user.notice|2026-10-01T02:03:04Z|h|a||||m"},
	{
		"3164 with a year and a fraction", "<13>Oct 1 2019 02:03:04.25 h a: m",
		"user.notice|2019-10-01T02:03:04.25Z|h|a||||m",
	},
	{"3164 with an RFC 3339 stamp", "<13>2026-10-01T02:03:04Z h a[1]: m", "user.notice|2026-10-01T02:03:04Z|h|a|1|||m"},
	{"3164 without a host", "<13>Oct 11 02:03:04 cron[7]: a: b", "user.notice|2026-10-11T02:03:04Z|peer|cron|7|||a: b"},
	{"3164 from IPv6", "<13>Oct 11 02:03:04 fe80::1 a/b: m", "user.notice|2026-10-11T02:03:04Z|fe80::1|a/b||||m"},
	{"3164 without a tag", "<13>Oct 11 02:03:04 h1 See http://x", "user.notice|2026-10-11T02:03:04Z|h1|||||See http://x"},
	{"rsyslog's forward of a record without a process", "<13>2027-01-02T07:07:40.273016+00:00 web1 shop n0",
		"user.notice|2027-01-02T07:07:40.273016Z|web1|shop||||shop n0|guessed"},
	{
		"3164 with a bare tag", "<13>Oct 11 02:03:04 h1 shop sold 1",
		"user.notice|2026-10-11T02:03:04Z|h1|shop||||shop sold 1|guessed",
	},
	{"3164 with no space", "<13>Oct 11 02:03:04 h1 su:in", "user.notice|2026-10-11T02:03:04Z|h1|su||||su:in|guessed"},
	{"3164 with a URL", "<13>Oct 11 02:03:04 h1 http://x", "user.notice|2026-10-11T02:03:04Z|h1|||||http://x"},
	{"3164 with one word", "<13>Oct 11 02:03:04 reboot", "user.notice|2026-10-11T02:03:04Z|peer|||||reboot|unparsed"},
	{"3164 without a colon", "<13>Oct 11 02:03:04 h a[1] m", "user.notice|2026-10-11T02:03:04Z|h|a|1|||m"},
	{"3164 with a byte-order mark", "<13>Oct 11 02:03:04 h a: \ufeffm", "user.notice|2026-10-11T02:03:04Z|h|a||||m"},
	{"3164 without a priority", "Oct 11 02:03:04 h a: m", "user.notice|2026-10-11T02:03:04Z|h|a||||m"},
	{
		"3164 with a day that does not exist", "<13>Apr 31 02:03:04 h m",
		"user.notice|now|peer|||||Apr 31 02:03:04 h m|unparsed",
	},
	{"a tag alone", "<14>worker[3]: done", "user.info|now|peer|worker|3|||done"},
	{"a priority alone", "<12>disk is full", "user.warning|now|peer|||||disk is full|unparsed"},
	{"a message counter", "<189>237: link up", "local7.notice|now|peer|||||237: link up|unparsed"},
	{"a mark before all", "\ufeff<13>1 - h a - - - m", "user.notice|now|h|a||||m"},
	{"invalid UTF-8", "<13>1 - h a - - - caf\xe9", "user.notice|now|h|a||||caf\xe9"},
	{"too high a priority", "<192>a: m", "user.notice|now|peer|||||<192>a: m|unparsed"},
	{"prose with a colon", "note: this", "user.notice|now|peer|||||note: this|unparsed"},
	{
		"prose after a time", "2026-10-01T02:03:04Z it broke",
		"user.notice|now|peer|||||2026-10-01T02:03:04Z it broke|unparsed",
	},
}

func TestEveryMessageYieldsARecord(t *testing.T) {
	for _, c := range parseCases {
		if got := describe(parse(c.message)); got != c.want {
			t.Errorf("%s:\n got %q\nwant %q", c.name, got, c.want)
		}
	}
}

func TestAStampWithoutAYearGetsTheNearest(t *testing.T) {
	zone := time.FixedZone("east", 9*3600)
	for _, c := range []struct{ stamp, received, want string }{
		{"Dec 31 23:59:58", "2027-01-01 00:00:01", "2026-12-31 23:59:58"},
		{"Jan  1 00:00:02", "2026-12-31 23:59:59", "2027-01-01 00:00:02"},
		{"Jul  2 00:00:00", "2027-01-01 00:00:00", "2027-07-02 00:00:00"},
		{"Jul  4 00:00:00", "2027-01-01 00:00:00", "2026-07-04 00:00:00"},
		{"Feb 29 12:00:00", "2029-01-01 00:00:00", "2028-02-29 12:00:00"},
		{"Feb 29 12:00:00", "2026-01-01 00:00:00", "2024-02-29 12:00:00"},
	} {
		received, err := time.ParseInLocation(time.DateTime, c.received, zone)
		if err != nil {
			t.Fatal(err)
		}
		var r Record
		r.Parse([]byte("<13>"+c.stamp+" h a: m"), Origin{Received: received})
		if got := r.Time.In(zone).Format(time.DateTime); got != c.want {
			t.Errorf("%s received at %s is %s, want %s", c.stamp, c.received, got, c.want)
		}
	}
}

func TestRFC5424AgreesWithAnotherImplementation(t *testing.T) {
	name, escaper := rapid.StringMatching(`[!-~]{2,20}`), strings.NewReplacer(`"`, `\"`, `\`, `\\`, `]`, `\]`)
	rapid.Check(t, func(t *rapid.T) {
		stamp := time.UnixMicro(rapid.Int64Range(0, 1<<52).Draw(t, "time")).UTC()
		value := escaper.Replace(rapid.StringMatching(`[ "\\\]\[aé]*`).Draw(t, "value"))
		message := fmt.Sprintf(`<%d>1 %s %s %s %s %s [id key="%s"] %s`, rapid.IntRange(0, 191).Draw(t, "priority"),
			stamp.Format(time.RFC3339Nano), name.Draw(t, "host"), name.Draw(t, "app"), name.Draw(t, "pid"),
			name.Draw(t, "msgid"), value, rapid.StringMatching(`[ -~é]+`).Draw(t, "text"))
		parsed, err := rfc5424.NewParser().Parse([]byte(message))
		if err != nil {
			t.Fatal(err)
		}
		theirs, ours := parsed.(*rfc5424.SyslogMessage), parse(message)
		want := fmt.Sprintln(*theirs.Facility, *theirs.Severity, theirs.Timestamp.UnixMicro(), *theirs.Hostname,
			*theirs.Appname, *theirs.ProcID, *theirs.MsgID, *theirs.Message, 0)
		got := fmt.Sprintf("%d %d %d %s %s %s %s %s %d\n", ours.Facility, ours.Severity, ours.Time.UnixMicro(), ours.Host,
			ours.App, ours.PID, ours.MsgID, ours.Message, ours.Flags)
		if got != want {
			t.Fatalf("%q:\n got %swant %s", message, got, want)
		}
	})
}

func TestParsingAndFormattingDoNotAllocate(t *testing.T) {
	for _, format := range []Format{Text, JSON} {
		formatter, line := Formatter{Format: format}, make([]byte, 0, 1024)
		for _, message := range [][]byte{[]byte(modern), []byte(legacy), []byte("2026 was a year like any other")} {
			var r Record
			if n := testing.AllocsPerRun(100, func() {
				r.Parse(message, arrival)
				formatter.Append(line, &r)
			}); n != 0 {
				t.Errorf("%v allocations for %q", n, message)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range parseCases {
		f.Add(c.message)
	}
	for _, c := range deviceCases {
		f.Add("<13>" + c.message)
	}
	f.Fuzz(func(t *testing.T, message string) {
		r := parse(message)
		if !strings.HasSuffix(message, string(r.Message)) {
			t.Errorf("the text %q is not the end of the message", r.Message)
		}
		for _, field := range [][]byte{r.Host, r.App, r.PID, r.MsgID} {
			if printableLength(field) != len(field) {
				t.Errorf("the field %q is not printable", field)
			}
		}
		if !IsText(r.Data) || r.Facility > 23 || r.Severity > Debug {
			t.Errorf("out of range: %s", describe(r))
		}
		checkLines(t, r)
	})
}

func BenchmarkParse(b *testing.B) {
	for name, message := range map[string][]byte{"5424": []byte(modern), "3164": []byte(legacy)} {
		b.Run(name, func(b *testing.B) {
			var r Record
			for b.Loop() {
				r.Parse(message, arrival)
			}
		})
	}
}
