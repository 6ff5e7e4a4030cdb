package store

import (
	"os"

	"github.com/hsha-go/hsha/services/syslog/internal/system"
)

// reserveMargin is the room for a step of deleting, and the unit in which a reserve grows.
const reserveMargin = 512 << 10

// A reserve is the path of a file that holds disk space for an SQLite database. Deleting rows writes to the log, and
// emptying the log makes the database grow, so without one a full disk would stay full.
type reserve string

// keep makes the reserve cover the margin and the given growth. Only a lack of space is an error: a database works
// without a reserve where none can be made.
func (r reserve) keep(growth int64) error {
	size := (max(growth, 0) + 2*reserveMargin - 1) / reserveMargin * reserveMargin
	if info, err := os.Stat(string(r)); err == nil && info.Size() >= size {
		return nil
	}
	file, err := os.OpenFile(string(r), os.O_WRONLY|os.O_CREATE, 0o640)
	if err == nil {
		err = system.Allocate(file, size)
		_ = file.Close()
	}
	if system.OutOfSpace(err) {
		return errFull
	}
	return nil
}

func (r reserve) spend() { _ = os.Truncate(string(r), 0) } // a missing one has nothing to give
