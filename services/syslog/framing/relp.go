package framing

import (
	"bytes"
	"errors"
	"iter"
	"strconv"

	"github.com/hsha-go/hsha/codec"
)

// errNotRELP reports input that is not of the form "TXNR COMMAND LENGTH DATA", ended by LF.
var errNotRELP = errors.New("not a RELP frame")

// ServerClose is the hint that tells a RELP client that the server is about to close the connection.
const ServerClose = "0 serverclose 0\n"

// RELP frames the Reliable Event Logging Protocol. [Commands] takes its requests apart, and the handler frames its
// replies with [Command.AppendResponse]. A frame that the input ends in is dropped: it was never acknowledged.
func RELP() codec.Codec { return relp{} }

type relp struct{ verbatimReplies }

// Decode keeps in Input.Mark the number of bytes left of an oversize frame.
func (relp) Decode(in *codec.Input) (codec.Frame, error) {
	if tail := int(in.Mark); tail > 0 {
		in.Mark = 0
		return codec.Frame{Size: tail, Flags: codec.Skip}, nil
	}
	size := 0
	for size < len(in.Data) {
		data := in.Data[size:]
		head, err := readHeader(data)
		whole := head.start > 0 && head.length <= in.Max && head.size() <= len(data)
		if whole && data[head.size()-1] != '\n' {
			whole, err = false, errNotRELP
		}
		switch {
		case size > 0 && (!whole || size+head.size() > min(MaxRun, in.Max)):
			return run(size), nil
		case head.length > in.Max && len(data)-head.start >= in.Max:
			in.Mark = int64(head.length - in.Max + 1)
			return run(head.start + in.Max), nil
		case !whole:
			return codec.Frame{}, err
		}
		size += head.size()
	}
	return run(size), nil
}

// A Command is one RELP frame.
type Command struct {
	// Name is "open", "syslog", "close", a server's "rsp", or something unknown.
	Name []byte
	// Data is the message of "syslog", or the offers of "open".
	Data Message

	transaction []byte
}

// Commands yields the frames of one [RELP] request.
func Commands(run []byte) iter.Seq[Command] {
	return func(yield func(Command) bool) {
		for {
			head, _ := readHeader(run)
			if head.start == 0 {
				return
			}
			if !yield(Command{Name: head.name, Data: counted(run[head.start:], head.length), transaction: head.transaction}) {
				return
			}
			run = run[min(head.size(), len(run)):]
		}
	}
}

// Number is the frame's transaction number.
func (c Command) Number() int {
	number, _ := leadingNumber(c.transaction)
	return number
}

// AppendResponse appends the "rsp" frame that answers c. A hint, whose transaction number is 0, gets none.
func (c Command) AppendResponse(dst []byte, data string) []byte {
	if string(c.transaction) == "0" {
		return dst
	}
	dst = append(append(dst, c.transaction...), " rsp "...)
	dst = strconv.AppendInt(dst, int64(len(data)), 10)
	if data != "" {
		dst = append(append(dst, ' '), data...)
	}
	return append(dst, '\n')
}

type relpHeader struct {
	transaction, name []byte
	start, length     int // of the data
}

func (h relpHeader) size() int { return h.start + h.length + len("\n") }

// readHeader returns the zero header while data holds only part of one.
func readHeader(data []byte) (relpHeader, error) {
	const maxName = 32
	_, digits := leadingNumber(data)
	if digits == 0 || digits == len(data) || data[digits] != ' ' {
		return stoppedAt(data, digits)
	}
	name := data[digits+1 : min(digits+1+maxName, len(data))]
	if end := bytes.IndexFunc(name, notLetter); end >= 0 {
		name = name[:end]
	}
	at := digits + 1 + len(name)
	if len(name) == 0 || at == len(data) || data[at] != ' ' {
		return stoppedAt(data, at)
	}
	length, lengthDigits := leadingNumber(data[at+1:])
	at += 1 + lengthDigits
	if lengthDigits == 0 || at == len(data) {
		return stoppedAt(data, at)
	}
	head := relpHeader{transaction: data[:digits], name: name, start: at, length: length}
	if data[at] == ' ' {
		head.start++
	} else if length > 0 {
		return relpHeader{}, errNotRELP
	}
	return head, nil
}

// stoppedAt tells a header that needs more bytes from one with a wrong byte.
func stoppedAt(data []byte, at int) (relpHeader, error) {
	if at == len(data) {
		return relpHeader{}, nil
	}
	return relpHeader{}, errNotRELP
}

func notLetter(c rune) bool { return c|0x20 < 'a' || c|0x20 > 'z' }
