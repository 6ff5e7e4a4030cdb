//go:build !linux

package wake

import (
	"errors"
	"fmt"
)

// NewEventFD fails on this system.
func NewEventFD() (EventFD, error) {
	return nil, fmt.Errorf("eventfd needs Linux: %w", errors.ErrUnsupported)
}
