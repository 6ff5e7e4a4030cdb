package routes

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/hsha-go/hsha/services/syslog/record"
)

// document is the shape of a routes file.
type document struct {
	Sink  map[string]sinkEntry
	Route []routeEntry
}

type routeEntry struct {
	Severity, Facility, Host, App, To words
	Message                           string
	Stop                              bool
}

const knownKeys = "a [sink.NAME] takes file, command, sqlite, postgres, format and retain; " +
	"a [[route]] takes severity, facility, host, app, message, to and stop"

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
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var doc document
	if err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&doc); err != nil {
		return nil, explain(path, err)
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

func explain(path string, err error) error {
	located, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return fmt.Errorf("%s: %w", path, err)
	}
	line, _ := located.Position()
	key, problem := strings.Join(located.Key(), "."), strings.TrimPrefix(located.Error(), "toml: ")
	if _, unknown := errors.AsType[*toml.StrictMissingError](err); unknown {
		problem = fmt.Sprintf("unknown key %q: %s", key, knownKeys)
	}
	return fmt.Errorf("%s:%d: %s", path, line, problem)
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
	b.table.routes = append(b.table.routes, added)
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

// condition is nil for a route that takes every record. With an error it returns the key at fault.
func (e *routeEntry) condition() (c *condition, key string, err error) {
	unconditional := e.Message == ""
	for _, list := range []struct {
		key   string
		words words
	}{{"severity", e.Severity}, {"facility", e.Facility}, {"host", e.Host}, {"app", e.App}} {
		if list.words != nil && len(list.words) == 0 {
			return nil, list.key, fmt.Errorf("%s is an empty list: leave it out to match every record", list.key)
		}
		if at := slices.IndexFunc(list.words, hasSeparator); at >= 0 {
			return nil, list.key, fmt.Errorf(`%q is not one %s: list several as ["a", "b"]`, list.words[at], list.key)
		}
		unconditional = unconditional && list.words == nil
	}
	if unconditional {
		return nil, "", nil
	}
	c = &condition{hosts: newWildcards(e.Host), apps: newWildcards(e.App)}
	if c.severities, err = record.ParseSeverities(e.Severity); err != nil {
		return nil, "severity", err
	}
	if c.facilities, err = record.ParseFacilities(e.Facility); err != nil {
		return nil, "facility", err
	}
	if e.Message != "" {
		if c.message, err = regexp.Compile(e.Message); err != nil {
			return nil, "message", err
		}
	}
	return c, "", nil
}

func hasSeparator(word string) bool { return strings.ContainsAny(strings.TrimSpace(word), ", ") }
