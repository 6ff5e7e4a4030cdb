package record

import (
	"bytes"
	"slices"
)

// RFC 3164 only describes what senders were seen to do, and they leave out any part of "STAMP HOST APP[PID]: TEXT".
// So a word leaves the text only where its form or its neighbours show that it is header. Each parse method that
// reports success changes the record only if it succeeds.

// parse3164 reads a message that starts with a stamp.
func (r *Record) parse3164(text []byte) bool {
	sent, rest, ok := cutStamp(text, r.Received)
	if ok {
		r.setTime(sent)
		r.parseHostAndTag(rest)
	}
	return ok
}

// parseFileLine reads a line with no priority. That may be anybody's prose, so it must have all the other parts.
func (r *Record) parseFileLine(text []byte) bool {
	sent, rest, ok := cutStamp(text, r.Received)
	if !ok || !startsWithHostAndTag(rest) {
		return false
	}
	r.setTime(sent)
	r.parseHostAndTag(rest)
	return true
}

func startsWithHostAndTag(text []byte) bool {
	var trial Record
	host, rest := cutHost(text)
	return host != nil && !trial.parseTag(text) && trial.parseTag(rest)
}

// parseUnstamped reads a message that has at most a tag, where "timeout: no answer" looks just like "shop: sold".
func (r *Record) parseUnstamped(text []byte) bool {
	if r.parseEvent(text) {
		return true
	}
	if word, _, _ := bytes.Cut(text, []byte(":")); isLevel(word) || !r.parseTag(text) {
		return false
	}
	if r.PID == nil {
		r.Flags |= Guessed
		if isCapital(text[0]) {
			r.Message = text // more likely the start of a sentence
		}
	}
	return true
}

// parseHostAndTag reads what follows a stamp.
func (r *Record) parseHostAndTag(text []byte) {
	text = skipSpaces(text)
	host, rest := cutHost(text)
	if host != nil && host[len(host)-1] != ':' && r.parseTag(skipSpaces(rest)) {
		r.Host = host
		return
	}
	if r.parseTag(text) || r.parseEvent(text) || r.parseForwarded(text) {
		return
	}
	if host == nil {
		r.Message = text
		r.Flags |= Unparsed
		return
	}
	r.Host = host
	if r.parseTag(rest) || r.parseEvent(bytes.TrimPrefix(rest, []byte(": "))) {
		return
	}
	if r.Message = rest; !looksLikeMachine(host) && !startsLikeData(rest) {
		r.Message = text
		r.Flags |= Guessed
	}
	if r.App = guessApp(rest); r.App != nil {
		r.Flags |= Guessed
	}
}

// parseForwarded reads AIX's "Message forwarded from HOST: ".
func (r *Record) parseForwarded(text []byte) bool {
	rest, forwarded := bytes.CutPrefix(text, []byte("Message forwarded from "))
	if !forwarded {
		return false
	}
	host, rest, ok := cutField(rest)
	if ok {
		if r.Host = host; !r.parseTag(rest) {
			r.Message = rest
		}
	}
	return ok
}

// cutHost takes the first word, if it could name a host and something follows it.
func cutHost(text []byte) (host, rest []byte) {
	host = text[:hostBytes.span(text)]
	rest, ok := cutByte(text[len(host):], ' ')
	if !ok || len(host) == 0 || host[0] == '%' || isCapital(host[0]) && isLevel(host) {
		return nil, text
	}
	return host, rest
}

// looksLikeMachine tells "web1", "db.example.com" and "192.0.2.1" from the words and numbers that start a sentence.
func looksLikeMachine(word []byte) bool {
	return bytes.ContainsAny(word, "0123456789") && slices.ContainsFunc(word, isLetter) ||
		bytes.Count(word, []byte(".")) >= 2 && word[len(word)-1] != '.' || bytes.Contains(word, []byte("::"))
}

