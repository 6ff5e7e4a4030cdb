//go:build linux

package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hsha-go/hsha/internal/netcaltest"
)

func TestEveryVectorWholeAndAByteAtATime(t *testing.T) {
	onModels(t, allModels, "", func(t *testing.T, args []string) {
		s := startServer(t, args...)
		for _, v := range netcaltest.Vectors(t, moduleRoot) {
			if got := exchange(t, s.addr, v.Send); !v.Accepts(got) {
				t.Errorf("%s, whole: got %q", v.Name, got)
			}
			conn := dial(t, s.addr)
			for i := range len(v.Send) {
				send(t, conn, v.Send[i:i+1])
				time.Sleep(50 * time.Microsecond) // or the server would read most of the bytes together
			}
			if got := finish(t, conn); !v.Accepts(got) {
				t.Errorf("%s, a byte at a time: got %q", v.Name, got)
			}
		}
		s.stop()
	})
}

func TestCalcPrintsResultsAndFailsIfAnyFailed(t *testing.T) {
	t.Parallel()
	s := startServer(t, "-workers", "16")
	if got := runProgram(t, hshactl, "calc", "-addr", s.addr, "6 * 7"); got != (result{stdout: "42\n"}) {
		t.Errorf("one expression: %+v", got)
	}
	got := command{argv: []string{hshactl, "calc", "-addr", s.addr}, stdin: "1+1\n1/0\n2*3\n"}.run(t)
	if got.code != 1 || !strings.HasPrefix(got.stdout, "2\n") || !strings.HasSuffix(got.stdout, "6\n") ||
		!strings.Contains(got.stdout+got.stderr, "div zero") {
		t.Errorf("from standard input: %+v", got)
	}
}

// runLoad requires a short run of hshactl load to be clean, and returns how many requests were answered.
func runLoad(t *testing.T, address string, args ...string) int {
	t.Helper()
	got := runProgram(t, append([]string{hshactl, "load", "-json", "-addr", address, "-duration", "300ms"}, args...)...)
	var report struct{ Requests, Right int }
	if json.Unmarshal([]byte(got.stdout), &report) != nil || got.code != 0 ||
		report.Right == 0 || report.Right != report.Requests {
		t.Fatalf("hshactl load %q: %+v", args, got)
	}
	return report.Right
}

func TestLoadRunsClean(t *testing.T) {
	onModels(t, allModels, "", func(t *testing.T, args []string) {
		s := startServer(t, args...)
		runLoad(t, s.addr, "-conns", "256", "-depth", "1")
		runLoad(t, s.addr, "-conns", "64", "-depth", "64")
		s.stop()
	})
}

func TestOneThreadMakesEverySocketCall(t *testing.T) {
	t.Parallel()
	needProgram(t, "strace")
	trace := filepath.Join(t.TempDir(), "trace")
	s := launch{
		wrapper: []string{"strace", "-f", "-yy", "-s", "0", "-o", trace, "-e", "trace=%network,%desc"},
		args:    []string{"-workers", "16"},
	}.start(t)
	runLoad(t, s.addr, "-conns", "32", "-depth", "4")
	check(t, syscall.Kill(s.awaitLog("ready", 1).Pid, syscall.SIGTERM))
	s.waitAll()

	text, err := os.ReadFile(trace)
	check(t, err)
	// With -yy, strace shows a connected socket as 9<TCP:[local->remote]>.
	onConnection := regexp.MustCompile(`(?m)^(\d+) +(?:(accept4?)\(|(\w+)\(.*<TCP:\[[^\]]*->)`)
	threads, calls := map[string]int{}, map[string]int{}
	for _, match := range onConnection.FindAllStringSubmatch(string(text), -1) {
		threads[match[1]]++
		calls[match[2]+match[3]]++
	}
	if len(threads) != 1 || calls["accept4"] < 32 || calls["close"] < 32 || calls["recvfrom"]+calls["read"] < 32 {
		t.Errorf("calls by thread: %v; by name: %v", threads, calls)
	}
}
