//go:build linux

package integration

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

const serverAddress = "server:8888"

// wantCleanLoad runs hshactl load to its end.
func (s *stack) wantCleanLoad(flags string) {
	s.t.Helper()
	client := s.start("client", strings.Fields("load -json -duration 1s -addr "+serverAddress+" "+flags)...)
	if client.wantExit(0); client.loadReport().Right == 0 {
		s.t.Fatal("the load got no reply")
	}
}

// runImage is docker run, apart from Compose.
func runImage(t *testing.T, dockerFlags string, args ...string) container {
	t.Helper()
	needEngine(t)
	image, err := buildImage()
	check(t, err)
	c := container{t, uniqueName()}
	t.Cleanup(func() { tidy(t, "docker", "rm", "--force", c.name) })
	mustOutput(t, append(strings.Fields("docker run --detach --name "+c.name+" "+dockerFlags+" "+image), args...)...)
	return c
}

func TestComposeServesAClientInAnotherContainer(t *testing.T) {
	t.Parallel()
	s := newStack(t, "")
	server := s.serve("server")
	s.wantCalculation(serverAddress)
	s.wantCleanLoad("-conns 256 -depth 1")
	s.wantCleanLoad("-conns 64 -depth 64")
	awaitContainers(t, "the HEALTHCHECK passes", func() bool {
		return server.inspect("{{.State.Health.Status}}") == "healthy"
	})
	server.stop()
}

func TestComposeImageServesAPublishedPortWithPlainDockerRun(t *testing.T) {
	t.Parallel()
	server := runImage(t, "--publish 127.0.0.1::8888", "-workers", "16")
	server.awaitReachable()
	address, _ := strings.CutPrefix(server.docker("port"), "8888/tcp -> ")
	check(t, calculateOnce(address, 41))
	if got := server.exec("hshaserver", "-version"); !strings.Contains(got, builtVersion) {
		t.Errorf("the version is %q, want %s", got, builtVersion)
	}
	server.stop()
}

func TestComposeStopUnderLoadAnswersAllThatWasRead(t *testing.T) {
	needDocker(t)
	s := newStack(t, `server: {command: [-workers, "16", -grace, 14s]}`)
	server := s.serve("server")
	// These clients have megabytes of replies waiting in the server, and begin to read only once it is stopping.
	backlog := s.start("visitor", "backlog", "server")
	backlog.awaitLog("stalled", 1)
	if server.metric("hsha_buffered_bytes") == 0 {
		t.Fatal("the server holds nothing that a stop could lose")
	}
	client := s.startLoad(serverAddress, "-conns 16 -depth 16", server)
	server.stop()
	backlog.wantExit(0)
	t.Log(backlog.logs().stdout)
	client.wantExit(1) // it lost its server
	if report := client.loadReport(); report.Right == 0 || report.Wrong != 0 || report.Lost != 16 {
		t.Fatalf("load: %+v", report)
	}
}

func TestComposeReapsAClientThatIsCutOffTheNetwork(t *testing.T) {
	needDocker(t)
	s := newStack(t, `server: {command: [-idle-timeout, 3s, -write-timeout, 2s]}`)
	server := s.serve("server")
	kept := s.startLoad(serverAddress, "-conns 2 -rate 200", server)
	cut := s.startLoad(serverAddress, "-conns 5 -rate 200", server)
	awaitContainers(t, "both are connected", func() bool { return server.metric("hsha_connections") == 7 })
	cut.docker("network", "disconnect", s.project+"_default")
	awaitContainers(t, "the server closes what was cut off", func() bool { return server.metric("hsha_connections") == 2 })
	// A connection whose last reply was never acknowledged is not idle, but stuck.
	idle := server.metric(`hsha_connections_closed_total{cause="idle_timeout"}`)
	if stuck := server.metric(`hsha_connections_closed_total{cause="write_timeout"}`); idle+stuck != 5 {
		t.Errorf("%d idle and %d stuck connections timed out, want 5 in all", idle, stuck)
	}
	kept.finishLoad()
	server.stop()
}

