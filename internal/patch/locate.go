package patch

import (
	"fmt"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/text"
)

// A hunkMatch is the location at which a hunk matched.
type hunkMatch struct {
	*hunk
	preimage    []string // the preimage lines
	index       int
	tolerance   tolerance
	anchorIndex int // the index of the first anchor, or index if there is none
}

// locateHunks finds the unique location of each hunk of f.
func (t *target) locateHunks(f *filePatch) ([]hunkMatch, error) {
	placements := make([]hunkMatch, len(f.hunks))
	previous := hunkMatch{hunk: new(hunk)}
	for i := range f.hunks {
		loc, err := t.locateHunk(f, &f.hunks[i], previous)
		if t.isLimitExceeded() {
			return nil, api.Errorf(api.QuotaExceeded, "locating the hunks exceeds the limit of %d line comparisons", maxComparisons).
				Next("Correct the line numbers in the hunk headers, or split the patch.")
		}
		if err != nil {
			return nil, wrapHunkError(i, f, err)
		}
		previous, placements[i] = loc, loc
		t.recordMatch(loc.index, loc.index+len(loc.preimage), len(loc.listSideLines(added))-len(loc.preimage))
	}

	// A hunk without line numbers took the first match after the previous hunk. That is unambiguous
	// only if it has no other match before the next hunk.
	for i, loc := range placements {
		until := t.lineCount()
		if i+1 < len(placements) && placements[i+1].anchorIndex >= loc.index+len(loc.preimage) {
			until = placements[i+1].index
		}
		if alternative := t.findAlternative(loc, until); alternative >= 0 {
			return nil, wrapHunkError(i, f, newAmbiguousError([]int{loc.index + 1, alternative + 1}))
		}
	}
	return placements, nil
}

func wrapHunkError(i int, f *filePatch, err error) error {
	return text.PrefixError(fmt.Sprintf("hunk %d of %d", i+1, len(f.hunks)), err)
}

// locateHunk finds the location of h, using the strictest tolerance that matches.
func (t *target) locateHunk(f *filePatch, h *hunk, previous hunkMatch) (hunkMatch, error) {
	loc := hunkMatch{hunk: h, preimage: h.listSideLines(removed)}
	if h.countsValid && h.hasPrefix(unchanged) {
		for loc.tolerance = exactMatch; loc.tolerance <= ignoreEnding; loc.tolerance++ {
			if loc.index = t.findLikeGit(h, loc.preimage, loc.tolerance); loc.index >= 0 {
				loc.anchorIndex = loc.index
				return loc, nil
			}
		}
	}

	// A hunk without a CR does not specify line endings, so it matches both LF and CRLF.
	strictest := ignoreEnding
	if f.isGitGenerated() || !h.crlf && slices.ContainsFunc(loc.preimage, func(line string) bool { return strings.HasSuffix(line, "\r\n") }) {
		strictest = exactMatch
	}
	for loc.tolerance = strictest; loc.tolerance <= ignoreTrailingSpace; loc.tolerance++ {
		if h.hasLineNumbers {
			if found, err := t.locateByNumber(&loc); found || err != nil {
				return loc, err
			}
		} else if found, err := t.locateAfter(&loc, previous); found || err != nil {
			return loc, err
		}
	}

	// A trailing blank line may be a separator rather than context.
	if shorter := h.withoutTrailingBlanks(); len(shorter.lines) < len(h.lines) && len(shorter.listSideLines(removed)) > 0 {
		return t.locateHunk(f, shorter, previous)
	}
	return loc, t.newNoMatchError(loc)
}

func (h *hunk) withoutTrailingBlanks() *hunk {
	shorter := *h
	for n := len(h.lines); n > 0 && h.lines[n-1].prefix == unchanged && strings.TrimSpace(h.lines[n-1].text) == ""; n-- {
		shorter.lines, shorter.countsValid = h.lines[:n-1], false
	}
	return &shorter
}

