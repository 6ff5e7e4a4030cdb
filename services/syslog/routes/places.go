package routes

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// places knows the line of each key of a routes file, which the decoder forgets. A key is a path in lower case, such
// as "sink.printer.command" or "route.2.to".
type places struct {
	path  string
	lines map[string]int
}

// findPlaces needs a document that has been decoded without error.
func findPlaces(path string, text []byte) places {
	f := placeFinder{text: text, line: 1, lines: map[string]int{}}
	var parser unstable.Parser
	parser.Reset(text)
	table, routes := "", 0
	for parser.NextExpression() {
		switch node := parser.Expression(); node.Kind {
		case unstable.Table, unstable.ArrayTable:
			if table = f.key("", node); table == "route" {
				table = f.note(table, strconv.Itoa(routes))
				routes++
			}
		default:
			f.value(f.key(table, node), node.Value())
		}
	}
	return places{path: path, lines: f.lines}
}

// of is the "file:line" of the key, or of the nearest table around it that the file has.
func (p places) of(key string) string {
	for key != "" && p.lines[key] == 0 {
		key = key[:max(strings.LastIndexByte(key, '.'), 0)]
	}
	return fmt.Sprintf("%s:%d", p.path, max(p.lines[key], 1))
}

func (p places) errorf(key, format string, args ...any) error {
	return fmt.Errorf("%s: %w", p.of(key), fmt.Errorf(format, args...))
}

// A placeFinder walks a document from start to end.
type placeFinder struct {
	text         []byte
	offset, line int
	lines        map[string]int
}

// key notes each part of the node's dotted key, and returns the whole path.
func (f *placeFinder) key(path string, node *unstable.Node) string {
	for parts := node.Key(); parts.Next(); {
		f.advance(parts.Node())
		path = f.note(path, fold(string(parts.Node().Data)))
	}
	return path
}

func (f *placeFinder) value(path string, node *unstable.Node) {
	children := node.Children()
	for i := 0; children.Next(); i++ {
		switch child := children.Node(); child.Kind {
		case unstable.KeyValue:
			f.value(f.key(path, child), child.Value())
		case unstable.InlineTable:
			f.advance(child)
			f.value(f.note(path, strconv.Itoa(i)), child)
		default:
		}
	}
}

func (f *placeFinder) advance(to *unstable.Node) {
	if offset := int(to.Raw.Offset); offset > f.offset {
		f.line += bytes.Count(f.text[f.offset:offset], []byte("\n"))
		f.offset = offset
	}
}

func (f *placeFinder) note(parent, name string) (path string) {
	path = strings.TrimPrefix(parent+"."+name, ".")
	f.lines[path] = f.line
	return path
}
