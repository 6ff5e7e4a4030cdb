package record

import (
	"strings"
	"testing"
	"time"
)

// at is a minute before the arrival.
const at = "2026-10-12T07:59:00Z|"

// Each is sent after "<13>", and wants "time|host|app|pid|msgid|data|text|flags".
var deviceCases = []struct{ name, message, want string }{
	{"CEF", "Oct 12 07:59:00 wall CEF:1|V|P|1|9|bad thing: x|3|", at + "wall|CEF||||CEF:1|V|P|1|9|bad thing: x|3|"},
	{"CEF with no host", "Oct 12 07:59:00 CEF:0|Big Co|P|", at + "peer|CEF||||CEF:0|Big Co|P|"},
	{"LEEF with no header", "LEEF:2.0|V|P|1|x: y", "now|peer|LEEF||||LEEF:2.0|V|P|1|x: y"},
	{"JSON", `Oct 12 07:59:00 api {"a": [1]}`, at + `api|||||{"a": [1]}`},
	{"JSON with no host", `Oct 12 07:59:00 {"a":[1]} x`, at + `peer|||||{"a":[1]} x|unparsed`},
	{"JSON alone", `{"msg": "hi"}`, `now|peer|||||{"msg": "hi"}|unparsed`},
	{"pairs", "Oct 12 07:59:00 fw2 mac=aa:bb: up", at + "fw2|||||mac=aa:bb: up"},
	{"FortiGate", `date=2026-10-12 time=07:59:00 a="b"`, `now|peer|||||date=2026-10-12 time=07:59:00 a="b"|unparsed`},
	{"Palo Alto", "Oct 12 07:59:00 PA-220 1,2026/10/12 07:59:00,7", at + "PA-220|||||1,2026/10/12 07:59:00,7"},

	{"a late year", "Mar  3 01:02:03 2019 h a: m", "2019-03-03T01:02:03Z|h|a||||m"},
	{"a number that is no year", "Oct 12 07:59:00 2000 frames lost", at + "2000|frames||||2000 frames lost|guessed"},
	{"date(1)", "Mon Oct 12 09:59:00 CEST 2026 h a: m", at + "h|a||||m"},
	{"capitals", "OCT 12 07:59:00 h A[1]: m", at + "h|A|1|||m"},
	{"small letters and padding", "  oct 12  07:59:00  h  a:  m", at + "h|a|||| m"},
	{"an offset with no colon", "1 2026-10-12T02:29:00-0530 h a - - - m", at + "h|a||||m"},
	{"an offset in hours", "2026-10-12T09:59:00+02 h a: m", at + "h|a||||m"},
	{"an offset after a space", "2026-10-12 09:59:00 +0200 h a: m", at + "h|a||||m"},
	{"5424 with no zone", "1 2026-10-12T07:59:00.000 h a - - - m", at + "h|a||||m"},
	{"slashes", "2026/10/12 07:59:00 h a: m", at + "h|a||||m"},
	{"Python's time", "2026-10-12 07:59:00,000 ERROR db: gone", at + "peer|||||ERROR db: gone|unparsed"},
	{"Sophos", "2026:10:12-07:59:00 utm ulogd[4]: id=1", at + "utm|ulogd|4|||id=1"},
	{"a thirteenth month", "2026-13-01 07:59:00 h a: m", "now|peer|||||2026-13-01 07:59:00 h a: m|unparsed"},
	{"a host in capitals", "Oct 12 07:59:00 NAS a: m", at + "NAS|a||||m"},
	{"a tag in capitals", "Oct 12 07:59:00 CRON: m", at + "peer|CRON||||m"},

	{"Docker", "Oct 12 07:59:00 h r.example:5000/a:2[9]: m", at + "h|r.example:5000/a:2|9|||m"},
	{"an address for a tag", "Oct 12 07:59:00 h aa:bb:cc: up", at + "h|aa:bb:cc||||aa:bb:cc: up|guessed"},
	{"systemd's helpers", "Oct 12 07:59:00 h (sd-pam)[2]: m", at + "h|(sd-pam)|2|||m"},
	{"a serial number", "Oct 12 07:59:00 nas@77 a: m", at + "nas@77|a||||m"},
	{"an index", "Oct 12 07:59:00 h1 list[i] is nil", at + "h1|||||list[i] is nil"},
	{
		"a tag that a relay cut", "Oct 12 07:59:00 h org.gnome.Shell.desktop.abc[4321 m",
		at + "h|org.gnome.Shell.desktop.abc|4321|||m|guessed",
	},
	{"no tag", "Oct 12 07:59:00 192.0.2.1 user bob left", at + "192.0.2.1|user||||user bob left|guessed"},
	{"no host and no tag", "Oct 12 07:59:00 Fan 2 stopped", at + "Fan|||||Fan 2 stopped|guessed"},
	{"a level", "WARNING: low toner", "now|peer|||||WARNING: low toner|unparsed"},
	{"Python's basic form", "ERROR:root:no: way", "now|peer|||||ERROR:root:no: way|unparsed"},
	{"a sentence", "Note: back soon", "now|peer|Note||||Note: back soon|guessed"},
	{"a tag and a time", "shop: 2026-10-12 07:59:00 sold", "now|peer|shop||||2026-10-12 07:59:00 sold|guessed"},
	{"AIX", "Oct 12 07:59:00 Message forwarded from p9: su[3]: m", at + "p9|su|3|||m"},

	{"5424 cut short", "1 2026-10-12T07:59:00Z h1 a is not so well", at + "h1|a||||a is not so well|unparsed|guessed"},
	{"5424 without its last fields", "1 - h a 7 not so well", "now|h|a|7|||not so well|unparsed"},
	{"Heroku", "1 2026-10-12T07:59:00Z h app web.1 - Idle now", at + "h|app|web.1|||Idle now|unparsed"},
	{"Meraki", "1 1791791940.000 MX64 urls a=1 b=2 c", at + "MX64|urls||||urls a=1 b=2 c|unparsed|guessed"},

	{"IOS", "9: Oct 12 07:59:00.000: %OSPF-5-ADJCHG: up", at + "peer|OSPF||9||%OSPF-5-ADJCHG: up"},
	{"IOS with all", "9: 000008: r1: .Oct 12 2026 02:59:00 EST: %A-1-B: m", at + "r1|A||000008||%A-1-B: m"},
	{"IOS with a zone of its own", "9: r1: Oct 12 07:59:00 WAT: %A-1-B: m", at + "r1|A||9||%A-1-B: m"},
	{"IOS with no clock", "9: *Mar  1 00:00:09: %A-1-B: m", "2027-03-01T00:00:09Z|peer|A||9||%A-1-B: m|doubtful"},
	{"IOS with no time", "9: r1: %A-1-B: m", "now|r1|A||9||%A-1-B: m"},
	{"IOS with its uptime", "9: 3w2d: %A-1-B: m", "now|peer|||||9: 3w2d: %A-1-B: m|unparsed"},
	{"IOS debugging", "9: Oct 12 07:59:00: RADIUS: sent", at + "peer|||9||RADIUS: sent"},
	{"NX-OS", ": 2026 Oct 12 07:59:00 UTC: %VPC-2-DOWN: m", at + "peer|VPC||||%VPC-2-DOWN: m"},
	{"NX-OS with its name", "n9k: 2026 Oct 12 07:59:00 UTC: %VPC-2-DOWN: m", at + "n9k|VPC||||%VPC-2-DOWN: m"},
	{
		"IOS XR", "9: pe1 LC/0/1/CPU0:Oct 12 07:59:00 : bgp[7]: m",
		at + "pe1|bgp|7|9||LC/0/1/CPU0:Oct 12 07:59:00 : bgp[7]: m",
	},
	{"ASA", "Oct 12 2026 07:59:00 edge : %ASA-4-106023: Deny", at + "edge|ASA||||%ASA-4-106023: Deny"},
	{"ASA with no header", "%ASA-4-106023: Deny", "now|peer|ASA||||%ASA-4-106023: Deny"},
	{"Huawei", "Oct 12 2026 15:59:00+08:00 core %%01ARP/4/DUP(l)[3]:m", at + "core|ARP||||%%01ARP/4/DUP(l)[3]:m"},
	{"H3C", "Oct 12 07:59:00 2026 core %%10SHELL/5/IN: m", at + "core|SHELL||||%%10SHELL/5/IN: m"},
}

