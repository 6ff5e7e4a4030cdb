//go:build linux

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hsha-go/hsha/services/syslog/syslogtest"
)

// rsyslogRecipe takes from docs/syslog.md the first part and the one that uses the module, and aims them at address.
func rsyslogRecipe(t *testing.T, module, address string) string {
	t.Helper()
	parts := regexp.MustCompile("(?s)```rsyslog\n(.*?)```").FindAllStringSubmatch(syslogPage(t), -1)
	at := slices.IndexFunc(parts, func(part []string) bool { return strings.Contains(part[1], module) })
	if at < 1 {
		t.Fatalf("the page has no second part with %s", module)
	}
	return parts[0][1] + regexp.MustCompile(`target="logs.example.com" port="\d+"`).
		ReplaceAllLiteralString(parts[at][1], fmt.Sprintf(`target="127.0.0.1" port=%q`, portOf(t, address)))
}

var rsyslogRecipes = map[string]string{"omrelp": "relp", "omfwd": "tcp"}

func TestSyslogRecipesKeepEveryField(t *testing.T) {
	const long = "org.gnome.SettingsDaemon.Sharing/a-very-long-name-indeed.desktop"
	messages := []string{
		`<165>1 2026-10-11T22:14:15.000003-05:00 web1.example.com shop/cart 8710 ID47 [x@1 a="b \] c"] paid: [in full]`,
		"<38>2026-10-11T22:14:15.123456+05:30 web1 " + long + "[123]: a long tag",
		"<22>2026-10-11T22:14:15-08:00 mx postfix/smtpd[9]: connect from grüß",
		"<6>2026-10-11T22:14:15+01:00 web1 kernel: [12.5] eth0 up",
		"<13>1 2026-10-11T22:14:15Z web1 sshd - - - no pid",
		`<13>1 2026-10-11T22:14:15Z web1 meter - - [only@1 data="1"]`,
	}
	for module, kind := range rsyslogRecipes {
		t.Run(module, func(t *testing.T) {
			db := filepath.Join(t.TempDir(), "logs.db")
			s := startSyslog(t, "-db", db)
			exchange(t, s.addr, strings.Join(messages, "\n")+"\n")
			r := newRsyslog(t, rsyslogRecipe(t, module, s.listening(kind)))
			r.start()
			send(t, dial(t, r.socket), strings.Join(messages, "\n")+"\n")
			records := awaitSyslog(t, db, 2*len(messages))
			for i, direct := range records[:len(messages)] {
				forwarded := records[len(messages)+i]
				if forwarded.Received = direct.Received; fmt.Sprint(direct) != fmt.Sprint(forwarded) {
					t.Errorf("sent directly: %+v\nforwarded:     %+v", direct, forwarded)
				}
			}
			if records[0].Data == "" || records[1].App != long {
				t.Errorf("got %+v", records[:2])
			}
		})
	}
}

func TestSyslogRecipesLoseNothingOverARestart(t *testing.T) {
	t.Parallel()
	for module, kind := range rsyslogRecipes {
		t.Run(module, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			db, taken := filepath.Join(dir, "logs.db"), filepath.Join(dir, "taken")
			s := startSyslog(t, "-db", db)
			address := s.listening(kind)
			r := newRsyslog(t, rsyslogRecipe(t, module, address)+fmt.Sprintf(`action(type="omfile" file=%q)`, taken))
			r.start()
			sendNumbered(t, r.socket, 0, 500)
			awaitSyslog(t, db, 500)
			sendDuringOutage := func(from, to int) {
				s.stop()
				sendNumbered(t, r.socket, from, to)
				eventually(t, "rsyslog has taken them", func() bool {
					text, _ := os.ReadFile(taken)
					return strings.Count(string(text), "\n") == to
				})
			}
			expectAfterOutage := func(from, to int) {
				s = startServer(t, "syslog", "-db", db, "-listen", strings.TrimPrefix(kind+":"+address, "tcp:"))
				eventually(t, fmt.Sprint("the records up to ", to, " are stored"), func() bool {
					stored := map[string]bool{}
					for _, record := range querySyslog(t, db) {
						stored[record.Message] = true
					}
					return !slices.ContainsFunc(syslogtest.Numbered("n", from, to), func(m string) bool { return !stored[m] })
				})
			}
			sendDuringOutage(500, 3000)
			expectAfterOutage(0, 3000)

			sendDuringOutage(3000, 4000)
			r.stop()
			r.start()
			expectAfterOutage(3002, 4000) // as the page says, rsyslog discards what it was in the middle of sending
		})
	}
}

// The server gets the unit's settings, and its capabilities but no others, in a network of its own.
func TestSyslogUnitBindsPort514AndReloads(t *testing.T) {
	for _, program := range []string{"unshare", "ip", "setpriv", "nsenter", "logger"} {
		needProgram(t, program)
	}
	if got := runProgram(t, "unshare", "--net", "true"); got.code != 0 {
		skip(t, "cannot make a network namespace: "+strings.TrimSpace(got.stderr))
	}
	unit, err := os.ReadFile(filepath.Join(moduleRoot, "deploy/systemd/hshaserver-syslog.service"))
	check(t, err)
	settings := map[string][]string{}
	for line := range strings.Lines(string(unit)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		settings[key] = append(settings[key], value)
	}
	capabilities := func(key string) string {
		return "-all,+" + strings.ToLower(strings.TrimPrefix(settings[key][0], "CAP_"))
	}
	dir := t.TempDir()
	s := launch{
		args: strings.Fields(settings["ExecStart"][0])[1:], env: settings["Environment"], ownAddress: true,
		wrapper: []string{
			"unshare", "--net", "--wd", dir, "sh", "-c", `ip link set lo up && exec "$0" "$@"`,
			"setpriv", "--securebits=+noroot", "--bounding-set=" + capabilities("CapabilityBoundingSet"),
			"--inh-caps=" + capabilities("AmbientCapabilities"), "--ambient-caps=" + capabilities("AmbientCapabilities"),
		},
	}.start(t)
	for _, transport := range []string{"--tcp", "--udp"} {
		got := runProgram(t, "nsenter", "-n", "-t", fmt.Sprint(s.pid), "logger", transport, "-n127.0.0.1", "-P514", "hello")
		if got.code != 0 {
			t.Fatalf("logger: %+v", got)
		}
	}
	expectSyslog(t, awaitSyslog(t, filepath.Join(dir, "logs.db"), 2), "hello", "hello")
	if reload := settings["ExecReload"][0]; reload != "/bin/kill -HUP $MAINPID" {
		t.Errorf("the unit reloads by %s", reload)
	}
	s.signal(syscall.SIGHUP)
	s.awaitLog("reloaded", 1)
	s.stop()
}