func TestComposeSurvivesAFloodIn64MiB(t *testing.T) {
	needDocker(t)
	const limit = 64 << 20
	s := newStack(t, `server: {mem_limit: 64m, memswap_limit: 64m}`)
	server := s.serve("server")
	if server.inspect("{{.HostConfig.Memory}}") != strconv.Itoa(limit) {
		t.Skip("this engine cannot limit memory")
	}
	probe := s.startLoad(serverAddress, "-conns 2 -rate 500", server)
	flood := s.start("visitor", "flood", "server")
	flood.wantExit(0)
	server.wantUndisturbed()
	buffered, err := strconv.Atoi(strings.TrimSpace(flood.logs().stdout))
	check(t, err)
	t.Logf("at most %d bytes buffered; %d resident now", buffered, server.metric("process_resident_memory_bytes"))
	if buffered < limit/16 {
		t.Errorf("the flood filled only %d bytes, too few to prove anything", buffered)
	}
	probe.finishLoad()
	server.stop()
}

func TestComposeServesWithinAQuotaOfOneCPU(t *testing.T) {
	needDocker(t)
	s := newStack(t, `server: {cpus: 1}`)
	server := s.serve("server")
	if got := server.inspect("{{.HostConfig.NanoCpus}}"); got != "1000000000" {
		t.Fatalf("the quota is %s billionths of a CPU", got)
	}
	if got := server.metric("go_sched_gomaxprocs_threads"); got > 2 {
		t.Errorf("GOMAXPROCS is %d, which ignores the quota", got)
	}
	s.wantCleanLoad("-conns 1 -depth 1")
	s.wantCleanLoad("-conns 64 -depth 64")
	server.exec("hshactl", "health")
	server.stop()
}

func TestComposeNeedsNoWritableRootAndNoCapability(t *testing.T) {
	needDocker(t)
	s := newStack(t, `server: {command: [-processes, "2", -reactors, "2"]}`)
	server := s.serve("server")
	const template = "{{.Config.User}} {{.HostConfig.ReadonlyRootfs}} {{.HostConfig.CapDrop}} {{.HostConfig.CapAdd}}"
	if got := server.inspect(template); got != "65532:65532 true [ALL] []" {
		t.Fatalf("the user, read-only root, dropped and added capabilities are %s", got)
	}
	s.wantCleanLoad("-conns 16 -depth 16")
	server.stop()

	homeless := runImage(t, "--network none --read-only", "syslog", "-db", "logs.db")
	if homeless.wantExit(1); homeless.countLogged("logs.db") == 0 {
		t.Errorf("the error does not name the file that cannot be written: %+v", homeless.logs())
	}
}

func TestComposeUpgradesAsPID1UnderLoad(t *testing.T) {
	needDocker(t)
	s := newStack(t, "")
	server := s.serve("server")
	client := s.startLoad(serverAddress, "-reconnect -conns 8 -rate 2000", server)
	for upgrades := 1; upgrades <= 2; upgrades++ {
		server.docker("kill", "--signal", "USR2")
		server.awaitLog(`"message":"stopped"`, upgrades)
		awaitContainers(t, "the successor serves", func() bool { return server.metric("hsha_connections") == 8 })
	}
	if report := client.finishLoad(); report.Reconnects < 16 {
		t.Errorf("%d reconnections, want 8 for each upgrade", report.Reconnects)
	}
	server.wantUndisturbed()
	server.exec("hshactl", "health", "-ready")
	server.stop()
}

func TestComposeUringWorksOrSaysThatItIsForbidden(t *testing.T) {
	needDocker(t)
	const (
		allow  = `{"defaultAction": "SCMP_ACT_ALLOW"}`
		forbid = `{"defaultAction": "SCMP_ACT_ALLOW",
			"syscalls": [{"names": ["io_uring_setup"], "action": "SCMP_ACT_ERRNO"}]}`
	)
	run := func(t *testing.T, profile string) container {
		path := filepath.Join(t.TempDir(), "seccomp.json")
		check(t, os.WriteFile(path, []byte(profile), 0o600))
		return runImage(t, "--network none --cap-drop ALL --security-opt seccomp="+path, "-poller", "uring")
	}
	t.Run("forbidden, as since Docker 25", func(t *testing.T) {
		server := run(t, forbid)
		server.wantExit(1)
		wantOneLine(t, result{stderr: server.logs().stderr, code: 1}, 1, "io_uring", "epoll")
	})
	t.Run("allowed", func(t *testing.T) {
		needUring(t)
		server := run(t, allow)
		server.awaitLog(readyLog, 1)
		if got := server.exec("hshactl", "calc", "6 * 7"); got != "42" {
			t.Errorf("6 * 7 is %q", got)
		}
		server.stop()
	})
}
