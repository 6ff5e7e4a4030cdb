package load

import (
	"fmt"
	"strings"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"github.com/dustin/go-humanize"

	"github.com/hsha-go/hsha/internal/plaintext"
)

// Counts says what became of a run's requests and connections.
type Counts struct {
	// Right counts the replies that were what they should be, such as "div zero" for a division by zero.
	Right int64 `json:"right"`
	// Busy counts the requests that the server shed.
	Busy  int64 `json:"busy"`
	Wrong int64 `json:"wrong"`
	// Missing counts the requests that were sent and never answered.
	Missing int64 `json:"missing"`
	// Unsent counts the requests of a paced run that fell due but could not be sent before its end.
	Unsent int64 `json:"unsent"`
	// Lost counts the connections that ended before the run did, and were not replaced.
	Lost       int64 `json:"lost_conns"`
	Reconnects int64 `json:"reconnects"`
}

func (c *Counts) add(other Counts) {
	c.Right += other.Right
	c.Busy += other.Busy
	c.Wrong += other.Wrong
	c.Missing += other.Missing
	c.Unsent += other.Unsent
	c.Lost += other.Lost
	c.Reconnects += other.Reconnects
}

// A Report is the result of a run. Its JSON form is what hshactl load -json prints.
type Report struct {
	Conns   int     `json:"conns"`
	Depth   int     `json:"depth"`
	Rate    float64 `json:"rate"`
	Seconds float64 `json:"seconds"`
	// Requests is the sum of Right, Busy, Wrong and Missing.
	Requests int64 `json:"requests"`
	Counts
	// PerSecond, Latency and Histogram cover the right replies alone.
	PerSecond float64  `json:"per_second"`
	Latency   Latency  `json:"latency_us"`
	Histogram []Bucket `json:"histogram"`
	// Problem describes one of the first wrong replies or lost connections.
	Problem string `json:"problem,omitempty"`
}

// Latency is in microseconds, to three significant digits.
type Latency struct {
	Min  float64 `json:"min"`
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p999"`
	Max  float64 `json:"max"`
}

// A Bucket counts the latencies that are below its bound and not below the previous bucket's.
type Bucket struct {
	BelowMicroseconds int64 `json:"below_us"`
	Count             int64 `json:"count"`
}

func (r *run) report() Report {
	report := Report{Conns: r.Conns, Depth: r.Depth, Rate: r.Rate, Seconds: r.now().Seconds()}
	latencies := newHistogram()
	for i := range r.tallies {
		t := &r.tallies[i]
		t.mu.Lock()
		t.flush()
		latencies.Merge(t.latencies)
		report.add(t.Counts)
		if report.Problem == "" && t.firstProblem != nil {
			report.Problem = plaintext.String(t.firstProblem.Error())
		}
		t.mu.Unlock()
	}
	report.Requests = report.Right + report.Busy + report.Wrong + report.Missing
	if r.Rate > 0 { // a slow run ends with its last reply, before the last request's share of the time does
		report.Seconds = max(report.Seconds, min(float64(report.Requests)/r.Rate, r.Duration.Seconds()))
	}
	report.PerSecond = float64(report.Right) / report.Seconds
	percentile := func(p float64) float64 { return float64(latencies.ValueAtPercentile(p)) / 1e3 }
	report.Latency = Latency{
		Min: float64(latencies.Min()) / 1e3, Mean: latencies.Mean() / 1e3, Max: float64(latencies.Max()) / 1e3,
		P50: percentile(50), P90: percentile(90), P99: percentile(99), P999: percentile(99.9),
	}
	report.Histogram = buckets(latencies)
	return report
}

// buckets regroups a histogram under the bounds 1, 2, 5, 10, 20… µs, from the first in use to the last.
func buckets(latencies *hdrhistogram.Histogram) []Bucket {
	result := []Bucket{}
	decade, step := int64(1), 0
	for _, bar := range latencies.Distribution() {
		for bar.Count > 0 && (len(result) == 0 || bar.From/1e3 >= result[len(result)-1].BelowMicroseconds) {
			if len(result) == 1 && result[0].Count == 0 {
				result = result[:0]
			}
			result = append(result, Bucket{BelowMicroseconds: decade * [...]int64{1, 2, 5}[step]})
			if step++; step == 3 {
				decade, step = decade*10, 0
			}
		}
		if bar.Count > 0 {
			result[len(result)-1].Count += bar.Count
		}
	}
	return result
}

// Err is nil unless a reply was wrong or missing, or a connection was lost. Busy replies are no failure.
func (r Report) Err() error {
	if r.Wrong == 0 && r.Missing == 0 && r.Lost == 0 {
		return nil
	}
	return fmt.Errorf("%d wrong, %d missing, %d of %d connections lost: %s",
		r.Wrong, r.Missing, r.Lost, r.Conns, r.Problem)
}

// Summary is the counts on one line.
func (r Report) Summary() string {
	line := fmt.Sprintf("%s right, %s busy, %s wrong, %s missing",
		humanize.Comma(r.Right), humanize.Comma(r.Busy), humanize.Comma(r.Wrong), humanize.Comma(r.Missing))
	if r.Unsent > 0 {
		line += fmt.Sprintf(", %s due but unsent", humanize.Comma(r.Unsent))
	}
	if r.Reconnects > 0 {
		line += fmt.Sprintf(", %s reconnects", humanize.Comma(r.Reconnects))
	}
	return line
}

// String is the whole report, for people.
func (r Report) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "requests    %s in %.2f s on %d connections\n", humanize.Comma(r.Requests), r.Seconds, r.Conns)
	fmt.Fprintf(&b, "replies     %s\n", r.Summary())
	fmt.Fprintf(&b, "throughput  %s right replies a second\n", humanize.Comma(int64(r.PerSecond+0.5)))
	if r.Right == 0 {
		return b.String()
	}
	l := r.Latency
	fmt.Fprintf(&b, "latency     min %v, p50 %v, p90 %v, p99 %v, p99.9 %v, max %v\n\n",
		rounded(l.Min), rounded(l.P50), rounded(l.P90), rounded(l.P99), rounded(l.P999), rounded(l.Max))
	for _, bucket := range r.Histogram {
		const fullBar = 40
		share := float64(bucket.Count) / float64(r.Right)
		row := fmt.Sprintf("  < %-6v %14s %6.2f%%  %s", rounded(float64(bucket.BelowMicroseconds)),
			humanize.Comma(bucket.Count), 100*share, strings.Repeat("#", int(share*fullBar+0.5)))
		fmt.Fprintln(&b, strings.TrimRight(row, " "))
	}
	return b.String()
}

// rounded keeps the three digits that the histogram vouches for.
func rounded(microseconds float64) time.Duration {
	d, unit := time.Duration(microseconds*1e3), time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}
