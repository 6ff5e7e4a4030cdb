package main

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func storeLogs(t *testing.T, messages ...string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "logs.db")
	addLogs(t, path, messages...)
	return path
}

func runLogsWith(t *testing.T, args string) (stdout, stderr string, code int) {
	t.Helper()
	var out, errs strings.Builder
	code = run(t.Context(), strings.Fields("logs "+args), nil, &out, &errs)
	return out.String(), errs.String(), code
}

func TestLogsPrintsEveryMatchInOrderOfArrival(t *testing.T) {
	t.Setenv("HSHA_DB", storeLogs(t,
		"<34>1 - web1 sshd - - - one", "<14>1 2020-05-05T12:00:00Z web2 shop - - - two\x1b", "<12>1 - db1 shop - - - three"))
	for args, want := range map[string]string{
		"":                                  `one two\x1b three`,
		"-severity WARN":                    "one three",
		"-severity =info -severity=crit":    `one two\x1b`,
		"-facility auth":                    "one",
		"-host web*,none -app shop":         `two\x1b`,
		"-host web1 -host db1":              "one three",
		"-text hre":                         "three",
		"-text absent":                      "",
		"-since 1d":                         "one three",
		"-since 2020-05-04 -until 1h":       `two\x1b`,
		"-until 2020-05-05T14:00:00+02:00":  "",
		"-until 2020-05-05T14:00:01+02:00 ": `two\x1b`,
	} {
		stdout, stderr, code := runLogsWith(t, args)
		var got []string
		for line := range strings.Lines(stdout) {
			got = append(got, strings.Fields(line)[4])
		}
		if strings.Join(got, " ") != want || code != 0 {
			t.Errorf("%s gave %q, %q and status %d, want %q", args, got, stderr, code, want)
		}
	}
}

func TestLogsNamesWhatIsWrong(t *testing.T) {
	t.Setenv("HSHA_DB", "")
	for _, c := range []struct {
		args, want string
		code       int
	}{
		{"", "-db is required", 2},
		{"-db x -severity loud", `unknown severity "loud"`, 2},
		{"-db x -since 01/02/2027", "-since: want an age", 2},
		{"-db x -since 1h -until 2h", "-until is earlier", 2},
		{"-db absent.db", "absent.db: " + syscall.ENOENT.Error(), 1},
		{"-db logs.go", "not a database", 1},
	} {
		if _, stderr, code := runLogsWith(t, c.args); !strings.Contains(stderr, c.want) || code != c.code {
			t.Errorf("%s gave %q and status %d", c.args, stderr, code)
		}
	}
}