// locateByNumber locates a hunk at the line in its header, or else at its only match.
func (t *target) locateByNumber(loc *hunkMatch) (found bool, err error) {
	if len(loc.preimage) == 0 {
		if t.lineCount() > 0 && (loc.oldCount != 0 || loc.oldStart > t.lineCount()) {
			return false, api.Errorf(api.EditConflict, "it has no context, and the range in its header is not empty or is outside the file's %d lines", t.lineCount()).
				Next("Add a line of context to the hunk.")
		}
		loc.index = min(loc.oldStart, t.lineCount())
	} else if loc.index = loc.oldStart - 1; loc.tolerance == ignoreTrailingSpace || !t.matchesAt(loc.index, loc.preimage, loc.tolerance) {
		var lines []int
		for from := 0; len(lines) <= 20; from = loc.index + 1 {
			if loc.index = t.findLines(loc.preimage, from, t.lineCount(), loc.tolerance); loc.index < 0 {
				break
			}
			lines = append(lines, loc.index+1)
		}
		if len(lines) == 0 {
			return false, nil
		}
		if len(lines) > 1 {
			return false, newAmbiguousError(lines)
		}
		loc.index = lines[0] - 1
	}
	loc.anchorIndex = loc.index
	return true, t.checkNotApplied(loc)
}

// checkNotApplied rejects an insertion that has already been applied at the start or end of a file,
// where its preimage still matches.
func (t *target) checkNotApplied(loc *hunkMatch) error {
	leading := slices.IndexFunc(loc.lines, func(l line) bool { return l.prefix != added })
	if loc.hasPrefix(unchanged) && loc.hasPrefix(added) && !loc.hasPrefix(removed) && t.matchesAt(loc.index-leading, loc.listSideLines(added), ignoreEnding) {
		return api.Errorf(api.EditConflict, "it seems to be applied already, at line %d", loc.index-leading+1).
			Next("Read the file. To repeat those lines, give the hunk context on both sides.")
	}
	return nil
}

// locateAfter locates a hunk without line numbers. Its anchor may be below the previous hunk, or
// above it, in which case the hunk either continues that section or is out of order.
func (t *target) locateAfter(loc *hunkMatch, previous hunkMatch) (found bool, err error) {
	cursor := previous.index + len(previous.preimage)
	continued := t.findContinuation(*loc, cursor)
	switch {
	case t.locateInOrder(loc, cursor):
		if continued >= 0 && continued < loc.index {
			return false, newAmbiguousError([]int{continued + 1, loc.index + 1})
		}
		return true, nil
	case cursor == 0 || !t.locateInOrder(loc, 0):
		return false, nil
	case continued < 0 || continued == loc.index:
		return true, nil
	case !t.isUnmatched(loc.index, len(loc.preimage)):
		loc.index, loc.anchorIndex = continued, continued
	case slices.Equal(loc.anchors, previous.anchors):
		return false, newAmbiguousError([]int{loc.index + 1, continued + 1})
	}
	return true, nil
}

// findContinuation returns the first match of loc at or after line cursor if its first anchor is
// above cursor, and otherwise -1.
func (t *target) findContinuation(loc hunkMatch, cursor int) int {
	if len(loc.anchors) == 0 || len(loc.preimage) == 0 {
		return -1
	}
	for count := len(loc.anchors); count > 0; count-- {
		if _, _, ok := t.findAnchors(loc.anchors[:count], 0, cursor); !ok {
			continue
		}
		loc.hunk = &hunk{anchors: loc.anchors[count:], atEnd: loc.atEnd}
		if t.locateInOrder(&loc, cursor) {
			return loc.index
		}
		break
	}
	return -1
}

