package main

import (
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/store"
)

const (
	mostBars      = 32
	secondsPerDay = 24 * 60 * 60
)

// barSeconds lists the lengths of a bar's period. Each divides the next, so that bars can be merged as the matches
// spread. Past the last they double.
var barSeconds = []int64{1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600, secondsPerDay}

// A logChart counts records by period, in constant memory. Its times are seconds on the local clock, so that bars
// start at round times, and a day is a day also when the clocks change.
type logChart struct {
	query       store.Query
	zone        *time.Location
	step        int64
	first, last int64
	counts      map[int64]int // by the period's start
}

func newLogChart(query store.Query, now time.Time) *logChart {
	c := &logChart{
		query: query, zone: now.Location(), step: 1, first: math.MaxInt64, last: math.MinInt64, counts: map[int64]int{},
	}
	// A silence at either end of the period is worth seeing too.
	if !query.Since.IsZero() && query.Since.Before(now) {
		c.cover(query.Since)
		if query.Until.IsZero() || query.Until.After(now) {
			c.cover(now)
		} else {
			c.cover(query.Until.Add(-1))
		}
	}
	return c
}

func (c *logChart) add(r *record.Record) error {
	at := r.Time
	if r.Flags&record.DoubtfulTime != 0 && c.query.Covers(r.Received) {
		at = r.Received
	}
	second := c.cover(at)
	c.counts[c.start(second)]++
	return nil
}

// cover widens the chart to hold a time, and returns it in the chart's seconds.
func (c *logChart) cover(t time.Time) int64 {
	_, offset := t.In(c.zone).Zone()
	second := t.Unix() + int64(offset)
	c.first, c.last = min(c.first, second), max(c.last, second)
	for (c.start(c.last)-c.start(c.first))/c.step >= mostBars {
		if at := slices.Index(barSeconds, c.step); at >= 0 && at+1 < len(barSeconds) {
			c.step = barSeconds[at+1]
		} else {
			c.step *= 2
		}
		merged := map[int64]int{}
		for start, count := range c.counts {
			merged[c.start(start)] += count
		}
		c.counts = merged
	}
	return second
}

func (c *logChart) start(second int64) int64 { return second - (second%c.step+c.step)%c.step }

func (c *logChart) print(out io.Writer, asJSON bool, width int) {
	if len(c.counts) == 0 {
		return
	}
	layout := time.DateTime
	if c.step >= secondsPerDay {
		layout = time.DateOnly
	} else if c.step >= 60 {
		layout = "2006-01-02 15:04"
	}
	most := slices.Max(slices.Collect(maps.Values(c.counts)))
	digits := len(strconv.Itoa(most))
	room := max(width-len(layout)-digits-5, 10)
	for start := c.start(c.first); start <= c.last; start += c.step {
		count, clock := c.counts[start], time.Unix(start, 0).UTC()
		if asJSON {
			local := time.Date(clock.Year(), clock.Month(), clock.Day(), clock.Hour(), clock.Minute(), clock.Second(), 0, c.zone)
			fmt.Fprintf(out, "{\"time\":%q,\"seconds\":%d,\"count\":%d}\n", local.Format(time.RFC3339), c.step, count)
			continue
		}
		bar := strings.Repeat("#", (count*room+most-1)/most) // rounded up, so that one record shows
		fmt.Fprintln(out, strings.TrimRight(fmt.Sprintf("%s  %*d  %s", clock.Format(layout), digits, count, bar), " "))
	}
}

func terminalWidth(out io.Writer) int {
	if file, ok := out.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			return width
		}
	}
	return 80
}
