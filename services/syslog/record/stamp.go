package record

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"
)

// A stamp is the time that a message states.
type stamp struct {
	time     time.Time
	doubtful bool
}

func (r *Record) setTime(sent stamp) {
	if r.Time = sent.time; sent.doubtful {
		r.Flags |= DoubtfulTime
	}
}

// cutStamp reads the time at the start of a header, and the colon and space after it.
func cutStamp(text []byte, received time.Time) (sent stamp, rest []byte, ok bool) {
	text = skipSpaces(text)
	var wall wallClock
	if rest, ok = wall.cutNamedDate(text); ok {
		return wall.finish(rest, received)
	}
	return cutNumericStamp(text, received)
}

// cutNumericStamp reads RFC 3339, its looser relatives, or seconds since 1970.
func cutNumericStamp(text []byte, received time.Time) (sent stamp, rest []byte, ok bool) {
	word := text[:printableLength(text)]
	if sent.time, ok = parseRFC3339(word); !ok {
		sent.time, ok = parseUnixTime(word)
	}
	if ok {
		rest, ok = endStamp(text[len(word):])
		return sent, rest, ok
	}
	var wall wallClock
	if rest, ok = wall.cutNumericDate(text); !ok {
		return stamp{}, nil, false
	}
	return wall.finish(rest, received)
}

func endStamp(text []byte) (rest []byte, ok bool) {
	rest, _ = cutByte(text, ':')
	rest, spaced := cutByte(rest, ' ')
	return rest, spaced || len(rest) == 0
}

func parseRFC3339(word []byte) (moment time.Time, ok bool) {
	// The library's failures allocate, so it only gets what looks like a stamp.
	if len(word) < len("2006-01-02T15:04:05Z") || word[len("2006-01-02")] != 'T' {
		return moment, false
	}
	if year, _ := leadingNumber(word, 4); !isYear(year) {
		return moment, false
	}
	err := moment.UnmarshalText(word)
	return moment, err == nil
}

// isYear refuses those that would not have four digits in some zone, on which readers of our output would fail.
func isYear(year int) bool { return 0 < year && year < 9999 }

// parseUnixTime reads Meraki's "1798881000.123456789". Without a fraction it could be any number.
func parseUnixTime(word []byte) (moment time.Time, ok bool) {
	seconds, digits := leadingNumber(word, 10)
	if digits < 10 {
		return moment, false
	}
	nanoseconds, rest := cutFraction(word[digits:])
	return time.Unix(int64(seconds), int64(nanoseconds)), len(word) > digits && len(rest) == 0
}

// A wallClock is a stamp as it is written.
type wallClock struct {
	year                                  int // 0 if not given
	month                                 time.Month
	day, hour, minute, second, nanosecond int
}

// cutNamedDate reads "Jan  2 ", with the liberties that devices take: any letter case and padding, a weekday or a
// year before it, or a year after it.
func (w *wallClock) cutNamedDate(text []byte) (rest []byte, ok bool) {
	if w.month = monthAt(text); w.month == 0 {
		if year, after, ok := cutYear(text, ' '); ok {
			w.year, text = year, after
		} else if slices.Contains(weekdays, foldedWord(text)) {
			text = text[len("Mon "):]
		}
		if w.month = monthAt(text); w.month == 0 {
			return nil, false
		}
	}
	if w.day, rest, ok = cutNumber(skipSpaces(text[len("Jan "):]), 2, ' '); !ok {
		return nil, false
	}
	if year, after, ok := cutYear(rest, ' '); ok {
		w.year, rest = year, after
	}
	return skipSpaces(rest), true
}

// months and weekdays hold "jan " to "dec " and "sun " to "sat ", as [foldedWord] gives them.
var months, weekdays = func() (months, weekdays []uint32) {
	for i := range 12 {
		months = append(months, foldedWord([]byte(time.Month(i + 1).String()[:3]+" ")))
	}
	for i := range 7 {
		weekdays = append(weekdays, foldedWord([]byte(time.Weekday(i).String()[:3]+" ")))
	}
	return months, weekdays
}()

// foldedWord is the first four bytes as a number, with the first three in lower case if they are letters.
func foldedWord(text []byte) uint32 {
	if len(text) < 4 {
		return 0
	}
	return binary.LittleEndian.Uint32(text) | 0x202020
}

func monthAt(text []byte) time.Month { return time.Month(slices.Index(months, foldedWord(text)) + 1) }

