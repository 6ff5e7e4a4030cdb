package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"log"
	"strings"
	"time"

	"github.com/hsha-go/hsha"
	"github.com/hsha-go/hsha/codec"
)

// RFC 5321, section 4.5.3, asks for at least these.
const (
	maxLine       = 1000
	maxRecipients = 100
	patience      = 5 * time.Minute
)

type receiver struct {
	dir string
	tls *tls.Config
}

// A dialogue is a connection's state.
type dialogue struct {
	greeted  bool
	envelope []string // as header fields: the sender's, and then the recipients'
	message  *message // set during DATA
}

func newServer(dir string, config *tls.Config) *hsha.Server {
	r := receiver{dir, config}
	return &hsha.Server{
		Codec:   codec.Wrap(codec.CRLFLines(), markStartTLS),
		Handler: r.handle,
		Limits:  hsha.Limits{MaxFrame: maxLine, IdleTimeout: patience},
		OnOpen:  func(_ context.Context, c *hsha.Conn) error { return c.Send([]byte("220 localhost ESMTP")) },
		OnError: refuseLine,
		OnDrain: func(_ context.Context, c *hsha.Conn) { _ = c.Send([]byte("421 stopping")) },
		OnClose: func(c *hsha.Conn, _ error) { hsha.State[dialogue](c).message.discard() },
	}
}

// markStartTLS keeps what follows that command from being decoded, so that the handler can have it discarded.
func markStartTLS(lines codec.Decoder, in *codec.Input) (codec.Frame, error) {
	frame, err := lines.Decode(in)
	if bytes.EqualFold(in.Data[:frame.End], []byte("STARTTLS")) {
		frame.Flags |= codec.Pivot
	}
	return frame, err
}

// refuseLine gives no reply inside a message, whose sender expects just one, at its end.
func refuseLine(c *hsha.Conn, err error, _, reply []byte) ([]byte, bool) {
	if !errors.Is(err, codec.ErrBareLineEnding) && !errors.Is(err, codec.ErrFrameTooLarge) {
		return append(reply, "421 closing"...), false
	}
	if m := hsha.State[dialogue](c).message; m != nil {
		m.refusal = "554 a line is too long, or has a bare CR or LF"
		return nil, true
	}
	return append(reply, "500 the line is too long, or has a bare CR or LF"...), true
}

func (r receiver) handle(ctx context.Context, c *hsha.Conn, line, reply []byte) ([]byte, error) {
	d := hsha.State[dialogue](c)
	switch {
	case d.message != nil && string(line) != ".":
		d.message.add(bytes.TrimPrefix(line, []byte(".")))
		return nil, nil
	case d.message != nil:
		return append(reply, d.endMessage()...), nil
	case bytes.EqualFold(line, []byte("QUIT")):
		return append(reply, "221 bye"...), hsha.ErrClose
	case bytes.EqualFold(line, []byte("STARTTLS")):
		if hsha.StartTLS(ctx, r.tls) != nil {
			return append(reply, "503 TLS cannot start"...), nil
		}
		*d = dialogue{} // What was said in plain text may not be the client's.
		return append(reply, "220 go ahead"...), nil
	}
	return append(reply, r.command(d, string(line), c.TLS() != nil)...), nil
}

func (r receiver) command(d *dialogue, line string, secure bool) string {
	verb, argument, _ := strings.Cut(line, " ")
	switch verb = strings.ToUpper(verb); {
	case verb == "EHLO" && !secure:
		*d = dialogue{greeted: true}
		return "250-localhost\r\n250-PIPELINING\r\n250 STARTTLS"
	case verb == "EHLO":
		*d = dialogue{greeted: true}
		return "250-localhost\r\n250 PIPELINING"
	case verb == "HELO":
		*d = dialogue{greeted: true}
		return "250 localhost"
	case verb == "MAIL" && d.greeted && len(d.envelope) == 0:
		return d.addPath("Return-Path", "FROM:", argument)
	case verb == "RCPT" && len(d.envelope) > maxRecipients:
		return "452 too many recipients"
	case verb == "RCPT" && len(d.envelope) > 0:
		return d.addPath("Delivered-To", "TO:", argument)
	case verb == "DATA" && len(d.envelope) > 1:
		var err error
		if d.message, err = newMessage(r.dir, d.envelope); err != nil {
			return cannotStore(err)
		}
		return "354 end with a dot on a line of its own"
	case verb == "MAIL" || verb == "RCPT" || verb == "DATA":
		return "503 the order is EHLO, MAIL, RCPT, DATA"
	case verb == "RSET":
		d.envelope = nil
		return "250 ok"
	case verb == "NOOP":
		return "250 ok"
	case verb == "VRFY":
		return "252 try sending"
	}
	return "500 unknown command"
}

func (d *dialogue) addPath(field, keyword, argument string) string {
	path := strings.TrimSpace(argument[min(len(keyword), len(argument)):])
	if !strings.HasPrefix(strings.ToUpper(argument), keyword) || !strings.HasPrefix(path, "<") ||
		!strings.HasSuffix(path, ">") {
		return "501 want " + keyword + "<address>"
	}
	d.envelope = append(d.envelope, field+": "+path)
	return "250 ok"
}

func (d *dialogue) endMessage() string {
	m := d.message
	defer m.discard()
	if d.message, d.envelope = nil, nil; m.refusal != "" {
		return m.refusal
	}
	if err := m.keep(); err != nil {
		return cannotStore(err)
	}
	return "250 stored"
}

func cannotStore(err error) string {
	log.Print(err)
	return "451 the message cannot be stored"
}
