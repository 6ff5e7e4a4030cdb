//go:build linux

package integration

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// testSettings is laid over compose.yaml. It leaves the containers no route out, and lends them the visitor.
const testSettings = `
services:
  server: &visited
    volumes: ["${VISITOR}:/visitor:ro"]
    dns: [127.0.0.1] # nobody answers there, so the name of a stopped container is not passed to an outside resolver
  replica1: *visited
  replica2: *visited
  replica3: *visited
  haproxy: *visited
  client: *visited
  visitor:
    <<: *visited
    image: ${HSHA_IMAGE}
    entrypoint: [/visitor]
    healthcheck: {disable: true}
networks:
  default:
    internal: true
`

var buildVisitor = sync.OnceValues(func() (string, error) {
	path := filepath.Join(filepath.Dir(hshaserver), "visitor")
	return path, errors.Join(build(filepath.Dir(path), "./integration_test/visitor"), os.Chmod(path, 0o755))
})

// A stack is the project's compose.yaml, run under a name of its own and removed when the test ends.
type stack struct {
	t       *testing.T
	project string
	image   string
	// compose is the command, up to its verb.
	compose []string
}

func uniqueName() string { return "hsha-test-" + strings.ToLower(rand.Text()[:10]) }

// newStack starts nothing yet. It changes or adds the services that are given, in YAML's flow style.
func newStack(t *testing.T, services string) *stack {
	t.Helper()
	needEngine(t)
	image, err := buildImage()
	check(t, err)
	visitor, err := buildVisitor()
	check(t, err)
	tool, _ := findCompose()
	s := &stack{t: t, project: uniqueName(), image: image}
	s.compose = slices.Concat(
		[]string{"env", "HSHA_IMAGE=" + image, "VISITOR=" + visitor, "COMPOSE_PROFILES=client,cluster,syslog"},
		tool, []string{"--project-name", s.project, "--file", "compose.yaml"})
	for _, text := range []string{testSettings, "services: {" + cmp.Or(services, "server: {}") + "}"} {
		path := filepath.Join(t.TempDir(), "compose.yaml")
		check(t, os.WriteFile(path, []byte(text), 0o600))
		s.compose = append(s.compose, "--file", path)
	}
	t.Cleanup(s.remove)
	return s
}

func (s *stack) remove() {
	names := s.containers()
	for _, name := range names {
		if s.t.Failed() {
			logs, _ := output("sh", "-c", `docker logs --tail 30 "$0" 2>&1`, name)
			s.t.Logf("%s:\n%s", name, logs)
		}
	}
	if len(names) > 0 {
		tidy(s.t, append([]string{"docker", "rm", "--force", "--volumes"}, names...)...)
	}
	tidy(s.t, slices.Concat(s.compose, []string{"down", "--volumes"})...)
}

// tidy runs one step of a clean-up, which goes on if the step fails.
func tidy(t *testing.T, argv ...string) {
	t.Helper()
	if _, err := output(argv...); err != nil {
		t.Error(err)
	}
}

func mustOutput(t *testing.T, argv ...string) string {
	t.Helper()
	text, err := output(argv...)
	check(t, err)
	return text
}

func (s *stack) containers(filters ...string) []string {
	s.t.Helper()
	return strings.Fields(mustOutput(s.t, append([]string{
		"docker", "ps", "--all", "--format", "{{.Names}}", "--filter", "label=com.docker.compose.project=" + s.project,
	}, filters...)...))
}

// up starts services, and those that they depend on.
func (s *stack) up(services ...string) {
	s.t.Helper()
	mustOutput(s.t, slices.Concat(s.compose, []string{"up", "--detach", "--no-build"}, services)...)
}

func (s *stack) service(name string) container {
	s.t.Helper()
	names := s.containers("--filter", "label=com.docker.compose.service="+name)
	if len(names) != 1 {
		s.t.Fatalf("the containers of %s are %q, want one", name, names)
	}
	return container{s.t, names[0]}
}

// serve starts one service and waits until it is ready.
func (s *stack) serve(name string) container {
	s.t.Helper()
	s.up(name)
	c := s.service(name)
	c.awaitLog(readyLog, 1)
	return c
}

// start runs a command in a new container of a service.
func (s *stack) start(service string, args ...string) container {
	s.t.Helper()
	c := container{s.t, uniqueName()}
	mustOutput(s.t, slices.Concat(s.compose, []string{"run", "--detach", "-T", "--name", c.name, service}, args)...)
	return c
}

