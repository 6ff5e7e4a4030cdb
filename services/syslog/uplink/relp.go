package uplink

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hsha-go/hsha/services/syslog/framing"
)

// offers has the version that librelp speaks, which is not the specification's.
const offers = "relp_version=0\nrelp_software=hsha\ncommands=syslog"

// lastNumber leaves a batch room below RELP's highest transaction number. Past it, a new session begins.
const lastNumber = 900_000_000

// command sends one RELP frame for each piece of data, and returns the pieces that were not accepted.
func (l *Link) command(ctx context.Context, name string, data [][]byte) (left [][]byte, err error) {
	w := &l.current.window
	first := w.open(len(data))
	l.frames = l.frames[:0]
	for i, piece := range data {
		l.frames = append(append(append(strconv.AppendInt(l.frames, int64(first+i), 10), ' '), name...), ' ')
		if len(piece) == 0 {
			l.frames = append(l.frames, '0')
		} else {
			l.frames = appendCounted(l.frames, piece)
		}
		l.frames = append(l.frames, '\n')
	}
	if err = l.push(ctx, l.frames); err == nil {
		err = l.awaitAnswers(ctx)
	}
	return w.close(data, err)
}

func (l *Link) awaitAnswers(ctx context.Context) error {
	c, silence := l.current, time.NewTimer(l.timeout)
	defer silence.Stop()
	for !c.window.answered() {
		select {
		case <-c.window.progress:
			silence.Reset(l.timeout)
		case <-c.closed:
			return c.cause
		case <-silence.C:
			return fmt.Errorf("no answer for %v", l.timeout)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// A window is the commands of a connection that are under way. The reactor notes their answers, in any order.
type window struct {
	progress chan struct{}

	mu       sync.Mutex
	before   int // the number of commands before these
	outcomes []outcome
	waiting  int
	refusal  error
}

type outcome uint8

const (
	unanswered outcome = iota
	accepted
	refused
)

func (w *window) usable() bool { return w.before < lastNumber }

// open returns the first command's transaction number.
func (w *window) open(commands int) (first int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outcomes, w.waiting, w.refusal = slices.Grow(w.outcomes, commands)[:commands], commands, nil
	clear(w.outcomes)
	return w.before + 1
}

// note passes over the hint "serverclose": the close itself follows it.
func (w *window) note(answers []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	waiting := w.waiting
	for answer := range framing.Commands(answers) {
		at := answer.Number() - w.before - 1
		if string(answer.Name) != "rsp" || at < 0 || at >= len(w.outcomes) || w.outcomes[at] != unanswered {
			continue
		}
		if w.waiting--; bytes.HasPrefix(answer.Data.Text, []byte("200")) {
			w.outcomes[at] = accepted
		} else {
			w.outcomes[at], w.refusal = refused, fmt.Errorf("the server answered %.200q", answer.Data.Text)
		}
	}
	if w.waiting < waiting {
		select {
		case w.progress <- struct{}{}:
		default:
		}
	}
}

func (w *window) answered() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.waiting == 0
}

// close removes the data of the accepted commands. If any is left it says why, given why the wait for answers ended.
func (w *window) close(data [][]byte, cause error) (left [][]byte, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	left = data[:0]
	for i, outcome := range w.outcomes {
		if outcome != accepted {
			left, err = append(left, data[i]), cmp.Or(w.refusal, cause)
		}
	}
	w.before, w.outcomes = w.before+len(w.outcomes), w.outcomes[:0]
	return left, err
}