func TestADoubtfulHeaderHidesNoText(t *testing.T) {
	for _, c := range deviceCases {
		if got := strings.TrimPrefix(describe(parse("<13>"+c.message)), "user.notice|"); got != c.want {
			t.Errorf("%s:\n got %q\nwant %q", c.name, got, c.want)
		}
	}
}

func TestATimeThatMayBeInAnotherZoneIsDoubtful(t *testing.T) {
	for _, server := range []*time.Location{time.UTC, time.FixedZone("", 9*3600)} {
		received := arrival.Received.In(server)
		for sent, want := range map[string]bool{
			received.Add(-time.Minute).Format(time.Stamp):               false,
			received.Add(-5 * time.Hour).Format(time.Stamp):             true,
			received.Add(15 * time.Minute).Format(time.DateTime):        true,
			received.UTC().Add(-11 * time.Hour).Format(time.Stamp):      true,
			received.Add(-5 * time.Hour).Format(time.RFC3339):           false,
			received.UTC().Add(-time.Hour).Format(time.Stamp) + " UTC":  false,
			received.UTC().Add(-24 * time.Hour).Format(time.StampMicro): false,
		} {
			var r Record
			r.Parse([]byte("<13>"+sent+" h a: m"), Origin{Received: received})
			if got := r.Flags == DoubtfulTime; got != want || string(r.Message) != "m" {
				t.Errorf("%s received at %s gave %s", sent, received, describe(&r))
			}
		}
	}
}

func TestARecordWithOnlyStructuredDataShowsIt(t *testing.T) {
	for _, format := range []Format{Text, Brief, Coloured} {
		if got := line(format, parse(`<13>1 - h a - - [door@1 state="open"]`)); !strings.Contains(got, `state="open"`) {
			t.Errorf("format %d gave %q", format, got)
		}
	}
}
