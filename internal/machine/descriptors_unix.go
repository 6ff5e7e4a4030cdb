//go:build unix

package machine

import (
	"math"

	"golang.org/x/sys/unix"
)

// DescriptorLimit is the most descriptors that the process may open.
func DescriptorLimit() int {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}
