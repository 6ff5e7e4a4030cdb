package record

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestPatternsAgreeWithRegularExpressions(t *testing.T) {
	translate := strings.NewReplacer(`\*`, `\*`, "*", ".*", "?", ".", "[!", "[^")
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`([aAb/*?]|\[!?(a|A-B|/b)\]|\\\*){0,6}`).Draw(t, "pattern")
		name := rapid.StringMatching(`[abB/*]{0,6}`).Draw(t, "name")
		names, err := ParseNames([]string{pattern})
		want := regexp.MustCompile("(?i)^" + translate.Replace(pattern) + "$").MatchString(name)
		if got := names.Selects([]byte(name)); got != want || err != nil {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}

func TestPeersAreSelectedByAddress(t *testing.T) {
	for words, want := range map[string]string{
		"localhost":             "localhost 127.0.0.1",
		"!localhost":            "10.0.0.9 fe80::1%eth0",
		"FE80::1":               "fe80::1%eth0",
		"0.0.0.0/0,!10.0.0.1/8": "127.0.0.1",
	} {
		peers, err := ParsePeers(strings.Split(words, ","))
		var got []string
		for _, peer := range []string{"localhost", "127.0.0.1", "10.0.0.9", "fe80::1%eth0"} {
			if peers.Selects([]byte(peer)) {
				got = append(got, peer)
			}
		}
		if strings.Join(got, " ") != want || err != nil {
			t.Errorf("%s selects %s, %v", words, got, err)
		}
	}
}

func TestAgesMayBeInWeeksAndWords(t *testing.T) {
	for text, hours := range map[string]float64{"1w": 168, "1d12h": 36, "1.5d": 36, "2 Hours": 2, "120 mins": 2} {
		if got, err := ParseAge(text); got.Hours() != hours || err != nil {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"1 month", "1d5ms", "1w2"} {
		if got, err := ParseAge(text); err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}
