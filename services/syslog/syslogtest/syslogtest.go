// Package syslogtest gives the log server's tests what is real around it: a PostgreSQL cluster, a small disk and a
// RELP client. Each belongs to the test that asked for it, and a test is skipped where the machine cannot provide one.
package syslogtest

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// Patience is how long a test waits for what should happen at once.
const Patience = 60 * time.Second

// Eventually waits until the condition holds.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// NeedUnix skips the test on Windows, which lacks the usual commands, and cannot move or remove an open file.
func NeedUnix(t testing.TB) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("this test needs Unix")
	}
}

// NeedLinux skips a test that relies on the size of Linux's socket buffers, or on its count of dropped datagrams.
func NeedLinux(t testing.TB) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("this test needs Linux")
	}
}

// A Disk is a file system of 8 MiB.
type Disk struct {
	// Dir is where it is mounted.
	Dir string

	t testing.TB
}

// NewDisk mounts a Disk, which takes root's rights.
func NewDisk(t testing.TB) *Disk {
	t.Helper()
	d := &Disk{Dir: t.TempDir(), t: t}
	if err := d.mount(); err != nil {
		t.Skipf("cannot mount a small file system to fill: %v", err)
	}
	t.Cleanup(func() { Check(t, d.unmount()) })
	return d
}

// Fill takes all the free space.
func (d *Disk) Fill() {
	d.t.Helper()
	if err := os.WriteFile(d.ballast(), make([]byte, 9<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("filling the disk: %v", err)
	}
}

// Free gives back what Fill took.
func (d *Disk) Free() { Check(d.t, os.Remove(d.ballast())) }

// Used is the bytes that its files take.
func (d *Disk) Used() int {
	bytes, err := d.used()
	Check(d.t, err)
	return bytes
}

// Protect makes it read-only.
func (d *Disk) Protect() { Check(d.t, d.protect()) }

func (d *Disk) ballast() string { return filepath.Join(d.Dir, "ballast") }

// Check ends the test at an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Numbered returns the texts prefix+from to prefix+(to-1).
func Numbered(prefix string, from, to int) (texts []string) {
	for i := from; i < to; i++ {
		texts = append(texts, prefix+strconv.Itoa(i))
	}
	return texts
}

// Overlap lets more parallel tests run than there are cores, since they mostly wait. TestMain calls it, and the
// command line still wins.
func Overlap() { _ = flag.Set("test.parallel", "8") }
