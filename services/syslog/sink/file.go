package sink

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// fileSink appends lines to a file, or to a device or pipe.
type fileSink struct {
	lines
	path string
	file *os.File
	info os.FileInfo
	// torn says that the file ends inside a line that is not this batch's, as a crash or a full disk leaves it.
	torn bool
	// listed says that the file's name is known to be on disk.
	listed bool
}

func openFile(spec Spec) (Sink, error) {
	s := &fileSink{lines: newLines(spec.Format), path: spec.Target}
	if err := s.Reopen(); err != nil {
		return nil, err
	}
	return s, nil
}

// Reopen keeps the old file if the new one cannot be opened.
func (s *fileSink) Reopen() error {
	// Without O_NONBLOCK, opening a pipe that has no reader would hang.
	file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0o640)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil || s.file != nil && os.SameFile(info, s.info) {
		return errors.Join(err, file.Close())
	}
	if s.file != nil {
		// The part of the batch that the old file took will be acknowledged with the rest.
		if s.written > 0 && s.sync() != nil {
			s.written = 0
		}
		err = s.file.Close()
	}
	s.file, s.info, s.torn, s.listed = file, info, endsInsideLine(s.path, info), false
	s.rewindLine()
	return err
}

func endsInsideLine(path string, info os.FileInfo) bool {
	if !info.Mode().IsRegular() || info.Size() == 0 {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	var last [1]byte
	_, err = file.ReadAt(last[:], info.Size()-1)
	return err == nil && last[0] != '\n'
}

func (s *fileSink) Commit(_ context.Context, durable bool) error {
	if s.torn {
		if _, err := s.file.WriteString("\n"); err != nil {
			return err
		}
		s.torn = false
	}
	if s.written > 0 && s.emptied() {
		s.written = 0
	}
	if err := s.writeRest(s.file); err != nil {
		return err
	}
	if durable {
		if err := s.sync(); err != nil {
			// Linux marks the pages that it failed to write as clean, so syncing again would succeed and prove nothing.
			s.written = 0
			return err
		}
	}
	s.reset()
	return nil
}

// emptied reports that the part of the batch already written is gone: truncating is how people mend a full disk.
func (s *fileSink) emptied() bool {
	info, err := s.file.Stat()
	return err == nil && info.Mode().IsRegular() && info.Size() == 0
}

func (s *fileSink) sync() error {
	if !s.info.Mode().IsRegular() {
		return nil
	}
	if err := s.file.Sync(); err != nil || s.listed {
		return err
	}
	// A folder that we may not read, or whose file system cannot sync one, must not stop the logging.
	if folder, err := os.Open(filepath.Dir(s.path)); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
	s.listed = true
	return nil
}

func (s *fileSink) Close() error { return s.file.Close() }
