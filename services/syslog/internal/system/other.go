//go:build !linux

package system

import (
	"errors"
	"os"
	"slices"
	"sync"
)

// Allocate needs Linux.
func Allocate(*os.File, int64) error { return errors.ErrUnsupported }

// MakeRoom needs Linux.
func MakeRoom(*os.File, int64, int64) error { return errors.ErrUnsupported }

type pinned struct {
	file  *os.File
	info  os.FileInfo
	users int
}

var (
	pinning sync.Mutex
	pins    []*pinned
)

// Pin keeps hold of a file, for its Stat alone, until release is called. Closing a descriptor drops all the locks that
// this process has on the file, so its pins share one, which the last of them closes.
func Pin(path string) (file *os.File, release func(), err error) {
	pinning.Lock()
	defer pinning.Unlock()
	p, err := findPin(path)
	if err != nil {
		return nil, nil, err
	}
	p.users++
	return p.file, sync.OnceFunc(p.release), nil
}

func findPin(path string) (*pinned, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(pins, func(p *pinned) bool { return os.SameFile(p.info, info) }); i >= 0 {
		return pins[i], nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if info, err = file.Stat(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	pins = append(pins, &pinned{file: file, info: info})
	return pins[len(pins)-1], nil
}

func (p *pinned) release() {
	pinning.Lock()
	defer pinning.Unlock()
	if p.users--; p.users == 0 {
		pins = slices.DeleteFunc(pins, func(other *pinned) bool { return other == p })
		_ = p.file.Close()
	}
}
