//go:build linux

package integration

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/services/httpd"
)

const gibibyte = 1 << 30

func init() { helpers["count-uploads"] = countUploads }

// countUploads stands in for a user's program, since hshaserver has no path that takes a large body.
func countUploads([]string) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	log := zerolog.New(os.Stderr)
	log.Info().Str("kind", "tcp").Stringer("addr", listener.Addr()).Msg("listening")
	log.Info().Msg("ready")
	return httpd.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, err := io.Copy(io.Discard, r.Body)
		_, _ = fmt.Fprint(w, size, err)
	})).Serve(listener)
}

func TestGibibyteTransfersKeepMemoryFlat(t *testing.T) {
	if os.Getenv("INTEGRATION_LARGE") == "" {
		t.Skip("set INTEGRATION_LARGE=1 to move 3 GiB over loopback")
	}
	root := t.TempDir()
	file := filepath.Join(root, "sparse")
	check(t, os.WriteFile(file, nil, 0o600))
	check(t, os.Truncate(file, gibibyte))
	self, err := os.Executable()
	check(t, err)
	counter := launch{binary: self, env: []string{helperVariable + "=count-uploads"}}
	uploaded := fmt.Sprint(gibibyte, nil)

	for name, c := range map[string]struct {
		launch launch
		args   []string
		want   string
	}{
		"upload":         {counter, []string{"-T", file}, uploaded},
		"chunked upload": {counter, []string{"-T", file, "-H", "Transfer-Encoding: chunked"}, uploaded},
		// The limit keeps the client slower than the server, which must then wait and not buffer.
		"download": {
			launch{args: []string{"http", "-root", root}},
			[]string{"--limit-rate", "300M", "-o", os.DevNull, "-w", "%{size_download}"}, fmt.Sprint(gibibyte),
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := c.launch.start(t)
			before := peakResident(t, s.pid)
			if got := curl(t, append(c.args, "http://"+s.addr+"/sparse")...); got.stdout != c.want {
				t.Errorf("got %q, want %q", got.stdout, c.want)
			}
			growth := peakResident(t, s.pid) - before
			t.Logf("peak resident memory grew by %.1f MiB", float64(growth)/(1<<20))
			if growth > gibibyte/32 {
				t.Error("memory followed the body's size")
			}
		})
	}
}

func peakResident(t *testing.T, pid int) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	check(t, err)
	_, rest, _ := bytes.Cut(status, []byte("VmHWM:"))
	var kibibytes int
	_, err = fmt.Sscan(string(rest), &kibibytes)
	check(t, err)
	return kibibytes << 10
}
