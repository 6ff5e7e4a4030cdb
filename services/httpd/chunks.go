package httpd

import (
	"bytes"
	"strconv"
)

// maxChunkMetadata bounds a chunk's size line and the trailer section. It is what net/http's reader can take.
const maxChunkMetadata = 4096

// advance steps over the piece of a body that starts data, whose first seen bytes are known not to complete it.
// It takes nothing if the piece is incomplete or malformed.
//
// Lines end with CRLF only. A proxy that reads a bare LF differently would disagree on where the body ends.
func (p position) advance(data []byte, seen int) (next position, taken int, err error) {
	switch p.phase {
	case atChunkSize:
		return advanceChunkSize(data[:min(len(data), maxChunkMetadata)], seen)
	case atChunkEnd:
		if bytes.HasPrefix(data, []byte(crlf)) {
			return position{phase: atChunkSize}, len(crlf), nil
		}
		if string(data) != "\r" {
			err = errChunk
		}
		return p, 0, err
	case atTrailers:
		taken, err = measureTrailers(data[:min(len(data), maxChunkMetadata)], seen)
		return position{}, taken, err
	}
	switch {
	case int64(len(data)) < p.count:
		return position{p.phase, p.count - int64(len(data))}, len(data), nil
	case p.phase == inChunk:
		return position{phase: atChunkEnd}, int(p.count), nil
	}
	return position{}, int(p.count), nil
}

func advanceChunkSize(data []byte, seen int) (next position, taken int, err error) {
	seen = min(seen, len(data))
	end := bytes.IndexByte(data[seen:], '\n')
	if end < 0 {
		if len(data) == maxChunkMetadata {
			err = errChunk
		}
		return position{}, 0, err
	}
	taken = seen + end + 1
	line, endsWell := bytes.CutSuffix(data[:taken], []byte(crlf))
	digits, extensions, _ := bytes.Cut(line, []byte(";"))
	size, err := strconv.ParseUint(string(trimEnd(digits)), 16, 64)
	switch {
	case !endsWell || err != nil || size > maxLength || !consistsOf(extensions, valueByte):
		return position{}, 0, errChunk
	case size == 0:
		return position{phase: atTrailers}, taken, nil
	}
	return position{inChunk, int64(size)}, taken, nil
}

// measureTrailers returns the size of the trailer section with its empty line, or 0 if it is incomplete.
func measureTrailers(data []byte, seen int) (int, error) {
	full := len(data) == maxChunkMetadata
	if !full && emptyLines(data) == 0 && !gainedEmptyLine(data, min(seen, len(data))) {
		return 0, nil
	}
	size := 0
	for line := range bytes.Lines(data) {
		size += len(line)
		field, endsWell := bytes.CutSuffix(line, []byte(crlf))
		if line[len(line)-1] != '\n' {
			break
		}
		if endsWell && len(field) == 0 {
			return size, nil
		}
		if _, _, ok := cutField(field); !ok || !endsWell {
			return 0, errChunk
		}
	}
	return 0, errTrailerSize
}
