//go:build linux

package integration

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
)

const fortyTwo = `{"code":0,"desc":"success","result":42}` + "\n"

// curl runs it with none of the developer's settings or proxies, and requires success.
func curl(t *testing.T, args ...string) result {
	t.Helper()
	needProgram(t, "curl")
	got := runProgram(t, append([]string{"curl", "-q", "--silent", "--show-error", "--noproxy", "*"}, args...)...)
	if got.code != 0 {
		t.Fatalf("curl %q: exit status %d\n%s", args, got.code, got.stderr)
	}
	return got
}

func TestCurlCalculatesAndFetchesFiles(t *testing.T) {
	root, content := t.TempDir(), strings.Repeat(rand.Text(), 40000)
	check(t, os.WriteFile(filepath.Join(root, "large.txt"), []byte(content), 0o600))
	check(t, os.Symlink("/etc/passwd", filepath.Join(root, "escape")))
	s := startServer(t, "http", "-root", root)
	base := "http://" + s.addr
	const request = `{"oper":"*","x":6,"y":7}`
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{base + "/calc?x=40&op=+&y=2"}, fortyTwo + "200 1"},
		{[]string{"--http1.0", base + "/calc?x=6&op=*&y=7"}, fortyTwo + "200 1"},
		{[]string{"-d", request, base + "/calc"}, fortyTwo + "200 1"},
		{[]string{"-d", request, "-H", "Transfer-Encoding: chunked", base + "/calc"}, fortyTwo + "200 1"},
		// Without a 100 Continue, curl would outwait the test.
		{
			[]string{"-d", request, "-H", "Expect: 100-continue", "--expect100-timeout", "600", base + "/calc"},
			fortyTwo + "200 1",
		},
		{[]string{base + "/calc?x=1&op=/&y=0"}, `{"code":1,"desc":"div zero","result":0}` + "\n422 1"},
		// The second request makes no new connection.
		{[]string{base + "/large.txt", base + "/calc?x=6&op=*&y=7"}, content + "200 1" + fortyTwo + "200 0"},
		{[]string{"--range", "1000-1009", base + "/large.txt"}, content[1000:1010] + "206 1"},
		{[]string{"--head", "-o", os.DevNull, base + "/large.txt"}, "200 1"},
		{[]string{base + "/escape"}, "404 page not found\n404 1"},
		{[]string{"--path-as-is", base + "/../../etc/passwd"}, "404 page not found\n404 1"},
	} {
		if got := curl(t, append(c.args, "-w", "%{http_code} %{num_connects}")...); got.stdout != c.want {
			t.Errorf("curl %q: got %.200q, want %.200q", c.args, got.stdout, c.want)
		}
	}
	s.stop()
}

func TestWrkGetsOnlyGoodResponses(t *testing.T) {
	needProgram(t, "wrk")
	s := startServer(t, "http")
	got := runProgram(t, "wrk", "-t1", "-c32", "-d1s", "--timeout", "20s", "http://"+s.addr+"/calc?x=6&op=*&y=7")
	if got.code != 0 || !regexp.MustCompile(`[1-9]\d* requests in`).MatchString(got.stdout) ||
		strings.Contains(got.stdout, "Socket errors") || strings.Contains(got.stdout, "Non-2xx") {
		t.Errorf("exit status %d\n%s%s", got.code, got.stdout, got.stderr)
	}
	s.stop()
}

func TestFreshHTTPRequestIsAnsweredBesideStalledUploads(t *testing.T) {
	s := startServer(t, "http", "-workers", "16")
	for range 100 {
		conn := dial(t, s.addr)
		send(t, conn, "POST /calc HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 50000\r\n\r\n")
		check(t, expect(conn, "HTTP/1.1 100 Continue\r\n\r\n")) // Its handler is now waiting for the body.
		send(t, conn, "{")
	}
	if status, body, err := httpGet(s.addr, "/calc?x=6&op=*&y=7"); status != http.StatusOK || body != fortyTwo {
		t.Errorf("got %d %q, %v", status, body, err)
	}
}

