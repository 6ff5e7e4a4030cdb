package record

import "bytes"

// parseCisco reads the headers of IOS, NX-OS and IOS XR, whose fields each end in a colon and may each be missing:
// "COUNTER: SEQUENCE: HOST: *STAMP: %FACILITY-SEVERITY-NAME: TEXT". It changes r only if it succeeds.
func (r *Record) parseCisco(text []byte) bool {
	const mostFields = 4
	var counter, host []byte
	for range mostFields {
		if sent, rest, ok := cutCiscoStamp(text, r); ok {
			// A program's tag and the time that starts its text would look the same.
			if !r.parseEvent(rest) {
				if counter == nil {
					return false
				}
				r.Message = rest
			}
			r.setTime(sent)
			r.MsgID, r.Host = counter, host
			return true
		}
		if counter != nil && (r.parseEvent(text) || r.parseNode(text)) {
			if r.MsgID = counter; host != nil {
				r.Host = host
			}
			return true
		}
		field, rest, ok := cutField(text)
		switch {
		case !ok || host != nil:
			return false
		case isNumber(field):
			counter = field
		case len(field) > 0 && isDigit(field[0]) && !bytes.Contains(field, []byte(".")):
			return false // an uptime, such as 00:01:02 or 3w2d
		case len(field) > 0:
			host = field
		}
		text = rest
	}
	return false
}

// cutCiscoStamp reads a stamp and the mark before it, which says that the device does not trust its clock.
func cutCiscoStamp(text []byte, r *Record) (sent stamp, rest []byte, ok bool) {
	marked := len(text) > 0 && (text[0] == '*' || text[0] == '.')
	if marked {
		text = text[1:]
	}
	sent, rest, ok = cutStamp(text, r.Received)
	sent.doubtful = sent.doubtful || marked && isFar(sent.time, r.Received)
	return sent, bytes.TrimPrefix(rest, []byte(": ")), ok
}

// parseNode reads IOS XR's "HOST RP/0/RSP0/CPU0:STAMP: APP[PID]: TEXT". No field could hold the card's name, so the
// text starts there.
func (r *Record) parseNode(text []byte) bool {
	host, rest := cutHost(text)
	if bytes.ContainsAny(host, "/:") {
		host, rest = nil, text
	}
	node, afterNode, _ := bytes.Cut(rest[:hostBytes.span(rest)], []byte(":"))
	if !bytes.Contains(node, []byte("/")) || len(afterNode) == 0 {
		return false
	}
	sent, tagged, ok := cutCiscoStamp(rest[len(node)+1:], r)
	if ok {
		r.setTime(sent)
		r.parseTag(tagged)
		r.Host, r.Message = host, rest
	}
	return ok
}

// cutField reads a name, which may be empty, and the colon and space after it.
func cutField(text []byte) (field, rest []byte, ok bool) {
	end := hostBytes.span(text)
	field, colon := bytes.CutSuffix(text[:end], []byte(":"))
	rest, spaced := cutByte(text[end:], ' ')
	return field, rest, colon && spaced
}

// parseEvent reads a text that starts with its own name for the event. Such a text stays whole, since people search
// for that name and programs parse it. The app is the name's first part.
func (r *Record) parseEvent(text []byte) bool {
	app := eventSource(text)
	if app != nil {
		r.App, r.Message = app, text
	}
	return app != nil
}

var sourceBytes = newByteSet(alphanumerics + "_")

// eventSource knows "CEF:0|", "LEEF:2.0|", Cisco's "%LINK-3-UPDOWN" and Huawei's and H3C's "%%01IFNET/4/LINK_STATE".
func eventSource(text []byte) []byte {
	rest, percent := cutByte(text, '%')
	separator := byte('-')
	if !percent {
		separator = ':'
	} else if rest, percent = cutByte(rest, '%'); percent {
		_, version := leadingNumber(rest, 2)
		rest, separator = rest[version:], '/'
	}
	source := rest[:sourceBytes.span(rest)]
	rest, separated := cutByte(rest[len(source):], separator)
	if !separated || len(source) == 0 || len(rest) == 0 || !isCapital(source[0]) {
		return nil
	}
	if separator == ':' && (string(source) != "CEF" && string(source) != "LEEF" || !isDigit(rest[0])) {
		return nil
	}
	return source
}
