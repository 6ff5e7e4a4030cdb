//go:build linux

package integration

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hsha-go/hsha/internal/netcaltest"
)

func wantOneLine(t *testing.T, got result, code int, mentions ...string) {
	t.Helper()
	ok := got.code == code && got.stdout == "" && strings.Count(got.stderr, "\n") == 1
	for _, text := range mentions {
		ok = ok && strings.Contains(got.stderr, text)
	}
	if !ok {
		t.Errorf("got %+v, want status %d and one line with %q", got, code, mentions)
	}
}

func TestBadSettingGetsOneLineAndStatus2(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"-workers many":                              "-workers",
		"-no-such-flag":                              "-no-such-flag",
		"-max-memory 1MiB":                           "-max-memory",
		"-debug :6060":                               "-debug",
		"chat -processes 2":                          "could not hear each other",
		"http -root /no/such":                        "-root",
		"-tls-cert /no/such -tls-key k":              "-tls-cert",
		"-tls-cert /no/such -tls-key k -processes 3": "-tls-cert",
	} {
		argv := append([]string{hshaserver, "-listen", "127.0.0.1:0"}, strings.Fields(line)...)
		wantOneLine(t, runProgram(t, argv...), 2, want)
	}
	badVariable := command{argv: []string{hshaserver}, env: []string{"HSHA_GRACE=soon"}}
	wantOneLine(t, badVariable.run(t), 2, "HSHA_GRACE", "-grace")
	wantOneLine(t, runProgram(t, hshaserver, "-a\nb\x1b[2J"), 2, "not defined")
}

func TestBusyPortGetsOneLineAndStatus1(t *testing.T) {
	t.Parallel()
	busy := startServer(t).addr
	for _, args := range [][]string{
		{"-listen", busy}, {"-listen", busy, "-processes", "2"}, {"-listen", "127.0.0.1:0", "-admin", busy},
	} {
		wantOneLine(t, runProgram(t, append([]string{hshaserver}, args...)...), 1, busy+": address already in use")
	}
}

func TestVersionIsTheOneThatTheServerLogs(t *testing.T) {
	t.Parallel()
	want := result{stdout: "hshaserver " + startServer(t).awaitLog("ready", 1).Version + "\n"}
	if got := runProgram(t, hshaserver, "-version"); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestFlagReferenceIsInStepWithHelp(t *testing.T) {
	t.Parallel()
	help := runProgram(t, hshaserver, "-help")
	if help.code != 0 || help.stderr != "" {
		t.Fatalf("-help: %+v", help)
	}
	var fromHelp, fromDocs []string
	entry := regexp.MustCompile(`(?m)^  (-.*)\n +(.*?)(?: \(default (.*)\))?$`)
	for _, m := range entry.FindAllStringSubmatch(help.stdout, -1) {
		fromHelp = append(fromHelp, strings.TrimSpace(m[1]+" "+m[3]))
	}
	text, err := os.ReadFile(filepath.Join(moduleRoot, "docs/flags.md"))
	check(t, err)
	row := regexp.MustCompile("(?m)^\\| `(-[^`]*)` \\| ([^|]*) \\|")
	for _, m := range row.FindAllStringSubmatch(string(text), -1) {
		shownDefault := strings.ReplaceAll(m[2], "`", "")
		if shownDefault == "off" || shownDefault == "none" {
			shownDefault = ""
		}
		fromDocs = append(fromDocs, strings.TrimSpace(m[1]+" "+shownDefault))
	}
	if len(fromHelp) == 0 || !slices.Equal(fromHelp, fromDocs) {
		t.Errorf("flags and defaults differ:\n-help:         %q\ndocs/flags.md: %q", fromHelp, fromDocs)
	}
}

// The default address is fixed, so the server gets a network of its own in which that is free.
func TestDefaultAddressIsLocalWithAHintAndABarePortIsNot(t *testing.T) {
	t.Parallel()
	needProgram(t, "unshare")
	needProgram(t, "ip")
	wrapper := []string{"unshare", "--net", "--map-root-user", "sh", "-c", `ip link set lo up && exec "$0" "$@"`}
	if got := runProgram(t, append(wrapper, "true")...); got.code != 0 {
		skip(t, "cannot make a network namespace: "+strings.TrimSpace(got.stderr))
	}
	line := launch{wrapper: wrapper, ownAddress: true}.start(t).awaitLog("listening", 1)
	if line.Addr != "127.0.0.1:8888" || !strings.Contains(line.Hint, "-listen :8888") {
		t.Errorf("with no arguments: %+v", line)
	}
	line = launch{wrapper: wrapper, ownAddress: true, args: []string{"8888"}}.start(t).awaitLog("listening", 1)
	if line.Addr != "[::]:8888" && line.Addr != "0.0.0.0:8888" || line.Hint != "" {
		t.Errorf("with a port: %+v", line)
	}
}

func TestEnvironmentAloneStartsAServiceOnSeveralAddresses(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "s")
	addresses := []string{"127.0.0.1:0", "unix:" + path}
	if probe, err := net.Listen("tcp", "[::1]:0"); err == nil && probe.Close() == nil {
		addresses = append(addresses, "[::1]:0")
	}
	env := []string{"HSHA_SERVICE=echo", "HSHA_LISTEN=" + strings.Join(addresses, ",")}
	s := launch{ownAddress: true, env: env}.start(t)
	for i := range addresses {
		const binary = "\x00\xff\r\nno ending"
		if got := exchange(t, s.awaitLog("listening", i+1).Addr, binary); got != binary {
			t.Errorf("%s echoed %q", addresses[i], got)
		}
	}
	s.stop()
	if _, err := os.Stat(path); err == nil {
		t.Error("the socket's file was left behind")
	}
}

func TestLimitFlagsReachTheServer(t *testing.T) {
	t.Parallel()
	s := startServer(t, "-max-frame", "64", "-idle-timeout", "1s")
	refusal := netcaltest.Vector{WantCode: new(5)}
	if !refusal.Accepts(exchange(t, s.addr, "65\r\n"+strings.Repeat(" ", 62)+"1+1\r\n")) {
		t.Error("a frame past -max-frame was not refused")
	}
	if _, err := io.ReadAll(dial(t, s.addr)); err != nil && !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a silent client was not closed: %v", err)
	}
}

func TestLogLevelsAndFormats(t *testing.T) {
	t.Parallel()
	type shown struct{ peer, frame bool }
	for level, want := range map[string]shown{"info": {}, "debug": {peer: true}, "trace": {true, true}} {
		s := startServer(t, "-log-level", level)
		conn := dial(t, s.addr)
		check(t, calculate(conn, 987654320))
		finish(t, conn)
		s.stop()
		log := s.stderr.String()
		if (shown{strings.Contains(log, conn.LocalAddr().String()), strings.Contains(log, "987654320+1")}) != want {
			t.Errorf("at %s, want %+v in:\n%s", level, want, log)
		}
	}
	s := launch{args: []string{"-log-format", "console"}}.spawn(t)
	eventually(t, "a plain line is logged", func() bool { return strings.Contains(s.stderr.String(), " INF ready ") })
}
