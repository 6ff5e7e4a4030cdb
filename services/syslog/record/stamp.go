package record

import (
	"bytes"
	"slices"
	"time"
)

// cutStamp reads the time at the start of an RFC 3164 message, and the space after it.
func cutStamp(text []byte, received time.Time) (stamp time.Time, rest []byte, ok bool) {
	text, _ = cutByte(text, ' ')
	if len(text) > 0 && text[0]-'0' <= 9 {
		word, rest, _ := bytes.Cut(text, []byte(" "))
		stamp, ok = parseRFC3339(word)
		return stamp, rest, ok
	}
	var wall wallClock
	if rest, ok = wall.cut(text); !ok {
		return time.Time{}, nil, false
	}
	rest, _ = cutByte(rest, ':')
	rest, spaced := cutByte(rest, ' ')
	stamp, ok = wall.nearest(received)
	return stamp, rest, ok && (spaced || len(rest) == 0)
}

func parseRFC3339(word []byte) (stamp time.Time, ok bool) {
	// The library's failures allocate, so it only gets what looks like a stamp.
	if len(word) < len("2006-01-02T15:04:05Z") || word[len("2006-01-02")] != 'T' {
		return stamp, false
	}
	// In some zone these years would not have four digits, and readers of our output would fail on them.
	if year := string(word[:4]); year == "0000" || year == "9999" {
		return stamp, false
	}
	err := stamp.UnmarshalText(word)
	return stamp, err == nil
}

// A wallClock is a stamp with no zone, and usually with no year.
type wallClock struct {
	year                                  int // 0 if not given
	month                                 time.Month
	day, hour, minute, second, nanosecond int
}

// months holds "Jan " to "Dec ".
var months = func() (names [][4]byte) {
	for month := time.January; month <= time.December; month++ {
		names = append(names, [4]byte([]byte(month.String()[:3]+" ")))
	}
	return names
}()

// cut reads "Jan  2 15:04:05", with the liberties that devices take: an unpadded or zero-padded day, a year before
// the time, and a fraction.
func (w *wallClock) cut(text []byte) (rest []byte, ok bool) {
	if len(text) < len("Jan 2 15:04:05") {
		return nil, false
	}
	if w.month = time.Month(slices.Index(months, [4]byte(text)) + 1); w.month == 0 {
		return nil, false
	}
	rest, _ = cutByte(text[4:], ' ')
	if w.day, rest, ok = cutNumber(rest, 2, ' '); !ok {
		return nil, false
	}
	if year, after, ok := cutNumber(rest, 4, ' '); ok && year >= 1970 {
		w.year, rest = year, after
	}
	if w.hour, rest, ok = cutNumber(rest, 2, ':'); !ok {
		return nil, false
	}
	if w.minute, rest, ok = cutNumber(rest, 2, ':'); !ok {
		return nil, false
	}
	second, digits := leadingNumber(rest, 2)
	w.second, rest = second, rest[digits:]
	if fraction, found := cutByte(rest, '.'); found {
		value, places := leadingNumber(fraction, 9)
		for range 9 - places {
			value *= 10
		}
		w.nanosecond, rest = value, fraction[places:]
	}
	return rest, digits == 2 && w.hour < 24 && w.minute < 60 && w.second < 60
}

func cutNumber(text []byte, most int, end byte) (value int, rest []byte, ok bool) {
	value, digits := leadingNumber(text, most)
	rest, ok = cutByte(text[digits:], end)
	return value, rest, ok && digits > 0
}

// nearest places the stamp in the arrival's time zone, and in the year that brings it closest to the arrival.
func (w *wallClock) nearest(received time.Time) (best time.Time, found bool) {
	if w.year != 0 {
		return w.in(w.year, received.Location())
	}
	const halfYear = 182 * 24 * 60 * 60
	away := func(t time.Time) int64 { return max(t.Unix()-received.Unix(), received.Unix()-t.Unix()) }
	year := received.Year()
	// The years further out serve 29 February.
	for _, offset := range [...]int{0, -1, 1, -2, 2} {
		stamp, ok := w.in(year+offset, received.Location())
		if !ok {
			continue
		}
		if away(stamp) < halfYear {
			return stamp, true
		}
		if !found || away(stamp) < away(best) {
			best, found = stamp, true
		}
	}
	return best, found
}

func (w *wallClock) in(year int, zone *time.Location) (stamp time.Time, exists bool) {
	stamp = time.Date(year, w.month, w.day, w.hour, w.minute, w.second, w.nanosecond, zone)
	return stamp, w.day >= 1 && w.day <= 28 || stamp.Day() == w.day
}
