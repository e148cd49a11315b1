package render

import (
	"strings"
	"testing"

	"belay/api"
)

// parseChanges parses paths that start with + if created or - if deleted, and end in ! if ignored.
func parseChanges(list string) (changes []*api.Change) {
	for word := range strings.FieldsSeq(list) {
		path, ignored := strings.CutSuffix(word[1:], "!")
		changes = append(changes, &api.Change{Path: path, Change: map[byte]string{'+': "created", '-': "deleted"}[word[0]], Ignored: &ignored})
	}
	return changes
}

func TestSummaryListsFewPathsAndCountsMany(t *testing.T) {
	for name, test := range map[string]struct {
		tool, changes     string
		omitted, maxLines int
		expected          string
	}{
		"nothing":             {maxLines: 2},
		"few":                 {changes: "+a/b/c -a/b/d", maxLines: 2, expected: "created a/b/c; deleted a/b/d"},
		"deepest directories": {changes: "+a/b/c +a/b/d -a/e/f/g +a/e/f/h", maxLines: 2, expected: "created 2 paths in a/b/; changed 2 paths in a/e/f/"},
		"absolute":            {changes: "+/r/a/b +/r/a/c", maxLines: 1, expected: "created 2 paths in /r/a/"},
		"no directory":        {changes: "+a +b +c", maxLines: 2, expected: "created a; created b; 3 paths in all"},
		"truncated list":      {changes: "-a -b/c -b/d", omitted: 9, maxLines: 2, expected: "deleted a; deleted 2+ paths in b/; 12 paths in all"},
		"undo":                {tool: "undo", changes: "+a -b", maxLines: 2, expected: "restored a; deleted b"},
		"git dir":             {changes: "+.git/a +.git/b/c", maxLines: unlimitedPaths, expected: "changed 2 paths in .git"},
		"many ignored":        {changes: strings.Repeat("-c/d! -c/e! ", 20), maxLines: unlimitedPaths, expected: "deleted 40 ignored paths in c/"},
		"ignored":             {changes: "+a -.env! -c/d! -c/e!", maxLines: 5, expected: "created a; deleted .env; deleted 2 ignored paths in c/"},
	} {
		changes := parseChanges(test.changes)
		if actual := strings.Join(new(Page).summarizeChanges(test.tool, changes, len(changes)+test.omitted, test.maxLines), "; "); actual != test.expected {
			t.Errorf("%s: summarizeChanges = %q, expected %q", name, actual, test.expected)
		}
	}
}
