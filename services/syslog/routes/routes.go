// Package routes reads the routes file and decides which sinks a record goes to.
// A [Table] does not change once it is built, so any goroutine may use it.
package routes

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/sink"
)

// A Table is a list of routes and the sinks that they name. The zero Table sends nothing anywhere.
type Table struct {
	// Sinks holds each sink that a route names, once.
	Sinks []Sink

	routes []route
}

// A Sink is a destination in a [Table].
type Sink struct {
	Name string
	Spec sink.Spec
	// Place is the "file:line" that defines the sink, if there is one.
	Place string
}

// Blame makes err the fault of the line that defines the sink.
func (s Sink) Blame(err error) error {
	if s.Place == "" {
		return err
	}
	return fmt.Errorf("%s: sink %s: %w", s.Place, s.Name, err)
}

// Screen is the sink that a route may name without defining it.
var Screen = Sink{Name: "screen", Spec: sink.Spec{Kind: sink.Screen}}

// A Choice is a set of indexes into [Table.Sinks], one bit for each.
type Choice uint64

// maxSinks is the number of bits in a [Choice].
const maxSinks = 64

// SendAll sends every record to the sink, whatever the routes say.
func (t *Table) SendAll(to Sink) error {
	chosen, err := t.choose(to)
	t.routes = slices.Insert(t.routes, 0, route{to: chosen})
	return err
}

// Index is the place in Sinks of the sink with this spec, or -1.
func (t *Table) Index(spec sink.Spec) int {
	return slices.IndexFunc(t.Sinks, func(s Sink) bool { return s.Spec.Equal(spec) })
}

// choose adds the sink unless the table has an equal one, so that two names for it do not store a record twice.
func (t *Table) choose(s Sink) (Choice, error) {
	for at, other := range t.Sinks {
		if other.Spec.Equal(s.Spec) {
			return 1 << at, nil
		}
		if s.Spec.Kind != sink.Command && other.Spec.Target == s.Spec.Target {
			return 0, fmt.Errorf("sinks %s and %s have one destination but different settings", other.Name, s.Name)
		}
	}
	if len(t.Sinks) == maxSinks {
		return 0, fmt.Errorf("more than %d sinks", maxSinks)
	}
	t.Sinks = append(t.Sinks, s)
	return 1 << (len(t.Sinks) - 1), nil
}

// Route returns the sinks of every route that the message matches, up to the first that says stop.
// It parses the message only if a route has a condition.
func (t *Table) Route(message []byte, from record.Origin) (to Choice) {
	var r record.Record
	parsed := false
	for i := range t.routes {
		route := &t.routes[i]
		if route.when != nil {
			if !parsed {
				r.Parse(message, from)
				parsed = true
			}
			if !route.when.matches(&r) {
				continue
			}
		}
		if to |= route.to; route.stop {
			break
		}
	}
	return to
}

type route struct {
	when *condition // nil for every record
	to   Choice
	stop bool
}

type condition struct {
	severities, facilities record.Set
	hosts, apps            []wildcard
	message                *regexp.Regexp
}

func (c *condition) matches(r *record.Record) bool {
	return c.severities.Selects(uint8(r.Severity)) && c.facilities.Selects(uint8(r.Facility)) &&
		anyMatches(c.hosts, r.Host) && anyMatches(c.apps, r.App) && (c.message == nil || c.message.Match(r.Message))
}

// A wildcard is the pieces between the stars of a pattern such as "web-*". Letter case does not matter.
type wildcard [][]byte

func newWildcards(patterns []string) (wildcards []wildcard) {
	for _, pattern := range patterns {
		wildcards = append(wildcards, bytes.Split([]byte(strings.TrimSpace(pattern)), []byte("*")))
	}
	return wildcards
}

// anyMatches is true where there are no wildcards.
func anyMatches(wildcards []wildcard, name []byte) bool {
	for _, w := range wildcards {
		if w.matches(name) {
			return true
		}
	}
	return len(wildcards) == 0
}

func (w wildcard) matches(name []byte) bool {
	first, last := w[0], w[len(w)-1]
	if len(w) == 1 {
		return bytes.EqualFold(name, first)
	}
	end := len(name) - len(last)
	if end < len(first) || !startsWith(name, first) || !startsWith(name[end:], last) {
		return false
	}
	name = name[len(first):end]
	for _, piece := range w[1 : len(w)-1] {
		for !startsWith(name, piece) {
			if len(name) == 0 {
				return false
			}
			name = name[1:]
		}
		name = name[len(piece):]
	}
	return true
}

func startsWith(name, piece []byte) bool {
	return len(name) >= len(piece) && bytes.EqualFold(name[:len(piece)], piece)
}
