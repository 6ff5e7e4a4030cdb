//go:build linux

package integration

import (
	"bytes"
	"context"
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

// No image is pulled: each is made from this machine's files, and is removed again.

// needEngine skips the test where there is no Docker engine. The binaries may need libraries; see buildImage.
func needEngine(t testing.TB) {
	t.Helper()
	if _, err := findCompose(); err != nil {
		lack(t, err.Error())
	}
}

// needDocker is needEngine for a long run, which is left to .ci/run and to benchmarks. The binaries are static.
func needDocker(t testing.TB) {
	t.Helper()
	if !static {
		skip(t, "a long run in containers; set HSHA_TEST_FULL=1, as .ci/run does")
	}
	needEngine(t)
}

// findCompose returns the command that runs Compose on a working engine.
var findCompose = sync.OnceValues(func() ([]string, error) {
	if _, err := output("docker", "version"); err != nil {
		return nil, errors.New("no Docker engine answers")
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

// buildImage returns the name of the project's image, which lasts until all tests have ended. A full run builds the
// whole Dockerfile, with no network. Otherwise its last stage is given the binaries that are already built.
var buildImage = sync.OnceValues(func() (string, error) {
	repository := uniqueName()
	afterAll = func() error {
		_, err := output("sh", "-c", `docker images --format '{{.Repository}}:{{.Tag}}' "$0" | xargs -r docker rmi`,
			repository)
		return err
	}
	if full {
		return repository + ":server", buildDockerfile(repository)
	}
	return repository + ":server", buildLastStage(repository + ":server")
})

func buildDockerfile(repository string) error {
	builder := repository + ":go"
	if err := importBuilder(builder); err != nil {
		return err
	}
	// Each stage gets a name, by which it can be removed.
	for _, stage := range []string{"build", "server"} {
		_, err := output("docker", "build", "--force-rm", "--network", "none", "--target", stage,
			"--tag", repository+":"+stage, "--build-arg", "BUILDER="+builder, "--build-arg", "VERSION="+builtVersion, ".")
		if err != nil {
			return err
		}
	}
	return nil
}

func buildLastStage(tag string) error {
	dockerfile, err := os.ReadFile(filepath.Join(moduleRoot, "Dockerfile"))
	if err != nil {
		return err
	}
	stage := string(dockerfile[bytes.LastIndex(dockerfile, []byte("\nFROM ")):])
	stage = strings.ReplaceAll(stage, "--from=build ", "") + "COPY libraries /\n"
	const script = `set -e; dir=$(mktemp -d); trap 'rm -r "$dir"' EXIT; cd "$dir"; umask 022
		printf %s "$0" >Dockerfile; tag=$1; mkdir out empty libraries; install "$2" "$3" out; shift 3
		for library; do install -D "$library" "libraries$library"; done
		docker build --force-rm --tag "$tag" .`
	_, err = output(append([]string{"sh", "-c", script, stage, tag, hshaserver, hshactl}, librariesOf(hshaserver)...)...)
	return err
}

// importBuilder stands in for the golang image: this toolchain, with the downloaded modules as its proxy.
func importBuilder(tag string) error {
	environment, err := output("go", "env", "GOROOT", "GOMODCACHE")
	if err != nil {
		return err
	}
	modules, err := output("go", "mod", "download", "-json")
	if err != nil {
		return err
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
			return err
		}
		files = append(files, module.Info, module.GoMod, module.Zip)
	}
	return importImage(tag, files,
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

func librariesOf(programs ...string) (paths []string) {
	listing, _ := exec.Command("ldd", programs...).Output() // it fails on a static program
	for _, match := range libraryPath.FindAllSubmatch(listing, -1) {
		paths = append(paths, string(match[1]))
	}
	return paths
}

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
			lack(t, program+" is not installed")
		}
		files = append(files, found...)
	}
	files = append(files, librariesOf(files...)...)
	slices.Sort(files)
	tag := uniqueName()
	instructions = append(instructions, fmt.Sprintf("ENV PATH=%q", os.Getenv("PATH")))
	check(t, importImage(tag, slices.Compact(files), instructions...))
	t.Cleanup(func() { tidy(t, "docker", "rmi", tag) })
	return tag
}
