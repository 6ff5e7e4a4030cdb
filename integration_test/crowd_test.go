//go:build linux

package integration

import (
	"bufio"
	"context"
	"crypto/tls"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/internal/certs/certstest"
	"github.com/hsha-go/hsha/internal/crowd"
	"github.com/hsha-go/hsha/internal/machine"
	"github.com/hsha-go/hsha/services/httpd"
)

var (
	crowdTimes = flag.Int("crowd.times", 1, "multiply each crowd by this, up to the descriptor limit")
	crowdLead  = flag.Duration("crowd.lead", 0, "how long a stalled crowd has to itself before the first fresh client")
	crowdWide  = flag.Bool("crowd.wide", false, "let the kernel size the buffers of BenchmarkCrowd's clients")
	crowdHost  = flag.String("crowd.host", "127.0.0.1", "the `address` that BenchmarkCrowd's servers listen on")
	crowdUnder = flag.String("crowd.under", "", "a `command` that runs those servers, such as 'ip netns exec far'")
)

func init() { helpers["crowd-server"] = serveCrowd }

// serveCrowd is the library with its default limits. It takes a protocol, -listen and an address, and logs as
// hshaserver does.
func serveCrowd(args []string) error {
	server := &hsha.Server{Handler: crowd.Handler(false)}
	if args[0] == "http" {
		server = httpd.NewServer(http.HandlerFunc(crowd.HTTPHandler))
	}
	listener, err := net.Listen("tcp", args[2])
	if err != nil {
		return err
	}
	log := zerolog.New(os.Stderr)
	log.Info().Str("kind", "tcp").Stringer("addr", listener.Addr()).Msg("listening")
	log.Info().Msg("ready")
	return server.Serve(listener)
}

// A stage is a server for a crowd, and its process.
type stage struct {
	crowd.Target
	pid int
}

func libraryStage(b *testing.B, protocol string) stage {
	s := launch{
		binary: os.Args[0], env: []string{helperVariable + "=crowd-server"}, wrapper: strings.Fields(*crowdUnder),
		args: []string{protocol, "-listen", net.JoinHostPort(*crowdHost, "0")},
	}.start(b)
	return stage{crowd.Target{Address: s.addr, HTTP: protocol == "http", Wide: *crowdWide}, s.pid}
}

const largeFile = 8 << 20

// folderForCrowds returns the flags with which hshaserver http answers as crowd.HTTPHandler does.
func folderForCrowds(t testing.TB, secure bool) (dir string, flags []string, client *tls.Config) {
	dir = t.TempDir()
	for _, size := range []int{crowd.PingSize, largeFile} {
		check(t, os.WriteFile(filepath.Join(dir, strconv.Itoa(size)), []byte(strings.Repeat("x", size)), 0o644))
	}
	if flags = []string{"http", "-root", dir}; secure {
		authority := certstest.NewAuthority(t, "authority")
		flags = append(flags, tlsFlags(authority.Issue(t, "server"))...)
		client = &tls.Config{ServerName: "localhost", RootCAs: authority.Pool()}
	}
	return dir, flags, client
}

// containerStage runs hshaserver http in a container with so much memory and no swap.
func containerStage(t testing.TB, memory string, secure bool) stage {
	needDocker(t)
	dir, flags, client := folderForCrowds(t, secure)
	name := uniqueName()
	_, err := output("sh", "-c", `tar -cC "$0" hshaserver | docker import - "$1"`, filepath.Dir(hshaserver), name)
	check(t, err)
	docker := func(args ...string) string {
		text, err := output(append([]string{"docker"}, args...)...)
		check(t, err)
		return text
	}
	t.Cleanup(func() { docker("rmi", name) })
	files := filepath.Dir(dir) // has the certificate's folder too
	docker(slices.Concat([]string{
		"run", "--detach", "--name", name, "--memory", memory, "--memory-swap", memory,
		"--volume", files + ":" + files + ":ro", name, "/hshaserver",
	}, flags, []string{"-listen", ":8888"})...)
	t.Cleanup(func() {
		if state := docker("inspect", "--format", "{{.State.Running}} {{.State.OOMKilled}}", name); state != "true false" {
			t.Errorf("running, and killed for memory: %s", state)
		}
		docker("rm", "--force", name)
	})
	s := stage{Target: crowd.Target{TLS: client, HTTP: true}}
	_, err = fmt.Sscan(docker("inspect", "--format", "{{.State.Pid}} {{.NetworkSettings.IPAddress}}:8888", name),
		&s.pid, &s.Address)
	check(t, err)
	eventually(t, "the container serves", func() bool {
		_, err := s.Visit(t.Context(), crowd.Ping(0))
		return err == nil
	})
	return s
}

