package record

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"
)

func TestMain(m *testing.M) {
	time.Local = time.FixedZone("east", 3600)
	os.Exit(m.Run())
}

func line(format Format, r *Record) string {
	return string((&Formatter{Format: format}).Append(nil, r))
}

func TestFormats(t *testing.T) {
	const start, end = "2026-10-11T23:14:15.003000+01:00 web1 ", "paid for order 1234 in 17 ms"
	for format, want := range map[Format]string{
		Text:     start + `local4.notice shop[8710]: [x@1 a="1"] ` + end,
		Brief:    start + "local4.notice shop[8710]: " + end,
		Coloured: start + "\x1b[36mlocal4.notice\x1b[0m shop[8710]: " + end,
		JSON: `{"time":"2026-10-11T23:14:15.003000+01:00","received":"2026-10-12T09:00:00.000000+01:00","host":"web1",` +
			`"app":"shop","facility":"local4","severity":"notice","message":"` + end + `","pid":"8710","msgid":"ID47",` +
			`"data":"[x@1 a=\"1\"]","peer":"192.0.2.7"}`,
	} {
		if got := line(format, parse(modern)); got != want+"\n" {
			t.Errorf("format %d:\n got %q\nwant %q", format, got, want)
		}
	}
}

func TestFlagsAreShown(t *testing.T) {
	r := parse("junk")
	r.Flags |= Truncated
	if got := line(Text, r); !strings.HasSuffix(got, " 192.0.2.7 user.notice -: junk [truncated]\n") {
		t.Errorf("got %q", got)
	}
	if got := line(JSON, r); !strings.HasSuffix(got, `,"unparsed":true,"truncated":true}`+"\n") {
		t.Errorf("got %q", got)
	}
}

func TestOneFormatterWritesEachRecordsOwnTime(t *testing.T) {
	var formatter Formatter
	for _, micros := range []int64{0, 999999, 1, 1000000, -1, 1 << 50} {
		stamp := time.UnixMicro(micros)
		want := stamp.Format("2006-01-02T15:04:05.000000Z07:00 ")
		if got := string(formatter.Append(nil, &Record{Time: stamp})); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	for _, text := range []string{
		"a\nb\r\n", "\x1b]0;title\a\x1b[2J", "\u009b2J\x7f", "\x00", "caf\xe9", "\u202egnp.exe\u2028", `"\`, "日本語 🙂",
	} {
		checkLines(t, parse("<13>1 - h a - - - "+text))
		checkLines(t, parse(`<13>1 - h a - - [x y="`+text+`"] m`))
	}
}

// checkLines requires one harmless line of each format, and the exact message from the JSON.
func checkLines(t *testing.T, r *Record) {
	t.Helper()
	harmful := func(c rune) bool { return unicode.IsControl(c) && c != '\t' || c == '\u202e' || c == '\u2028' }
	for _, format := range []Format{Text, JSON} {
		got, ended := strings.CutSuffix(line(format, r), "\n")
		if !ended || !utf8.ValidString(got) || strings.ContainsFunc(got, harmful) {
			t.Errorf("format %d gave %q", format, got)
		}
	}
	var decoded struct {
		Message string
		Raw     []byte
	}
	if err := json.Unmarshal([]byte(line(JSON, r)), &decoded); err != nil {
		t.Fatal(err)
	}
	if decoded.Raw == nil {
		decoded.Raw = []byte(decoded.Message)
	}
	if !bytes.Equal(decoded.Raw, r.Message) {
		t.Errorf("JSON gave back %q for %q", decoded.Raw, r.Message)
	}
}

func BenchmarkFormat(b *testing.B) {
	for name, format := range map[string]Format{"text": Text, "json": JSON} {
		b.Run(name, func(b *testing.B) {
			formatter, r, buffer := Formatter{Format: format}, parse(legacy), make([]byte, 0, 1024)
			for b.Loop() {
				formatter.Append(buffer, r)
			}
		})
	}
}
