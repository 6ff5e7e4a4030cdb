//go:build !linux

package poller

import (
	"errors"
	"fmt"
)

func needsLinux(name string) error {
	return fmt.Errorf("%s needs Linux: %w", name, errors.ErrUnsupported)
}

// NewEpoll fails on this system.
func NewEpoll() (Poller, error) { return nil, needsLinux("epoll") }

// NewPoll fails on this system.
func NewPoll() (Poller, error) { return nil, needsLinux("poll") }

// NewSelect fails on this system.
func NewSelect() (Poller, error) { return nil, needsLinux("select") }
