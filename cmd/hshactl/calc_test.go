package main

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/hsha-go/hsha/internal/certs/certstest"
	"github.com/hsha-go/hsha/internal/netcaltest"
	"github.com/hsha-go/hsha/netcal"
)

func serveNetCal(t *testing.T) string {
	return netcaltest.Serve(t, netcal.NewServer(), netcaltest.AnyPort)
}

func TestCalcAnswersAnExpression(t *testing.T) {
	address := serveNetCal(t)
	for line, want := range map[string]outcome{
		"-addr|A|6 * 7":                 {0, "42\n", ""},
		"-addr|A|-7 % 2":                {0, "-1\n", ""},
		"-addr|A|--|-7|-|-2":            {0, "-5\n", ""},
		"-6*7|--addr|A":                 {0, "-42\n", ""},
		`-addr|A|{"x":1,"y":2,"op":43}`: {0, "3\n", ""},
		"-addr|A|−6|×|7":                {0, "-42\n", ""},
		"-addr|A|6|/|3":                 {0, "2\n", ""},
		"-addr|A|1/0":                   {1, "", "hshactl calc: div zero\n"},
		"-addr|A|4294967297+0":          {1, "", "hshactl calc: overflow\n"},
		"-addr|A|42":                    {1, "", "hshactl calc: bad request: missing operator\n"},
		"-addr|A|1+1\n2+2":              {1, "", "hshactl calc: bad request: trailing junk\n"},
		"-addr|A|":                      {1, "", "hshactl calc: bad request: empty payload\n"},
	} {
		args := strings.Split("calc|"+strings.Replace(line, "A", address, 1), "|")
		if got := hshactl(t, "1+1\n", args...); got != want {
			t.Errorf("%q: %v, want %v", line, got, want)
		}
	}
}

func TestCalcReadsFilesAsPeopleSaveThem(t *testing.T) {
	address := serveNetCal(t)
	for _, file := range []string{
		"1+1\n2*3\n",
		"\ufeff1+1\r\n2*3",
		"1+1\r2*3\r",
		"# sums\n4\u00a0÷\u202f2 # two\n  #\n−2 × −3#\n",
		"1\u00a0+ 1\n{\"x\":2,\"y\":3,\"op\":\"×\",\"note\":\"#2\"}\n",
		"\n \n\t1 + 1\u00a0\n\r\n  2 * 3  \n\n",
		"\xff\xfe1\x00+\x001\x00\r\x00\n\x002\x00*\x003\x00",
	} {
		var stdout strings.Builder
		slowly := iotest.OneByteReader(strings.NewReader(file))
		status := run(t.Context(), []string{"calc", "-addr", address}, slowly, &stdout, io.Discard)
		got, want := hshactl(t, file, "calc", "-addr", address), outcome{0, "2\n6\n", ""}
		if got != want || status != 0 || stdout.String() != want.stdout {
			t.Errorf("%q: %v; a byte at a time: %q", file, got, stdout.String())
		}
	}
}

func TestCalcSaysWhatToDoAboutAFileName(t *testing.T) {
	for line, want := range map[string]string{"calc calc.go": "< FILE", "calc 6 calc.go main.go 7": "quote it"} {
		if got := hshactl(t, "", strings.Fields(line)...); got.status != 2 || !strings.Contains(got.stderr, want) {
			t.Errorf("%s: %v", line, got)
		}
	}
}

func TestABadLineKeepsItsPlaceAndCostsNoOther(t *testing.T) {
	longest := strings.Repeat("0", maxExpression-3) + "2+2"
	got := hshactl(t, "1+1\r\n\r\n1/0\n26\n"+longest+"\n0"+longest+"\n3+3\n", "calc", "-addr", serveNetCal(t))
	want := outcome{
		status: 1,
		stdout: "2\nerror: div zero\nerror: bad request: missing operator\n4\nerror: line is longer than 1 MiB\n6\n",
		stderr: "hshactl calc: 3 of 6 expressions failed, the first on line 3: div zero\n",
	}
	if got != want {
		t.Errorf("%v, want %v", got, want)
	}
}

