package record

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-faster/jx"
	"golang.org/x/term"

	"github.com/hsha-go/hsha/internal/plaintext"
)

// A Format is a way to write a record as one line, in which no byte of it can end the line or drive a terminal.
type Format uint8

const (
	// Text is "TIME HOST FACILITY.SEVERITY APP[PID]: DATA MESSAGE".
	Text Format = iota
	// Brief is Text without the structured data, unless that is all the record says.
	Brief
	// Coloured is Brief with a colour for each severity.
	Coloured
	// JSON is an object with every field.
	JSON
	// Syslog is the exception: an RFC 5424 message for another server, with the text as it is and no ending.
	Syslog
)

// ScreenFormat is [Coloured] for a terminal, unless NO_COLOR is set, and otherwise [Brief].
func ScreenFormat(screen io.Writer) Format {
	file, ok := screen.(*os.File)
	if ok && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" {
		return Coloured
	}
	return Brief
}

// A Formatter writes records as lines, with times in the local zone. It belongs to one goroutine.
type Formatter struct {
	Format Format

	time, received stampCache
	json           jx.Writer
}

// Append appends the record's line, with its LF.
func (f *Formatter) Append(dst []byte, r *Record) []byte {
	switch f.Format {
	case JSON:
		return f.appendJSON(dst, r)
	case Syslog:
		return f.appendSyslog(dst, r)
	default:
		return f.appendText(dst, r)
	}
}

const cutMark = " [truncated]"

func (f *Formatter) appendSyslog(dst []byte, r *Record) []byte {
	dst = strconv.AppendUint(append(dst, '<'), uint64(r.Facility)*8+uint64(r.Severity), 10)
	dst = f.time.append(append(dst, ">1 "...), r.Time)
	dst = appendField(appendField(appendField(appendField(appendField(dst, r.Host), r.App), r.PID), r.MsgID), r.Data)
	if len(r.Message) > 0 {
		dst = append(append(dst, ' '), r.Message...)
	}
	if r.Flags&Truncated != 0 {
		dst = append(dst, cutMark...)
	}
	if last := dst[len(dst)-1]; last == '\n' || last == 0 {
		dst = append(dst, '\n') // a receiver takes off one ending, which must not be the text's own
	}
	return dst
}

func appendField(dst, field []byte) []byte {
	if len(field) == 0 {
		return append(dst, " -"...)
	}
	return append(append(dst, ' '), field...)
}

const resetColour = "\x1b[0m"

var colours = [...]string{
	Emergency: "\x1b[1;37;41m", Alert: "\x1b[1;37;41m", Critical: "\x1b[1;31m", Error: "\x1b[31m",
	Warning: "\x1b[33m", Notice: "\x1b[36m", Info: "\x1b[32m", Debug: "\x1b[2m",
}

// appendText escapes only Data and Message, since a Record's other fields are printable.
func (f *Formatter) appendText(dst []byte, r *Record) []byte {
	dst = append(f.time.append(dst, r.Time), ' ')
	dst = append(append(dst, r.Host...), ' ')
	if f.Format == Coloured {
		dst = append(dst, colours[r.Severity%8]...)
	}
	dst = append(append(dst, r.Facility.String()...), '.')
	dst = append(dst, r.Severity.String()...)
	if f.Format == Coloured {
		dst = append(dst, resetColour...)
	}
	dst = append(dst, ' ')
	if len(r.App) == 0 {
		dst = append(dst, '-')
	}
	dst = append(dst, r.App...)
	if len(r.PID) > 0 {
		dst = append(append(append(dst, '['), r.PID...), ']')
	}
	dst = append(dst, ": "...)
	if len(r.Data) > 0 && (f.Format == Text || len(bytes.TrimSpace(r.Message)) == 0) {
		dst = append(appendEscaped(dst, r.Data), ' ')
	}
	dst = appendEscaped(dst, r.Message)
	if r.Flags&Truncated != 0 {
		dst = append(dst, cutMark...)
	}
	return append(dst, '\n')
}

func appendEscaped(dst, text []byte) []byte {
	if surelyPlain(text) {
		return append(dst, text...)
	}
	return plaintext.Append(dst, text)
}

// flagKeys is in the order of the bits of [Flags].
var flagKeys = [...]string{`,"unparsed":true`, `,"truncated":true`, `,"guessed":true`, `,"doubtful_time":true`}

func (f *Formatter) appendJSON(dst []byte, r *Record) []byte {
	dst = f.time.append(append(dst, `{"time":"`...), r.Time)
	dst = f.received.append(append(dst, `","received":"`...), r.Received)
	dst = f.appendString(append(dst, `","host":`...), r.Host)
	dst = f.appendString(append(dst, `,"app":`...), r.App)
	dst = append(append(dst, `,"facility":"`...), r.Facility.String()...)
	dst = append(append(dst, `","severity":"`...), r.Severity.String()...)
	dst = f.appendString(append(dst, `","message":`...), r.Message)
	dst = f.appendOptional(dst, `,"pid":`, r.PID)
	dst = f.appendOptional(dst, `,"msgid":`, r.MsgID)
	dst = f.appendOptional(dst, `,"data":`, r.Data)
	dst = f.appendOptional(dst, `,"peer":`, r.Peer)
	if !utf8.Valid(r.Message) {
		dst = append(base64.StdEncoding.AppendEncode(append(dst, `,"raw":"`...), r.Message), '"')
	}
	for bit, key := range flagKeys {
		if r.Flags>>bit&1 != 0 {
			dst = append(dst, key...)
		}
	}
	return append(dst, "}\n"...)
}

func (f *Formatter) appendOptional(dst []byte, key string, value []byte) []byte {
	if len(value) == 0 {
		return dst
	}
	return f.appendString(append(dst, key...), value)
}

// appendString writes a JSON string. It also escapes what JSON allows but a terminal obeys, and replaces invalid UTF-8.
func (f *Formatter) appendString(dst, text []byte) []byte {
	w := &f.json
	w.Buf = dst
	w.ByteStr(text)
	if surelyPlain(text) {
		return w.Buf
	}
	plain := len(dst)
	for plain < len(w.Buf) && w.Buf[plain] <= '~' {
		plain++
	}
	if plain == len(w.Buf) {
		return w.Buf
	}
	dst = w.Buf[:plain]
	for _, c := range string(w.Buf[plain:]) {
		if unicode.IsControl(c) || c >= '\u061c' && unicode.In(c, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			dst = fmt.Appendf(dst, `\u%04x`, c)
		} else {
			dst = utf8.AppendRune(dst, c)
		}
	}
	return dst
}

// A stampCache writes RFC 3339 times with microseconds. Neighbouring records mostly share their second, so it keeps
// the text of the last one.
type stampCache struct {
	second   int64
	text     []byte
	fraction int // where the six digits are in text
}

func (c *stampCache) append(dst []byte, t time.Time) []byte {
	if second := t.Unix(); c.text == nil || second != c.second {
		c.second = second
		c.text = t.Local().AppendFormat(c.text[:0], "2006-01-02T15:04:05.000000Z07:00")
		c.fraction = bytes.IndexByte(c.text, '.') + 1
	}
	dst = append(dst, c.text...)
	digits := dst[len(dst)-len(c.text)+c.fraction:][:6]
	for i, micros := 5, uint32(t.Nanosecond())/1000; i >= 0; i, micros = i-1, micros/10 {
		digits[i] = byte('0' + micros%10)
	}
	return dst
}