// startsLikeData reports JSON, which no lone word of prose would come before.
func startsLikeData(text []byte) bool { return bytes.HasPrefix(text, []byte(`{"`)) }

// isLevel reports a word such as "Error" or "WARN", with which logging libraries start a text.
func isLevel(word []byte) bool {
	for _, level := range [...]string{"debug", "info", "notice", "warn", "warning", "error", "critical", "fatal"} {
		if len(word) == len(level) && bytes.EqualFold(word, []byte(level)) {
			return true
		}
	}
	return false
}

// relayedTagLength is where rsyslog's forwarding templates cut a tag.
const relayedTagLength = 32

// parseTag reads "app: ", "app[pid]: " or "app[pid] ", and takes the rest as the text.
func (r *Record) parseTag(text []byte) bool {
	end := tagBytes.span(text)
	app, rest := text[:end], text[end:]
	// A bare number is a device's message counter, and a percent sign starts its name for the event.
	if end == 0 || app[0] == '%' || app[0] == ':' || isDigit(app[0]) && isNumber(bytes.TrimSuffix(app, []byte(":"))) {
		return false
	}
	if inner, bracketed := cutByte(rest, '['); bracketed {
		return r.parsePID(app, inner)
	}
	app, colon := bytes.CutSuffix(app, []byte(":"))
	message, spaced := cutByte(rest, ' ')
	if !colon || !spaced && len(rest) > 0 || app[len(app)-1] == ':' {
		return false
	}
	r.App, r.Message = app, message
	if bytes.IndexByte(app, ':') >= 0 { // an image and its version, or else an address
		r.Message = text
		r.Flags |= Guessed
	}
	return true
}

// parsePID reads the rest of a tag, from after its opening bracket.
func (r *Record) parsePID(app, text []byte) bool {
	pid := text[:pidBytes.span(text)]
	rest, closed := cutByte(text[len(pid):], ']')
	rest, colon := cutByte(rest, ':')
	message, spaced := cutByte(rest, ' ')
	parted := spaced || len(rest) == 0
	switch {
	case closed && (colon && parted || (colon || parted) && isNumber(pid)):
	case !closed && parted && len(app)+len("[")+len(pid) == relayedTagLength && (len(pid) == 0 || isNumber(pid)):
		r.Flags |= Guessed
	default:
		return false
	}
	r.App, r.PID, r.Message = app, pid, message
	return true
}

// guessApp finds a tag that only a colon ends, or only a space, as rsyslog forwards that of an RFC 5424 record
// without a process. A word with a capital is more likely the start of a sentence, as in RFC 3164's "Use the BFG!".
func guessApp(text []byte) []byte {
	word := text[:hostBytes.span(text)]
	if len(word) == 0 || !isLetter(word[0]) {
		return nil
	}
	if app, rest, colon := bytes.Cut(word, []byte(":")); colon {
		if bytes.HasPrefix(rest, []byte("//")) || isLevel(app) {
			return nil
		}
		return app // "su:session opened"
	}
	if _, spaced := cutByte(text[len(word):], ' '); spaced && !isCapital(word[0]) {
		return word
	}
	return nil
}

const alphanumerics = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

var (
	hostBytes = newByteSet(alphanumerics + ".-_:%/@")
	pidBytes  = newByteSet(alphanumerics + ".-_:%/@,+()#=")
	// A tag has no quotes, braces, bars or equals signs: those belong to JSON, CEF and key=value texts.
	tagBytes = newByteSet(alphanumerics + ".-_:%/@,+()#$~*&!?^\\")
)

type byteSet [256]bool

func newByteSet(members string) *byteSet {
	var set byteSet
	for _, c := range []byte(members) {
		set[c] = true
	}
	return &set
}

// span counts the leading bytes that are in the set.
func (s *byteSet) span(text []byte) int {
	for i, c := range text {
		if !s[c] {
			return i
		}
	}
	return len(text)
}
