package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hsha-go/hsha/services/syslog/internal/system"
)

var errTooManyFiles = errors.New("the sink has reached its max-files")

// A tree is the files of one pattern on disk. It makes them, counts them and deletes the old ones.
type tree struct {
	pattern  Pattern
	maxFiles int

	// mu is held while a batch is written, so that no file is deleted under it.
	mu sync.Mutex
	// count is the number of files for countedDate, as of counted and with those made since.
	count       int
	counted     time.Time
	countedDate string
	// changed is the folders with names that may not be on disk yet.
	changed map[string]bool
}

func openTree(pattern Pattern, maxFiles int) (*tree, error) {
	folder := pattern.folder()
	if err := os.MkdirAll(folder, folderMode); err != nil {
		return nil, err
	}
	if err := system.CanCreateIn(folder); err != nil {
		return nil, fmt.Errorf("make files in %s: %w", folder, err)
	}
	changed := map[string]bool{filepath.Dir(folder): true}
	return &tree{pattern: pattern, maxFiles: cmp.Or(maxFiles, 100_000), changed: changed}, nil
}

// unusableName tells the errors that a sender can cause by its choice of name, which must not stop the others.
func unusableName(err error) bool {
	return err != nil && slices.ContainsFunc([]error{
		errTooManyFiles, system.ErrNotRegular, os.ErrPermission,
		syscall.EISDIR, syscall.ENOTDIR, syscall.ELOOP, syscall.ENAMETOOLONG, syscall.ENXIO, syscall.ETXTBSY, syscall.EINVAL,
	}, func(kind error) bool { return errors.Is(err, kind) })
}

// open opens or makes a file for appending. If limited, it makes none past maxFiles. The caller holds mu.
func (t *tree) open(path, date string, limited bool) (file *os.File, size int64, err error) {
	file, size, err = system.OpenRegular(path, 0, 0)
	if errors.Is(err, os.ErrNotExist) {
		if err = t.prepare(path, date, limited); err == nil {
			if file, size, err = system.OpenRegular(path, os.O_CREATE, fileMode); err == nil {
				t.count++
			}
		}
	}
	if err != nil {
		return nil, 0, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return file, size, nil
}

// prepare makes way for a new file.
func (t *tree) prepare(path, date string, limited bool) error {
	// Counting reads every folder, so files that have gone are looked for only when their places are needed.
	if date > t.countedDate || t.count >= t.maxFiles && time.Since(t.counted) > time.Minute {
		t.count, t.counted, t.countedDate = len(t.pattern.existing(date)), time.Now(), date
	}
	if limited && t.count >= t.maxFiles {
		return errTooManyFiles
	}
	for folder := range t.foldersOf(path) {
		t.changed[folder] = true
	}
	t.changed[t.pattern.folder()] = true
	return os.MkdirAll(filepath.Dir(path), folderMode)
}

// foldersOf yields the folders of a path that have placeholders in theirs, the deepest first.
func (t *tree) foldersOf(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		top := t.pattern.folder()
		for folder := filepath.Dir(path); len(folder) >= len(top) && folder != top && yield(folder); {
			folder = filepath.Dir(folder)
		}
	}
}

// syncNames puts the new files' names on disk, if a promise depends on that. The caller holds mu.
func (t *tree) syncNames(durable bool) {
	const mostRemembered = 100_000
	if durable || len(t.changed) > mostRemembered {
		for folder := range t.changed {
			syncFolder(folder)
		}
		clear(t.changed)
	}
}

// expire deletes the files that were last written before a time, and the folders that this empties.
func (t *tree) expire(ctx context.Context, before time.Time) (first error) {
	for _, path := range t.pattern.existing(anyDate) {
		if ctx.Err() != nil {
			break
		}
		first = cmp.Or(first, t.expireFile(path, before))
	}
	return first
}

func (t *tree) expireFile(path string, before time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || !info.ModTime().Before(before) || !holdsRecords(path) {
		return nil
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	for folder := range t.foldersOf(path) {
		if syscall.Rmdir(folder) != nil {
			break
		}
	}
	return nil
}

var recordStart = regexp.MustCompile(
	`^(\d{4}-\d\d-\d\dT[\d:]{8}\.\d{6}\S+ \S+ \w+\.[a-z]+ |\{"time":"[^"]+","received":")`)

// holdsRecords keeps retention away from other programs' files whose names happen to fit the pattern.
func holdsRecords(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	start, err := io.ReadAll(io.LimitReader(file, 1024))
	return err == nil && recordStart.Match(start)
}
