// Package integration tests the built programs as a user runs them: as processes, over real sockets.
package integration

import (
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// moduleRoot is where the tests find the sources and the docs.
const moduleRoot = ".."

// The paths of the binaries that TestMain builds.
var hshaserver, hshactl string

const builtVersion = "v0.0.0-test"

// full says that the slow tests run too, and that a missing program is a failure. .ci/run sets it.
var full = os.Getenv("HSHA_TEST_FULL") != ""

// static says that the binaries need no library. Where cgo is on, that takes compiling most packages a second time.
var static bool

// afterAll removes what several tests have shared.
var afterAll = func() error { return nil }

// helperVariable makes the test binary act as one of the helpers instead of running tests.
const helperVariable = "INTEGRATION_HELPER"

// helpers are the roles that need a process of their own. A file adds its own in an init function.
var helpers = map[string]func(args []string) error{}

func TestMain(m *testing.M) {
	var err error
	if role := os.Getenv(helperVariable); role != "" {
		err = helpers[role](os.Args[1:])
	} else {
		err = buildAndRun(m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) error {
	// The parallel tests mostly wait, so more can run than there are cores. The command line still wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		return err
	}
	flag.Parse()
	static = full || flag.Lookup("test.bench").Value.String() != ""
	dir, err := os.MkdirTemp("", "hsha-bin")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := build(dir, "./cmd/hshaserver", "./cmd/hshactl"); err != nil {
		return err
	}
	hshaserver, hshactl = filepath.Join(dir, "hshaserver"), filepath.Join(dir, "hshactl")
	m.Run() // its result becomes the exit status when TestMain returns
	reportSkips()
	return afterAll()
}

func build(dir string, packages ...string) error {
	const stamp = "-ldflags=-s -X github.com/hsha-go/hsha/cmd/internal/version.stamped=" + builtVersion
	cmd := exec.Command("go", append([]string{"build", stamp, "-o", dir}, packages...)...)
	if cmd.Dir = moduleRoot; static {
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return nil
}

var skips = struct {
	sync.Mutex
	byReason map[string]int
}{byReason: map[string]int{}}

// skip ends a test that cannot run here, and notes why.
func skip(t testing.TB, reason string) {
	t.Helper()
	skips.Lock()
	defer skips.Unlock()
	skips.byReason[reason]++
	t.Skip(reason)
}

// lack is skip for want of something that .ci/run provides.
func lack(t testing.TB, what string) {
	t.Helper()
	if full {
		t.Fatal("HSHA_TEST_FULL is set, but", what)
	}
	skip(t, what)
}

// reportSkips prefers the terminal, since go test ./... shows nothing that a passing package prints.
func reportSkips() {
	out := os.Stdout
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		defer func() { _ = terminal.Close() }()
		out = terminal
	}
	for _, reason := range slices.Sorted(maps.Keys(skips.byReason)) {
		fmt.Fprintf(out, "integration_test skipped %d: %s\n", skips.byReason[reason], reason)
	}
}

// cleanEnvironment keeps the developer's own settings away from the programs.
func cleanEnvironment() []string {
	dependOnSources()
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "HSHA_") || strings.HasPrefix(entry, "NOTIFY_SOCKET=")
	})
}

// dependOnSources lists the source folders from inside a test. The go command cannot see what TestMain builds, and
// would otherwise reuse a cached result after the programs had changed.
var dependOnSources = sync.OnceFunc(func() {
	_ = filepath.WalkDir(moduleRoot, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != moduleRoot && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return nil
	})
})
