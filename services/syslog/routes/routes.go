// Package routes reads the routes file and decides which sinks a record goes to.
// A [Table] does not change once it is built, so any goroutine may use it.
package routes

import (
	"fmt"
	"slices"

	"github.com/hsha-go/hsha/services/syslog/record"
	"github.com/hsha-go/hsha/services/syslog/sink"
)

// A Table is a list of routes and the sinks that they name. The zero Table sends nothing anywhere.
type Table struct {
	// Sinks holds each sink that a route names, once.
	Sinks []Sink

	always      Choice
	routes      []route
	conditional bool
	// A record need only be tried against the routes that name its host exactly, and those that are open to any.
	// Both hold indexes into routes, in rising order.
	byHost  map[string][]int
	anyHost []int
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
	t.always |= chosen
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

func (t *Table) add(added route) {
	t.routes = append(t.routes, added)
	t.conditional = t.conditional || added.when != nil
	at := len(t.routes) - 1
	hosts := added.when.exactHosts()
	if hosts == nil {
		t.anyHost = append(t.anyHost, at)
	} else if t.byHost == nil {
		t.byHost = map[string][]int{}
	}
	for _, host := range hosts {
		t.byHost[host] = append(t.byHost[host], at)
	}
}

// Route returns the sinks of every route that the message matches, up to the first that says stop.
// It parses the message only if a route has a condition.
func (t *Table) Route(message []byte, from record.Origin) Choice {
	if t.conditional {
		return t.routeRecord(message, &from)
	}
	to := t.always
	for _, route := range t.routes {
		if to |= route.to; route.stop {
			break
		}
	}
	return to
}

func (t *Table) routeRecord(message []byte, from *record.Origin) Choice {
	var r record.Record
	r.Parse(message, *from)
	to, general, own := t.always, t.anyHost, t.routesOf(r.Host)
	for len(general)+len(own) > 0 {
		var next *route
		if len(own) == 0 || len(general) > 0 && general[0] < own[0] {
			next, general = &t.routes[general[0]], general[1:]
		} else {
			next, own = &t.routes[own[0]], own[1:]
		}
		if next.when != nil && !next.when.matches(&r, from.Certified) {
			continue
		}
		if to |= next.to; next.stop {
			break
		}
	}
	return to
}

func (t *Table) routesOf(host []byte) []int {
	if t.byHost == nil {
		return nil
	}
	folded := make([]byte, 0, 64)
	for _, c := range host {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		folded = append(folded, c)
	}
	return t.byHost[string(folded)]
}

type route struct {
	when *condition // nil for every record
	to   Choice
	stop bool
}
