package site

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

// A folder serves regular files and directories. An os.Root lets no path or symlink lead out; each request opens its
// own, so that a folder that has been replaced is served at once.
type folder struct{ path string }

func (f folder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		http.FileServer(f).ServeHTTP(w, r)
		return
	}
	file, err := f.Open(path.Clean("/" + r.URL.Path))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	_ = file.Close()
	refuseMethod(w, "GET, HEAD")
}

// Open takes a clean path that starts with a slash.
func (f folder) Open(name string) (http.File, error) {
	if hidden(name) {
		return nil, fs.ErrNotExist
	}
	root, err := os.OpenRoot(f.path)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	// Without O_NONBLOCK, opening a named pipe would hold the worker until someone wrote to it.
	file, err := root.OpenFile("."+name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, forClient(err)
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() && !info.IsDir() {
		err = fs.ErrNotExist
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	if info.IsDir() {
		return directory{file, name}, nil
	}
	return file, nil
}

// hidden reports whether any name in a clean path starts with a dot, as .env and .git do.
// RFC 8615 has /.well-known/ for what is meant to be found.
func hidden(name string) bool {
	const wellKnown = "/.well-known"
	if strings.HasPrefix(name+"/", wellKnown+"/") {
		name = name[len(wellKnown):]
	}
	return strings.Contains(name, "/.")
}

// A directory leaves hidden names out of its listing.
type directory struct {
	http.File
	path string
}

func (d directory) Readdir(count int) ([]fs.FileInfo, error) {
	entries, err := d.File.Readdir(count)
	return slices.DeleteFunc(entries, func(e fs.FileInfo) bool { return hidden(path.Join(d.path, e.Name())) }), err
}

// forClient turns every fault of the path into "not found". http.FileServer would answer most of them with 500.
func forClient(err error) error {
	errno, fromKernel := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.ENOTDIR, syscall.ELOOP, syscall.ENAMETOOLONG, syscall.EINVAL, syscall.ENXIO:
		return fs.ErrNotExist
	}
	if !fromKernel {
		return fs.ErrNotExist // The path leads out of the root.
	}
	return err
}
