package main

import (
	"bufio"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
)

const maxMessage = 25 << 20

// A message goes to a hidden file as it arrives, so it takes no memory and half of one never looks whole.
type message struct {
	file    *os.File
	text    *bufio.Writer // It keeps its first error for Flush.
	size    int
	refusal string // the reply that its end will get, if it is not to be kept
}

func newMessage(dir string, envelope []string) (*message, error) {
	file, err := os.CreateTemp(dir, ".arriving-")
	if err != nil {
		return nil, err
	}
	m := &message{file: file, text: bufio.NewWriter(file)}
	for _, field := range envelope {
		m.add([]byte(field))
	}
	return m, nil
}

func (m *message) add(line []byte) {
	if m.size += len(line) + len("\r\n"); m.size > maxMessage {
		m.refusal = "552 the message is too large"
	}
	if m.refusal == "" {
		_, _ = m.text.Write(line)
		_, _ = m.text.WriteString("\r\n")
	}
}

// keep returns once the message would survive a crash, since its sender then forgets it.
func (m *message) keep() error {
	if err := errors.Join(m.text.Flush(), m.file.Sync()); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(m.file.Name()))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := os.Rename(m.file.Name(), filepath.Join(dir.Name(), rand.Text()+".eml")); err != nil {
		return err
	}
	return dir.Sync()
}

// discard removes what has not been kept. The message may be nil.
func (m *message) discard() {
	if m != nil {
		_ = m.file.Close()
		_ = os.Remove(m.file.Name())
	}
}
