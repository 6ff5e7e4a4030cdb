package memnet

import (
	"bytes"
	"cmp"
	"sync"
)

// Window is how much a stream takes from Offer before its reader has to catch up.
const Window = 64 << 10

// A Stream is one direction of a pipe.
type Stream struct {
	mu      sync.Mutex
	changed sync.Cond
	data    bytes.Buffer
	err     error // what follows data
}

// Offer takes as much of p as fits in the window.
func (s *Stream) Offer(p []byte) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	p = p[:min(len(p), max(Window-s.data.Len(), 0))]
	s.data.Write(p)
	s.changed.Broadcast()
	return len(p)
}

// Add takes all of p, whatever the window.
func (s *Stream) Add(p []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.data.Write(p)
	s.changed.Broadcast()
}

// End makes Read return err after the data, unless the stream has ended already.
func (s *Stream) End(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = cmp.Or(s.err, err)
	s.changed.Broadcast()
}

// Readable reports whether Read would return at once.
func (s *Stream) Readable() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.data.Len() > 0 || s.err != nil
}

// Ended reports whether End was called.
func (s *Stream) Ended() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err != nil
}

// Read blocks until there is data or the stream has ended.
func (s *Stream) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.data.Len() == 0 {
		if s.err != nil {
			return 0, s.err
		}
		s.changed.Wait()
	}
	s.changed.Broadcast() // there is room for a writer
	return s.data.Read(p)
}

func (s *Stream) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changed.Broadcast()
}
