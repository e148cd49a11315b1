package search

import (
	"slices"

	"belay/internal/fstree"
)

// A Reason identifies why a search skipped a path.
type Reason uint8

// Skip reasons. Unreadable and TooLarge mean that the result may be incomplete.
const (
	searchable    Reason = iota
	Ignored              // an ignored directory counts once
	Denied               // Selection.Allows returned false
	Binary               // grep only
	Symlink              // grep only
	Special              // a FIFO, socket or device
	OtherLanguage        // definitions only
	Unreadable           // the OS failed to open the file or directory
	TooLarge             // more than MaxBufferSize bytes would have to be buffered
	reasonCount
)

func (r Reason) String() string {
	return [...]string{"", "ignored", "denied", "binary", "symlink", "special", "other-language", "unreadable", "too-large"}[r]
}

// Coverage reports what a search scanned and what it skipped.
type Coverage struct {
	// ScannedCount counts the files that the result covers, including those the index excluded.
	ScannedCount int
	// FilteredCount counts the files that the globs excluded.
	FilteredCount int
	Skipped       [reasonCount]int
	// Examples has the first maxExamples real paths for each reason except Denied.
	Examples [reasonCount][]string
}

const maxExamples = 3

// recordSkip counts path under reason. Calls must be in path order, so that Examples is sorted.
func (c *Coverage) recordSkip(reason Reason, t *fstree.Tree, path string) {
	c.Skipped[reason]++
	if len(c.Examples[reason]) < maxExamples {
		c.Examples[reason] = append(c.Examples[reason], t.Abs(path))
	}
}

// merge adds the skips of another traversal of the same paths.
func (c *Coverage) merge(other *Coverage) {
	for reason, count := range other.Skipped {
		if count > 0 {
			c.Skipped[reason] += count
			examples := slices.Sorted(slices.Values(append(c.Examples[reason], other.Examples[reason]...)))
			c.Examples[reason] = examples[:min(len(examples), maxExamples)]
		}
	}
}
