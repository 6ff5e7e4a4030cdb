package site

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

type exchange struct {
	method, target, body string
	status               int
	reply                string // a part of it
}

func checkAll(t *testing.T, root string, exchanges []exchange) {
	t.Helper()
	handler, err := New(root)
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range exchanges {
		// The second reader hides the length, as chunks do.
		for _, body := range []io.Reader{strings.NewReader(e.body), io.MultiReader(strings.NewReader(e.body))} {
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequest(e.method, e.target, body))
			if w.Code != e.status || !strings.Contains(w.Body.String(), e.reply) {
				t.Errorf("%s %.60s %.60s: got %d %q, want %d %q",
					e.method, e.target, e.body, w.Code, w.Body, e.status, e.reply)
			}
		}
	}
}

func TestCalcAnswersWithAFittingStatus(t *testing.T) {
	const answer = `{"code":0,"desc":"success","result":42}` + "\n"
	checkAll(t, "", []exchange{
		{"POST", "/calc", `{"oper":42,"x":6,"y":7}` + "\r\n", http.StatusOK, answer},
		{"GET", "/calc?x=6&op=*&y=7", "", http.StatusOK, answer},
		{"GET", "/calc?x=40&op=+&y=2", "", http.StatusOK, answer},
		{"GET", "/calc?x=40&oper=43&y=2", "", http.StatusOK, answer},
		{"GET", "/calc?x=142&op=%25&y=100", "", http.StatusOK, answer},
		{"GET", "/calc?x=1&op=/&y=0", "", http.StatusUnprocessableEntity, `"code":1`},
		{"GET", "/calc?x=1&op=^&y=1", "", http.StatusUnprocessableEntity, `"code":3`},
		{"GET", "/calc?x=2147483647&op=+&y=1", "", http.StatusUnprocessableEntity, `"code":4`},
		{"GET", "/calc?x=1&op=+", "", http.StatusBadRequest, `"code":5`},
		{"GET", "/calc?x=1&op=%&y=2", "", http.StatusBadRequest, "write % as %25"},
		{"GET", "/calc?x=1&x=2&op=-&y=2", "", http.StatusBadRequest, "repeated"},
		{"POST", "/calc", "{", http.StatusBadRequest, `"code":5`},
		{"POST", "/calc", strings.Repeat(" ", maxRequest+1), http.StatusRequestEntityTooLarge, `"code":5`},
		{"PUT", "/calc", "", http.StatusMethodNotAllowed, ""},
		{"GET", "/", "", http.StatusNotFound, ""},
		{"GET", "/site.go", "", http.StatusNotFound, ""},
	})
}

func TestFilesAreServedWithNoWayOutOfTheFolder(t *testing.T) {
	outside := t.TempDir()
	root := filepath.Join(outside, "root")
	if err := errors.Join(
		os.MkdirAll(root+"/dir", 0o700),
		os.WriteFile(outside+"/secret", []byte("secret"), 0o600),
		os.WriteFile(root+"/dir/a b.txt", []byte("public"), 0o600),
		os.WriteFile(root+"/caf\xe9", []byte("latin"), 0o600),
		os.Symlink("dir/a b.txt", root+"/inside"),
		os.Symlink("../secret", root+"/relative"),
		os.Symlink(outside+"/secret", root+"/absolute"),
		os.Symlink("../../secret", root+"/dir/index.html"),
		os.Symlink("..", root+"/up"),
		os.Symlink("loop", root+"/loop"),
		makePipe(root+"/pipe"),
	); err != nil {
		t.Fatal(err)
	}
	exchanges := []exchange{
		{"GET", "/dir/a%20b.txt", "", http.StatusOK, "public"},
		{"GET", "/inside", "", http.StatusOK, "public"},
		{"GET", "/caf%E9", "", http.StatusOK, "latin"},
		{"GET", "/", "", http.StatusOK, `href="dir/"`},
		{"GET", "/dir/", "", http.StatusOK, `href="a%20b.txt"`},
		{"GET", "/calc?x=1&op=-&y=1", "", http.StatusOK, "success"},
		{"DELETE", "/inside", "", http.StatusMethodNotAllowed, ""},
		{"POST", "/missing", "", http.StatusNotFound, ""},
	}
	for _, target := range []string{
		"/missing", "/../secret", "/%2e%2e/secret", "/dir/..%2f..%2fsecret", "/" + outside + "/secret", "/relative",
		"/absolute", "/up/secret", "/up/", "/loop", "/pipe", "/inside/x", "/a%00", "/" + strings.Repeat("a", 5000),
	} {
		exchanges = append(exchanges, exchange{"GET", target, "", http.StatusNotFound, "not found"})
	}
	checkAll(t, root, exchanges)
}

func TestDotFilesAreNeitherServedNorListed(t *testing.T) {
	root, files := t.TempDir(), fstest.MapFS{}
	secrets := []string{
		".env", ".git/config", "dir/.htpasswd", ".well-known/.env", "dir/.well-known/a", ".well-known-not/a",
	}
	for _, name := range append(secrets, "dir/a.b", ".well-known/acme-challenge/token") {
		files[name] = &fstest.MapFile{Data: []byte("content")}
	}
	if err := os.CopyFS(root, files); err != nil {
		t.Fatal(err)
	}
	const listing = "device-width\">\n<pre>\n"
	exchanges := []exchange{
		{"GET", "/.well-known/acme-challenge/token", "", http.StatusOK, "content"},
		{"GET", "/dir/a.b", "", http.StatusOK, "content"},
		{"GET", "/", "", http.StatusOK, listing + links(".well-known/", "dir/")},
		{"GET", "/dir/", "", http.StatusOK, listing + links("a.b")},
		{"GET", "/.well-known/", "", http.StatusOK, listing + links("acme-challenge/")},
		{"POST", "/.env", "", http.StatusNotFound, ""},
	}
	for _, name := range append(secrets, "%2eenv", ".git", ".git/", ".well-known/../.env", "dir/..%2f.env") {
		exchanges = append(exchanges, exchange{"GET", "/" + name, "", http.StatusNotFound, "not found"})
	}
	checkAll(t, root, exchanges)
}

// links is the end of a listing.
func links(names ...string) (html string) {
	for _, name := range names {
		html += `<a href="` + name + `">` + name + "</a>\n"
	}
	return html + "</pre>"
}

func TestAReplacedFolderIsServedAtOnce(t *testing.T) {
	root := t.TempDir() + "/public"
	publish := func(text string) {
		if err := errors.Join(os.RemoveAll(root), os.CopyFS(root, fstest.MapFS{"a": {Data: []byte(text)}})); err != nil {
			t.Fatal(err)
		}
	}
	publish("old")
	handler, err := New(root)
	if err != nil {
		t.Fatal(err)
	}
	publish("new")
	w := httptest.NewRecorder()
	if handler.ServeHTTP(w, httptest.NewRequest("GET", "/a", nil)); w.Body.String() != "new" {
		t.Errorf("got %d %q", w.Code, w.Body)
	}
}

func TestRootMustBeAFolder(t *testing.T) {
	if _, err := New("missing"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing folder gave %v", err)
	}
	if _, err := New("site.go"); err == nil || !strings.Contains(err.Error(), "site.go: not a directory") {
		t.Errorf("a file gave %v", err)
	}
}
