//go:build linux

// Package install tests each way of getting hsha, outside the checkout. It is apart from the other integration tests
// because it compiles everything twice more, which from cold caches needs a time limit of its own.
package install

import (
	"bufio"
	"bytes"
	"context"
	"debug/elf"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	module   = "github.com/hsha-go/hsha"
	patience = 30 * time.Second
)

func TestGoInstallFromAClone(t *testing.T) {
	source, bin := clone(t), t.TempDir()
	run(t, source, "env", "GOBIN="+bin, "go", "install", "./cmd/...")
	check(t, os.RemoveAll(source))
	if got := run(t, bin, "ls"); got != "hshactl\nhshaserver" {
		t.Errorf("go install made %q", got)
	}
	wantWorkingPrograms(t, bin)
}

func TestReleaseArchives(t *testing.T) {
	const version = "v9.8.7-rc.1"
	source, dist := clone(t), t.TempDir()
	run(t, source, "deploy/release.sh", version, dist)
	check(t, os.RemoveAll(source))
	if got := run(t, dist, "sha256sum", "--check", "hsha-"+version+".sha256"); strings.Count(got, "\n") != 1 {
		t.Errorf("want a checksum for each of two archives:\n%s", got)
	}
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		name := "hsha-" + version + "-linux-" + arch
		run(t, dist, "tar", "-xzf", name+".tar.gz")
		dir := filepath.Join(dist, name)
		run(t, dir, "ls", "docs/deploy.md", "deploy/systemd/hshaserver.service")
		wantNoDeadLinks(t, dir)
		for _, program := range []string{"hshaserver", "hshactl"} {
			wantStaticBinary(t, filepath.Join(dir, program), machine, version)
		}
		if arch == runtime.GOARCH {
			if got := run(t, dir, "./hshaserver", "-version"); !strings.Contains(got, version) {
				t.Errorf("the version is %q, want %s", got, version)
			}
			wantWorkingPrograms(t, dir)
		}
	}
}

func TestReleaseRefusesWhatIsNoVersion(t *testing.T) {
	for _, version := range []string{"", "1.2.3", "v1.2", "v1.2.3 -X", "v1.2.3/../.."} {
		cmd := exec.CommandContext(t.Context(), "../../deploy/release.sh", version, t.TempDir())
		if got, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 2 || !bytes.Contains(got, []byte("v1.2.3")) {
			t.Errorf("%q gave %v: %s", version, cmd.ProcessState, got)
		}
	}
}

func TestLibraryImportedFromAnotherModule(t *testing.T) {
	source, dir := clone(t), t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata/importer")))
	run(t, dir, "go", "mod", "init", "example.com/importer")
	run(t, dir, "go", "mod", "edit", "-require", module+"@v0.0.0", "-replace", module+"="+source)
	run(t, dir, "cp", filepath.Join(source, "go.sum"), ".") // spares a visit to the checksum database
	run(t, dir, "go", "build", "-mod=mod", "-o", "importer")
	check(t, os.RemoveAll(source))
	wantCalculator(t, serve(t, filepath.Join(dir, "importer")))
}

// clone commits the working tree as it is to a new repository, and clones that by its URL.
func clone(t *testing.T) (dir string) {
	t.Helper()
	if os.Getenv("HSHA_TEST_FULL") == "" {
		t.Skip("this compiles everything again; set HSHA_TEST_FULL=1, as .ci/run does")
	}
	tree, err := filepath.Abs("../..")
	check(t, err)
	origin, dir := t.TempDir(), t.TempDir()
	run(t, origin, "git", "init", "--bare")
	git := func(args ...string) string {
		return run(t, tree, slices.Concat([]string{
			"git", "--git-dir", origin, "--work-tree", tree, "-c", "user.name=test", "-c", "user.email=test@example.com",
		}, args)...)
	}
	git("add", "--all")
	git("commit", "--message", "The working tree")
	// The go command reuses a result until a file that the test itself looked at has changed.
	for name := range strings.SplitSeq(git("ls-files", "-z"), "\x00") {
		_, _ = os.Stat(filepath.Join(tree, name))
	}
	run(t, dir, "git", "clone", "file://"+origin, ".")
	return dir
}

func wantStaticBinary(t *testing.T, path string, machine elf.Machine, version string) {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	binary, err := elf.NewFile(bytes.NewReader(content))
	check(t, err)
	dynamic := slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if stamped := bytes.Contains(content, []byte(version)); binary.Machine != machine || dynamic || !stamped {
		t.Errorf("%s is for %v, dynamic: %t, stamped: %t", path, binary.Machine, dynamic, stamped)
	}
}

func wantWorkingPrograms(t *testing.T, bin string) {
	t.Helper()
	address := serve(t, filepath.Join(bin, "hshaserver"), "-workers", "16", "-listen", "127.0.0.1:0")
	wantCalculator(t, address)
	if got := run(t, bin, "./hshactl", "calc", "-addr", address, "6 * 7"); got != "42" {
		t.Errorf("hshactl calc printed %q", got)
	}
	run(t, bin, "./hshactl", "load", "-addr", address, "-duration", "200ms")
}

func wantCalculator(t *testing.T, address string) {
	t.Helper()
	const (
		request = "26\r\n{\"oper\":43,\"x\":10,\"y\":20}\n\r\n"
		want    = "40\r\n{\"code\":0,\"desc\":\"success\",\"result\":30}\n\r\n"
	)
	conn, err := net.DialTimeout("tcp", address, patience)
	check(t, err)
	defer func() { _ = conn.Close() }()
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, request)
	check(t, err)
	check(t, conn.(*net.TCPConn).CloseWrite())
	if got, err := io.ReadAll(conn); string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

var loopbackAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)

// serve starts a server in an empty folder and returns the address that it prints. It must stop cleanly at the end.
func serve(t *testing.T, argv ...string) (address string) {
	t.Helper()
	cmd := command(context.Background(), t.TempDir(), argv)
	output, err := cmd.StdoutPipe()
	check(t, err)
	cmd.Stderr = cmd.Stdout
	check(t, cmd.Start())
	watchdog := time.AfterFunc(2*patience, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() {
		defer watchdog.Stop()
		_ = cmd.Process.Signal(syscall.SIGTERM) // Wait reports one that had ended
		check(t, cmd.Wait())
	})
	var seen []string
	for lines := bufio.NewScanner(output); lines.Scan(); seen = append(seen, lines.Text()) {
		if address = loopbackAddress.FindString(lines.Text()); address != "" {
			return address
		}
	}
	t.Fatalf("%s printed no address: %q", argv[0], seen)
	return ""
}

// command keeps the developer's own settings for hsha, git and Go workspaces away from a program.
func command(ctx context.Context, dir string, argv []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = dir
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "HSHA_") || strings.HasPrefix(entry, "GIT_")
	}), "GIT_CONFIG_GLOBAL=/dev/null", "GOWORK=off")
	return cmd
}

func run(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := command(t.Context(), dir, argv)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s%s", argv, err, stdout, &stderr)
	}
	return strings.TrimSpace(string(stdout))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
