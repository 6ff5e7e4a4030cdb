//go:build linux

package install

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
)

func TestTheDocsHaveNoDeadLinks(t *testing.T) { wantNoDeadLinks(t, "../..") }

// wantNoDeadLinks follows each link between the files of a folder, to its heading if it names one.
func wantNoDeadLinks(t *testing.T, root string) {
	t.Helper()
	links := 0
	check(t, filepath.WalkDir(root, func(page string, entry fs.DirEntry, err error) error {
		if err == nil && page != root && entry.IsDir() && (entry.Name() == "vendor" || entry.Name()[0] == '.') {
			return fs.SkipDir
		}
		if err != nil || filepath.Ext(page) != ".md" {
			return err
		}
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(prose(t, page), ""), -1) {
			if links++; !strings.Contains(match[1], "://") && !leadsSomewhere(t, page, match[1]) {
				t.Errorf("%s has a dead link to %s", page, match[1])
			}
		}
		return nil
	}))
	if links == 0 {
		t.Errorf("%s has no links", root)
	}
}

func leadsSomewhere(t *testing.T, page, target string) bool {
	path, anchor, _ := strings.Cut(target, "#")
	if path != "" {
		page = filepath.Join(filepath.Dir(page), path)
	}
	if _, err := os.Stat(page); err != nil || anchor == "" {
		return err == nil
	}
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		if strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

func prose(t *testing.T, page string) string {
	text, err := os.ReadFile(page)
	check(t, err)
	return codeBlock.ReplaceAllString(string(text), "")
}
