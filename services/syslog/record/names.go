package record

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Names selects hosts or programs. The zero Names selects every name.
type Names struct {
	// Wanted has the patterns of which one must match, if there are any. None of Unwanted may.
	Wanted, Unwanted []Pattern
}

// ParseNames reads patterns. One that starts with "!" excludes its matches.
func ParseNames(words []string) (names Names, err error) {
	names.Wanted, names.Unwanted, err = parseEach(words, parsePattern)
	return names, err
}

// parseEach parses words, and parts those that start with "!" from the others.
func parseEach[T any](words []string, parse func(string) (T, error)) (wanted, unwanted []T, err error) {
	for _, word := range words {
		word, negated := strings.CutPrefix(strings.TrimSpace(word), "!")
		value, err := parse(strings.TrimSpace(word))
		switch {
		case err != nil:
			return nil, nil, err
		case negated:
			unwanted = append(unwanted, value)
		default:
			wanted = append(wanted, value)
		}
	}
	return wanted, unwanted, nil
}

// IsZero reports that there are no patterns.
func (n *Names) IsZero() bool { return len(n.Wanted)+len(n.Unwanted) == 0 }

// Selects reports whether one of a thing's names is wanted, and none is unwanted.
func (n *Names) Selects(names ...[]byte) bool {
	return (len(n.Wanted) == 0 || anyMatches(n.Wanted, names)) && !anyMatches(n.Unwanted, names)
}

// Endings marks the bytes with which a selected name may end. The names of a fleet tend to differ there.
func (n *Names) Endings() (possible [256]bool) {
	for c := range possible {
		possible[c] = len(n.Wanted) == 0 || slices.ContainsFunc(n.Wanted, func(p Pattern) bool {
			return len(p) == 0 || p[len(p)-1].star || p[len(p)-1].allows(byte(c))
		})
	}
	return possible
}

func anyMatches(patterns []Pattern, names [][]byte) bool {
	for _, pattern := range patterns {
		for _, name := range names {
			if pattern.matches(name) {
				return true
			}
		}
	}
	return false
}

// A Pattern matches whole names in any letter case, as a shell's does: * is any characters, ? any one, and [0-9] one
// of a set. Unlike [path.Match], it gives a slash no meaning, since programs have names such as postfix/smtpd.
type Pattern []step

// A step is a star, or else the characters that may come next.
type step struct {
	star    bool
	literal byte // in lower case, if it is the only one
	allowed [4]uint64
}

func (s *step) allows(c byte) bool { return s.allowed[c/64]>>(c%64)&1 != 0 }

func (s *step) allow(c byte) {
	s.allowed[c/64] |= 1 << (c % 64)
	if isLetter(c) {
		c ^= 0x20
		s.allowed[c/64] |= 1 << (c % 64)
	}
}

func (s *step) invert() {
	for i := range s.allowed {
		s.allowed[i] = ^s.allowed[i]
	}
}

// Outline writes the pattern in lower case, with the given texts for a star and for any one character. A set also
// becomes the latter. Each other character goes through quote.
func (p Pattern) Outline(star, one string, quote func(byte) string) string {
	var outline strings.Builder
	for _, s := range p {
		switch {
		case s.star:
			outline.WriteString(star)
		case s.literal == 0:
			outline.WriteString(one)
		default:
			outline.WriteString(quote(s.literal))
		}
	}
	return outline.String()
}

// Exact is the only name that the pattern matches, in lower case, if there is just one.
func (p Pattern) Exact() (name string, ok bool) {
	name = p.Outline(" ", " ", func(c byte) string { return string(c) })
	return name, !strings.Contains(name, " ")
}

func (p Pattern) matches(name []byte) bool {
	// After a mismatch the last star takes one more character. Earlier stars need never be tried again.
	next, afterStar, starEnd := 0, -1, 0
	for at := 0; at < len(name); {
		switch {
		case next < len(p) && p[next].star:
			next++
			afterStar, starEnd = next, at
		case next < len(p) && p[next].allows(name[at]):
			next, at = next+1, at+1
		case afterStar >= 0:
			starEnd++
			next, at = afterStar, starEnd
		default:
			return false
		}
	}
	for next < len(p) && p[next].star {
		next++
	}
	return next == len(p)
}

var errRegexp = errors.New(`it looks like a regular expression, and a name takes only *, ? and sets such as [0-9]`)

func parsePattern(text string) (Pattern, error) {
	pattern, err := parseSteps(text)
	if err != nil {
		return nil, fmt.Errorf("%q can match no name: %w", text, err)
	}
	return pattern, nil
}

func parseSteps(text string) (pattern Pattern, err error) {
	if at := printableLength([]byte(text)); at < len(text) {
		odd, _ := utf8.DecodeRuneInString(text[at:])
		return nil, fmt.Errorf("names are printable ASCII without spaces, and it has %#U", odd)
	}
	for rest := text; rest != ""; {
		var next step
		c, first := rest[0], len(rest) == len(text)
		switch rest = rest[1:]; {
		case c == '*':
			next.star = true
		case c == '?':
			next.invert()
		case c == '[':
			if next, rest, err = cutSet(rest); err != nil {
				return nil, err
			}
		case c == '|' || c == '{' || c == '^' && first || c == '$' && rest == "":
			return nil, errRegexp
		default:
			if c == '\\' && rest != "" {
				if isLetter(rest[0]) {
					return nil, errRegexp
				}
				c, rest = rest[0], rest[1:]
			}
			next.allow(c)
			if next.literal = c; isLetter(c) {
				next.literal |= 0x20
			}
		}
		pattern = append(pattern, next)
	}
	return pattern, nil
}

// cutSet reads what follows the opening bracket of "[a-f]", "[!0]" or "[^0]".
func cutSet(text string) (set step, rest string, err error) {
	members, rest, closed := strings.Cut(text, "]")
	inverted := strings.HasPrefix(members, "!") || strings.HasPrefix(members, "^")
	if inverted {
		members = members[1:]
	}
	if !closed || members == "" {
		return set, "", errors.New(`its set is empty or not closed; write \[ for a bracket`)
	}
	if strings.HasPrefix(rest, "+") || strings.ContainsAny(members, `[\`) {
		return set, "", errRegexp
	}
	if low, high, _ := strings.Cut(members, "-"); isNumber([]byte(low)) && isNumber([]byte(high)) && len(members) > 3 {
		return set, "", errors.New("a set matches one character, not a range of numbers")
	}
	for members != "" {
		low, high, length := members[0], members[0], 1
		if len(members) >= 3 && members[1] == '-' {
			high, length = members[2], 3
		}
		if high < low {
			return set, "", errors.New("a range runs upwards, as in [0-9]")
		}
		for c := low; c <= high; c++ {
			set.allow(c)
		}
		members = members[length:]
	}
	if inverted {
		set.invert()
	}
	return set, rest, nil
}
