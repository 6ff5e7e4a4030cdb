package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/hsha-go/hsha/services/syslog/internal/system"
)

// logSuffixes name the files that SQLite keeps beside a database. It finds them by name alone, so a new database
// would take over those of a moved one.
var logSuffixes = []string{"-wal", "-shm"}

const reserveSuffix = "-reserve"

// Files lists the paths that the SQLite database at a path uses.
func Files(path string) []string {
	paths := []string{path, path + reserveSuffix}
	for _, suffix := range logSuffixes {
		paths = append(paths, path+suffix)
	}
	return paths
}

// A pin remembers which file had a name.
type pin struct {
	name    string
	file    *os.File
	release func()
}

func pinFile(path string) (pin, error) {
	file, release, err := system.Pin(path)
	return pin{path, file, release}, err
}

func (p pin) moved() bool {
	now, err := os.Stat(p.name)
	if err != nil {
		return errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	}
	then, err := p.file.Stat()
	return err == nil && !os.SameFile(now, then)
}

func (p pin) removed() bool {
	info, err := p.file.Stat()
	return err == nil && system.Unlinked(info)
}

// files are those of an open SQLite database. For PostgreSQL they are nil.
type files struct {
	database pin
	// path is the database's without symbolic links, which is what SQLite adds its suffixes to.
	path string
	logs []pin // only a writer's
}

// findFiles names the cause where SQLite would only say "unable to open", and keeps a new log from other users.
func findFiles(path string, create bool) (*files, error) {
	info, err := os.Stat(path)
	if create && errors.Is(err, os.ErrNotExist) {
		err = createDatabase(path)
	} else if err == nil && info.IsDir() {
		err = fmt.Errorf("%s is a directory", path)
	}
	if err != nil {
		return nil, err
	}
	f := &files{}
	if f.path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	if f.path, err = filepath.Abs(f.path); err != nil {
		return nil, err
	}
	f.database, err = pinFile(path)
	return f, err
}

func createDatabase(path string) error {
	for _, suffix := range logSuffixes {
		if err := os.Remove(path + suffix); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o640)
	if err != nil {
		return err
	}
	return file.Close()
}

// lockFolder is held by a writer while it opens or removes a database's files, where the folder allows that. Otherwise
// one that met a move could pair the old database with the log of another server's new one.
func lockFolder(path string) (unlock func()) {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return func() {}
	}
	system.Lock(folder)
	return func() { _ = folder.Close() }
}

func (f *files) pinLogs() error {
	for _, suffix := range logSuffixes {
		log, err := pinFile(f.path + suffix)
		if err != nil {
			return err
		}
		f.logs = append(f.logs, log)
	}
	return nil
}

func (f *files) moved() bool {
	if f == nil {
		return false
	}
	for _, log := range f.logs {
		if log.moved() {
			return true
		}
	}
	return f.database.moved()
}

// unlinkLogs frees the names that the logs still have, for the next database at this path.
func (f *files) unlinkLogs() (err error) {
	defer lockFolder(f.database.name)()
	for _, log := range f.logs {
		if !log.moved() {
			err = errors.Join(err, os.Remove(log.name))
		}
	}
	return err
}

func (f *files) close() {
	if f != nil {
		for _, p := range append(f.logs, f.database) {
			p.release()
		}
	}
}