// locateInOrder locates a hunk at its first match at or after line from, below its anchors.
func (t *target) locateInOrder(loc *hunkMatch, from int) bool {
	first, below, ok := t.findAnchors(loc.anchors, from, t.lineCount())
	if !ok {
		return false
	}
	last := t.lineCount() - len(loc.preimage)
	switch {
	case len(loc.preimage) == 0 && len(loc.anchors) > 0 && !loc.atEnd:
		loc.index = below
	case len(loc.preimage) == 0, loc.atEnd && t.matchesAt(last, loc.preimage, loc.tolerance):
		loc.index = last
	default: // the first context line may repeat the last anchor
		loc.index = t.findLines(loc.preimage, below-min(len(loc.anchors), 1), t.lineCount(), loc.tolerance)
	}
	loc.anchorIndex = loc.index
	if len(loc.anchors) > 0 {
		loc.anchorIndex = first
	}
	return loc.index >= 0
}

// findAnchors finds anchors in order, and returns the indexes of the first and of the line after
// the last. An anchor matches a substring only if it equals no line of the file.
func (t *target) findAnchors(anchors []string, from, until int) (first, below int, ok bool) {
	for i, anchor := range anchors {
		index := t.findAnchor(anchor, from, until, true)
		if index < 0 && t.findAnchor(anchor, 0, t.lineCount(), true) < 0 {
			index = t.findAnchor(anchor, from, until, false)
		}
		if index < 0 {
			return 0, 0, false
		}
		from = index + 1
		if i == 0 {
			first = index
		}
	}
	return first, from, true
}

// findAlternative returns another match before line until for a hunk without line numbers, or -1.
func (t *target) findAlternative(loc hunkMatch, until int) int {
	atEnd := loc.index+len(loc.preimage) == t.lineCount() && (loc.atEnd || len(loc.preimage)+len(loc.anchors) == 0)
	switch {
	case loc.hasLineNumbers || atEnd:
		return -1
	case len(loc.anchors) == 0 || loc.tolerance == ignoreTrailingSpace && len(loc.preimage) > 0:
		return t.findLines(loc.preimage, loc.index+1, until, loc.tolerance)
	}
	_, below, ok := t.findAnchors(loc.anchors, max(loc.index, loc.anchorIndex+1), until)
	if !ok {
		return -1
	}
	return t.findLines(loc.preimage, max(below-min(len(loc.preimage), 1), loc.index+1), until, loc.tolerance)
}

func newAmbiguousError(lines []int) error {
	return api.Errorf(api.EditConflict, "it matches at more than one location: at %s", text.FormatLineList(lines)).
		Next("Give the hunk more context, or put an @@ line before it with the class or function that it is in.")
}

func (t *target) newNoMatchError(loc hunkMatch) error {
	const hint = "Read the file, then send the patch again with its exact lines. Nothing was changed."
	below := 0
	for i, anchor := range loc.anchors {
		var ok bool
		if _, below, ok = t.findAnchors([]string{anchor}, below, t.lineCount()); ok {
			continue
		}
		if i > 0 {
			return api.Errorf(api.EditConflict, "no line below %q is its anchor %q", loc.anchors[i-1], anchor).Next(hint)
		}
		return api.Errorf(api.EditConflict, "its anchor %q was not found. %s", anchor, text.ExplainMismatch(t.Text, anchor)).Next(hint)
	}
	if index := t.findLines(loc.preimage, 0, t.lineCount(), ignoreEnding); index >= 0 {
		return api.Errorf(api.EditConflict, "its lines are at line %d, which is not below its anchor on line %d", index+1, below).Next(hint)
	}
	if result := loc.listSideLines(added); loc.hasPrefix(added) {
		if index := t.findLines(result, 0, t.lineCount(), ignoreEnding); index >= 0 {
			return api.Errorf(api.EditConflict, "its old lines were not found, and its new ones are at line %d: it seems to be applied already", index+1).Next(hint)
		}
	}
	return api.Errorf(api.EditConflict, "its lines were not found. %s", text.ExplainMismatch(t.Text, strings.Join(loc.preimage, ""))).Next(hint)
}
