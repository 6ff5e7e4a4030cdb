//go:build linux

package handover

import (
	"encoding/binary"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/hsha-go/hsha/cmd/internal/process"
)

// A keeper is what PID 1 becomes after handing over, since its exit would end the container. Each later generation
// holds the write end of its pipe and writes there the pid of its own successor; so the pipe's end of file says that
// none is left.
type keeper struct {
	reader *os.File
	writer int
	ended  chan struct{}

	mu          sync.Mutex
	generations []*process.Process // the newest is last
	stopping    bool
}

const pidSize = 4

func newKeeper() (*keeper, error) {
	var ends [2]int
	if err := syscall.Pipe2(ends[:], syscall.O_CLOEXEC|syscall.O_NONBLOCK); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	return &keeper{reader: os.NewFile(uintptr(ends[0]), keeperFile), writer: ends[1], ended: make(chan struct{})}, nil
}

func announce(pipe, pid int) {
	_, _ = syscall.Write(pipe, binary.BigEndian.AppendUint32(nil, uint32(pid))) // PID 1 outlives every writer
}

func (k *keeper) begin(successor *process.Process) {
	k.generations = []*process.Process{successor}
	_ = syscall.Close(k.writer)
	go func() {
		defer close(k.ended)
		raw, _ := k.reader.SyscallConn() // fails only on a nil file
		_ = raw.Read(k.catchUp)
	}()
}

// catchUp adopts the generations announced so far, and reports whether all have ended.
func (k *keeper) catchUp(pipe uintptr) (allEnded bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for {
		var pid [pidSize]byte
		if n, err := syscall.Read(int(pipe), pid[:]); n < pidSize {
			return err == nil
		}
		newest := process.Adopt(int(binary.BigEndian.Uint32(pid[:])))
		if k.stopping {
			newest.Signal(syscall.SIGTERM) // the stop crossed its announcement
		}
		k.generations = append(slices.DeleteFunc(k.generations, hasEnded), newest)
	}
}

func hasEnded(p *process.Process) bool {
	select {
	case <-p.Done():
		return true
	default:
		return false
	}
}

func (k *keeper) forward(sig syscall.Signal) {
	raw, _ := k.reader.SyscallConn()
	_ = raw.Control(func(pipe uintptr) { k.catchUp(pipe) })
	k.mu.Lock()
	defer k.mu.Unlock()
	recipients := k.generations[len(k.generations)-1:]
	if sig == syscall.SIGTERM || sig == syscall.SIGINT {
		k.stopping, recipients = true, k.generations
	}
	for _, generation := range recipients {
		generation.Signal(sig)
	}
}

// Forward passes a signal on to the later generations, if this is a PID 1 that has handed over.
// Call it only after an Upgrade that succeeded.
func (g *Generation) Forward(sig syscall.Signal) {
	if g.keeper != nil {
		g.keeper.forward(sig)
	}
}

// Keep is for a PID 1 that has handed over and drained. It forwards signals until no later generation is left, and
// returns the exit code of the newest.
func (g *Generation) Keep(signals <-chan os.Signal) int {
	for {
		select {
		case sig := <-signals:
			g.keeper.forward(sig.(syscall.Signal))
		case <-g.keeper.ended:
			return g.keeper.generations[len(g.keeper.generations)-1].ExitCode()
		}
	}
}