func TestHTTPHeadPastMaxFrameGets431(t *testing.T) {
	s := startServer(t, "http", "-max-frame", "8KiB")
	request := fmt.Sprintf("GET /calc HTTP/1.1\r\nHost: h\r\nCookie: %s\r\n\r\n", strings.Repeat("a", 20000))
	if got := exchange(t, s.addr, request); !strings.HasPrefix(got, "HTTP/1.1 431 ") {
		t.Errorf("got %q", got)
	}
	s.stop()
}

func TestHTTPFolderKeepsItsDotFiles(t *testing.T) {
	root := t.TempDir()
	check(t, os.WriteFile(filepath.Join(root, ".env"), []byte("secret"), 0o600))
	s := startServer(t, "http", "-root", root)
	if status, body := s.get(s.addr, "/.env"); status != http.StatusNotFound {
		t.Errorf("got %d %q", status, body)
	}
	if _, listing := s.get(s.addr, "/"); strings.Contains(listing, ".env") {
		t.Errorf("got %q", listing)
	}
	s.stop()
}

func TestHTTPAccessLogAndStatusCounts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "access.log")
	s := startServer(t, "http", "-access-log", path, "-admin", "127.0.0.1:0")
	const agent = "a \"quoted\"\tagent"
	exchange(t, s.addr, "GET /calc?x=6&op=*&y=7 HTTP/1.1\r\nHost: h\r\nUser-Agent: "+agent+"\r\n\r\n"+
		"GET /missing HTTP/1.1\r\nHost: h\r\n\r\n")
	eventually(t, "both are logged", func() bool { return len(readAccessLog(t, path)) == 2 })
	check(t, os.Rename(path, path+".1"))
	s.signal(syscall.SIGHUP)
	eventually(t, "the log is reopened", func() bool { _, err := os.Stat(path); return err == nil })
	exchange(t, s.addr, "GET / HTTP/1.1\r\n\r\n")
	for code, want := range map[string]int{"200": 1, "400": 1, "404": 1, "500": 0} {
		s.awaitMetric(`hsha_http_responses_total{code="`+code+`"}`, want)
	}
	s.stop()
	want := []accessLine{
		{"GET", "/calc?x=6&op=*&y=7", agent, http.StatusOK, len(fortyTwo)},
		{"GET", "/missing", "", http.StatusNotFound, len("404 page not found\n")},
	}
	if got := readAccessLog(t, path+".1"); !slices.Equal(got, want) {
		t.Errorf("before the rotation: %+v", got)
	}
	if got := readAccessLog(t, path); !slices.Equal(got, []accessLine{{Status: http.StatusBadRequest}}) {
		t.Errorf("after the rotation: %+v", got)
	}
}

func TestHTTPProcessesShareStandardOutputForTheAccessLog(t *testing.T) {
	const connections, depth = 8, 200
	s := startServer(t, "http", "-access-log", "-", "-processes", "2")
	for range connections {
		exchange(t, s.addr, strings.Repeat("GET /missing HTTP/1.1\r\nHost: h\r\n\r\n", depth))
	}
	s.stop()
	if got := parseAccessLog(t, s.stdout.String()); len(got) != connections*depth {
		t.Errorf("got %d lines", len(got))
	}
}

type accessLine struct {
	Method, Target, Agent string
	Status, Bytes         int
}

func readAccessLog(t *testing.T, path string) []accessLine {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return parseAccessLog(t, string(content))
}

func parseAccessLog(t *testing.T, content string) (lines []accessLine) {
	t.Helper()
	for text := range strings.Lines(content) {
		var line accessLine
		check(t, json.Unmarshal([]byte(text), &line))
		lines = append(lines, line)
	}
	return lines
}
