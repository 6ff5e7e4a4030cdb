package main

import (
	"bytes"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/cmd/internal/sockets"
)

// readLine reads a command line in which words such as HSHA_WORKERS=4 are the environment.
func readLine(line string) (*settings, error) { return readLineOn("linux", line) }

func readLineOn(system, line string) (*settings, error) {
	environment := map[string]string{}
	args := slices.DeleteFunc(strings.Fields(line), func(word string) bool {
		name, value, _ := strings.Cut(word, "=")
		environment[name] = value
		return strings.HasPrefix(name, "HSHA_")
	})
	s := newSettings(system)
	return s, s.read(args, func(name string) string { return environment[name] })
}

func mustRead(t *testing.T, line string) *settings {
	t.Helper()
	s, err := readLine(line)
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return s
}

func TestServicePortAndFlagsComeInAnyOrder(t *testing.T) {
	for _, line := range []string{
		"echo 8888 -workers 16", "8888 echo -workers 16", "-workers 16 echo 8888",
		"ECHO --workers=16 -listen tcp::8888",
		"HSHA_SERVICE=echo HSHA_LISTEN=:8888 HSHA_WORKERS=16",
		"HSHA_SERVICE=chat HSHA_LISTEN=:1 HSHA_WORKERS=junk echo 8888 -workers 16",
	} {
		s := mustRead(t, line)
		if want := []sockets.Address{{Kind: sockets.Stream, Place: ":8888"}}; s.service.name != "echo" ||
			s.workers != 16 || !slices.Equal(s.listen, want) {
			t.Errorf("%s: got %s, %d workers, %v", line, s.service.name, s.workers, s.listen)
		}
	}
}

func TestLimitsAreReadAndZeroIsOff(t *testing.T) {
	for line, want := range map[string]hsha.Limits{
		"": {},
		"-max-frame 64KiB -max-pending 4096 -max-memory 1MB": {MaxFrame: 65536, MaxPending: 4096, MaxMemory: 1e6},
		"-max-frame 1.5mib HSHA_MAX_CONNS=9":                 {MaxFrame: 3 << 19, MaxConns: 9},
		"-max-conns 0 -max-memory 0B":                        {MaxConns: hsha.Off, MaxMemory: hsha.Off},
		"-read-timeout 0s -write-timeout off":                {ReadTimeout: hsha.Off, WriteTimeout: hsha.Off},
		"-max-queue-wait 5ms":                                {MaxQueueWait: 5 * time.Millisecond},
		"http":                                               {},
		"http -idle-timeout 0 -request-timeout 1s":           {IdleTimeout: hsha.Off, RequestTimeout: time.Second},
	} {
		if got := mustRead(t, line).limits; got != want {
			t.Errorf("%s: got %+v, want %+v", line, got, want)
		}
	}
}

func TestListsRepeatOrTakeCommas(t *testing.T) {
	s := mustRead(t, "-listen [::1]:1 -listen unix:/a,localhost:2 HSHA_PROXY_FROM=10.1.2.3/8,::1,")
	want := []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("::1/128")}
	if len(s.listen) != 3 || s.listen[1].Place != "unix:/a" || !slices.Equal(s.proxyFrom, want) {
		t.Errorf("got %v and %v", s.listen, s.proxyFrom)
	}
}

func TestFlagOverrulesAVariableThatWouldConflict(t *testing.T) {
	if !mustRead(t, "HSHA_WORKERS=4 -inline").inline || mustRead(t, "HSHA_INLINE=true -workers 4").inline {
		t.Error("the variable won")
	}
	if s := mustRead(t, "HSHA_ADMIN=:9090 HSHA_ROOT=/srv -admin off"); s.admin != "" {
		t.Errorf("admin is %q", s.admin)
	}
}

