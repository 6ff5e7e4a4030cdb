//go:build linux

package supervisor

import (
	"encoding/binary"
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// patience is how long a waiting connection is left for a sibling that is behind.
	patience = 10 * time.Millisecond
	// probation is how long that sibling is then not waited for. It bounds the time lost to one that keeps filling up.
	probation = 200 * time.Millisecond
	// One that comes back may take maxRun connections in a row. It makes up the rest of what it missed, up to maxOwed,
	// by not counting one accept in every freeEvery.
	maxRun    = 8
	maxOwed   = 4096
	freeEvery = 3
	// In a burst, whose accepts are less than burstGap apart, a process may lead by an eighth of the burst, up to
	// maxLead. Strict turns would make every few connections wait for a sibling's timer.
	burstGap = 10 * time.Millisecond
	maxLead  = 64
	// askInterval is the most that one refusal counts towards patience; a longer gap means that nothing was waiting.
	askInterval = 2 * time.Millisecond
)

// A board is shared memory with one slot per child. Its words are hints: a stale one costs a misplaced connection or
// a short wait, so they are not locked, and a process that dies or stops leaves nothing held.
type board []byte

const (
	slotSize = 64 // a cache line
	// The words of a slot.
	acceptedWord = 0 // written by the slot's owner alone
	absentWord   = 8 // 0 while the owner is waited for; otherwise the earliest time at which it may ask to be again
)

func (b board) slots() int { return len(b) / slotSize }

func (b board) get(slot, word int) int64 {
	return int64(binary.NativeEndian.Uint64(b[slot*slotSize+word:]))
}

func (b board) set(slot, word int, value int64) {
	binary.NativeEndian.PutUint64(b[slot*slotSize+word:], uint64(value))
}

func createBoard(slots int) (fd int, b board, err error) {
	if fd, err = unix.MemfdCreate("hsha-accepts", unix.MFD_CLOEXEC); err != nil {
		return 0, nil, os.NewSyscallError("memfd_create", err)
	}
	if err = os.NewSyscallError("ftruncate", unix.Ftruncate(fd, int64(slots*slotSize))); err == nil {
		b, err = mapBoard(fd, slots)
	}
	if err != nil {
		return 0, nil, errors.Join(err, unix.Close(fd))
	}
	for slot := range slots {
		b.vacate(slot)
	}
	return fd, b, nil
}

func mapBoard(fd, slots int) (board, error) {
	memory, err := unix.Mmap(fd, 0, slots*slotSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return memory, os.NewSyscallError("mmap", err)
}

// vacate says that nobody should wait for the slot's owner until it next asks for a connection.
func (b board) vacate(slot int) { b.set(slot, absentWord, 1) }

// A sharer is one child's side of the board. It lets the child accept unless a sibling has accepted fewer.
type sharer struct {
	board board
	slot  int
	now   func() time.Duration // a clock that all the processes share

	mu         sync.Mutex
	taken      int64
	owed       int64
	burst      int64
	lastAccept time.Duration
	// waited is the time refused since any process last accepted, which was when the counts summed to lastTotal.
	waited, lastAsk time.Duration
	lastTotal       int64
}

func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // this clock always exists
	return time.Duration(now.Nano())
}

// MayAccept implements sharing.Sharer.
func (s *sharer) MayAccept() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	s.rejoin(now)
	mine := s.board.get(s.slot, acceptedWord)
	lead := int64(0)
	if now-s.lastAccept < burstGap {
		lead = min(s.burst/8, maxLead)
	}
	lowest, total := s.survey()
	if mine <= lowest+lead {
		return true
	}
	if total != s.lastTotal {
		s.lastTotal, s.waited, s.lastAsk = total, 0, now
	}
	s.waited += min(now-s.lastAsk, askInterval)
	s.lastAsk = now
	if s.waited < patience {
		return false
	}
	// Whoever is last is full, stopped or stuck. Those between may only have been waiting for it, like this process.
	for slot := range s.board.slots() {
		if s.board.get(slot, absentWord) == 0 && s.board.get(slot, acceptedWord) == lowest {
			s.board.set(slot, absentWord, int64(now+probation))
		}
	}
	return true
}

// survey returns the lowest count among the processes that are waited for, this one included, and the sum of all.
func (s *sharer) survey() (lowest, total int64) {
	lowest = s.board.get(s.slot, acceptedWord)
	for slot := range s.board.slots() {
		accepted := s.board.get(slot, acceptedWord)
		total += accepted
		if s.board.get(slot, absentWord) == 0 {
			lowest = min(lowest, accepted)
		}
	}
	return lowest, total
}

// rejoin moves most of what this process missed while absent off the board, or it would take everything for a time.
func (s *sharer) rejoin(now time.Duration) {
	until := s.board.get(s.slot, absentWord)
	if until == 0 {
		return
	}
	var highest int64
	for slot := range s.board.slots() {
		highest = max(highest, s.board.get(slot, acceptedWord))
	}
	if missed := highest - maxRun - s.board.get(s.slot, acceptedWord); missed > 0 {
		s.owed = min(s.owed+missed, maxOwed)
		s.board.set(s.slot, acceptedWord, highest-maxRun)
	}
	if int64(now) >= until {
		s.board.set(s.slot, absentWord, 0)
	}
}

// Accepted implements sharing.Sharer.
func (s *sharer) Accepted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	if now-s.lastAccept >= burstGap {
		s.burst = 0
	}
	s.burst++
	s.lastAccept = now
	if s.taken++; s.owed > 0 && s.taken%freeEvery == 0 {
		s.owed--
		return
	}
	s.board.set(s.slot, acceptedWord, s.board.get(s.slot, acceptedWord)+1)
}
