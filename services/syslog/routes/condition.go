package routes

import (
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hsha-go/hsha/services/syslog/record"
)

// A condition is what a route asks of a record. The zero value of each part asks nothing.
type condition struct {
	severities, facilities    record.Set
	hosts, apps, certificates record.Names
	peers                     record.Peers
	message, notMessage       *regexp.Regexp
}

func (c *condition) matches(r *record.Record, certified [][]byte) bool {
	return c.severities.Selects(uint8(r.Severity)) && c.facilities.Selects(uint8(r.Facility)) &&
		(c.hosts.IsZero() || c.hosts.Selects(r.Host)) && (c.apps.IsZero() || c.apps.Selects(r.App)) &&
		(c.certificates.IsZero() || c.certificates.Selects(certified...)) && c.peers.Selects(r.Peer) &&
		(c.message == nil || c.message.Match(r.Message)) && (c.notMessage == nil || !c.notMessage.Match(r.Message))
}

// exactHosts lists, in lower case, the only hosts that can match. It is nil if others can.
func (c *condition) exactHosts() (hosts []string) {
	if c == nil {
		return nil
	}
	for _, pattern := range c.hosts.Wanted {
		host, exact := pattern.Exact()
		if !exact {
			return nil
		}
		hosts = append(hosts, host)
	}
	return hosts
}

// CertifiedNames returns the common name and the DNS names of a sender's verified certificate, for a [record.Origin].
func CertifiedNames(state *tls.ConnectionState) (names [][]byte) {
	if state == nil || len(state.VerifiedChains) == 0 {
		return nil
	}
	leaf := state.VerifiedChains[0][0]
	for _, name := range slices.Concat([]string{leaf.Subject.CommonName}, leaf.DNSNames) {
		names = append(names, []byte(name))
	}
	return names
}

// condition is nil for a route that takes every record. With an error it returns the key at fault.
func (e *routeEntry) condition() (*condition, string, error) {
	var c condition
	conditional := false
	for _, part := range []struct {
		key  string
		read func(key string) (given bool, err error)
	}{
		{"severity", list(e.Severity, &c.severities, record.ParseSeverities)},
		{"facility", list(e.Facility, &c.facilities, record.ParseFacilities)},
		{"host", list(e.Host, &c.hosts, record.ParseNames)},
		{"app", list(e.App, &c.apps, record.ParseNames)},
		{"peer", list(e.Peer, &c.peers, record.ParsePeers)},
		{"certificate", list(e.Certificate, &c.certificates, record.ParseNames)},
		{"message", expression(e.Message, &c.message)},
		{"not-message", expression(e.NotMessage, &c.notMessage)},
	} {
		given, err := part.read(part.key)
		if err != nil {
			return nil, part.key, err
		}
		conditional = conditional || given
	}
	if !conditional {
		return nil, "", nil
	}
	return &c, "", nil
}

func list[T any](given words, into *T, parse func([]string) (T, error)) func(string) (bool, error) {
	return func(key string) (_ bool, err error) {
		if given != nil && len(given) == 0 {
			return false, fmt.Errorf("%s is an empty list: leave it out to match every record", key)
		}
		if at := slices.IndexFunc(given, hasSeparator); at >= 0 {
			return false, fmt.Errorf(`%q is not one %s: list several as ["a", "b"]`, given[at], key)
		}
		*into, err = parse(given)
		return given != nil, err
	}
}

func hasSeparator(word string) bool { return strings.ContainsAny(strings.Trim(word, "! \t"), ", ") }

func expression(given string, into **regexp.Regexp) func(string) (bool, error) {
	return func(string) (_ bool, err error) {
		if strings.HasPrefix(given, "!") {
			return false, errors.New(`"!" does not negate a regular expression: use not-message, or \! for the character`)
		}
		if given != "" {
			*into, err = regexp.Compile(given)
		}
		return given != "", err
	}
}
