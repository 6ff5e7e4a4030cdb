// Package sink writes records to their destinations: the screen, files, a command, a database or another server.
// A [Sink] belongs to one goroutine, and its methods block.
package sink

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/uplink"
)

// A Sink takes records in batches.
type Sink interface {
	// Add puts a record in the batch. The record's bytes stay as they are until the batch is committed.
	Add(r *record.Record)
	// Commit delivers the batch. With durable set, a sink that can survive a power cut returns only once the batch
	// would. After a failure the batch is kept, and Commit may be called again.
	Commit(ctx context.Context, durable bool) error
	// Discard drops the batch, unless some of it has been delivered or may have been. It does not block.
	Discard() bool
	// Reopen looks the destination up again, as a rotated file needs. The batch is kept.
	Reopen() error
	// Close releases the destination, and drops the batch.
	Close() error
	// Traits describes the sink as it was opened.
	Traits() Traits
}

// Traits are what decides how a sink's failures are treated.
type Traits struct {
	// Keeps says that a committed record can be found again.
	Keeps bool
	// Forwards says that the sink is another server.
	Forwards bool
	// Acts says that even a failed commit may have had its effect, so it should not be repeated for ever.
	Acts bool
	// Down is why the destination could not be reached at first. The sink tries again when it has records.
	Down error
}

// Kind is a type of sink.
type Kind string

// The kinds of sink.
const (
	Screen   Kind = "screen"
	File     Kind = "file"
	Files    Kind = "files"
	Command  Kind = "command"
	Database Kind = "database"
	Forward  Kind = "forward"
)

// Expires reports whether sinks of this kind heed [Spec.Retain].
func (k Kind) Expires() bool { return k == Database || k == Files }

// A Spec describes a sink.
type Spec struct {
	Kind Kind
	// Target is a file's path or [Pattern], a database's path or URL, or a command's program.
	Target string
	// Next is the server to forward to.
	Next uplink.Target
	// Args are a command's arguments.
	Args []string
	// Format is how a file or command gets its lines.
	Format record.Format
	// Retain is how long a database or a pattern's files keep a record. Zero means for ever.
	Retain time.Duration
	// MaxSize is the bytes past which a database forgets its oldest records. Zero means no limit.
	MaxSize int64
	// MaxFiles is how many files senders' names may make of a pattern, for each date. The default is 100,000.
	MaxFiles int
	// Timeout is how long a command may run (30 s by default), or a RELP server answer nothing (90 s).
	Timeout time.Duration
}

// Equal reports whether two specs describe the same sink.
func (s Spec) Equal(other Spec) bool {
	return s.Kind == other.Kind && s.Target == other.Target && slices.Equal(s.Args, other.Args) &&
		s.Format == other.Format && s.Retain == other.Retain && s.MaxSize == other.MaxSize &&
		s.MaxFiles == other.MaxFiles && s.Timeout == other.Timeout && s.Next == other.Next
}

// Open opens the sink, and fails at once unless the destination works or is a server that may come back.
func Open(ctx context.Context, spec Spec, screen io.Writer, log zerolog.Logger) (Sink, error) {
	switch spec.Kind {
	case Screen:
		return &screenSink{lines: newLines(record.ScreenFormat(screen)), screen: screen}, nil
	case File:
		return openFile(spec)
	case Files:
		return openFiles(ctx, spec, log)
	case Command:
		return openCommand(spec)
	case Database:
		return openDatabase(ctx, spec, log)
	case Forward:
		return openForward(ctx, spec)
	}
	return nil, fmt.Errorf("unknown kind of sink %q", spec.Kind)
}

type screenSink struct {
	lines
	screen io.Writer
}

func (s *screenSink) Commit(context.Context, bool) error {
	if err := s.writeRest(wholeLines{s.screen}); err != nil {
		return err
	}
	s.reset()
	return nil
}

func (*screenSink) Traits() Traits { return Traits{} }
func (*screenSink) Reopen() error  { return nil }
func (*screenSink) Close() error   { return nil }

// wholeLines writes in pieces that a pipe keeps whole, since other processes and the server's own log may share it.
type wholeLines struct{ io.Writer }

func (w wholeLines) Write(text []byte) (written int, err error) {
	const pipeBuf = 4096
	for written < len(text) && err == nil {
		piece := text[written:min(written+pipeBuf, len(text))]
		if end := bytes.LastIndexByte(piece, '\n'); end >= 0 {
			piece = piece[:end+1]
		}
		var n int
		n, err = w.Writer.Write(piece)
		written += n
	}
	return written, err
}
