package main

import (
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hsha-go/hsha/bench/harness"
	"github.com/hsha-go/hsha/bench/report"
)

func TestWorkloadsNameOnlyServersOfTheirSuite(t *testing.T) {
	for _, suite := range suites() {
		for _, workload := range suite.Workloads {
			for _, name := range workload.Servers {
				if !slices.ContainsFunc(suite.Servers, func(s harness.Server) bool { return s.Name == name }) {
					t.Errorf("%s names the unknown server %s", workload.Name, name)
				}
			}
		}
	}
}

func TestAMisspeltNameIsAnError(t *testing.T) {
	for _, choice := range [][2]string{{"many,typo", ""}, {"many", "net,typo"}} {
		_, err := harness.Select(suites(), choice[0], choice[1])
		if err == nil || !strings.Contains(err.Error(), "typo") {
			t.Errorf("%q: got %v", choice, err)
		}
	}
}

// The load fails a trial on any wrong, missing or misplaced reply.
func TestEveryServerAnswersCorrectly(t *testing.T) {
	runner := harness.Runner{
		Bin: t.TempDir(), Out: t.TempDir(), Rounds: 1, Duration: 20 * time.Millisecond, Progress: io.Discard,
	}
	for _, choice := range [][2]string{
		{"pipelined", "*"}, {"bulk,churn,blocking,tls", ""}, {"backend-*-pinned,client,proxy-pipelined,relay", ""},
	} {
		jobs, err := harness.Select(suites(), choice[0], choice[1])
		if err != nil {
			t.Fatal(err)
		}
		for _, job := range jobs {
			job.Workload.Levels = job.Workload.Levels[:min(len(job.Workload.Levels), 1)]
			t.Run(job.Workload.Name, func(t *testing.T) {
				record, err := runner.Run(t.Context(), job)
				if err != nil {
					t.Fatal(err)
				}
				for _, series := range record.Series {
					t.Run(series.Server, func(t *testing.T) { checkAnswers(t, record, series) })
				}
			})
		}
	}
}

func checkAnswers(t *testing.T, record *report.Record, series report.Series) {
	t.Helper()
	for _, failure := range series.Failures {
		if strings.Contains(failure, "io_uring") { // only a server that may not use it says so
			t.Skip(failure)
		}
		t.Fatal(failure)
	}
	for _, metric := range record.Metrics[:2] {
		if value := series.Rounds[0][metric.Name]; value <= 0 {
			t.Errorf("%s is %v", metric.Name, value)
		}
	}
}
