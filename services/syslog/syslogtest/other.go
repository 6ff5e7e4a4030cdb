//go:build !linux

package syslogtest

import (
	"errors"
	"os"
	"os/exec"
)

// Nothing uses these, since NewPostgres and NewDisk skip their tests.
var freezeSignal, thawSignal os.Signal

func runAs(*exec.Cmd, *account) {}

func (*Disk) mount() error       { return errors.ErrUnsupported }
func (*Disk) unmount() error     { return errors.ErrUnsupported }
func (*Disk) protect() error     { return errors.ErrUnsupported }
func (*Disk) used() (int, error) { return 0, errors.ErrUnsupported }
