package main

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/hsha-go/hsha/netcal"
)

// maxExpression is the longest line that calc keeps, which is also the server's default limit.
const maxExpression = 1 << 20

var errExpressionTooLong = errors.New("line is longer than 1 MiB")

// A page is the expressions that one read completed. Nothing waits for a page to fill, so slow input gets prompt
// answers and a file gets large batches.
type page struct {
	firstLine int
	lines     []expressionLine
	requests  []netcal.Request // of the lines with no refusal

	answered chan struct{} // closed once replies or err is set
	replies  []netcal.Reply
	err      error
}

type expressionLine struct {
	number  int
	refusal error // why the line makes no request
}

// readPages yields a page for each read, and ends with one that has an err if the input fails.
func readPages(input io.Reader, interactive bool) iter.Seq[*page] {
	if !interactive { // the decoder waits for three bytes, which a person may not type
		input = transform.NewReader(input, unicode.BOMOverride(transform.Nop))
	}
	return func(yield func(*page) bool) {
		splitter := lineSplitter{number: 1}
		buffer := make([]byte, 4096)
		for {
			n, err := input.Read(buffer)
			if n > 0 && !yield(splitter.split(buffer[:n])) {
				return
			}
			switch {
			case err == nil:
				continue
			case !errors.Is(err, io.EOF):
				yield(&page{firstLine: splitter.number, err: err})
			case len(splitter.partial) > 0:
				yield(splitter.split([]byte{'\n'}))
			}
			return
		}
	}
}

// A lineSplitter cuts input into lines that end with LF, CRLF or CR.
type lineSplitter struct {
	number  int    // of the line being read
	partial []byte // its start, cut off just past maxExpression
	afterCR bool
}

func (s *lineSplitter) split(input []byte) *page {
	const shortLine = 8
	p := &page{
		firstLine: s.number,
		lines:     make([]expressionLine, 0, len(input)/shortLine),
		requests:  make([]netcal.Request, 0, len(input)/shortLine),
	}
	start := 0
	for i, c := range input {
		if c == '\r' || c == '\n' && !s.afterCR {
			line := input[start:i]
			if len(s.partial) > 0 {
				s.keep(line)
				line, s.partial = s.partial, s.partial[:0]
			}
			p.add(s.number, line)
			s.number++
		}
		if s.afterCR = c == '\r'; s.afterCR || c == '\n' {
			start = i + 1
		}
	}
	s.keep(input[start:])
	return p
}

func (s *lineSplitter) keep(text []byte) {
	s.partial = append(s.partial, text[:min(len(text), maxExpression+1-len(s.partial))]...)
}

// typography undoes what word processors and web pages do to sums.
var typography = strings.NewReplacer("×", "*", "÷", "/", "−", "-", "\u00a0", " ", "\u2009", " ", "\u202f", " ")

// parseExpression reads a request as people write it. One that is right as it stands costs nothing more.
func parseExpression(line []byte) (netcal.Request, error) {
	request, err := netcal.ParseRequest(line)
	if err == nil {
		return request, nil
	}
	text := typography.Replace(string(line))
	if !strings.HasPrefix(strings.TrimSpace(text), "{") { // a JSON string may hold a #
		text, _, _ = strings.Cut(text, "#")
	}
	return netcal.ParseRequest([]byte(text))
}

// add passes over a line that is blank or a comment.
func (p *page) add(number int, line []byte) {
	refusal := errExpressionTooLong
	if len(line) <= maxExpression {
		if line = bytes.TrimSpace(line); len(line) == 0 || line[0] == '#' {
			return
		}
		var request netcal.Request
		if request, refusal = parseExpression(line); refusal == nil {
			p.requests = append(p.requests, request)
		}
	}
	p.lines = append(p.lines, expressionLine{number: number, refusal: refusal})
}
