package framing

import "bytes"

// A habit is how a sender marks the ends of its messages, as far as it has shown.
type habit uint8

const (
	unknown habit = iota
	endsLines
	counts
	endsWithNUL
	endsSeveralLinesWithNUL
	habits // their number
)

// An extent is the place of a message in the input. For an incomplete line, it is that of the part so far.
type extent struct {
	start, length int // of the text
	size          int // with the framing
	ending
}

// An ending is apart because the compiler keeps a struct in registers only up to four fields, which halves the cost.
type ending struct {
	complete bool
	shows    habit
}

func (e extent) counted() bool { return e.start > 0 }

// A scanner finds the messages of one connection.
type scanner struct {
	limit int
	habit habit
	more  bool // whether more input may follow, and is worth waiting for
}

func (s *scanner) learn(from extent) {
	if from.length > 0 && (from.shows != endsWithNUL || s.habit != endsSeveralLinesWithNUL) {
		s.habit = from.shows
	}
}

// locate finds the first message of data, whose first seen bytes are known to end none.
//
// A line may start with a number too, such as a year. So a number is a count only if a priority follows it, or if the
// last message was counted and no line ends within the count.
func (s *scanner) locate(data []byte, seen int) extent {
	length, digits := leadingNumber(data)
	if digits == 0 || data[0] == '0' || digits == len(data) || data[digits] != ' ' {
		if s.habit != endsLines && s.habit != counts && startsWithPriority(data) {
			return s.locateLines(data, seen)
		}
		return locateLine(data, seen)
	}
	start, size := digits+1, digits+1+length
	byCount := extent{start: start, length: length, size: size, ending: ending{size <= len(data), counts}}
	if startsWithPriority(data[start:min(byCount.size, len(data))]) {
		return byCount
	}
	if s.habit == counts && byCount.complete && byCount.size <= s.limit &&
		indexTerminator(data[min(seen, byCount.size):byCount.size]) < 0 {
		return byCount
	}
	return locateLine(data, seen)
}

// locateLines finds a message that may have several lines, such as a traceback from Python's SysLogHandler.
// It has, if a NUL comes within the limit and before any line that starts another message.
func (s *scanner) locateLines(data []byte, seen int) extent {
	within := data[:min(len(data)-1, s.limit)+1]
	for at := min(max(seen-maxDigits-len("\n <191"), 0), len(within)); ; {
		end := indexTerminator(within[at:])
		if end < 0 {
			break
		}
		if at += end + 1; within[at-1] == 0 {
			return endedByNUL(data[:at])
		}
		if startsMessage(within[at:]) {
			return locateLine(data, 0)
		}
	}
	if s.more && len(data) <= s.limit && s.expectsNUL(data) {
		return extent{length: len(data), size: len(data)}
	}
	return locateLine(data, 0)
}

func endedByNUL(framed []byte) extent {
	text := bytes.TrimSuffix(Whole(framed).Text, []byte{'\r'})
	found := extent{length: len(text), size: len(framed), ending: ending{true, endsWithNUL}}
	if bytes.IndexByte(text, '\n') >= 0 {
		found.shows = endsSeveralLinesWithNUL
	}
	return found
}

// smallestSegment is a little under the least that every TCP host takes at once. A shorter write arrives whole.
const smallestSegment = 512

// expectsNUL decides whether to wait for the end of data, or to hand over its lines. No timer would end the wait, so
// it takes evidence.
func (s *scanner) expectsNUL(data []byte) bool {
	lines, ended := bytes.CutSuffix(data, []byte{'\n'})
	switch s.habit {
	case unknown:
		return !ended && len(data) >= smallestSegment || insideTraceback(data)
	case endsWithNUL:
		return !ended || bytes.LastIndexByte(lines, '\n') >= 0
	default:
		return true
	}
}

// insideTraceback reports that data stops within the heading of a Python traceback, or after it and before the end of
// the exception's line, which is the first that is not indented. More must then follow, however the sender ends it.
func insideTraceback(data []byte) bool {
	const heading, reach = "Traceback (most recent call last):\n", 4096
	tail := data[max(len(data)-reach, 0):]
	lines, ended := bytes.CutSuffix(tail, []byte{'\n'})
	last := tail[bytes.LastIndexByte(lines, '\n')+1:]
	if len(last) < len(tail) && bytes.HasPrefix([]byte(heading), last) {
		return true
	}
	return (!ended || last[0] == ' ') && bytes.Contains(data[:min(len(data), reach)], []byte("\n"+heading))
}

// startsMessage reports a priority, with or without a count before it.
func startsMessage(text []byte) bool {
	if _, digits := leadingNumber(text); digits > 0 && digits < len(text) && text[digits] == ' ' {
		text = text[digits+1:]
	}
	return startsWithPriority(text)
}

func startsWithPriority(text []byte) bool {
	return len(text) > 0 && text[0] == '<' && continuesPriority(text[1:])
}

// continuesPriority reports the "13>" of "<13>".
func continuesPriority(text []byte) bool {
	_, digits := leadingNumber(text)
	return digits >= 1 && digits <= 3 && digits < len(text) && text[digits] == '>'
}

func locateLine(data []byte, seen int) extent {
	line := extent{length: len(data), size: len(data), ending: ending{false, endsLines}}
	if at := indexTerminator(data[seen:]); at >= 0 {
		line.length, line.size, line.complete = seen+at, seen+at+1, true
		if data[seen+at] == 0 {
			line.shows = endsWithNUL
		}
	}
	if line.length > 0 && data[line.length-1] == '\r' {
		line.length--
	}
	return line
}

// indexTerminator finds the first LF or NUL. It looks through a window at a time, since searching all of data for
// the kind that a sender never uses would take quadratic time.
func indexTerminator(data []byte) int {
	const window = 256
	for from := 0; from < len(data); from += window {
		part := data[from:min(from+window, len(data))]
		end := bytes.IndexByte(part, '\n')
		if end >= 0 {
			part = part[:end]
		}
		if nul := bytes.IndexByte(part, 0); nul >= 0 {
			end = nul
		}
		if end >= 0 {
			return from + end
		}
	}
	return -1
}
