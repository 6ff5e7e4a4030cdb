//go:build linux

package integration

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// No image is pulled: each is made from this machine's files. Those of this repository stay as the next run's cache.
const (
	cacheRepository = "hsha-test"
	imageVersion    = "v0.0.0-compose"
)

// needDocker skips the test where there is no engine, unless HSHA_TEST_DOCKER forbids that.
func needDocker(t testing.TB) {
	t.Helper()
	if os.Getenv("HSHA_TEST_DOCKER") == "skip" {
		t.Skip("HSHA_TEST_DOCKER is skip")
	}
	if _, err := findCompose(); err != nil {
		skipUnlessRequired(t, err)
	}
}

func skipUnlessRequired(t testing.TB, reason error) {
	t.Helper()
	if os.Getenv("HSHA_TEST_DOCKER") == "require" {
		t.Fatalf("HSHA_TEST_DOCKER is require, but %v", reason)
	}
	t.Skip(reason)
}

// findCompose returns the command that runs Compose on a working engine.
var findCompose = sync.OnceValues(func() ([]string, error) {
	if _, err := output("docker", "version"); err != nil {
		return nil, fmt.Errorf("no Docker engine answers: %w", err)
	}
	for _, argv := range [][]string{{"docker", "compose"}, {"docker-compose"}} {
		if _, err := output(append(argv, "version")...); err == nil {
			return argv, nil
		}
	}
	return nil, errors.New("neither docker compose nor docker-compose is installed")
})

// output runs a step that may be slow and that several tests share, in the module's root.
func output(argv ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = moduleRoot, cleanEnvironment(), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%q: %w\n%s%s", argv[:min(len(argv), 12)], err, &stdout, &stderr)
	}
	return strings.TrimSpace(stdout.String()), nil
}

// buildImage builds the Dockerfile, with no network, and returns the image's name.
var buildImage = sync.OnceValues(func() (string, error) {
	builder, err := importBuilder()
	if err != nil {
		return "", err
	}
	// Each stage gets a name, which keeps it in the classic builder's cache.
	var tag string
	for _, stage := range []string{"dependencies", "build", "server"} {
		tag = cacheRepository + ":" + stage
		_, err := output("docker", "build", "--force-rm", "--network", "none", "--target", stage, "--tag", tag,
			"--label", cacheRepository, "--build-arg", "BUILDER="+builder, "--build-arg", "VERSION="+imageVersion, ".")
		if err != nil {
			return "", err
		}
	}
	dropStaleImages(builder)
	return tag, nil
})

// dropStaleImages removes what earlier sources and toolchains left. It spares what another run may still be using.
func dropStaleImages(builder string) {
	builders, _ := output("docker", "images", "--format", "{{.Repository}}:{{.Tag}} {{.CreatedAt}}",
		cacheRepository+":go-*")
	for line := range strings.SplitSeq(builders, "\n") {
		old, date, _ := strings.Cut(line, " ")
		created, err := time.Parse("2006-01-02 15:04:05 -0700 MST", date)
		if old != builder && err == nil && time.Since(created) > time.Hour {
			_, _ = output("docker", "rmi", old)
		}
	}
	_, _ = output("docker", "image", "prune", "--force", "--filter", "label="+cacheRepository, "--filter", "until=10m")
}

// importBuilder stands in for the golang image: this toolchain, with the downloaded modules as its proxy.
func importBuilder() (string, error) {
	environment, err := output("go", "env", "GOROOT", "GOMODCACHE", "GOVERSION")
	if err != nil {
		return "", err
	}
	modules, err := output("go", "mod", "download", "-json")
	if err != nil {
		return "", err
	}
	values := strings.Split(environment, "\n")
	root, cache := values[0], values[1]
	var files []string
	for _, part := range []string{"VERSION", "go.env", "bin", "lib", "pkg", "src"} {
		files = append(files, filepath.Join(root, part))
	}
	for decoder := json.NewDecoder(strings.NewReader(modules)); decoder.More(); {
		var module struct{ Info, GoMod, Zip string }
		if err := decoder.Decode(&module); err != nil {
			return "", err
		}
		files = append(files, module.Info, module.GoMod, module.Zip)
	}
	tag := fmt.Sprintf("%s:go-%.6x", cacheRepository, sha256.Sum256(fmt.Append(nil, environment, files)))
	if _, err := output("docker", "image", "inspect", tag); err == nil {
		return tag, nil
	}
	return tag, importImage(tag, files, "LABEL "+cacheRepository+`=""`,
		fmt.Sprintf("ENV PATH=%q GOPATH=/go GOPROXY=%q", root+"/bin", "file://"+cache+"/cache/download"))
}

// importImage makes an image of an empty /tmp and the files, at the paths that they have here.
func importImage(tag string, files []string, instructions ...string) error {
	archive, err := os.CreateTemp("", "hsha-image")
	if err != nil {
		return err
	}
	defer func() { _, _ = archive.Close(), os.Remove(archive.Name()) }()
	_, err = output(slices.Concat([]string{
		"tar", "-chf", archive.Name(), "--hard-dereference", "--exclude=testdata", "--exclude=*_test.go",
		"--no-recursion", "/tmp", "--recursion",
	}, files)...)
	if err != nil {
		return err
	}
	argv := []string{"docker", "import"}
	for _, instruction := range instructions {
		argv = append(argv, "--change", instruction)
	}
	_, err = output(append(argv, archive.Name(), tag)...)
	return err
}

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

// importPrograms makes an image, which lasts for the test, of programs or plug-ins and the libraries that they load.
// Each is a name to find on the PATH, or a pattern of absolute paths.
func importPrograms(t *testing.T, programs []string, instructions ...string) string {
	t.Helper()
	needDocker(t)
	var files []string
	for _, program := range programs {
		found, _ := filepath.Glob(program)
		if path, err := exec.LookPath(program); err == nil {
			found = []string{path}
		}
		if len(found) == 0 {
			skipUnlessRequired(t, fmt.Errorf("%s is not installed", program))
		}
		files = append(files, found...)
	}
	libraries := runProgram(t, append([]string{"ldd"}, files...)...).stdout // it fails on a static program
	for _, match := range libraryPath.FindAllStringSubmatch(libraries, -1) {
		files = append(files, match[1])
	}
	slices.Sort(files)
	tag := uniqueName()
	instructions = append(instructions, fmt.Sprintf("ENV PATH=%q", os.Getenv("PATH")))
	check(t, importImage(tag, slices.Compact(files), instructions...))
	t.Cleanup(func() { tidy(t, "docker", "rmi", tag) })
	return tag
}