// memoryOf reads a figure of /proc/PID/status, such as VmRSS, in bytes.
func memoryOf(pid int, figure string) (bytes int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), figure+":")
	_, _ = fmt.Sscan(rest, &bytes)
	return bytes << 10
}

// kernelQueues is the bytes in the queues of the accepted TCP sockets in a process's network namespace.
func kernelQueues(pid int) (bytes int) {
	for _, table := range []string{"tcp", "tcp6"} {
		file, err := os.Open(fmt.Sprintf("/proc/%d/net/%s", pid, table))
		for lines := bufio.NewScanner(file); err == nil && lines.Scan(); {
			const queues, inode = 4, 9
			var out, in int
			if fields := strings.Fields(lines.Text()); fields[inode] != "0" {
				_, _ = fmt.Sscanf(fields[queues], "%x:%x", &out, &in)
			}
			bytes += out + in
		}
		_ = file.Close()
	}
	return bytes
}

// A crowdOutcome is what became of a row.
type crowdOutcome struct {
	visits []time.Duration // of fresh clients, in the order that they came
	took   time.Duration
	queues int // the most that the kernel held
}

// play sends a fresh client every 100 ms until the crowd has finished, or for the given time if it stalls. A steady
// crowd is hurried after that time.
func (s stage) play(t testing.TB, row crowd.Row, length time.Duration) (o crowdOutcome) {
	ctx, cancel := context.WithTimeout(t.Context(), *crowdLead+length+4*time.Minute)
	defer cancel()
	c := s.Gather(ctx, min(row.Peers**crowdTimes, machine.SpareDescriptors()-500), row.Act)
	defer c.Leave()
	if row.Stalls {
		time.Sleep(*crowdLead)
	}
	start := time.Now()
	var visitors sync.WaitGroup
	var mu sync.Mutex
	for tick := 1; time.Since(start) < length && (row.Stalls || !isClosed(c.Done())); tick++ {
		if time.Sleep(100 * time.Millisecond); tick%10 == 0 {
			o.queues = max(o.queues, kernelQueues(s.pid))
		}
		mu.Lock()
		o.visits = append(o.visits, 0)
		mu.Unlock()
		visitors.Go(func() {
			took, err := row.Visit(ctx, s.Target)
			mu.Lock()
			defer mu.Unlock()
			if o.visits[tick-1] = took.Round(10 * time.Microsecond); err != nil && !t.Failed() {
				t.Errorf("a fresh client, after %v: %v", took, err)
			}
		})
	}
	if !row.Stalls {
		if c.Hurry(); c.Wait() != nil {
			t.Error(c.Wait())
		}
	}
	o.took = time.Since(start)
	visitors.Wait()
	return o
}

func (s stage) measure(b *testing.B, row crowd.Row) {
	o := s.play(b, row, 12*time.Second)
	if testing.Verbose() {
		b.Log(o.visits)
	}
	slices.Sort(o.visits)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(o.visits[len(o.visits)/2].Seconds()*1000, "fresh-median-ms")
	b.ReportMetric(o.visits[len(o.visits)-1].Seconds()*1000, "fresh-worst-ms")
	b.ReportMetric(float64(memoryOf(s.pid, "VmHWM")>>20), "resident-MiB")
	if row.Stalls {
		b.ReportMetric(float64(o.queues>>20), "queues-MiB")
	} else {
		b.ReportMetric(o.took.Seconds(), "crowd-s")
	}
}