func (s *stack) wantCalculation(address string) {
	s.t.Helper()
	client := s.start("client", "calc", "-addr", address, "6 * 7")
	if client.wantExit(0); client.logs().stdout != "42\n" {
		s.t.Fatalf("6 * 7 at %s: %+v", address, client.logs())
	}
}

// startLoad runs hshactl load in a container of its own, until finishLoad. It returns once right replies flow.
func (s *stack) startLoad(address, flags string, servers ...container) container {
	s.t.Helper()
	before := totalRequests(servers)
	client := s.start("client", strings.Fields("load -json -duration 3m -timeout 20s -addr "+address+" "+flags)...)
	awaitContainers(s.t, "the load arrives", func() bool { return totalRequests(servers) > before+100 })
	return client
}

func totalRequests(servers []container) (total int) {
	for _, server := range servers {
		total += server.metric("hsha_requests_total")
	}
	return total
}

// loadReport is a part of what hshactl load -json prints.
type loadReport struct {
	Requests, Right, Wrong, Missing, Reconnects int64
	Lost                                        int64 `json:"lost_conns"`
}

// finishLoad ends a load and requires that every calculation was answered, and rightly.
func (c container) finishLoad() loadReport {
	c.t.Helper()
	c.docker("kill", "--signal", "INT")
	c.wantExit(0)
	report := c.loadReport()
	if report.Right == 0 || report.Right != report.Requests {
		c.t.Fatalf("load: %+v", report)
	}
	return report
}

func (c container) loadReport() (report loadReport) {
	c.t.Helper()
	check(c.t, json.Unmarshal([]byte(c.logs().stdout), &report))
	c.t.Logf("load: %+v", report)
	return report
}

// A container is one of a test's hosts.
type container struct {
	t    *testing.T
	name string
}

const readyLog = `"message":"ready"`

// docker runs a command whose last argument is the container.
func (c container) docker(args ...string) string {
	c.t.Helper()
	return mustOutput(c.t, slices.Concat([]string{"docker"}, args, []string{c.name})...)
}

func (c container) inspect(template string) string {
	c.t.Helper()
	return c.docker("inspect", "--format", template)
}

func (c container) exec(argv ...string) string {
	c.t.Helper()
	return mustOutput(c.t, append([]string{"docker", "exec", c.name}, argv...)...)
}

func (c container) logs() result {
	c.t.Helper()
	return runProgram(c.t, "docker", "logs", c.name)
}

func (c container) countLogged(text string) int {
	c.t.Helper()
	logs := c.logs()
	return strings.Count(logs.stdout+logs.stderr, text)
}

func (c container) awaitLog(text string, count int) {
	c.t.Helper()
	awaitContainers(c.t, fmt.Sprintf("%s logs %s", c.name, text), func() bool { return c.countLogged(text) >= count })
}

func (c container) wantExit(code int) {
	c.t.Helper()
	if got := c.docker("wait"); got != fmt.Sprint(code) {
		c.t.Fatalf("%s exited with status %s, want %d: %+v", c.name, got, code, c.logs())
	}
}

// stop requires a clean exit from docker stop.
func (c container) stop() {
	c.t.Helper()
	c.docker("stop")
	c.wantExit(0)
}

// wantUndisturbed fails if the container has ended, even if it was restarted.
func (c container) wantUndisturbed() {
	c.t.Helper()
	const template = "{{.State.Status}}, {{.RestartCount}} restarts, OOM-killed {{.State.OOMKilled}}"
	if got := c.inspect(template); got != "running, 0 restarts, OOM-killed false" {
		c.t.Fatalf("%s is %s", c.name, got)
	}
}

func (c container) address() string {
	c.t.Helper()
	return c.inspect("{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}")
}

// awaitReachable returns the server's address once this machine can connect to it. Docker reuses addresses at once, and
// a first attempt fails if it joins an ARP look-up that a socket to the last owner began.
func (c container) awaitReachable() string {
	c.t.Helper()
	c.awaitLog(readyLog, 1)
	address := c.address() + ":8888"
	awaitContainers(c.t, address+" can be reached", func() bool {
		conn, err := connect(address)
		return err == nil && conn.Close() == nil
	})
	return address
}

// metric asks from inside the container, since the tests' networks are closed.
func (c container) metric(name string) int {
	c.t.Helper()
	value, err := strconv.Atoi(c.exec("/visitor", "metric", "127.0.0.1", name))
	check(c.t, err)
	return value
}

// awaitContainers is eventually at a pace fit for conditions that run docker.
func awaitContainers(t *testing.T, what string, condition func() bool) {
	t.Helper()
	eventually(t, what, func() bool {
		if condition() {
			return true
		}
		time.Sleep(100 * time.Millisecond)
		return false
	})
}
