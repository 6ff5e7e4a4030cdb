package record

import (
	"strings"
	"testing"
	"time"
)

func TestSeveritiesReadAsInSyslogConf(t *testing.T) {
	for words, want := range map[string]Set{
		"warning": 0b11111, " WARN ": 0b11111, "4": 0b11111, "=info": 0b1000000, "alert,=debug": 0b10000011,
	} {
		if got, err := ParseSeverities(strings.Split(words, ",")); got != want || err != nil {
			t.Errorf("%q gave %b, %v; want %b", words, got, err, want)
		}
	}
	for _, word := range []string{"", "8", "-1", "loud"} {
		if _, err := ParseSeverities([]string{word}); err == nil || !strings.Contains(err.Error(), "emerg, alert") {
			t.Errorf("%q gave %v, want the list of names", word, err)
		}
	}
}

func TestFacilitiesAreExact(t *testing.T) {
	if got, err := ParseFacilities([]string{"Auth", "local7", "0"}); got != 1<<4|1<<23|1 || err != nil {
		t.Errorf("got %b, %v", got, err)
	}
}

func TestAgesMayBeInDays(t *testing.T) {
	for text, want := range map[string]time.Duration{"90m": 90 * time.Minute, " 2D ": 48 * time.Hour, "0": 0} {
		if got, err := ParseAge(text); got != want || err != nil {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "30", "-1h", "-1d", "d", "999999d"} {
		if got, err := ParseAge(text); err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}