func TestMistakeNamesItsFlag(t *testing.T) {
	for line, want := range map[string]string{
		"-wrokers 4":                     "-wrokers",
		"-workers":                       "-workers",
		"-workers 0":                     "-workers",
		"-reactors -1":                   "-reactors",
		"-processes 100000":              "-processes",
		"-poller kqueue":                 "-poller: want epoll, poll, select, uring or net",
		"-balance random":                "-balance",
		"-max-conns -1":                  "-max-conns",
		"-max-frame -1":                  "-max-frame",
		"-max-frame 0.5":                 "-max-frame",
		"-max-frame 1.5":                 "-max-frame",
		"-max-frame 1,5MB":               "-max-frame",
		"-max-frame 8EiB":                "-max-frame",
		"-read-timeout 30":               "-read-timeout",
		"-grace -1ns":                    "-grace",
		"-listen 8888":                   "-listen",
		"-listen :65536":                 "-listen",
		"-listen unix:":                  "-listen",
		"-listen ,":                      "-listen",
		"-listen udp::514":               "-listen",
		"-listen tcp://localhost:1":      "-listen",
		"70000":                          "port 70000",
		"localhost:1":                    "-listen",
		"-proxy-from 10.0.0.0/33":        "-proxy-from",
		"-admin 9090":                    "-admin",
		"-debug :6060":                   "-debug: want a loopback",
		"-debug 0.0.0.0:6060":            "-debug: want a loopback",
		"-log-level loud":                "-log-level",
		"-log-format xml":                "-log-format",
		"-tls-cert a":                    "-tls-cert needs -tls-key",
		"-tls-key a":                     "-tls-key needs -tls-cert",
		"-tls-client-ca a":               "-tls-client-ca needs",
		"-inline -workers 4":             "-workers",
		"http -inline":                   "-inline: HTTP handlers block",
		"chat -processes 2":              "-processes: members",
		"-poller net -processes 2":       "-processes cannot run with -poller net",
		"-root /srv":                     "-root is a flag of 'hshaserver http'",
		"-max-memory 3MiB":               "-max-memory must be at least 4 times -max-frame",
		"-max-memory 7MiB -processes 2":  "4.0 MiB for each of -processes 2",
		"-max-conns 3 -processes 4":      "-max-conns must be at least 1 for each",
		"HSHA_MAX_CONNS=many":            "HSHA_MAX_CONNS for flag -max-conns",
		"HSHA_MAX_MEMORY=1":              "-max-memory (HSHA_MAX_MEMORY)",
		"HSHA_SERVICE=ftp":               `HSHA_SERVICE: unknown service "ftp"`,
		"ftp":                            "want netcal, echo",
		"echo chat":                      `unexpected argument "chat"`,
		"HSHA_INLINE=1 HSHA_WORKERS=100": "HSHA_WORKERS",
	} {
		if _, err := readLine(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestOtherSystemsDefaultToNetAndRefuseWhatNeedsLinux(t *testing.T) {
	for _, system := range []string{"darwin", "windows"} {
		if s, err := readLineOn(system, "-workers 16 -reactors 2 -processes 1"); err != nil || s.poller != hsha.Net {
			t.Errorf("%s: the poller is %s: %v", system, s.poller, err)
		}
		for line, want := range map[string]string{
			"-poller epoll": "-poller epoll", "HSHA_POLLER=uring": "-poller (HSHA_POLLER) uring", "-processes 2": "-processes",
		} {
			if _, err := readLineOn(system, line+" -check"); !strings.HasPrefix(fmt.Sprint(err), want+" needs Linux") {
				t.Errorf("%s: %s gave %v", system, line, err)
			}
		}
	}
}

func TestSharesAddUpToTheGivenLimits(t *testing.T) {
	s := mustRead(t, "-processes 3 -max-conns 100 -max-memory 100MB")
	var conns, memory int
	for process := range 3 {
		limits, err := s.share(portion{process, 3}, false)
		if err != nil {
			t.Fatal(err)
		}
		conns, memory = conns+limits.MaxConns, memory+limits.MaxMemory
	}
	if conns != 100 || memory != 100e6 {
		t.Errorf("%d connections and %d bytes in all", conns, memory)
	}
}

func TestDefaultSharesAlwaysWorkAndKeepEachProcessItsDescriptors(t *testing.T) {
	alone, _ := hsha.Limits{}.Resolved()
	for _, line := range []string{"", "-max-frame 1GiB", "-max-frame 0"} {
		limits, err := mustRead(t, line).share(portion{0, 200}, false)
		if err == nil {
			limits, err = limits.Resolved()
		}
		if err != nil || limits.MaxConns != alone.MaxConns {
			t.Errorf("%s: %+v, %v", line, limits, err)
		}
	}
}

// The defaults in the help are text, while the ones that apply belong to the library.
func TestHelpShowsTheLibrarysDefaults(t *testing.T) {
	s := newSettings("linux")
	var line bytes.Buffer
	for _, name := range []string{"max-frame", "max-pending", "read-timeout", "write-timeout", "request-timeout"} {
		general, _, _ := strings.Cut(s.flags.Lookup(name).DefValue, ";")
		fmt.Fprintf(&line, "-%s %s ", name, general)
	}
	shown, _ := mustRead(t, line.String()).limits.Resolved()
	if applied, _ := (hsha.Limits{}).Resolved(); shown != applied {
		t.Errorf("the help says %+v, the library %+v", shown, applied)
	}
}

func FuzzArguments(f *testing.F) {
	f.Add("echo 8888 -max-frame 1MiB -listen unix:/a,udp::1 HSHA_PROCESSES=3 -proxy-from ::1 -max-memory 1GB")
	f.Fuzz(func(t *testing.T, line string) {
		s, err := readLine(line)
		if err != nil {
			return
		}
		limits, err := s.share(portion{0, s.processes}, false)
		if err == nil {
			_, err = limits.Resolved()
		}
		if err != nil {
			t.Errorf("accepted, but cannot start: %v", err)
		}
	})
}
