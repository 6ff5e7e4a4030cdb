package main

import (
	"errors"
	"io"
	"log"
	"os"
	"path/filepath"
	"sync"

	"github.com/hsha-go/hsha"
)

var errNotStored = errors.New("not stored")

type disk interface {
	io.Writer
	Sync() error
}

// A journal commits in groups: what arrives during one sync shares the next. Its queue needs no limit of its own,
// since a deferred request counts against the server's limits until it is done.
type journal struct {
	disk   disk
	broken error // the committing goroutine's

	mu         sync.Mutex
	next       batch
	committing bool
}

type batch struct {
	records []byte
	acks    []ack
}

type ack struct {
	reply *hsha.Reply
	text  []byte
}

// add answers with text once the record is on disk.
func (j *journal) add(record string, reply *hsha.Reply, text []byte) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.next.records = append(j.next.records, record...)
	j.next.acks = append(j.next.acks, ack{reply, text})
	if !j.committing {
		j.committing = true
		go j.commitAll()
	}
}

func (j *journal) commitAll() {
	for b := j.take(); len(b.acks) > 0; b = j.take() {
		err := j.commit(b.records)
		for _, a := range b.acks {
			a.reply.Done(a.text, err)
		}
	}
}

func (j *journal) take() (b batch) {
	j.mu.Lock()
	defer j.mu.Unlock()
	b, j.next = j.next, batch{}
	j.committing = len(b.acks) > 0
	return b
}

// commit fails for good after one failure, which leaves the end of the file unknown.
func (j *journal) commit(records []byte) error {
	if j.broken == nil {
		_, err := j.disk.Write(records)
		if err = errors.Join(err, j.disk.Sync()); err != nil {
			log.Printf("no reading is stored from now on: %v", err)
			j.broken = errNotStored
		}
	}
	return j.broken
}

func openJournal(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	// A crash may have left half a record, which must not run into the next one.
	_, err = file.WriteString("\n")
	if err = errors.Join(err, syncFolder(filepath.Dir(path))); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// syncFolder makes a new file's name last through a crash.
func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
