package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hsha-go/hsha/services/syslog/record"
)

// parsePeriod reads -since and -until, of which either may be empty. A time of day alone is the latest that has been,
// except that "-since 23:00 -until 01:00" is one stretch of two hours.
func parsePeriod(sinceText, untilText string, now time.Time) (since, until time.Time, err error) {
	if since, err = parseMoment(sinceText, now); err != nil {
		return since, until, fmt.Errorf("-since: %w", err)
	}
	if until, err = parseMoment(untilText, now); err != nil {
		return since, until, fmt.Errorf("-until: %w", err)
	}
	_, sinceIsClock := atClock(now, sinceText)
	if sinceIsClock && since.After(now) {
		since, _ = atClock(now.AddDate(0, 0, -1), sinceText)
	}
	if sameDay, isClock := atClock(since, untilText); isClock && (sinceIsClock || namesClock(sinceText)) {
		if until = sameDay; until.Before(since) {
			until, _ = atClock(since.AddDate(0, 0, 1), untilText)
		}
	}
	if !until.IsZero() && until.Before(since) {
		return since, until, errors.New("-until is earlier than -since")
	}
	return since, until, nil
}

// namesClock reports a day with a time of day, such as "yesterday 14:00".
func namesClock(text string) bool {
	_, clock := splitDay(text)
	_, ok := atClock(time.Time{}, clock)
	return ok
}

// parseMoment reads an age, or a day, a time of day or both. A time is local unless it names a zone.
func parseMoment(text string, now time.Time) (time.Time, error) {
	text = strings.ToUpper(strings.Join(strings.Fields(text), " "))
	if text == "" {
		return time.Time{}, nil
	}
	if text == "NOW" {
		return now, nil
	}
	if age, err := record.ParseAge(strings.TrimSuffix(text, " AGO")); err == nil {
		return now.Add(-age), nil
	}
	if moment, ok := atClock(now, text); ok {
		return moment, nil
	}
	dayText, clock := splitDay(text)
	if day, ok := parseDay(dayText, now); ok && clock == "" {
		return day, nil
	} else if moment, timed := atClock(day, clock); ok && timed {
		return moment, nil
	}
	return time.Time{}, fmt.Errorf("want an age such as 15m or 1w, or a time such as today, 09:00 or %q",
		now.Format("2006-01-02 15:04"))
}

func splitDay(text string) (day, clock string) {
	text = strings.ToUpper(strings.TrimSpace(text))
	if at := len(time.DateOnly); len(text) > at && text[at] == 'T' && text[4] == '-' {
		return text[:at], text[at+1:]
	}
	day, clock, _ = strings.Cut(text, " ")
	return day, clock
}

// parseDay returns the start of a day. A weekday is the latest one, which may be today.
func parseDay(word string, now time.Time) (time.Time, bool) {
	for back := range 7 {
		day := time.Date(now.Year(), now.Month(), now.Day()-back, 0, 0, 0, 0, now.Location())
		name := strings.ToUpper(day.Weekday().String())
		if word == name || word == name[:3] || word == "TODAY" || word == "YESTERDAY" && back == 1 {
			return day, true
		}
	}
	day, err := time.ParseInLocation("2006-1-2", strings.ReplaceAll(word, "/", "-"), now.Location())
	return day, err == nil
}

// atClock puts a time of day on the date of another time.
func atClock(day time.Time, text string) (time.Time, bool) {
	text = strings.ToUpper(strings.Join(strings.Fields(text), ""))
	if clock, utc := strings.CutSuffix(text, "UTC"); utc {
		text = clock + "Z"
	}
	for _, clock := range []string{"15:04", "15:04:05", "3PM", "3:04PM", "3:04:05PM"} {
		for _, zone := range []string{"", "Z07:00", "Z0700"} {
			moment, err := time.ParseInLocation("2006-01-02 "+clock+zone, day.Format("2006-01-02 ")+text, day.Location())
			if err == nil {
				return moment, true
			}
		}
	}
	return time.Time{}, false
}
