package sink

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// fileSink appends lines to the file that has its name at that moment, or to a device or pipe.
type fileSink struct {
	lines
	path string
	file *os.File
	info os.FileInfo
	// tidy says that our last append to this file succeeded, so it ends with a whole line.
	tidy   bool
	failed bool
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
	file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK|syscall.O_NOCTTY, fileMode)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil || s.file != nil && os.SameFile(info, s.info) {
		return errors.Join(err, file.Close())
	}
	if s.file != nil {
		// The part of the batch that the old file took will be acknowledged with the rest.
		if s.written > 0 && s.info.Mode().IsRegular() && (removed(s.file) || s.file.Sync() != nil) {
			s.written = 0
		}
		err = s.file.Close()
	}
	s.file, s.info, s.tidy, s.listed = file, info, false, false
	s.rewindLine()
	return err
}

func (s *fileSink) Commit(_ context.Context, durable bool) error {
	size, err := s.follow()
	if err == nil && s.info.Mode().IsRegular() {
		err = appending{file: s.file, size: size, torn: s.torn(size), retry: s.failed, durable: durable}.run(&s.output)
	} else if err == nil {
		err = s.writeRest(s.file)
	}
	if s.failed, s.tidy = err != nil, err == nil; s.failed {
		return err
	}
	if durable && !s.listed {
		syncFolder(filepath.Dir(s.path))
		s.listed = true
	}
	s.reset()
	return nil
}

// follow changes to a new file if the open one was moved or removed, and returns the size.
// A moved file serves until a new one can be made.
func (s *fileSink) follow() (size int64, err error) {
	info, err := os.Stat(s.path)
	if err == nil && os.SameFile(info, s.info) {
		return info.Size(), nil
	}
	_ = os.MkdirAll(filepath.Dir(s.path), folderMode) // Reopen reports what is amiss
	if err := s.Reopen(); err != nil && removed(s.file) {
		return 0, err
	}
	if info, err = s.file.Stat(); err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (s *fileSink) torn(size int64) bool {
	if s.tidy {
		return false
	}
	file, err := os.Open(s.path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return endsInsideLine(file, size)
}

func (s *fileSink) Traits() Traits { return Traits{Keeps: s.info.Mode().IsRegular()} }
func (s *fileSink) Close() error   { return s.file.Close() }