// BenchmarkCrowd times fresh clients beside slow and stalled peers, under default limits. Run it with -benchtime 1x.
func BenchmarkCrowd(b *testing.B) {
	for _, row := range []crowd.Row{
		{Name: "one-200MiB-download", Peers: 1, Act: crowd.Download(200<<20, 20<<20)},
		{Name: "steady-readers", Peers: 200, Act: crowd.Download(1<<20, 100<<10)},
		{Name: "uploads", Peers: 1000, Act: crowd.Upload(400_000, 400*time.Millisecond)},
		{Name: "trickling-heads", Peers: 300, Act: crowd.Trickle(400_000), Fresh: crowd.Ping(8000), Stalls: true},
		{Name: "deferred-replies", Peers: 1, Act: crowd.Pipeline(3000, 256<<10)},
	} {
		for _, protocol := range []string{"lines", "http"} {
			b.Run(row.Name+"/"+protocol, func(b *testing.B) { libraryStage(b, protocol).measure(b, row) })
		}
	}
}

// BenchmarkCrowdInContainer is BenchmarkCrowd for hshaserver http in the 256 MiB of the Kubernetes manifest.
func BenchmarkCrowdInContainer(b *testing.B) {
	for _, row := range []crowd.Row{
		{Name: "uploads-at-50KB", Peers: 2600, Act: crowd.StallUpload(50_000, 60_000)},
		{Name: "chunked-at-50KB", Peers: 2600, Act: crowd.StallChunkedUpload(50_000)},
		{Name: "uploads-at-1B", Peers: 15_000, Act: crowd.StallUpload(1, 60_000)},
		{Name: "chunked-at-1B", Peers: 15_000, Act: crowd.StallChunkedUpload(1)},
		{Name: "downloads", Peers: 5000, Act: crowd.StallDownload(largeFile)},
		{Name: "inside-a-record", Peers: 10_500, Act: crowd.StallInRecord, TLSOnly: true},
		{Name: "handshakes", Peers: 7000, Act: crowd.StallHandshake, TLSOnly: true},
	} {
		row.Stalls = true
		b.Run(row.Name, func(b *testing.B) { containerStage(b, "256m", row.TLSOnly).measure(b, row) })
	}
}

func TestStalledPeersDoNotKillASmallContainer(t *testing.T) {
	t.Parallel()
	s := containerStage(t, "64m", false)
	s.play(t, crowd.Row{Peers: 900, Stalls: true, Act: crowd.StallChunkedUpload(50_000)}, 2*time.Second)
	s.play(t, crowd.Row{Peers: 400, Stalls: true, Act: crowd.StallDownload(largeFile)}, 2*time.Second)
}

// BenchmarkIdleInContainer measures what an answered, idle connection keeps once the server has given back the rest.
func BenchmarkIdleInContainer(b *testing.B) {
	const conns, settling = 3000, 12 * time.Second // the container has room for 3,276 with TLS
	for _, kind := range []struct {
		name    string
		secure  bool
		padding int
	}{{"plain", false, 0}, {"tls-short", true, 0}, {"tls-16KB", true, 200_000}} { // clients begin with small records
		b.Run(kind.name, func(b *testing.B) {
			s := containerStage(b, "256m", kind.secure)
			before := memoryOf(s.pid, "RssAnon")
			for range conns / 100 {
				c := s.Gather(b.Context(), 100, crowd.Ping(kind.padding))
				defer c.Leave()
				check(b, c.Wait())
			}
			time.Sleep(settling)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(memoryOf(s.pid, "RssAnon")-before)/conns, "resident-B/conn")
		})
	}
}
