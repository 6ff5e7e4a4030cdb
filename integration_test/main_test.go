// Package integration tests the built programs as a user runs them: as processes, over real sockets.
package integration

import (
	"flag"
	"fmt"
	"io/fs"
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

// The paths of the binaries that TestMain builds. They are static, so a container or chroot can run them.
var hshaserver, hshactl string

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
	dir, err := os.MkdirTemp("", "hsha-bin")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	build := exec.Command("go", "build", "-o", dir, "./cmd/hshaserver", "./cmd/hshactl")
	build.Dir, build.Env = moduleRoot, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	hshaserver, hshactl = filepath.Join(dir, "hshaserver"), filepath.Join(dir, "hshactl")
	// The parallel tests mostly wait, so more can run than there are cores. The command line, read later, still wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		return err
	}
	m.Run() // its result becomes the exit status when TestMain returns
	return nil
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
