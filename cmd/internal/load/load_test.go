package load

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/hsha-go/hsha/internal/netcaltest"
	"github.com/hsha-go/hsha/netcal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func mustRun(ctx context.Context, t *testing.T, config Config) Report {
	t.Helper()
	report, err := Run(ctx, config)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := json.Marshal(report); err != nil {
		t.Error(err)
	}
	return report
}

// runUntil runs against a faulty server, and interrupts the run once that has seen so many requests.
func runUntil(t *testing.T, requests int64, config Config, fault netcaltest.Fault) (report Report, seen int64) {
	t.Helper()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var count atomic.Int64
	config.Duration = time.Minute
	config.Address = netcaltest.ServeFaulty(t, func(n int, right []byte) ([]byte, bool) {
		if count.Add(1) == requests {
			interrupt()
		}
		return fault(n, right)
	})
	report = mustRun(ctx, t, config)
	return report, count.Load()
}

func framed(payload string) []byte { return fmt.Appendf(nil, "%d\r\n%s\r\n", len(payload), payload) }

var shapes = map[string]Config{
	"shallow": {Conns: 3, Depth: 4},
	"deep":    {Conns: 3, Depth: 3 * scriptLength},
	"paced":   {Conns: 3, Rate: 20000},
}

func TestTheRealServerRunsClean(t *testing.T) {
	t.Parallel()
	address := netcaltest.Serve(t, netcal.NewServer(), netcaltest.AnyPort)
	for _, config := range []Config{{Conns: 256}, {Conns: 64, Depth: 64}, {Conns: 1, Depth: 500000}} {
		config.Address, config.Duration = address, 500*time.Millisecond
		report := mustRun(t.Context(), t, config)
		var histogram int64
		for _, bucket := range report.Histogram {
			histogram += bucket.Count
		}
		if report.Err() != nil || report.Right == 0 || report.Right != report.Requests || histogram != report.Right {
			t.Errorf("%+v:\n%v%v", config, report, report.Err())
		}
	}
}

func TestEachReplyIsCountedAsWhatItIs(t *testing.T) {
	for name, config := range shapes {
		t.Run(name, func(t *testing.T) {
			var busy, wrong atomic.Int64
			report, seen := runUntil(t, 1000, config, func(n int, right []byte) ([]byte, bool) {
				switch n % 10 {
				case 3:
					busy.Add(1)
					return framed(`{"code":6,"desc":"busy","result":0}` + "\n"), false
				case 5:
					wrong.Add(1)
					return framed(`{"code":0,"desc":"success","result":2000000000}` + "\n"), false
				case 7: // another server's spelling
					return framed(strings.ReplaceAll(string(bytes.Split(right, []byte("\r\n"))[1]), ":", " : ")), false
				}
				return right, false
			})
			want := Counts{Right: seen - busy.Load() - wrong.Load(), Busy: busy.Load(), Wrong: wrong.Load()}
			if report.Unsent = 0; report.Counts != want || !strings.Contains(fmt.Sprint(report.Err()), "2000000000") {
				t.Errorf("got %+v and %v, want %+v", report.Counts, report.Err(), want)
			}
		})
	}
}

func hangUpAt50(n int, right []byte) ([]byte, bool) {
	if n == 50 {
		return right[:9], true
	}
	return right, false
}

func TestALostConnectionFailsTheRun(t *testing.T) {
	for name, config := range shapes {
		report, _ := runUntil(t, -1, config, hangUpAt50)
		if report.Right != 150 || report.Missing < 3 || report.Lost != 3 || report.Err() == nil {
			t.Errorf("%s: %+v", name, report.Counts)
		}
	}
}

func TestReconnectingLosesNothing(t *testing.T) {
	for name, config := range shapes {
		// What is in flight at the interruption has 2 s to be answered, and each 50 take another connection.
		config.Reconnect, config.Depth = true, min(cmp.Or(config.Depth, maxInFlight), 200)
		if report, _ := runUntil(t, 1000, config, hangUpAt50); report.Err() != nil || report.Reconnects < 10 {
			t.Errorf("%s: %+v: %v", name, report.Counts, report.Err())
		}
	}
}

