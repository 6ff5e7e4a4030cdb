package sink

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/hsha-go/hsha/services/syslog/internal/system"
)

// New files and folders are for the server's user and group.
const (
	fileMode   = 0o640
	folderMode = 0o750
)

var errRemoved = errors.New("the file was removed")

// An appending is one attempt to add lines to a regular file. It adds them all or none, so that whatever happens to
// the file before the next attempt, no line is torn or repeated.
type appending struct {
	file *os.File
	// size is the file's, and torn says that it ends inside a line, as a crash leaves it.
	size int64
	torn bool
	// retry says that the last attempt failed.
	retry, durable bool
}

func (a appending) run(out *output) error {
	if a.retry {
		// To a reader such as tail, each append that is taken back looks like a new file.
		err := system.MakeRoom(a.file, a.size, int64(len(out.text)-out.written))
		if system.OutOfSpace(err) {
			return &os.PathError{Op: "write", Path: a.file.Name(), Err: err}
		}
	}
	if a.torn {
		if _, err := a.file.WriteString("\n"); err != nil {
			return err
		}
		a.size++
	}
	before := out.written
	if err := out.writeRest(a.file); err != nil {
		if a.takeBack(out.written - before) {
			out.written = before
		}
		out.rewindLine()
		return err
	}
	if !a.durable {
		return nil
	}
	err := a.file.Sync()
	if err == nil && removed(a.file) {
		err = &os.PathError{Op: "write", Path: a.file.Name(), Err: errRemoved}
	}
	if err != nil {
		// Linux marks the pages that it failed to write as clean, so syncing again would succeed and prove nothing.
		a.takeBack(out.written - before)
		out.written = before
	}
	return err
}

// takeBack cuts off what was appended, unless another writer has been at the file meanwhile.
func (a appending) takeBack(appended int) bool {
	info, err := a.file.Stat()
	return appended == 0 || err == nil && info.Size() == a.size+int64(appended) && a.file.Truncate(a.size) == nil
}

func removed(file *os.File) bool {
	info, err := file.Stat()
	return err != nil || system.Unlinked(info)
}

// endsInsideLine needs a file that is open for reading.
func endsInsideLine(file *os.File, size int64) bool {
	var end [2]byte
	if size == 0 {
		return false
	}
	if n, _ := file.ReadAt(end[:1], size-1); n == 0 || end[0] == '\n' {
		return false
	}
	// Another process may be in the middle of its write.
	time.Sleep(20 * time.Millisecond)
	n, err := file.ReadAt(end[:], size-1)
	return n == 1 && errors.Is(err, io.EOF)
}

// syncFolder puts the names in a folder on disk. One that we may not read, or whose file system cannot sync a folder,
// must not stop the logging.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}
