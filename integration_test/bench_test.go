//go:build linux

package integration

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hsha-go/hsha/internal/certs/certstest"
	"github.com/hsha-go/hsha/internal/machine"
)

// awaitClosely is eventually for a wait that is being timed. It sleeps in the kernel, as an idle Go process rounds its
// own sleeps up to a millisecond.
func awaitClosely(b *testing.B, what string, condition func() bool) {
	b.Helper()
	pause := syscall.NsecToTimespec(int64(20 * time.Microsecond))
	for deadline := time.Now().Add(patience); !condition(); _ = syscall.Nanosleep(&pause, nil) {
		if time.Now().After(deadline) {
			b.Fatalf("timed out waiting until %s", what)
		}
	}
}

// BenchmarkStart is the time from exec to the log line "ready".
func BenchmarkStart(b *testing.B) {
	for _, args := range []string{"netcal", "http", "syslog -db DB", "-poller uring", "-processes 4"} {
		b.Run(args, func(b *testing.B) {
			for b.Loop() {
				s := launch{args: strings.Fields(strings.Replace(args, "DB", filepath.Join(b.TempDir(), "db"), 1))}.spawn(b)
				awaitClosely(b, "the server is ready", func() bool { return len(s.logged("ready")) > 0 })
				b.StopTimer()
				s.stop()
				b.StartTimer()
			}
		})
	}
}

// BenchmarkStop is the time from SIGTERM to the exit, with idle clients that have each been answered once.
func BenchmarkStop(b *testing.B) {
	for _, clients := range []string{"close", "stay"} {
		for _, count := range []int{1000, 10_000} {
			b.Run(fmt.Sprintf("clients=%s/conns=%d", clients, count), func(b *testing.B) {
				if machine.DescriptorLimit() < count+1000 {
					b.Skip("the descriptor limit is too low")
				}
				for b.Loop() {
					timeStop(b, count, clients == "close")
				}
			})
		}
	}
}

func timeStop(b *testing.B, count int, closeAtEOF bool) {
	b.StopTimer()
	s, conns := startServer(b), make([]net.Conn, count)
	for i := range conns {
		conns[i] = dial(b, s.addr)
		check(b, calculate(conns[i], i))
		if closeAtEOF {
			go func() { _, _ = conns[i].Read(make([]byte, 1)); _ = conns[i].Close() }()
		}
	}
	b.StartTimer()
	s.signal(syscall.SIGTERM)
	<-s.exited
	b.StopTimer()
	if code := s.waitAll(); code != 0 {
		b.Fatalf("exit status %d", code)
	}
	for _, conn := range conns {
		_ = conn.Close()
	}
	b.StartTimer()
}

// BenchmarkCalc is one run of hshactl calc, on sums and on lines that all fail.
func BenchmarkCalc(b *testing.B) {
	s := startServer(b, "-workers", "16")
	for _, kind := range []struct{ name, format string }{
		{"sums", "%d + %d\n"}, {"json", `{"x":%d,"op":"*","y":%d}` + "\r\n"}, {"errors", "%d ? %d\n"},
	} {
		for _, lines := range []int{1, 200_000, 2_000_000} {
			b.Run(fmt.Sprintf("%s/lines=%d", kind.name, lines), func(b *testing.B) {
				var input strings.Builder
				for random, i := rand.New(rand.NewPCG(1, 2)), 0; i < lines; i++ {
					fmt.Fprintf(&input, kind.format, random.IntN(40_000), random.IntN(40_000))
				}
				for b.Loop() {
					got := command{argv: []string{hshactl, "calc", "-addr", s.addr}, stdin: input.String()}.run(b)
					if answered := strings.Count(got.stdout, "\n"); answered != lines {
						b.Fatalf("%d answers: %s", answered, got.stderr)
					}
				}
			})
		}
	}
}

// BenchmarkSyslog sends records from one socket to a text file. A UDP sender stays at most 200 ahead of the file,
// as the kernel drops what a full socket cannot take.
func BenchmarkSyslog(b *testing.B) {
	const perWrite = 100
	const record = "<134>1 2026-10-11T22:14:15.003Z web1 shop 8710 - - GET /orders/123456 200 17ms from 192.0.2.9\n"
	authority := certstest.NewAuthority(b, "ca")
	identity := authority.Issue(b, "logs")
	for _, transport := range []struct {
		name    string
		args    []string
		connect func(*server) (net.Conn, error)
	}{
		{"TCP", nil, func(s *server) (net.Conn, error) { return connect(s.addr) }},
		{"TLS", []string{"-tls-cert", identity.CertFile, "-tls-key", identity.KeyFile},
			func(s *server) (net.Conn, error) {
				return tls.Dial("tcp", s.addr, &tls.Config{RootCAs: authority.Pool()})
			}},
	} {
		for _, count := range []int{100_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/records=%d", transport.name, count), func(b *testing.B) {
				file, routes := routeToFile(b)
				s := startSyslog(b, append(transport.args, "-routes", routes)...)
				conn, err := transport.connect(s)
				check(b, err)
				defer conn.Close()
				send(b, conn, record)
				awaitClosely(b, "a record is stored", func() bool { return fileSize(file) > 0 })
				lineSize, sent, batch := fileSize(file), 1, bytes.Repeat([]byte(record), perWrite)
				awaitStored := func(count int) {
					awaitClosely(b, "the records are stored", func() bool { return fileSize(file) >= count*lineSize })
				}
				for b.Loop() {
					for end := sent + count; sent < end; sent += perWrite {
						_, err := conn.Write(batch)
						check(b, err)
					}
					awaitStored(sent)
				}
				b.ReportMetric(float64(b.N*count)/b.Elapsed().Seconds(), "records/s")
				s.stop()
				b.ReportMetric(float64(s.state.UserTime()+s.state.SystemTime())/float64(sent), "server-ns/record")
			})
		}
	}
}

func routeToFile(b *testing.B) (file, routes string) {
	file, routes = filepath.Join(b.TempDir(), "all.log"), filepath.Join(b.TempDir(), "routes.toml")
	check(b, os.WriteFile(routes, fmt.Appendf(nil, "[sink.all]\nfile = %q\n[[route]]\nto = \"all\"\n", file), 0o600))
	return file, routes
}

func fileSize(path string) int {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return int(info.Size())
}
