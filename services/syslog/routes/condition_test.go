package routes

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hsha-go/hsha/services/syslog/record"
)

func TestConditions(t *testing.T) {
	from := record.Origin{Peer: []byte("10.1.2.3"), Certified: [][]byte{[]byte("Web 07"), []byte("web07.example.com")}}
	for when, want := range map[string]bool{
		`host = "web0[0-9]"`:                       true,
		`host = "web0[!7]"`:                        false,
		`host = "web??"`:                           true,
		`host = "!web1"`:                           true,
		`host = "!web07"`:                          false,
		`host = ["web*", "!*7"]`:                   false,
		`host = ["web07", "!db*"]`:                 true,
		`app = "!postfix*"`:                        false,
		`severity = "!warning"`:                    true,
		`severity = ["debug", "!=info"]`:           false,
		`facility = ["!auth", "!authpriv"]`:        true,
		`facility = "!mail"`:                       false,
		`peer = ["192.0.2.1", "10.1.0.0/16"]`:      true,
		`peer = ["10.0.0.0/8", "!10.1.2.3"]`:       false,
		`peer = "::ffff:10.1.2.3"`:                 true,
		`peer = "localhost"`:                       false,
		`certificate = "*.example.com"`:            true,
		`certificate = "web?07"`:                   true,
		`certificate = "!*.example.com"`:           false,
		`certificate = "db*"`:                      false,
		`not-message = "^connect"`:                 false,
		"message = 'from'\nnot-message = 'nobody'": true,
	} {
		table := mustParse(t, "[[route]]\nto = 'screen'\n"+when)
		if got := table.Route([]byte("<22>1 - WEB07 postfix/smtpd - - - connect from a"), from) != 0; got != want {
			t.Errorf("%s gave %v", when, got)
		}
	}
}

func TestASenderWithoutACertificateHasNoName(t *testing.T) {
	for pattern, want := range map[string]string{"*": "", "!*": "screen"} {
		if got := sinksFor(mustParse(t, "[[route]]\nto = 'screen'\ncertificate = '"+pattern+"'"), "m"); got != want {
			t.Errorf("%s sends it to %q", pattern, got)
		}
	}
}

func TestAConditionThatCannotWorkIsRefusedWithItsLine(t *testing.T) {
	for when, want := range map[string]string{
		`host = "web[0-9"`:       "not closed",
		`host = "web[1-12]"`:     "not a range of numbers",
		`host = "web[9-0]"`:      "runs upwards",
		`host = "^web"`:          "regular expression",
		`host = 'web\d'`:         "regular expression",
		`host = "web[0-9]+"`:     "regular expression",
		`app = "cron|sshd"`:      "regular expression",
		`host = "web–1"`:         "U+2013 '–'",
		`host = "“web1”"`:        "U+201C",
		`peer = "10.1.*"`:        "10.1.0.0/16",
		`severity = "!debug"`:    "leaves no severity",
		`message = "!ok"`:        "not-message",
		`not-message = "("`:      "regexp",
		"host\u00a0= 'a'":        "U+00A0, a no-break space",
		"host =\u00a0'a'":        "U+00A0, a no-break space",
		"\u00a0host = 'a'":       "U+00A0, a no-break space",
		"host = 'a'\u00a0":       "U+00A0, a no-break space",
		"stop = true\u00a0":      "U+00A0, a no-break space",
		"host = ['é',\u00a0'b']": "U+00A0, a no-break space",
		"host = “a”":             "U+201C '“': type a straight quote",
		"host = \"a”":            "U+201D '”': type a straight quote",
		"host = 'a’\n":           "U+2019 '’': type a straight quote",
		"hôst = 'a'":             "U+00F4 'ô'",
		"host = 'caf\xe9'":       "UTF-8",
		"host\xa0= 'a'":          "UTF-8",
	} {
		_, err := parse("r.toml", []byte("[[route]]\r\nto = 'screen'\r\n"+when), 0)
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "r.toml:3: ") || !strings.Contains(got, want) {
			t.Errorf("%q gave %s, want %s", when, got, want)
		}
	}
}

func TestRoutesOnExactHostsKeepTheirPlaceInTheOrder(t *testing.T) {
	table := mustParse(t, `
		sink = {a = {file = "a"}, b = {file = "b"}, c = {file = "c"}, d = {file = "d"}}
		route = [
			{host = ["One", "two", "two"], to = "a"}, {app = "quiet", stop = true}, {host = "two", to = "b", stop = true},
			{host = ["three", "o*"], to = "c"}, {host = "one", severity = "err", to = "d"},
		]`)
	for message, want := range map[string]string{
		"<11>1 - oNE x - - -": "a c d", "<14>1 - one x - - -": "a c", "<11>1 - one quiet - - -": "a",
		"<11>1 - two x - - -": "a b", "<11>1 - three x - - -": "c", "<11>1 - four x - - -": "",
	} {
		if got := sinksFor(table, message); got != want {
			t.Errorf("%q goes to %q, want %q", message, got, want)
		}
	}
}

func TestTheExampleOfConditionsDoesWhatItSays(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/records.md")
	if err != nil {
		t.Fatal(err)
	}
	_, text, _ := strings.Cut(string(manual), "```toml\n")
	text, _, _ = strings.Cut(text, "```")
	table, from := mustParse(t, text+"[[route]]\nhost = 'db1'\nto = 'screen'"), record.Origin{Peer: []byte("10.1.0.1")}
	for host, want := range map[string]bool{"web01": true, "web07": false, "db1": false} {
		if got := table.Route([]byte("<13>1 - "+host+" a - - - m"), from) != 0; got != want {
			t.Errorf("%s gave %v", host, got)
		}
	}
}

func BenchmarkExactHosts(b *testing.B) {
	for _, routes := range []int{4, 1000} {
		b.Run(fmt.Sprint(routes), func(b *testing.B) {
			var text strings.Builder
			var messages [][]byte
			for i := range routes {
				fmt.Fprintf(&text, "[[route]]\nhost = 'web%04d'\nto = 'screen'\n", i)
				messages = append(messages, fmt.Appendf(nil, "<34>Oct 11 22:14:15 web%04d sshd[8710]: Accepted", i))
			}
			table, from := mustParse(b, text.String()), record.Origin{Received: time.Now()}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				table.Route(messages[i%routes], from)
			}
		})
	}
}
