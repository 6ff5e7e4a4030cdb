package report

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

const preface = `# Benchmark results

Figures are medians over interleaved rounds. Spread is the lowest and highest round. A ratio is the row's median
divided by that of the floor, or of the best peer that lets a handler block, in the same run. Where the load's
CPU is near 100%, the server may be faster than its row says.
`

// Write renders every record in the folder into report.md and its charts.
func Write(folder string) error {
	records, err := loadAll(folder)
	if err != nil {
		return err
	}
	var page strings.Builder
	page.WriteString(preface)
	for _, record := range records {
		charts, err := record.drawCharts(folder)
		if err != nil {
			return fmt.Errorf("charting %s: %w", record.Workload, err)
		}
		page.WriteString("\n" + record.Markdown())
		for _, chart := range charts {
			fmt.Fprintf(&page, "![%s](%s)\n", record.Workload, chart)
		}
		fmt.Fprintf(&page, "\n`%s` on %s.\n", record.Command, record.Machine)
	}
	return os.WriteFile(filepath.Join(folder, "report.md"), []byte(page.String()), 0o644)
}

// Markdown is the record's section of the report, with its columns aligned for a terminal.
func (r *Record) Markdown() string {
	var text strings.Builder
	fmt.Fprintf(&text, "## %s\n\n%s %s\n\n", r.Workload, r.About, r.Method)
	if r.isSweep() {
		for _, metric := range r.Metrics {
			fmt.Fprintf(&text, "%s, ± half the spread:\n\n%s\n", metric.label(), table(r.sweepRows(metric)))
		}
	} else {
		fmt.Fprintf(&text, "%s: %s.\n\n%s\n", r.Metrics[0].Name, r.Metrics[0].direction(), table(r.rankingRows()))
	}
	for _, series := range r.Series {
		if len(series.Failures) > 0 {
			fmt.Fprintf(&text, "**%s failed** in %d of %d rounds:\n\n    %s\n\n", series.Server, len(series.Failures),
				len(series.Failures)+len(series.Rounds), strings.ReplaceAll(series.Failures[0], "\n", "\n    "))
		}
	}
	return text.String()
}

func (r *Record) rankingRows() [][]string {
	ranking := r.ranked(r.Metrics[0], 0)
	header := []string{"server", r.Metrics[0].label(), "spread"}
	var references []summary
	for _, role := range []Role{Floor, Peer} {
		if best, ok := bestOf(ranking, role); ok {
			references = append(references, best)
			header = append(header, "÷ "+best.Server)
		}
	}
	for _, metric := range r.Metrics[1:] {
		header = append(header, metric.label())
	}
	rows := [][]string{header}
	for _, s := range ranking {
		row := []string{s.Server, number(s.median), number(s.low) + "–" + number(s.high)}
		for _, reference := range references {
			row = append(row, ratio(s, reference))
		}
		for _, metric := range r.Metrics[1:] {
			cell := ""
			if other, ok := s.summarize(metric); ok {
				cell = number(other.median)
			}
			row = append(row, cell)
		}
		rows = append(rows, row)
	}
	return rows
}

// sweepRows has a row for each level. Its ratios are those of the first of our servers.
func (r *Record) sweepRows(metric Metric) [][]string {
	servers := r.servers()
	header := []string{"connections"}
	for _, server := range servers {
		header = append(header, server.Server)
	}
	first := slices.IndexFunc(servers, func(s Series) bool { return s.Role == Ours })
	if first >= 0 {
		header = append(header, servers[first].Server+" ÷ floor", servers[first].Server+" ÷ best peer")
	}
	rows := [][]string{header}
	for _, level := range r.Levels {
		ranking := r.ranked(metric, level)
		row := make([]string, len(header))
		row[0] = humanize.Comma(int64(level))
		for _, s := range ranking {
			column := slices.IndexFunc(servers, func(server Series) bool { return server.Server == s.Server })
			row[1+column] = number(s.median)
			if s.median != 0 {
				row[1+column] += fmt.Sprintf(" ±%.0f%%", 50*(s.high-s.low)/s.median)
			}
			for i, role := range []Role{Floor, Peer} {
				if best, ok := bestOf(ranking, role); ok && column == first {
					row[1+len(servers)+i] = ratio(s, best)
				}
			}
		}
		rows = append(rows, row)
	}
	return rows
}

// servers returns one series of each server.
func (r *Record) servers() []Series {
	return slices.DeleteFunc(slices.Clone(r.Series), func(s Series) bool { return s.Level != r.Levels[0] })
}

func bestOf(ranking []summary, role Role) (summary, bool) {
	if i := slices.IndexFunc(ranking, func(s summary) bool { return s.Role == role }); i >= 0 {
		return ranking[i], true
	}
	return summary{}, false
}

func ratio(s, reference summary) string {
	if reference.median <= 0 {
		return ""
	}
	return number(s.median / reference.median)
}

// rounded keeps three significant digits, which is more than the machine repeats.
func rounded(value float64) float64 {
	value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'e', 2, 64), 64)
	return value
}

func number(value float64) string {
	if value = rounded(value); value == 0 || math.Abs(value) >= 100 {
		return humanize.Commaf(value)
	}
	return strconv.FormatFloat(value, 'f', 2-int(math.Floor(math.Log10(math.Abs(value)))), 64)
}

func table(rows [][]string) string {
	rule := make([]string, len(rows[0]))
	for column := range rule {
		width := 3
		for _, row := range rows {
			width = max(width, len([]rune(row[column])))
		}
		rule[column] = strings.Repeat("-", width-1) + ":"
	}
	rule[0] = strings.Repeat("-", len(rule[0]))
	var text strings.Builder
	for _, row := range slices.Insert(rows, 1, rule) {
		fmt.Fprintf(&text, "| %-*s ", len(rule[0]), row[0])
		for column := 1; column < len(row); column++ {
			fmt.Fprintf(&text, "| %*s ", len(rule[column]), row[column])
		}
		text.WriteString("|\n")
	}
	return text.String()
}