// cutNumericDate reads "2006-01-02T", "2006-01-02 ", "2006/01/02 " or Sophos's "2006:01:02-".
func (w *wallClock) cutNumericDate(text []byte) (rest []byte, ok bool) {
	const length = len("2006-01-02T")
	if len(text) < length || bytes.IndexByte([]byte("-/:"), text[4]) < 0 ||
		bytes.IndexByte([]byte("Tt -"), text[length-1]) < 0 {
		return nil, false
	}
	year, rest, hasYear := cutNumber(text, 4, text[4])
	month, rest, hasMonth := cutNumber(rest, 2, text[4])
	day, rest, hasDay := cutNumber(rest, 2, text[length-1])
	w.year, w.month, w.day = year, time.Month(month), day
	return rest, hasYear && hasMonth && hasDay && isYear(year) && 1 <= month && month <= 12
}

// finish reads what follows the date: the time of day, and perhaps a zone and a year.
func (w *wallClock) finish(text []byte, received time.Time) (sent stamp, rest []byte, ok bool) {
	if rest, ok = w.cutClock(text); !ok {
		return stamp{}, nil, false
	}
	zone, rest := cutZone(rest)
	if w.year == 0 {
		rest = w.cutLateYear(rest, received)
	}
	if rest, ok = endStamp(rest); !ok {
		return stamp{}, nil, false
	}
	if zone != nil {
		sent.time, ok = w.nearest(received, zone)
	} else {
		sent.time, ok = w.nearest(received, received.Location())
		sent.doubtful = isFar(sent.time, received) && fitsSomeZone(sent.time, received)
	}
	return sent, rest, ok
}

func (w *wallClock) cutClock(text []byte) (rest []byte, ok bool) {
	if w.hour, rest, ok = cutNumber(text, 2, ':'); !ok {
		return nil, false
	}
	if w.minute, rest, ok = cutNumber(rest, 2, ':'); !ok {
		return nil, false
	}
	second, digits := leadingNumber(rest, 2)
	w.second = second
	w.nanosecond, rest = cutFraction(rest[digits:])
	return rest, digits == 2 && w.hour < 24 && w.minute < 60 && w.second < 60
}

// cutLateYear reads a year after the time. A text may start with such a number too, so it must be a recent year, or
// be followed by the rest of a header.
func (w *wallClock) cutLateYear(text []byte, received time.Time) (rest []byte) {
	digits, spaced := cutByte(text, ' ')
	year, after, ok := cutYear(digits, ' ')
	if !spaced || !ok {
		return text
	}
	if recent := max(year-received.Year(), received.Year()-year) <= 1; !recent {
		host, event := cutHost(after)
		if !startsWithHostAndTag(after) && (host == nil || eventSource(event) == nil) {
			return text
		}
	}
	w.year = year
	return text[len(" 2006"):]
}

func cutYear(text []byte, end byte) (year int, rest []byte, ok bool) {
	year, rest, ok = cutNumber(text, 4, end)
	return year, rest, ok && year >= 1970 && isYear(year)
}

func cutNumber(text []byte, most int, end byte) (value int, rest []byte, ok bool) {
	value, digits := leadingNumber(text, most)
	rest, ok = cutByte(text[digits:], end)
	return value, rest, ok && digits > 0
}

// cutFraction reads the part of a second after a point or a comma, if there is one.
func cutFraction(text []byte) (nanoseconds int, rest []byte) {
	if len(text) < 2 || text[0] != '.' && text[0] != ',' || !isDigit(text[1]) {
		return 0, text
	}
	nanoseconds, places := leadingNumber(text[1:], 9)
	for range 9 - places {
		nanoseconds *= 10
	}
	return nanoseconds, bytes.TrimLeft(text[1:], "0123456789")
}

// nearest places the stamp in the zone, and in the year that brings it closest to the arrival.
func (w *wallClock) nearest(received time.Time, zone *time.Location) (best time.Time, found bool) {
	if w.year != 0 {
		return w.in(w.year, zone)
	}
	const halfYear = 182 * 24 * 60 * 60
	year := received.Year()
	// The years further out serve 29 February.
	for _, offset := range [...]int{0, -1, 1, -2, 2} {
		moment, ok := w.in(year+offset, zone)
		if !ok {
			continue
		}
		if secondsApart(moment, received) < halfYear {
			return moment, true
		}
		if !found || secondsApart(moment, received) < secondsApart(best, received) {
			best, found = moment, true
		}
	}
	return best, found
}

func (w *wallClock) in(year int, zone *time.Location) (moment time.Time, exists bool) {
	moment = time.Date(year, w.month, w.day, w.hour, w.minute, w.second, w.nanosecond, zone)
	return moment, w.day >= 1 && w.day <= 28 || moment.Day() == w.day
}