func TestCalcKeepsOrderThroughLostConnections(t *testing.T) {
	address := netcaltest.ServeFaulty(t, func(n int, right []byte) ([]byte, bool) { return right, n == 7000 })
	var sums, want strings.Builder
	for n := range 50000 {
		fmt.Fprintln(&sums, n, "* 3")
		fmt.Fprintln(&want, n*3)
	}
	if got := hshactl(t, sums.String(), "calc", "-addr", address); got != (outcome{stdout: want.String()}) {
		t.Error(got)
	}
}

func TestCalcAnswersEachLineBeforeTheNextArrives(t *testing.T) {
	address := serveNetCal(t)
	stdin, typing := io.Pipe()
	screen, stdout := io.Pipe()
	status := make(chan int)
	go func() { status <- run(t.Context(), []string{"calc", "-addr", address}, stdin, stdout, io.Discard) }()
	answers := bufio.NewReader(screen)
	for _, step := range [][2]string{{"1+1\n", "2\n"}, {"2+2\r\n3", "4\n"}, {"+3\n", "6\n"}} {
		fmt.Fprint(typing, step[0])
		if got, err := answers.ReadString('\n'); got != step[1] {
			t.Errorf("%q gave %q, %v", step[0], got, err)
		}
	}
	_ = typing.Close()
	if got := <-status; got != 0 {
		t.Errorf("status %d", got)
	}
}

func TestCalcSaysWhyItGotNoAnswer(t *testing.T) {
	t.Parallel()
	causes := map[string]string{netcaltest.ServeFaulty(t, netcaltest.Silent): "stopped at line 1: no reply within 1s"}
	if runtime.GOOS == "linux" { // elsewhere the path may be too long for a socket
		causes["unix:"+filepath.Join(t.TempDir(), "absent")] = "no such file"
	}
	for address, want := range causes {
		got := hshactl(t, "1+1\n", "calc", "-addr", address, "-timeout", "1s")
		if got.status != 1 || got.stdout != "" || !strings.Contains(got.stderr, want) {
			t.Errorf("%v, want %q", got, want)
		}
	}
}

func TestAServersDescriptionCannotDriveTheTerminal(t *testing.T) {
	address := netcaltest.ServeFaulty(t, func(int, []byte) ([]byte, bool) {
		return []byte("44\n" + `{"code":9,"desc":"\u001b[2J\n42","result":0}` + "\n"), false
	})
	got := hshactl(t, "1+1\n", "calc", "-addr", address)
	if got.stdout != `error: \x1b[2J\n42`+"\n" || strings.Contains(got.stderr, "\x1b") {
		t.Error(got)
	}
}

func TestTLSFlags(t *testing.T) {
	authority := certstest.NewAuthority(t, "ca")
	identity := authority.Issue(t, "both")
	server := netcal.NewServer()
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{identity.Certificate},
		ClientCAs:    authority.Pool(),
		ClientAuth:   tls.RequireAndVerifyClientCert,
	}
	address := netcaltest.Serve(t, server, netcaltest.AnyPort)
	trust := []string{"-tls-ca", authority.CertFile}
	full := append([]string{"-tls-cert", identity.CertFile, "-tls-key", identity.KeyFile}, trust...)
	for want, flags := range map[string][]string{
		"":                     full,
		"unknown authority":    {"-tls"},
		"certificate required": trust,
		"not elsewhere":        append([]string{"-tls-server-name", "elsewhere"}, full...),
	} {
		for _, command := range [][]string{{"calc", "6*7"}, {"load", "-conns", "2", "-duration", "200ms"}} {
			got := hshactl(t, "", append(append(command, "-addr", address), flags...)...)
			if (got.status == 0) != (want == "") || !strings.Contains(got.stderr, want) {
				t.Errorf("%s %s: %v, want %q", command, flags, got, want)
			}
		}
	}
}
