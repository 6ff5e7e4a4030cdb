package report_test

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hsha-go/hsha/bench/report"
)

var cost = report.Metric{Name: "Cost", Unit: "µs"}

func series(server string, role report.Role, level int, costs ...float64) report.Series {
	s := report.Series{Server: server, Role: role, Level: level}
	for _, value := range costs {
		s.Rounds = append(s.Rounds, report.Figures{cost.Name: value})
	}
	return s
}

func read(t *testing.T, folder, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(folder, name))
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(strings.Fields(string(text)), " ")
}

func TestRecordsSavedSeparatelyMergeIntoOneReport(t *testing.T) {
	flaky := series("flaky", report.Peer, 0, 1)
	flaky.Failures = []string{"wrong reply"}
	folder := t.TempDir()
	for _, record := range []report.Record{{
		Workload: "sweep", Order: 2, Levels: []int{1, 1000}, Series: []report.Series{
			series("ours", report.Ours, 1, 9, 11), series("rival", report.Peer, 1, 20),
			series("ours", report.Ours, 1000, 3), series("rival", report.Peer, 1000, 2),
		},
	}, {
		Workload: "plain", Order: 1, Levels: []int{0}, Series: []report.Series{
			series("ours", report.Ours, 0, 30, 5, 6), series("slow", report.Peer, 0, 12345),
			series("quick", report.Peer, 0, 12), series("inline", report.Scale, 0, 5),
			series("floor", report.Floor, 0, 4), flaky,
		},
	}} {
		record.Metrics = []report.Metric{cost}
		if err := record.Save(folder); err != nil {
			t.Fatal(err)
		}
	}
	if err := report.Write(folder); err != nil {
		t.Fatal(err)
	}
	rest := read(t, folder, "report.md")
	for _, want := range []string{
		"## plain", "| ÷ floor | ÷ quick |", "| ours | 6.00 | 5.00–30.0 | 1.50 | 0.500 |", "| slow | 12,300 |",
		"**flaky failed** in 1 of 2 rounds: wrong reply", "(plain.svg)",
		"## sweep", "| 1 | 10.0 ±10% | 20.0 ±0% | | 0.500 |", "| 1,000 | 3.00 ±0% | 2.00 ±0% | | 1.50 |",
	} {
		_, after, found := strings.Cut(rest, want)
		if !found {
			t.Fatalf("no %q in %q", want, rest)
		}
		rest = after
	}
	for _, chart := range []string{"plain.svg", "sweep-cost.svg"} {
		svg := read(t, folder, chart)
		if err := xml.Unmarshal([]byte(svg), new(struct{})); err != nil || !strings.Contains(svg, ">ours<") {
			t.Errorf("%s does not show our server: %v", chart, err)
		}
	}
}
