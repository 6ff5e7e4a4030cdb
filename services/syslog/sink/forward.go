package sink

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/uplink"
)

// forwardSink passes records on to another log server. A commit that fails repeats only what did not get through.
type forwardSink struct {
	link      *uplink.Link
	traits    Traits
	formatter record.Formatter
	hostname  []byte

	text     []byte
	messages [][]byte // those that are not delivered yet
	// tried says that some of the batch has been sent.
	tried bool
}

func openForward(ctx context.Context, spec Spec) (Sink, error) {
	link, err := uplink.New(spec.Next, cmp.Or(spec.Timeout, 90*time.Second))
	if err != nil {
		return nil, err
	}
	hostname, _ := os.Hostname() // without one, local records stay those of localhost
	s := &forwardSink{link: link, formatter: record.Formatter{Format: record.Syslog}, hostname: []byte(hostname)}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	s.traits = Traits{Keeps: spec.Next.RELP, Forwards: true, Down: s.named(link.Connect(ctx))}
	return s, nil
}

func (s *forwardSink) Add(r *record.Record) {
	// To the next server, "localhost" would be itself.
	if string(r.Host) == record.LocalPeer && string(r.Peer) == record.LocalPeer && len(s.hostname) > 0 {
		r.Host = s.hostname
	}
	start := len(s.text)
	s.text = s.formatter.Append(s.text, r)
	s.messages = append(s.messages, s.text[start:])
}

func (s *forwardSink) Commit(ctx context.Context, _ bool) (err error) {
	if err = s.link.Connect(ctx); err == nil {
		s.tried = true
		s.messages, err = s.link.Send(ctx, s.messages)
	}
	if err == nil {
		s.tried = false
		s.Discard()
	}
	return s.named(err)
}

func (s *forwardSink) named(err error) error {
	if err != nil {
		return fmt.Errorf("forward to %s: %w", s.link.Target, err)
	}
	return nil
}

func (s *forwardSink) Discard() bool {
	if !s.tried {
		clear(s.messages)
		s.text, s.messages = s.text[:0], s.messages[:0]
	}
	return !s.tried
}

func (s *forwardSink) Traits() Traits { return s.traits }
func (*forwardSink) Reopen() error    { return nil }
func (s *forwardSink) Close() error   { return s.named(s.link.Close()) }
