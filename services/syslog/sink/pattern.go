package sink

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/hsha-go/hsha/services/syslog/record"
)

// The placeholders of a Pattern.
const (
	hostField     = "{host}"
	appField      = "{app}"
	facilityField = "{facility}"
	dateField     = "{date}"
)

// longestName keeps a host and an app together within the 255 bytes of a file's name.
const longestName = 100

// A Pattern is a path with placeholders, such as logs/{host}/{date}.log. It holds those and the text between them.
type Pattern []string

var patternPieces = regexp.MustCompile(`\{[^{}/]*\}|[{}]|[^{}]+`)

// IsPattern reports whether a path is meant as a [Pattern].
func IsPattern(path string) bool { return strings.ContainsAny(path, "{}") }

// ParsePattern refuses a brace that is not part of a known placeholder.
func ParsePattern(path string) (Pattern, error) {
	if runtime.GOOS == "windows" {
		return nil, errors.New("placeholders are not available on Windows, where a sender could name a device")
	}
	known := []string{hostField, appField, facilityField, dateField}
	pattern := Pattern(patternPieces.FindAllString(filepath.Clean(path), -1))
	for _, piece := range pattern {
		if IsPattern(piece) && !slices.Contains(known, piece) {
			return nil, fmt.Errorf("unknown placeholder %q: want one of %s", piece, strings.Join(known, ", "))
		}
	}
	return pattern, nil
}

// folder is the deepest one that has no placeholder.
func (p Pattern) folder() string {
	if IsPattern(p[0]) {
		return "."
	}
	return filepath.Dir(p[0])
}

// names are the values of a pattern's placeholders.
type names struct {
	host, app []byte
	facility  record.Facility
	date      string
}

func dateOf(t time.Time) string { return t.Local().Format(time.DateOnly) }

func (p Pattern) appendPath(dst []byte, n names) []byte {
	for _, piece := range p {
		switch piece {
		case hostField:
			dst = appendName(dst, n.host)
		case appField:
			dst = appendName(dst, n.app)
		case facilityField:
			dst = append(dst, n.facility.String()...)
		case dateField:
			dst = append(dst, n.date...)
		default:
			dst = append(dst, piece...)
		}
	}
	return dst
}

// appendName makes of a sender's text a name that is no path, no hidden file and no option of a command.
func appendName(dst, name []byte) []byte {
	if len(name) == 0 {
		return append(dst, "unknown"...)
	}
	for i, c := range name[:min(len(name), longestName)] {
		if plain := c|0x20-'a' < 26 || c-'0' < 10 || c == ':' || i > 0 && (c == '.' || c == '-'); !plain {
			c = '_'
		}
		dst = append(dst, c)
	}
	return dst
}

var globQuoter = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// anyDate is for glob.
const anyDate = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"

// glob matches the pattern's paths on a date.
func (p Pattern) glob(date string) string {
	var glob strings.Builder
	for _, piece := range p {
		switch piece {
		case hostField, appField, facilityField:
			glob.WriteString("[^.]*")
		case dateField:
			glob.WriteString(date)
		default:
			glob.WriteString(globQuoter.Replace(piece))
		}
	}
	return glob.String()
}

// existing lists the pattern's paths on a date, as far as their folders can be read.
func (p Pattern) existing(date string) []string {
	paths, _ := filepath.Glob(p.glob(date)) // its only error is a malformed glob
	return paths
}

// Covers reports whether some record could be sent to the path.
func (p Pattern) Covers(path string) bool {
	glob := p.glob(anyDate)
	path, _ = filepath.Abs(path) // without a working folder, nothing relative can be opened either
	if !filepath.IsAbs(glob) {
		here, _ := filepath.Abs(".")
		glob = filepath.Join(globQuoter.Replace(here), glob)
	}
	covered, _ := filepath.Match(glob, path)
	return covered
}
