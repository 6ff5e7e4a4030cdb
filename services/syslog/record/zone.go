package record

import (
	"bytes"
	"time"
)

// cutZone reads what may follow a time of day: "Z", an offset, or a space and a zone's name.
// The zone is nil where there is none, or where its name stands for several.
func cutZone(text []byte) (zone *time.Location, rest []byte) {
	if len(text) == 0 {
		return nil, text
	}
	switch text[0] {
	case 'Z', 'z':
		return time.UTC, text[1:]
	case '+', '-':
		return cutOffset(text)
	case ' ':
		if len(text) > 1 && (text[1] == '+' || text[1] == '-') {
			if zone, rest = cutOffset(text[1:]); len(text)-len(rest) >= len(" +0100") {
				return zone, rest
			}
		}
		return cutZoneName(text)
	}
	return nil, text
}

// cutOffset reads "+01", "+0100" or "+01:00".
func cutOffset(text []byte) (zone *time.Location, rest []byte) {
	hours, digits := leadingNumber(text[1:], 2)
	rest = text[1+digits:]
	afterColon, _ := cutByte(rest, ':')
	minutes, minuteDigits := leadingNumber(afterColon, 2)
	if minuteDigits > 0 {
		rest = afterColon[minuteDigits:]
	}
	if digits != 2 || minuteDigits == 1 || hours > 14 || minutes > 59 {
		return nil, text
	}
	offset := (hours*60 + minutes) * 60
	if text[0] == '-' {
		offset = -offset
	}
	return time.FixedZone("", offset), rest
}

// cutZoneName reads a space and a name. One that is not listed could be a host or a tag, unless Cisco's ": %" follows.
func cutZoneName(text []byte) (zone *time.Location, rest []byte) {
	end := 1
	for end < len(text) && isCapital(text[end]) {
		end++
	}
	if end == 1 {
		return nil, text
	}
	zone, listed := zones[string(text[1:end])]
	rest = text[end:]
	if _, ended := endStamp(rest); listed && ended || end <= len(" ACWST") && bytes.HasPrefix(rest, []byte(": %")) {
		return zone, rest
	}
	return nil, text
}

// zones has the usual names. Those that mean different zones in different countries map to nil.
var zones = func() map[string]*time.Location {
	named := map[string]*time.Location{"AST": nil, "BST": nil, "CST": nil, "IST": nil}
	for name, hours := range map[string]int{
		"PST": -8, "PDT": -7, "MST": -7, "MDT": -6, "CDT": -5, "EST": -5, "EDT": -4, "UTC": 0, "GMT": 0, "CET": 1,
		"CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11,
		"NZST": 12, "NZDT": 13,
	} {
		named[name] = time.FixedZone("", hours*60*60)
	}
	return named
}()

// isFar allows for delay and drift, up to a little less than the smallest gap between two zones.
func isFar(sent, received time.Time) bool { return secondsApart(sent, received) > 10*60 }

// fitsSomeZone reports whether the clocks somewhere showed about this time when the message arrived.
func fitsSomeZone(sent, received time.Time) bool {
	const hour, west, east = 60 * 60, -12, 14
	_, offset := sent.Zone()
	ahead := sent.Unix() + int64(offset) - received.Unix()
	return (west-1)*hour <= ahead && ahead <= (east+1)*hour
}

func secondsApart(a, b time.Time) int64 { return max(a.Unix()-b.Unix(), b.Unix()-a.Unix()) }
