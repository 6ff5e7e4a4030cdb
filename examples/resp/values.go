package resp

import (
	"bytes"
	"errors"
	"strconv"
)

// Two replies that need no formatting.
const (
	OK  = "+OK\r\n"
	Nil = "$-1\r\n"
)

// ErrQuotes refuses an inline command that Redis would unquote.
var ErrQuotes = errors.New("inline commands cannot be quoted: send an array")

// AppendWords splits a request that [Commands] has accepted. The words point into it.
func AppendWords(words [][]byte, request []byte) ([][]byte, error) {
	if !IsArray(request) {
		if bytes.ContainsAny(request, `"'`) {
			return nil, ErrQuotes
		}
		isBlank := func(r rune) bool { return r == ' ' || r == '\t' }
		return append(words, bytes.FieldsFunc(request, isBlank)...), nil
	}
	words, _ = AppendStrings(words, request)
	return words, nil
}

// AppendStrings splits a whole array into its strings, which point into it, and are nil for a nil.
// It reports false for any other value.
func AppendStrings(texts [][]byte, array []byte) ([][]byte, bool) {
	if !IsArray(array) {
		return texts, false
	}
	count, at, _ := header(array)
	for range count {
		text, size, ok := cutString(array[at:])
		if !ok {
			return texts, false
		}
		texts, at = append(texts, text), at+size
	}
	return texts, count >= 0
}

// String returns the text of a whole value, which is nil for a nil, or reports false if it is no string.
func String(value []byte) ([]byte, bool) {
	text, _, ok := cutString(value)
	return text, ok
}

func cutString(data []byte) (text []byte, size int, ok bool) {
	length, size, _ := header(data)
	if data[0] != '$' || length < 0 {
		return nil, size, data[0] == '$'
	}
	return data[size:][:length], size + length + len(crlf), true
}

// IsArray tells an array from an inline command or another value.
func IsArray(value []byte) bool { return len(value) > 0 && value[0] == '*' }

// AppendNumber appends an integer (':'), or the header of an array ('*') or a string ('$').
func AppendNumber(dst []byte, kind byte, n int64) []byte {
	return append(strconv.AppendInt(append(dst, kind), n, 10), crlf...)
}

// AppendString appends a bulk string.
func AppendString[Text string | []byte](dst []byte, text Text) []byte {
	return append(append(AppendNumber(dst, '$', int64(len(text))), text...), crlf...)
}

// AppendArray appends an array of strings, such as a command. A nil stays a nil.
func AppendArray(dst []byte, texts ...[]byte) []byte {
	dst = AppendNumber(dst, '*', int64(len(texts)))
	for _, text := range texts {
		if text == nil {
			dst = append(dst, Nil...)
		} else {
			dst = AppendString(dst, text)
		}
	}
	return dst
}
