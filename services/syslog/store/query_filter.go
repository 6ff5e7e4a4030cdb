package store

import (
	"bytes"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hsha-go/hsha/services/syslog/record"
)

// A filter applies a query in two steps. The database drops what it cheaply can, and the rest is decided here, so that
// patterns and letter case mean the same in both databases and in routes.
type filter struct {
	Query

	dialect     dialect
	hosts, apps record.Names
	text        []byte // in lower case if that is ignored
	clues       []clue
}

// A clue is text that every match has in its message or its data.
type clue struct {
	text    string
	anyCase bool
}

const tagEnd = ": "

func newFilter(query Query, d dialect) (f filter, err error) {
	f = filter{Query: query, dialect: d}
	f.text = f.fold([]byte(query.Text))
	if _, pastTag, found := strings.Cut(query.Text, tagEnd); found {
		f.clues = append(f.clues, clue{pastTag, query.IgnoreCase})
	} else {
		f.clues = append(f.clues, clue{query.Text, query.IgnoreCase})
	}
	if query.Pattern != nil {
		f.clues = append(f.clues, longestLiteral(query.Pattern))
	}
	if f.hosts, err = record.ParseNames(query.Hosts); err == nil {
		f.apps, err = record.ParseNames(query.Apps)
	}
	return f, err
}

func longestLiteral(pattern *regexp.Regexp) (longest clue) {
	tree, err := syntax.Parse(pattern.String(), syntax.Perl)
	if err != nil {
		return clue{}
	}
	parts := []*syntax.Regexp{tree}
	if tree.Op == syntax.OpConcat {
		parts = tree.Sub
	}
	for _, part := range parts {
		if text := string(part.Rune); part.Op == syntax.OpLiteral && len(text) > len(longest.text) {
			longest = clue{text, part.Flags&syntax.FoldCase != 0}
		}
	}
	return longest
}

func (f *filter) fold(text []byte) []byte {
	if f.IgnoreCase {
		return bytes.ToLower(text)
	}
	return text
}

// matches decides about a record that has met the [filter.conditions].
func (f *filter) matches(r *record.Record) bool {
	return f.hosts.Selects(r.Host) && f.apps.Selects(r.App) && f.Peers.Selects(r.Peer) &&
		(len(f.text) == 0 || f.hasText(r)) &&
		(f.Pattern == nil || f.Pattern.Match(r.Message) || len(r.Data) > 0 && f.Pattern.Match(r.Data))
}

func (f *filter) hasText(r *record.Record) bool {
	message := f.fold(r.Message)
	if bytes.Contains(message, f.text) || bytes.Contains(f.fold(r.Data), f.text) {
		return true
	}
	// What was sent as "Connection error: timeout" cannot be told from a host, a tag and a text.
	head, tail, found := bytes.Cut(f.text, []byte(tagEnd))
	if !found || len(head) == 0 || !bytes.HasPrefix(message, tail) {
		return false
	}
	header := slices.Concat(r.Host, []byte(" "), r.App)
	if len(r.PID) > 0 {
		header = fmt.Appendf(header, "[%s]", r.PID)
	}
	return bytes.HasSuffix(f.fold(header), head)
}

func (f *filter) conditions(ids idRange) *conditions {
	where := &conditions{}
	where.add("id >= " + where.bind(ids.first) + " AND id <= " + where.bind(ids.last))
	if f.hasPeriod() {
		own, arrival := f.period(where)
		where.add("(" + own + " OR " + arrival + ")")
	}
	where.addSet("severity", f.Severities)
	where.addSet("facility", f.Facilities)
	f.addNames(where, "host", f.hosts)
	f.addNames(where, "app", f.apps)
	where.addAny("peer = %s", f.Peers.Exact())
	for _, c := range f.clues {
		f.addClue(where, c)
	}
	return where
}

func (f *filter) hasPeriod() bool { return !f.Since.IsZero() || !f.Until.IsZero() }

// isDoubtful is also the condition of an index, which a statement must repeat to the letter to use it.
var isDoubtful = fmt.Sprintf("flags & %d <> 0", record.DoubtfulTime)

// period gives the two ways in which a record can be within the period.
func (f *filter) period(where *conditions) (own, arrival string) {
	var bounds []string
	if !f.Since.IsZero() {
		bounds = append(bounds, " >= "+where.bind(f.dialect.stamp(f.Since)))
	}
	if !f.Until.IsZero() {
		bounds = append(bounds, " < "+where.bind(f.dialect.stamp(f.Until)))
	}
	return "time" + strings.Join(bounds, " AND time"),
		isDoubtful + " AND received" + strings.Join(bounds, " AND received")
}

const likeOperand = ` %s ESCAPE '\'`

var likeQuoter = strings.NewReplacer(`%`, `\%`, `_`, `\_`, `\`, `\\`)

func (f *filter) addNames(where *conditions, column string, names record.Names) {
	var exact, outlines []string
	for _, pattern := range names.Wanted {
		if name, ok := pattern.Exact(); ok {
			exact = append(exact, name)
		}
		outlines = append(outlines, pattern.Outline("%", "_", func(c byte) string { return likeQuoter.Replace(string(c)) }))
	}
	if len(exact) == len(outlines) {
		where.addAny(f.dialect.folded(column)+" = %s", exact)
	} else {
		where.addAny(column+" "+f.dialect.like()+likeOperand, outlines)
	}
}

func (f *filter) addClue(where *conditions, c clue) {
	// The columns have replaced what is not text, and SQLite knows the letter case only of ASCII.
	const longest = 256
	var text string
	for piece := range strings.FieldsFuncSeq(c.text, func(r rune) bool {
		return r == 0 || r == utf8.RuneError || c.anyCase && r >= utf8.RuneSelf
	}) {
		if len(piece) > len(text) {
			text = piece
		}
	}
	if text = strings.ToValidUTF8(text[:min(len(text), longest)], ""); text == "" {
		return
	}
	test := f.dialect.position() + "(%[1]s, %[2]s) > 0"
	if c.anyCase {
		test, text = "%[1]s "+f.dialect.like()+likeOperand, "%"+likeQuoter.Replace(text)+"%"
	}
	value := where.bind(text)
	where.add("(" + fmt.Sprintf(test, "message", value) + " OR data <> '' AND " + fmt.Sprintf(test, "data", value) + ")")
}

// conditions builds a WHERE clause. Users' text enters it only through bind.
type conditions struct {
	terms  []string
	values []any
}

func (w *conditions) String() string  { return strings.Join(w.terms, " AND ") }
func (w *conditions) add(term string) { w.terms = append(w.terms, term) }

func (w *conditions) bind(value any) (placeholder string) {
	w.values = append(w.values, value)
	return fmt.Sprintf("$%d", len(w.values))
}

func (w *conditions) addSet(column string, set record.Set) {
	if set != 0 {
		w.add(fmt.Sprintf("(%d >> %s) & 1 = 1", set, column))
	}
}

// addAny asks that the test holds for one of the values. A long list is left to [filter.matches], since SQLite limits
// the depth of an expression.
func (w *conditions) addAny(test string, values []string) {
	const longest = 200
	if len(values) == 0 || len(values) > longest {
		return
	}
	var choices []string
	for _, value := range values {
		choices = append(choices, fmt.Sprintf(test, w.bind(value)))
	}
	w.add("(" + strings.Join(choices, " OR ") + ")")
}
