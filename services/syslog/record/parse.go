package record

import (
	"bytes"
	"unicode/utf8"
)

const (
	maxPriority   = 191
	byteOrderMark = "\xef\xbb\xbf"
)

// Parse fills r from one message, in RFC 5424 form, RFC 3164 form or none. It cannot fail: what it does not
// understand stays in Message, and the record is marked [Unparsed]. It does not allocate for a well-formed message.
func (r *Record) Parse(message []byte, from Origin) {
	text := trimByteOrderMark(message)
	*r = Record{Time: from.Received, Received: from.Received, Peer: from.Peer, Facility: User, Severity: Notice}

	priority, rest, hasPriority := cutPriority(text)
	if hasPriority {
		r.Facility, r.Severity, text = Facility(priority/8), Severity(priority%8), rest
	}
	understood := hasPriority && r.parse5424(text) || r.parse3164(text, hasPriority)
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
	var fields [5][]byte
	for i := range fields {
		end := printableLength(rest)
		fields[i] = rest[:end]
		if rest, ok = cutByte(rest[end:], ' '); !ok || end == 0 {
			return false
		}
		if string(fields[i]) == "-" {
			fields[i] = nil
		}
	}
	if fields[0] != nil {
		stamp, ok := parseRFC3339(fields[0])
		if !ok {
			return false
		}
		r.Time = stamp
	}
	r.Host, r.App, r.PID, r.MsgID = fields[1], fields[2], fields[3], fields[4]
	if r.Data, r.Message, ok = cutStructuredData(rest); !ok {
		r.Message, r.Flags = rest, Unparsed
	}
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

// parse3164 reads "STAMP HOST APP[PID]: MESSAGE", of which senders leave out any part. It changes r only if it
// succeeds. A line without a priority may be anybody's prose, so it must have all the other parts.
func (r *Record) parse3164(text []byte, hasPriority bool) bool {
	stamp, rest, stamped := cutStamp(text, r.Received)
	if !stamped {
		stamp, rest = r.Received, text
	}
	var host []byte
	app, pid, message, tagged := cutTag(rest)
	if stamped && !tagged {
		host, rest = cutName(rest)
		app, pid, message, tagged = cutTag(rest)
	}
	if !stamped && !tagged || !hasPriority && (host == nil || !tagged) {
		return false
	}
	if host != nil && !tagged {
		app, message = cutBareTag(rest)
	}
	r.Time, r.Host, r.App, r.PID, r.Message = stamp, host, app, pid, message
	return true
}

// cutName takes the first word, if it could name a host or a program and something follows it.
func cutName(text []byte) (name, rest []byte) {
	end := 0
	for end < len(text) && nameBytes[text[end]] {
		end++
	}
	if rest, ok := cutByte(text[end:], ' '); ok && end > 0 {
		return text[:end], rest
	}
	return nil, text
}

var nameBytes = func() (allowed [256]bool) {
	for _, c := range "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_:%/" {
		allowed[c] = true
	}
	return allowed
}()

// cutTag reads "app: ", "app[pid]: " or "app[pid] ". Where there is no tag, the message is the whole text.
func cutTag(text []byte) (app, pid, message []byte, ok bool) {
	word := text[:printableLength(text)]
	end := 0
	for end < len(word) && word[end] != ':' && word[end] != '[' {
		end++
	}
	// A bare number is a network device's message counter, not a program.
	if _, digits := leadingNumber(word, end); digits == end {
		return nil, nil, text, false
	}
	app = word[:end]
	if inner, bracketed := cutByte(word[end:], '['); bracketed {
		if pid, _, ok = bytes.Cut(inner, []byte("]")); !ok {
			return nil, nil, text, false
		}
		end += len("[]") + len(pid)
	}
	rest, colon := cutByte(text[end:], ':')
	message, spaced := cutByte(rest, ' ')
	parted := spaced || len(rest) == 0
	if colon && parted || pid != nil && (colon || parted) {
		return app, pid, message, true
	}
	return nil, nil, text, false
}

// cutBareTag reads a tag that only a colon ends, or only a space, as rsyslog forwards that of an RFC 5424 record
// without a process. A word with a capital is more likely the start of a sentence, as in RFC 3164's "Use the BFG!".
func cutBareTag(text []byte) (app, message []byte) {
	end := 0
	for end < len(text) && nameBytes[text[end]] && text[end] != ':' {
		end++
	}
	if rest, ok := cutByte(text[end:], ':'); ok && end > 0 && text[0] > '9' && !bytes.HasPrefix(rest, []byte("//")) {
		return text[:end], rest // "su:session opened", but neither a time nor a URL
	}
	if word, rest := cutName(text); word != nil && 'a' <= word[0] && word[0] <= 'z' {
		return word, rest
	}
	return nil, text
}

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
