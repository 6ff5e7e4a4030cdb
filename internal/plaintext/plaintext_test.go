package plaintext

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

var escapes = map[string]string{
	"":                              "",
	"plain\ttext ~ C:\\dir 'q'":     "plain\ttext ~ C:\\dir 'q'",
	"héllo 世界 👩\u200d💻 \ufffd":      "héllo 世界 👩\u200d💻 \ufffd",
	"one\r\ntwo":                    `one\r\ntwo`,
	"\x1b[2J\x00\x7f\a":             `\x1b[2J\x00\x7f\a`,
	"\u0085\u009b\u00a0":            `\u0085\u009b` + "\u00a0",
	"a\u2028b\u2029":                `a\u2028b\u2029`,
	"\u202egpj.exe\u2066\u2069":     `\u202egpj.exe\u2066\u2069`,
	"\xff\x9b\xe4\xb8!\xed\xa0\x80": `\xff\x9b\xe4\xb8!\xed\xa0\x80`,
}

func TestUnsafeTextBecomesVisible(t *testing.T) {
	for text, want := range escapes {
		if got := String(text); got != want {
			t.Errorf("String(%q) = %q, want %q", text, got, want)
		}
		if got := string(Append([]byte("> "), []byte(text))); got != "> "+want {
			t.Errorf("Append(%q) = %q, want %q after the prefix", text, got, want)
		}
	}
}

func TestNothingIsAllocatedWhenThereIsRoom(t *testing.T) {
	clean, dirty, dst := strings.Repeat("clean 世界 ", 20), []byte("a\nb\xff\u202e"), make([]byte, 0, 64)
	if n := testing.AllocsPerRun(100, func() { _, _ = String(clean), Append(dst, dirty) }); n != 0 {
		t.Errorf("%v allocations, want 0", n)
	}
}

func FuzzResultIsOneSafeLine(f *testing.F) {
	for text := range escapes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := String(text)
		breaksLine := func(r rune) bool { return r != '\t' && unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp) }
		if !utf8.ValidString(got) || strings.ContainsFunc(got, breaksLine) || String(got) != got {
			t.Errorf("String(%q) = %q", text, got)
		}
	})
}
