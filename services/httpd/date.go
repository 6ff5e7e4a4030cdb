package httpd

import (
	"net/http"
	"sync/atomic"
	"time"
)

func appendDate(dst []byte, now time.Time) []byte {
	return appendField(dst, "Date", now.UTC().Format(http.TimeFormat))
}

// A dateCache saves formatting the same second again for every response and, until that second is nearly over,
// reading the clock.
type dateCache struct{ latest atomic.Pointer[dateField] }

type dateField struct {
	line   []byte
	until  time.Time
	ending atomic.Bool
}

func (c *dateCache) append(dst []byte) []byte {
	const timerSlack = 100 * time.Millisecond
	date := c.latest.Load()
	if date == nil || date.ending.Load() && time.Until(date.until) <= 0 {
		now := time.Now()
		left := time.Second - time.Duration(now.Nanosecond())
		fresh := &dateField{line: appendDate(nil, now), until: now.Add(left)}
		time.AfterFunc(left-timerSlack, func() { fresh.ending.Store(true) })
		c.latest.Store(fresh)
		date = fresh
	}
	return append(dst, date.line...)
}
