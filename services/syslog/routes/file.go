package routes

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// document is the shape of a routes file.
type document struct {
	Sink  map[string]sinkEntry
	Route []routeEntry
}

type routeEntry struct {
	Severity, Facility, Host, App, Peer, Certificate, To words
	Message                                              string
	NotMessage                                           string `toml:"not-message"`
	Stop                                                 bool
}

const knownKeys = "a [sink.NAME] takes file, command, sqlite, postgres, format, retain, max-size, max-files " +
	"and timeout; a [[route]] takes severity, facility, host, app, peer, certificate, message, not-message, to and stop"

// words is a list of strings, or one string.
type words []string

func (w *words) UnmarshalText(text []byte) error {
	*w = words{string(text)}
	return nil
}

// A Mistake is a routes file that cannot be read, or a fault in one. Then its text starts with the file and line.
type Mistake struct{ error }

func (m *Mistake) Unwrap() error { return m.error }

// Load reads a routes file, or fails with a [*Mistake]. A database that sets no retain gets the one given.
func Load(path string, retain time.Duration) (*Table, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, &Mistake{err}
	}
	table, err := parse(path, text, retain)
	if err != nil {
		return nil, &Mistake{err}
	}
	return table, nil
}

func parse(path string, text []byte, retain time.Duration) (*Table, error) {
	text, _, err := transform.Bytes(utf.BOMOverride(encoding.Nop.NewDecoder()), text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var doc document
	if err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&doc); err != nil {
		return nil, explain(path, text, err)
	}
	b := builder{places: findPlaces(path, text), retain: retain, sinks: map[string]Sink{}}
	for _, name := range slices.Sorted(maps.Keys(doc.Sink)) {
		if err := b.defineSink(name, doc.Sink[name]); err != nil {
			return nil, err
		}
	}
	for i := range doc.Route {
		if err := b.addRoute("route."+strconv.Itoa(i), &doc.Route[i]); err != nil {
			return nil, err
		}
	}
	if len(doc.Route) == 0 {
		return nil, b.places.errorf("route", "there is no [[route]], so every record would be discarded")
	}
	return &b.table, nil
}

func explain(path string, text []byte, err error) error {
	located, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fmt.Errorf("%s: %w", path, err)
	}
	line, column := located.Position()
	key, problem := strings.Join(located.Key(), "."), strings.TrimPrefix(located.Error(), "toml: ")
	if _, unknown := errors.AsType[*toml.StrictMissingError](err); unknown {
		problem = fmt.Sprintf("unknown key %q: %s", key, knownKeys)
	} else {
		problem = cmp.Or(blameCharacter(text, line, column, problem), problem)
	}
	return fmt.Errorf("%s:%d: %s", path, line, problem)
}

// blameCharacter names what a word processor or a web page left at an error's place, or returns "".
// The decoder would name only its first byte.
func blameCharacter(text []byte, line, column int, problem string) string {
	for range line - 1 {
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
	text, _, _ = bytes.Cut(text, []byte("\n"))
	at := min(max(column-1, 0), len(text))
	if curly := bytes.LastIndexAny(text, "‘’“”"); curly >= 0 && isUnendedString(problem) {
		at = curly // it failed to end the string
	}
	odd, size := utf8.DecodeRune(text[at:])
	unexpected := fmt.Sprintf("unexpected character %#U", odd)
	switch {
	case odd == utf8.RuneError && size == 1:
		return fmt.Sprintf("the byte %#x is not UTF-8: save the file in that encoding", text[at])
	case size <= 1:
		return ""
	case odd == '\u00a0':
		return unexpected + ", a no-break space: type a plain one"
	case unicode.IsSpace(odd):
		return unexpected + ": type a plain space"
	case unicode.Is(unicode.Quotation_Mark, odd):
		return unexpected + `: type a straight quote, " or '`
	}
	return unexpected
}

func isUnendedString(problem string) bool {
	return strings.HasPrefix(problem, "unterminated") || strings.HasSuffix(problem, "cannot have new lines")
}

// A builder checks a document and turns it into a table. Its keys are those of places.
type builder struct {
	places places
	retain time.Duration
	sinks  map[string]Sink // by folded name
	table  Table
}

func fold(word string) string { return strings.ToLower(strings.TrimSpace(word)) }

func (b *builder) defineSink(name string, entry sinkEntry) error {
	key := "sink." + fold(name)
	if _, taken := b.sinks[fold(name)]; taken {
		return b.places.errorf(key, "two sinks are named %q", name)
	}
	spec, field, err := entry.spec(b.retain)
	if err != nil {
		return b.places.errorf(key+"."+field, "sink %s: %w", name, err)
	}
	b.sinks[fold(name)] = Sink{Name: name, Spec: spec, Place: b.places.of(key + "." + field)}
	return nil
}

func (b *builder) addRoute(key string, entry *routeEntry) error {
	when, field, err := entry.condition()
	if err != nil {
		return b.places.errorf(key+"."+field, "%w", err)
	}
	if len(entry.To) == 0 && !entry.Stop {
		return b.places.errorf(key, "the route does nothing: name its sinks in to, or say stop = true to discard")
	}
	added := route{when: when, stop: entry.Stop}
	for _, name := range entry.To {
		chosen, err := b.chooseSink(name)
		if err != nil {
			return b.places.errorf(key+".to", "%w", err)
		}
		added.to |= chosen
	}
	b.table.add(added)
	return nil
}

func (b *builder) chooseSink(name string) (Choice, error) {
	if defined, ok := b.sinks[fold(name)]; ok {
		return b.table.choose(defined)
	}
	if fold(name) == Screen.Name {
		return b.table.choose(Screen)
	}
	known := append(slices.Sorted(maps.Keys(b.sinks)), Screen.Name)
	return 0, fmt.Errorf("unknown sink %q: want one of %s", name, strings.Join(known, ", "))
}
