package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/hsha-go/hsha/bench/report"
)

// A server is a log server's configuration file and command line.
type server struct {
	config  string
	command []string
	// prints says that the lines go to standard output.
	prints bool
	// reader, if set, is a command that prints what was stored. Otherwise the lines are in files.
	reader []string
	// next, if set, is the command of a server that this one forwards to, and which prints the lines.
	next []string
	// rate, if set, is how many records a second are sent, by UDP.
	rate int
}

// A trial is one run of a server, in a folder of its own.
type trial struct {
	server
	address  string
	receiver *exec.Cmd
	files    map[string]*os.File
	lines    lineCount
	expand   *strings.Replacer
	log      bytes.Buffer
}

// measure counts the CPU time of the server's whole life, from its start to its exit.
func (s server) measure(in input, records int) (report.Figures, error) {
	dir, err := os.MkdirTemp("", "hsha-trial")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	t := trial{server: s, files: map[string]*os.File{}}
	cmd, err := t.start(dir)
	if t.receiver != nil {
		defer func() { _, _ = t.receiver.Process.Kill(), t.receiver.Wait() }()
	}
	if err != nil {
		return nil, err
	}
	defer func() {
		for _, file := range t.files {
			_ = file.Close()
		}
	}()
	took, err := t.load(in, records)
	peak, peakErr := peakKibibytes(cmd.Process.Pid)
	if err := errors.Join(err, peakErr, cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, &t.log)
	}
	cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return report.Figures{
		perCPUSecond.Name: float64(records) / cpu.Seconds(),
		perSecond.Name:    float64(records) / took.Seconds(),
		peakMemory.Name:   peak / 1024,
	}, nil
}

// peakKibibytes does not use the exit's rusage, whose peak starts at that of the parent, which holds the input.
func peakKibibytes(pid int) (peak float64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err == nil {
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(rest, &peak)
	}
	return peak, err
}

func (t *trial) start(dir string) (*exec.Cmd, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	other, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	_, next, _ := net.SplitHostPort(other.Addr().String())
	t.address = listener.Addr().String()
	_, port, _ := net.SplitHostPort(t.address)
	t.expand = strings.NewReplacer("{dir}", dir, "{port}", port, "{next}", next, "{out}", filepath.Join(dir, "out"))
	config := []byte(t.expand.Replace(t.config) + "\n")
	err = errors.Join(listener.Close(), other.Close(), os.WriteFile(filepath.Join(dir, "config"), config, 0o600))
	if err != nil {
		return nil, err
	}
	screen, err := os.Create(t.expand.Replace("{out}"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = screen.Close() }()
	if t.next != nil {
		receiver := t.commandOf(t.next)
		receiver.Stdout = screen
		if err := receiver.Start(); err != nil {
			return nil, err
		}
		t.receiver = receiver
		if err := awaitListening(other.Addr().String()); err != nil {
			return nil, err
		}
	}
	cmd := t.commandOf(t.command)
	cmd.Stderr = &t.log
	if t.prints {
		cmd.Stdout = screen
	}
	return cmd, cmd.Start()
}

func (t *trial) commandOf(words []string) *exec.Cmd {
	argv := t.expandAll(words)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func awaitListening(address string) error {
	return poll(10*time.Second, func() error { return sendOne(address, nil, io.Discard) })
}

func (t *trial) expandAll(words []string) (expanded []string) {
	for _, word := range words {
		expanded = append(expanded, t.expand.Replace(word))
	}
	return expanded
}

// load sends the input, and returns how long it took until all was stored.
func (t *trial) load(in input, records int) (time.Duration, error) {
	if err := awaitListening(t.address); err != nil {
		return 0, err
	}
	before, err := t.inDatabase()
	if err != nil {
		return 0, err
	}
	began, answers := time.Now(), 0
	if t.rate > 0 {
		err = in.sendDatagrams(t.address, t.rate)
	} else {
		answers, err = in.send(t.address)
	}
	if err != nil {
		return 0, err
	}
	if answers != 0 && answers != records {
		return 0, fmt.Errorf("%d of %d records were acknowledged", answers, records)
	}
	if t.reader != nil {
		took := time.Since(began) // hshaserver closes a connection only once its records are committed
		after, err := t.inDatabase()
		return took, errors.Join(err, expectCount(after-before, records))
	}
	// The files' own times say when their last lines were written, however long counting them takes.
	ended := time.Now()
	err = poll(20*time.Second, func() error {
		lines, written, err := t.inFiles()
		if written.After(ended) {
			ended = written
		}
		return errors.Join(err, expectCount(lines, records))
	})
	return ended.Sub(began), err
}

// inFiles counts the lines that have been written, and reads none twice.
func (t *trial) inFiles() (lines int, written time.Time, err error) {
	paths, _ := filepath.Glob(t.expand.Replace("{dir}/hosts/*"))
	for _, path := range append(paths, t.expand.Replace("{out}")) {
		if t.files[path] == nil {
			if t.files[path], err = os.Open(path); err != nil {
				return 0, written, err
			}
		}
		_, err := io.Copy(&t.lines, t.files[path])
		info, statErr := t.files[path].Stat()
		if err != nil || statErr != nil {
			return 0, written, errors.Join(err, statErr)
		}
		if info.ModTime().After(written) {
			written = info.ModTime()
		}
	}
	return int(t.lines), written, nil
}

func (t *trial) inDatabase() (int, error) {
	if t.reader == nil {
		return 0, nil
	}
	return countOutput(t.expandAll(t.reader))
}

func expectCount(stored, sent int) error {
	if stored != sent {
		return fmt.Errorf("%d of %d records were stored", stored, sent)
	}
	return nil
}

func poll(patience time.Duration, try func() error) (err error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if err = try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
