// Package manual_test checks that whatever points into the manual arrives.
package manual_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	repository = os.DirFS("../..")

	link        = regexp.MustCompile(`\]\(([^):]+)\)`)
	mention     = regexp.MustCompile(`\b(docs/[a-z-]+\.md(?:#[a-z-]+)?)`)
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func TestEveryLinkAndMentionLeadsSomewhere(t *testing.T) {
	found := 0
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && slices.Contains([]string{".git", "bin", "dist", "testdata"}, entry.Name()) {
			return fs.SkipDir
		}
		pattern, base := mention, "."
		switch path.Ext(name) {
		case ".md":
			pattern, base = link, path.Dir(name)
		case ".go", ".yaml", ".tpl", ".txt", ".json", ".mk", ".sh":
		default:
			return nil
		}
		text, err := fs.ReadFile(repository, name)
		for _, match := range pattern.FindAllStringSubmatch(string(text), -1) {
			found++
			file, anchor, _ := strings.Cut(match[1], "#")
			target := name
			if file != "" {
				target = path.Join(base, file)
			}
			if !exists(target, anchor) {
				t.Errorf("%s points to %s, which does not exist", name, match[1])
			}
		}
		return err
	})
	if err != nil || found == 0 {
		t.Fatalf("found %d links: %v", found, err)
	}
}

// exists makes a heading's anchor as GitHub does.
func exists(name, anchor string) bool {
	text, err := fs.ReadFile(repository, name)
	headings := heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(string(text), ""), -1)
	return err == nil && (anchor == "" || slices.ContainsFunc(headings, func(match []string) bool {
		return anchor == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
	}))
}
