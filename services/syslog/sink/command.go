package sink

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/hsha-go/hsha/internal/plaintext"
	"github.com/hsha-go/hsha/services/syslog/internal/system"
)

// commandSink runs a program for each batch, with the lines as its standard input. A program such as lp acts only at
// the end of its input, and its exit status is the only proof that it did.
type commandSink struct {
	lines
	program string
	args    []string
	timeout time.Duration
}

func openCommand(spec Spec) (Sink, error) {
	if _, err := exec.LookPath(spec.Target); err != nil {
		return nil, err
	}
	timeout := cmp.Or(spec.Timeout, 30*time.Second)
	return &commandSink{lines: newLines(spec.Format), program: spec.Target, args: spec.Args, timeout: timeout}, nil
}

func (s *commandSink) Commit(ctx context.Context, _ bool) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	var complaint firstBytes
	cmd := exec.CommandContext(ctx, s.program, s.args...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(s.text), &complaint
	// In a group of its own, the program is spared the Ctrl-C that asks the server to store what it has and stop.
	system.OwnGroup(cmd)
	// A child that it leaves in the background may keep the pipes open.
	cmd.WaitDelay = time.Second
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("killed at its timeout of %v", s.timeout)
		}
		if said := bytes.TrimSpace(complaint); len(said) > 0 {
			return fmt.Errorf("run %s: %w: %s", s.program, err, plaintext.Append(nil, said))
		}
		return fmt.Errorf("run %s: %w", s.program, err)
	}
	s.reset()
	return nil
}

func (*commandSink) Traits() Traits { return Traits{Acts: true} }
func (*commandSink) Reopen() error  { return nil }
func (*commandSink) Close() error   { return nil }

// firstBytes keeps enough of what is written for an error message.
type firstBytes []byte

func (f *firstBytes) Write(p []byte) (int, error) {
	const most = 512
	*f = append(*f, p[:min(len(p), most-len(*f))]...)
	return len(p), nil
}
