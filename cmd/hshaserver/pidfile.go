package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A pidFile is the path of a file that names the process to signal, or empty for none.
type pidFile string

func (s *settings) definePidFile() {
	s.define("pid-file", "", "keep the id of the process to signal in this `file`, also across upgrades",
		into(&s.pidFile, func(text string) (pidFile, error) { return pidFile(text), nil }))
}

// read returns 0 if there is no file, and fails for one that must not be replaced.
func (f pidFile) read() (pid int, err error) {
	const longest = 32
	info, err := os.Lstat(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	if info.Mode().IsRegular() && info.Size() <= longest {
		text, err := os.ReadFile(string(f))
		if err != nil || len(text) == 0 {
			return 0, err
		}
		if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
			return pid, nil
		}
	}
	return 0, fmt.Errorf("%s exists, and is not a pid file", f)
}

// claim replaces the file in one step, so that a reader never finds it empty.
func (f pidFile) claim() error {
	if _, err := f.read(); err != nil || f == "" {
		return err
	}
	fresh, err := os.CreateTemp(filepath.Dir(string(f)), ".pid")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(fresh.Name()) }()
	_, err = fmt.Fprintln(fresh, os.Getpid())
	if err := errors.Join(err, fresh.Chmod(0o644), fresh.Close()); err != nil {
		return err
	}
	return os.Rename(fresh.Name(), string(f))
}

// release leaves the file alone if it names another process, such as a successor.
func (f pidFile) release() {
	if pid, _ := f.read(); pid == os.Getpid() {
		_ = os.Remove(string(f))
	}
}
