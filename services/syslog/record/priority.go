package record

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Severity is how urgent a record is, from 0 (emerg) to 7 (debug).
type Severity uint8

// The severities of RFC 5424.
const (
	Emergency Severity = iota
	Alert
	Critical
	Error
	Warning
	Notice
	Info
	Debug
)

// Facility is the kind of program that made a record, from 0 (kern) to 23 (local7).
type Facility uint8

// User is the facility of a message that states none.
const User Facility = 1

var severities = vocabulary{
	kind:  "severity",
	names: []string{"emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"},
	aliases: map[string]string{
		"emergency": "emerg", "panic": "emerg", "critical": "crit", "error": "err", "warn": "warning",
	},
}

var facilities = vocabulary{
	kind: "facility",
	names: []string{
		"kern", "user", "mail", "daemon", "auth", "syslog", "lpr", "news", "uucp", "cron", "authpriv", "ftp", "ntp",
		"audit", "alert", "clock", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7",
	},
	aliases: map[string]string{"kernel": "kern", "security": "auth"},
}

func (s Severity) String() string { return severities.name(uint8(s)) }
func (f Facility) String() string { return facilities.name(uint8(f)) }

// A Set holds severities or facilities, one bit for each. The zero Set selects everything.
type Set uint32

// Selects reports whether the set is empty or holds the code.
func (s Set) Selects(code uint8) bool { return s == 0 || s>>code&1 != 0 }

// ParseSeverities reads names or numbers as syslog.conf does: "warning" means that and worse, "=warning" that alone,
// and "!" before either excludes it.
func ParseSeverities(words []string) (Set, error) {
	return severities.set(words, func(word string) (Set, error) {
		word, exact := strings.CutPrefix(word, "=")
		code, err := severities.code(word)
		if exact {
			return 1 << code, err
		}
		return 2<<code - 1, err
	})
}

// ParseFacilities reads names or numbers. "!" before one excludes it.
func ParseFacilities(words []string) (Set, error) {
	return facilities.set(words, func(word string) (Set, error) {
		code, err := facilities.code(word)
		return 1 << code, err
	})
}

type vocabulary struct {
	kind    string
	names   []string
	aliases map[string]string
}

func (v *vocabulary) name(code uint8) string {
	if int(code) < len(v.names) {
		return v.names[code]
	}
	return strconv.Itoa(int(code))
}

func (v *vocabulary) code(word string) (int, error) {
	name := strings.ToLower(strings.TrimSpace(word))
	if usual, ok := v.aliases[name]; ok {
		name = usual
	}
	if code := slices.Index(v.names, name); code >= 0 {
		return code, nil
	}
	if code, err := strconv.Atoi(name); err == nil && code >= 0 && code < len(v.names) {
		return code, nil
	}
	return 0, fmt.Errorf("unknown %s %q: want one of %s", v.kind, word, strings.Join(v.names, ", "))
}

func (v *vocabulary) set(words []string, parse func(string) (Set, error)) (set Set, err error) {
	wanted, unwanted, err := parseEach(words, parse)
	if err != nil || len(words) == 0 {
		return 0, err
	}
	if len(wanted) == 0 {
		set = 1<<len(v.names) - 1
	}
	for _, more := range wanted {
		set |= more
	}
	for _, fewer := range unwanted {
		set &^= fewer
	}
	if set == 0 {
		return 0, fmt.Errorf("%q leaves no %s", strings.Join(words, ","), v.kind)
	}
	return set, nil
}
