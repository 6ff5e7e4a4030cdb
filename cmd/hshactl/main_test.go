package main

import (
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// An outcome is what a command line printed, and its exit status.
type outcome struct {
	status         int
	stdout, stderr string
}

func (o outcome) String() string {
	return fmt.Sprintf("status %d, stdout %.300q, stderr %.300q", o.status, o.stdout, o.stderr)
}

func hshactl(t *testing.T, stdin string, args ...string) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	status := run(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr)
	return outcome{status, stdout.String(), stderr.String()}
}

func TestHelpCoversEveryCommand(t *testing.T) {
	overview := hshactl(t, "", "-help")
	for _, c := range commands {
		if overview.status != 0 || !strings.Contains(overview.stdout, c.summary) {
			t.Errorf("%s is missing from the overview: %v", c.name, overview)
		}
		got := hshactl(t, "", c.name, "-h")
		if got.status != 0 || !strings.Contains(got.stdout, "\n  -") || got != hshactl(t, "", "help", c.name) {
			t.Errorf("%s -h: %v", c.name, got)
		}
	}
}

func TestVersionIsPrinted(t *testing.T) {
	if got := hshactl(t, "", "-version"); got.status != 0 || len(strings.Fields(got.stdout)) != 2 {
		t.Error(got)
	}
}

func TestAMistakeGetsOneLineThatNamesIt(t *testing.T) {
	for line, want := range map[string]string{
		"add 1 2":                          `"add"`,
		"calc -port 1":                     "-port",
		"calc -addr localhost 1+1":         "-addr",
		"calc -timeout 0s":                 "-timeout",
		"calc -tls-key k.pem":              "-tls-cert",
		"calc -tls-ca absent.pem":          "absent.pem",
		"calc -tls-ca main.go":             "no PEM certificate",
		"calc -tls -addr unix:/absent 1+1": "-tls-server-name",
		"load -conns 0":                    "-conns",
		"load -depth -1":                   "-depth",
		"load -rate NaN":                   "-rate",
		"load -duration 5":                 "-duration",
		"load now":                         `"now"`,
	} {
		got := hshactl(t, "", strings.Fields(line)...)
		if got.status != 2 || got.stdout != "" || strings.Count(got.stderr, "\n") != 1 ||
			!strings.Contains(got.stderr, want) {
			t.Errorf("%s: %v", line, got)
		}
	}
	if got := hshactl(t, ""); got.status != 2 || !strings.Contains(got.stderr, "Usage") {
		t.Errorf("no command: %v", got)
	}
}