// shortTimeout bounds the first dials too, which a busy machine must not miss.
const shortTimeout = 2 * time.Second

func TestReconnectingEndsAtTheTimeout(t *testing.T) {
	t.Parallel()
	config := Config{Conns: 1, Depth: 2, Reconnect: true, Timeout: shortTimeout}
	report, _ := runUntil(t, -1, config, func(int, []byte) ([]byte, bool) { return nil, true })
	if report.Missing != 2 || !strings.Contains(report.Problem, errSilence.Error()) {
		t.Errorf("%+v: %s", report.Counts, report.Problem)
	}
}

func TestSilenceCountsAsMissing(t *testing.T) {
	t.Parallel()
	for name, config := range shapes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config.Timeout = shortTimeout
			report, _ := runUntil(t, -1, config, netcaltest.Silent)
			if report.Missing < 3 || report.Missing != report.Requests || report.Problem != errSilence.Error() {
				t.Errorf("%+v: %s", report.Counts, report.Problem)
			}
		})
	}
}

func TestAnInterruptedRunDoesNotWaitOutTheTimeout(t *testing.T) {
	t.Parallel()
	report, _ := runUntil(t, 1, Config{Conns: 1, Timeout: time.Hour}, netcaltest.Silent)
	if report.Missing != 1 || !strings.Contains(report.Problem, "interruption") {
		t.Errorf("%+v: %s", report.Counts, report.Problem)
	}
}

func TestJunkAndExtraRepliesAreWrong(t *testing.T) {
	for name, fault := range map[string]netcaltest.Fault{
		"junk":  func(int, []byte) ([]byte, bool) { return []byte("\x1b[2J"), false },
		"extra": func(_ int, right []byte) ([]byte, bool) { return append(right, right...), false },
	} {
		report, _ := runUntil(t, -1, Config{Conns: 1, Reconnect: true}, fault)
		if report.Wrong != 1 || report.Lost != 1 || !strings.HasPrefix(report.Problem, netcal.ErrProtocol.Error()) {
			t.Errorf("%s: %+v: %s", name, report.Counts, report.Problem)
		}
	}
}

func TestAPacedRunAccountsForEveryDueRequest(t *testing.T) {
	t.Parallel()
	address := netcaltest.Serve(t, netcal.NewServer(), netcaltest.AnyPort)
	for _, rate := range []float64{8, 1000, 1e8} {
		config := Config{Address: address, Conns: 7, Depth: 8, Rate: rate, Duration: 250 * time.Millisecond}
		if r := mustRun(t.Context(), t, config); r.Err() != nil || r.Right+r.Unsent != int64(rate/4) {
			t.Errorf("at %v a second: %+v", rate, r.Counts)
		}
	}
}

func TestPacedLatencyCountsFromTheDueTime(t *testing.T) {
	const ms = time.Millisecond
	w := newWindow(&run{Config: Config{Conns: 2, Depth: 1, Rate: 100, Duration: time.Second}}, 1)
	var got []time.Duration
	for _, exchange := range [][2]time.Duration{{10 * ms, 200 * ms}, {200 * ms, 201 * ms}, {201 * ms, 202 * ms}} {
		for w.issue(exchange[0]) {
		}
		if w.inFlight() != 1 {
			t.Fatalf("%d requests in flight at depth 1", w.inFlight())
		}
		got = append(got, w.answer(exchange[1]))
	}
	if want := []time.Duration{190 * ms, 171 * ms, 152 * ms}; !slices.Equal(got, want) { // due at 10, 30 and 50 ms
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestHistogramRowsSpanTheLatenciesSeen(t *testing.T) {
	latencies := newHistogram()
	for _, microseconds := range []int64{21, 49, 130, 1200} {
		_ = latencies.RecordValue(microseconds * 1000)
	}
	want := []Bucket{{50, 2}, {100, 0}, {200, 1}, {500, 0}, {1000, 0}, {2000, 1}}
	if got := buckets(latencies); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestARunNeedsEveryConnection(t *testing.T) {
	address := "unix:" + filepath.Join(t.TempDir(), "absent")
	if _, err := Run(t.Context(), Config{Address: address, Conns: 100, Duration: time.Minute}); err == nil {
		t.Error("a run started with no server")
	}
}
