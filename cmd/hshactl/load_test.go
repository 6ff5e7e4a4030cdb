package main

import (
	"encoding/json"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/hsha-go/hsha/cmd/internal/load"
	"github.com/hsha-go/hsha/internal/netcaltest"
)

func TestLoadShowsProgressAndAHistogram(t *testing.T) {
	t.Parallel()
	got := hshactl(t, "", "load", "-addr", serveNetCal(t), "-rate", "500", "-duration", "2500ms")
	report := regexp.MustCompile(`(?s)0 busy, 0 wrong, 0 missing.*p99 .*\n  < .*%  #`)
	if got.status != 0 || !report.MatchString(got.stdout) || !strings.Contains(got.stderr, "/s ") {
		t.Error(got)
	}
}

func TestLoadFailsOnAMissingReplyAndStillReports(t *testing.T) {
	address := netcaltest.ServeFaulty(t, func(n int, right []byte) ([]byte, bool) { return right, n == 9 })
	got := hshactl(t, "", "load", "-addr", address, "-conns", "2", "-json")
	var report load.Report
	err := json.Unmarshal([]byte(got.stdout), &report)
	if err != nil || report.Right != 20 || got.status != 1 || !strings.Contains(got.stderr, "2 of 2 connections lost") {
		t.Error(got, err)
	}
}

func TestCtrlCPrintsTheReport(t *testing.T) {
	self, err := os.FindProcess(os.Getpid())
	if err != nil || runtime.GOOS == "windows" {
		t.Skip("this process cannot interrupt itself")
	}
	address := netcaltest.ServeFaulty(t, func(n int, right []byte) ([]byte, bool) {
		if n == 100 {
			_ = self.Signal(os.Interrupt)
		}
		return right, false
	})
	got := hshactl(t, "", "load", "-addr", address, "-conns", "1", "-duration", "1h")
	if got.status != 0 || !strings.Contains(got.stdout, "0 wrong, 0 missing") {
		t.Error(got)
	}
}
