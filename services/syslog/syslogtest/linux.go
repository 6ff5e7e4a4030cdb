//go:build linux

package syslogtest

import (
	"os/exec"
	"syscall"
)

const freezeSignal, thawSignal = syscall.SIGSTOP, syscall.SIGCONT

func runAs(cmd *exec.Cmd, owner *account) {
	if owner != nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: owner.uid, Gid: owner.gid}}
	}
}

func (d *Disk) mount() error { return syscall.Mount("tmpfs", d.Dir, "tmpfs", 0, "size=8m") }

func (d *Disk) unmount() error { return syscall.Unmount(d.Dir, syscall.MNT_DETACH) }

func (d *Disk) protect() error {
	return syscall.Mount("", d.Dir, "", syscall.MS_REMOUNT|syscall.MS_RDONLY, "")
}

func (d *Disk) used() (int, error) {
	var status syscall.Statfs_t
	err := syscall.Statfs(d.Dir, &status)
	return int(status.Blocks-status.Bfree) * int(status.Bsize), err
}
