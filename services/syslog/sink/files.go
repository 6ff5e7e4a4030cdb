package sink

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/hsha-go/hsha/services/syslog/record"
)

// parallelSyncs is the most files that are open at once. File systems put concurrent syncs into one commit.
const parallelSyncs = 32

// overflowName stands for the host and app of the records that cannot have a file of their own.
var overflowName = []byte("_overflow")

// filesSink appends each record to the file that a pattern names for it. A file is open only while a batch is
// written to it, so any number of them can be in use, and any may be moved or removed at any time.
type filesSink struct {
	pattern   Pattern
	tree      *tree
	formatter record.Formatter
	log       zerolog.Logger
	expiry    chore

	shares    []*share // the batch; those past its length are kept for their memory
	byPath    map[string]*share
	failed    bool
	delivered bool // some of the batch

	path      []byte
	date      string
	dateKnown int64 // the second of which date is the date
}

// A share is the part of a batch that goes to one file.
type share struct {
	output
	path     string
	facility record.Facility
	date     string
}

func openFiles(ctx context.Context, spec Spec, log zerolog.Logger) (Sink, error) {
	pattern, err := ParsePattern(spec.Target)
	if err != nil {
		return nil, err
	}
	s := &filesSink{
		pattern: pattern, formatter: record.Formatter{Format: spec.Format}, byPath: map[string]*share{},
		log: log.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute}),
	}
	if s.tree, err = openTree(pattern, spec.MaxFiles); err != nil {
		return nil, err
	}
	if spec.Retain > 0 {
		s.expiry.repeat(ctx, expiryInterval(spec.Retain, time.Hour), func(ctx context.Context) {
			if err := s.tree.expire(ctx, time.Now().Add(-spec.Retain)); err != nil {
				log.Error().Err(err).Msg("cannot delete old files")
			}
		})
	}
	return s, nil
}

// Add goes by the date of arrival, which a sender cannot choose.
func (s *filesSink) Add(r *record.Record) {
	if second := r.Received.Unix(); second != s.dateKnown {
		s.date, s.dateKnown = dateOf(r.Received), second
	}
	s.path = s.pattern.appendPath(s.path[:0], names{r.Host, r.App, r.Facility, s.date})
	to := s.byPath[string(s.path)]
	if to == nil {
		s.shares = slices.Grow(s.shares, 1)[:len(s.shares)+1]
		last := &s.shares[len(s.shares)-1]
		if *last == nil {
			*last = new(share)
		}
		to = *last
		to.path, to.facility, to.date = string(s.path), r.Facility, s.date
		s.byPath[to.path] = to
	}
	to.text = s.formatter.Append(to.text, r)
}

func (s *filesSink) Commit(ctx context.Context, durable bool) error {
	s.tree.mu.Lock()
	defer s.tree.mu.Unlock()
	err := s.writeShares(ctx, durable)
	if s.failed = err != nil; s.failed {
		s.delivered = slices.ContainsFunc(s.shares, func(part *share) bool { return part.written > 0 })
		return err
	}
	s.tree.syncNames(durable)
	s.reset()
	return nil
}

func (s *filesSink) writeShares(ctx context.Context, durable bool) (err error) {
	var syncing errgroup.Group
	syncing.SetLimit(parallelSyncs)
	var overflow []*share
	for _, part := range s.shares {
		if part.written == len(part.text) {
			continue
		}
		if err = ctx.Err(); err != nil {
			break
		}
		file, size, openErr := s.tree.open(part.path, part.date, true)
		switch {
		case unusableName(openErr):
			s.log.Warn().Err(openErr).Msgf("records go to the file for the host and app %s instead", overflowName)
			overflow = append(overflow, part)
		case openErr != nil:
			err = openErr
		case durable:
			syncing.Go(func() error { return s.appendAndClose(file, size, &part.output, true) })
		default:
			err = s.appendAndClose(file, size, &part.output, false)
		}
		if err != nil {
			break
		}
	}
	if syncErr := syncing.Wait(); syncErr != nil {
		return syncErr
	}
	if err != nil {
		return err
	}
	return s.writeOverflow(overflow, durable)
}

// writeOverflow joins the shares that go to one file, since there may be thousands and each would cost a sync.
func (s *filesSink) writeOverflow(overflow []*share, durable bool) error {
	groups := map[string][]*share{}
	for _, part := range overflow {
		path := string(s.pattern.appendPath(nil, names{overflowName, overflowName, part.facility, part.date}))
		groups[path] = append(groups[path], part)
	}
	for path, group := range groups {
		var joined output
		for _, part := range group {
			joined.text = append(joined.text, part.text[part.written:]...)
		}
		file, size, err := s.tree.open(path, group[0].date, false)
		if err == nil {
			err = s.appendAndClose(file, size, &joined, durable)
		}
		for _, part := range group {
			written := min(joined.written, len(part.text)-part.written)
			part.written, joined.written = part.written+written, joined.written-written
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *filesSink) appendAndClose(file *os.File, size int64, out *output, durable bool) error {
	before := out.written
	err := appending{file: file, size: size, torn: endsInsideLine(file, size), retry: s.failed, durable: durable}.run(out)
	// A network file system reports a failed write only now.
	if closeErr := file.Close(); err == nil && closeErr != nil {
		out.written, err = before, closeErr
	}
	return err
}

func (s *filesSink) Discard() bool {
	untouched := !s.delivered
	if untouched {
		s.reset()
	}
	return untouched
}

func (s *filesSink) reset() {
	room := 8 << 20
	for _, part := range s.shares[:cap(s.shares)] {
		if part == nil {
			break
		}
		if room -= cap(part.text); room < 0 {
			part.text = nil
		}
		part.reset()
	}
	clear(s.byPath)
	s.shares, s.delivered = s.shares[:0], false
}

func (*filesSink) Traits() Traits { return Traits{Keeps: true} }
func (*filesSink) Reopen() error  { return nil }

func (s *filesSink) Close() error {
	s.expiry.stop()
	return nil
}
