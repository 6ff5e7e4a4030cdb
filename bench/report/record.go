// Package report stores each workload's samples as JSON, and turns a folder of them into Markdown tables and SVG
// charts. A record describes itself, so workloads that ran separately merge into one report. It starts no goroutine.
package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// A Role says what a server is compared as.
type Role string

// The roles.
const (
	Ours Role = "hsha"
	// Peer lets a handler block. The best of them is what ratios are taken against.
	Peer Role = "peer"
	// Scale is shown for scale only: its handler cannot block, or its parser differs.
	Scale Role = "for scale"
	Floor Role = "floor"
)

// A Metric is one kind of figure.
type Metric struct {
	Name           string `json:"name"`
	Unit           string `json:"unit"`
	HigherIsBetter bool   `json:"higher_is_better,omitempty"`
}

// Figures is the values that one trial gave, by the name of their metric.
type Figures map[string]float64

// Set records a metric's value.
func (f Figures) Set(metric Metric, value float64) { f[metric.Name] = value }

// A Record is one run of one workload.
type Record struct {
	Workload string `json:"workload"`
	About    string `json:"about"`
	// Order is the workload's place in the report.
	Order   int    `json:"order"`
	Method  string `json:"method"`
	Command string `json:"command"`
	Machine string `json:"machine"`
	// Metrics lists the table's columns. The first is charted, and has its spread and ratios shown.
	Metrics []Metric `json:"metrics"`
	// Levels is a sweep's connection counts, or a single 0.
	Levels []int    `json:"levels"`
	Series []Series `json:"series"`
}

// A Series is the trials of one server at one level.
type Series struct {
	Server   string    `json:"server"`
	Role     Role      `json:"role"`
	Level    int       `json:"level,omitempty"`
	Rounds   []Figures `json:"rounds"`
	Failures []string  `json:"failures,omitempty"`
}

// Save writes the record into the folder, replacing the workload's last one: ratios hold only within a run.
func (r *Record) Save(folder string) error {
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return fmt.Errorf("saving %s: %w", r.Workload, err)
	}
	return os.WriteFile(filepath.Join(folder, r.Workload+".json"), append(text, '\n'), 0o644)
}

func loadAll(folder string) ([]*Record, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	var records []*Record
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".json" {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		record := new(Record)
		if err := json.Unmarshal(text, record); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if len(record.Metrics) == 0 || len(record.Levels) == 0 {
			return nil, fmt.Errorf("%s is not a workload's record", path)
		}
		records = append(records, record)
	}
	slices.SortStableFunc(records, func(a, b *Record) int { return cmp.Compare(a.Order, b.Order) })
	return records, nil
}

func (r *Record) isSweep() bool { return r.Levels[0] != 0 }

// A summary is one metric of one series, over its rounds.
type summary struct {
	*Series
	median, low, high float64
}

// summarize reports false for a series with a failed round, since the rest would flatter it.
func (s *Series) summarize(metric Metric) (summary, bool) {
	var values []float64
	for _, figures := range s.Rounds {
		if value, ok := figures[metric.Name]; ok {
			values = append(values, value)
		}
	}
	n := len(values)
	if n == 0 || len(s.Failures) > 0 {
		return summary{}, false
	}
	slices.Sort(values)
	return summary{s, (values[(n-1)/2] + values[n/2]) / 2, values[0], values[n-1]}, true
}

// ranked summarizes the series of one level, best first.
func (r *Record) ranked(metric Metric, level int) []summary {
	var ranking []summary
	for i := range r.Series {
		if s, ok := r.Series[i].summarize(metric); ok && s.Level == level {
			ranking = append(ranking, s)
		}
	}
	slices.SortStableFunc(ranking, func(a, b summary) int { return cmp.Compare(a.median, b.median) })
	if metric.HigherIsBetter {
		slices.Reverse(ranking)
	}
	return ranking
}

func (m Metric) label() string { return m.Name + " (" + m.Unit + ")" }

func (m Metric) direction() string {
	if m.HigherIsBetter {
		return "higher is better"
	}
	return "lower is better"
}
