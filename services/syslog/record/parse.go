package record

import (
	"bytes"
	"unicode/utf8"
)

const (
	maxPriority   = 191
	byteOrderMark = "\xef\xbb\xbf"
)

// Parse fills r from one message, in RFC 5424 form, RFC 3164 form, a device's own or none. It cannot fail: what it
// does not understand or has to guess stays in Message, and Flags says so. It does not allocate for a well-formed
// message.
func (r *Record) Parse(message []byte, from Origin) {
	text := trimByteOrderMark(message)
	*r = Record{Time: from.Received, Received: from.Received, Peer: from.Peer, Facility: User, Severity: Notice}

	priority, rest, hasPriority := cutPriority(text)
	if hasPriority {
		r.Facility, r.Severity, text = Facility(priority/8), Severity(priority%8), rest
	}
	var understood bool
	if hasPriority {
		understood = r.parse5424(text) || r.parse3164(text) || r.parseCisco(text) || r.parseUnstamped(text)
	} else {
		understood = r.parseFileLine(text)
	}
	if !understood {
		r.Message, r.Flags = text, Unparsed
	}
	r.Message = trimByteOrderMark(r.Message)
	if len(r.Host) == 0 {
		r.Host = r.Peer
	}
}

func trimByteOrderMark(text []byte) []byte { return bytes.TrimPrefix(text, []byte(byteOrderMark)) }

// cutPriority reads "<PRI>".
func cutPriority(text []byte) (priority int, rest []byte, ok bool) {
	if len(text) == 0 || text[0] != '<' {
		return 0, nil, false
	}
	priority, digits := leadingNumber(text[1:], 3)
	rest, closed := cutByte(text[1+digits:], '>')
	return priority, rest, closed && digits > 0 && priority <= maxPriority
}

// parse5424 reads "1 TIMESTAMP HOST APP PID MSGID DATA MESSAGE". It changes r only if it succeeds.
func (r *Record) parse5424(text []byte) bool {
	rest, ok := bytes.CutPrefix(text, []byte("1 "))
	if !ok {
		return false
	}
	if rest, ok = cutNil(rest); !ok {
		var sent stamp
		if sent, rest, ok = cutNumericStamp(rest, r.Received); !ok {
			return false
		}
		r.setTime(sent)
	}
	if !r.parseFields(rest) {
		r.parseHostAndTag(rest)
		r.Flags |= Unparsed
	}
	return true
}

func cutNil(text []byte) (rest []byte, found bool) { return bytes.CutPrefix(text, []byte("- ")) }

// parseFields reads what follows an RFC 5424 stamp. It changes r only if it succeeds.
func (r *Record) parseFields(rest []byte) (ok bool) {
	var fields [4][]byte
	var fromLast []byte
	for i := range fields {
		end := printableLength(rest)
		fields[i], fromLast = rest[:end], rest
		if rest, ok = cutByte(rest[end:], ' '); !ok && len(rest) > 0 || end == 0 {
			return false
		}
		if string(fields[i]) == "-" {
			fields[i] = nil
		}
	}
	data, message, ok := cutStructuredData(rest)
	if !ok {
		// Any four words fit the fields. Those after the last "-" or number may well be the start of the text.
		switch pid, msgID := fields[2], fields[3]; {
		case msgID == nil:
			message = rest
		case pid == nil || isNumber(pid):
			message, fields[3] = fromLast, nil
		default:
			return false
		}
		r.Flags |= Unparsed
	}
	r.Host, r.App, r.PID, r.MsgID, r.Data, r.Message = fields[0], fields[1], fields[2], fields[3], data, message
	return true
}

// cutStructuredData reads "-" or a row of elements such as [id key="value"], and the space after it.
func cutStructuredData(text []byte) (data, message []byte, ok bool) {
	rest, absent := cutByte(text, '-')
	if !absent {
		for len(rest) > 0 && rest[0] == '[' {
			length := elementLength(rest)
			if length == 0 {
				return nil, nil, false
			}
			rest = rest[length:]
		}
		data = text[:len(text)-len(rest)]
		if len(data) == 0 || !IsText(data) {
			return nil, nil, false
		}
	}
	if message, spaced := cutByte(rest, ' '); spaced || len(rest) == 0 {
		return data, message, true
	}
	return nil, nil, false
}

// elementLength measures up to the first bracket outside quotes, or returns 0 if there is none.
func elementLength(text []byte) int {
	quoted := false
	for i := 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && quoted:
			i++
		case c == '"':
			quoted = !quoted
		case c == ']' && !quoted:
			return i + 1
		}
	}
	return 0
}

// IsText reports whether a database's text column can hold b: it is valid UTF-8 without NUL.
func IsText(b []byte) bool { return utf8.Valid(b) && bytes.IndexByte(b, 0) < 0 }

// leadingNumber reads at most the given number of decimal digits.
func leadingNumber(text []byte, most int) (value, digits int) {
	for ; digits < min(len(text), most) && text[digits]-'0' <= 9; digits++ {
		value = value*10 + int(text[digits]-'0')
	}
	return value, digits
}

func cutByte(text []byte, c byte) (rest []byte, found bool) {
	if len(text) > 0 && text[0] == c {
		return text[1:], true
	}
	return text, false
}

func isDigit(c byte) bool   { return c-'0' <= 9 }
func isCapital(c byte) bool { return c-'A' < 26 }
func isLetter(c byte) bool  { return (c|0x20)-'a' < 26 }

func isNumber(word []byte) bool {
	_, digits := leadingNumber(word, len(word))
	return digits > 0 && digits == len(word)
}

func skipSpaces(text []byte) []byte {
	for len(text) > 0 && text[0] == ' ' {
		text = text[1:]
	}
	return text
}
