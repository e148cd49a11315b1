package repo_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func TestDocLinksResolve(t *testing.T) {
	t.Parallel()
	top, _ := filepath.Glob(belaytest.RepoPath(t, "*.md"))
	pages, _ := filepath.Glob(belaytest.RepoPath(t, "docs/*.md"))
	readme := belaytest.ReadDoc(t, "../README.md")
	if len(pages) == 0 {
		t.Fatal("docs/ contains no Markdown files")
	}
	for _, page := range append(top, pages...) {
		content, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`).FindAllStringSubmatch(string(content), -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s has a broken link: %v", page, err)
			} else if anchor != "" && !slices.Contains(listAnchors(t, target), anchor) {
				t.Errorf("%s links to #%s, which is not a heading of %s", page, anchor, target)
			}
		}
	}
	for _, page := range pages {
		if !strings.Contains(readme, "docs/"+filepath.Base(page)) {
			t.Errorf("the README does not link to %s", page)
		}
	}
}

// listAnchors returns the anchors that GitHub generates for the headings of a Markdown file.
func listAnchors(t *testing.T, path string) (anchors []string) {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(string(content), -1) {
		anchors = append(anchors, strings.ReplaceAll(strings.ToLower(punctuation.ReplaceAllString(heading[1], "")), " ", "-"))
	}
	return anchors
}
