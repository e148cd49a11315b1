package text

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff/lcs"

	"belay/internal/match"
)

// diffContextLines is the number of unchanged lines shown around a change.
const diffContextLines = 3

// A Diff is the difference between two versions of a file.
type Diff struct {
	Hunks                    string // in unified format, as valid UTF-8; empty for a binary file
	AddedLines, RemovedLines int    // line counts
	Binary                   bool   // the versions differ and at least one is binary
	Transcoded               bool   // Hunks is decoded or escaped, so it differs from the file's bytes
}

// Compare returns the line diff of two versions of a file. UTF-16 is decoded first. Line endings
// are significant.
func Compare(before, after []byte) Diff { return CompareAs("", before, after) }

// CompareAs is [Compare] with an explicit encoding label, which may be empty.
func CompareAs(encoding string, before, after []byte) Diff {
	versions, decoded := [2][]byte{before, after}, false
	for i, data := range versions {
		e, err := resolveEncoding(data, encoding)
		if err != nil {
			return Diff{Binary: !bytes.Equal(before, after)}
		}
		if !e.IsUTF8() { // a UTF-8 BOM is preserved, as in Git's diffs
			versions[i], decoded = e.Decode(data), true
		}
	}
	diff := compareText(versions[0], versions[1])
	diff.Transcoded = diff.Transcoded || decoded && !bytes.Equal(before, after)
	return diff
}

// Unified returns the diff with a header for oldName and newName, such as "a/main.go" or
// "/dev/null". It returns "" if the versions are equal.
func (d Diff) Unified(oldName, newName string) string {
	switch {
	case d.Binary:
		return "Binary files " + QuoteName(oldName) + " and " + QuoteName(newName) + " differ\n"
	case d.Hunks == "":
		return ""
	}
	return "--- " + QuoteName(oldName) + "\n+++ " + QuoteName(newName) + "\n" + d.Hunks
}

// QuoteName applies Git's C-style quoting to a name that is unsafe in a diff header.
func QuoteName(name string) string {
	if Escape(name) == name && !strings.ContainsAny(name, "\"\\\t\n") {
		return name
	}
	quoted := []byte{'"'}
	for _, c := range []byte(name) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted = fmt.Appendf(quoted, `\%03o`, c)
		} else {
			quoted = append(quoted, c)
		}
	}
	return string(quoted) + `"`
}

func compareText(before, after []byte) Diff {
	head, tail := measureCommonAffixes(before, after)
	skipped := bytes.Count(before[:head], newline)
	a := lineReader{before[head : len(before)-tail], skipped}
	b := lineReader{after[head : len(after)-tail], skipped}

	var diff Diff
	var out strings.Builder
	for changes := diffByWindow(a, b); len(changes) > 0; {
		n := 1
		for n < len(changes) && changes[n].Start-changes[n-1].End <= 2*diffContextLines {
			n++
		}
		for _, c := range changes[:n] {
			diff.RemovedLines += c.End - c.Start
			diff.AddedLines += c.ReplEnd - c.ReplStart
		}
		writeHunk(&out, &a, &b, changes[:n], skipped)
		changes = changes[n:]
	}
	diff.Hunks, diff.Transcoded = EscapeInvalid(out.String()), !utf8.ValidString(out.String())
	return diff
}

// measureCommonAffixes returns the byte lengths of the complete lines common to the start and end of a
// and b, minus diffContextLines lines. A small edit to a large file then costs only a byte comparison.
func measureCommonAffixes(a, b []byte) (head, tail int) {
	const blockSize = 256
	n := min(len(a), len(b))
	for head+blockSize <= n && bytes.Equal(a[head:head+blockSize], b[head:head+blockSize]) {
		head += blockSize
	}
	for head < n && a[head] == b[head] {
		head++
	}
	head = match.FindLineStart(a, head)
	for head+tail+blockSize <= n && bytes.Equal(a[len(a)-tail-blockSize:len(a)-tail], b[len(b)-tail-blockSize:len(b)-tail]) {
		tail += blockSize
	}
	for head+tail < n && a[len(a)-tail-1] == b[len(b)-tail-1] {
		tail++
	}
	end := match.FindLineEnd(a, len(a)-tail)
	for range diffContextLines {
		head, end = match.FindLineStart(a, max(head-1, 0)), match.FindLineEnd(a, end)
	}
	return head, len(a) - end
}

// A lineReader reads the lines of a text sequentially.
type lineReader struct {
	remaining []byte
	lineIndex int // the 0-based index of the first line of rest
}

// advanceTo consumes and returns the text before line, or all the rest if there are fewer lines.
func (r *lineReader) advanceTo(line int) (consumed []byte) {
	end := 0
	for ; r.lineIndex < line && end < len(r.remaining); r.lineIndex++ {
		end = match.FindLineEnd(r.remaining, end)
	}
	consumed, r.remaining = r.remaining[:end], r.remaining[end:]
	return consumed
}

// peek returns up to n lines without consuming them, and whether they end the text.
func (r lineReader) peek(n int) (lines []string, last bool) {
	first := r.lineIndex
	window := string(r.advanceTo(first + n))
	return slices.AppendSeq(make([]string, 0, r.lineIndex-first), strings.Lines(window)), len(r.remaining) == 0
}

// writeHunk writes changes as one hunk and advances a and b, which both start at firstLine.
func writeHunk(out *strings.Builder, a, b *lineReader, changes []lcs.Diff, firstLine int) {
	first, last := changes[0], changes[len(changes)-1]
	leadingContext := min(diffContextLines, first.Start-firstLine)
	a.advanceTo(first.Start - leadingContext)
	end := *a
	end.advanceTo(last.End + diffContextLines)
	trailingContext := end.lineIndex - last.End
	out.WriteString("@@ -" + formatHunkRange(first.Start-leadingContext, last.End+trailingContext) + " +" + formatHunkRange(first.ReplStart-leadingContext, last.ReplEnd+trailingContext) + " @@\n")
	write := func(prefix byte, lines []byte) {
		for line := range bytes.Lines(lines) {
			out.WriteByte(prefix)
			out.Write(line)
			if !bytes.HasSuffix(line, newline) {
				out.WriteString("\n\\ No newline at end of file\n")
			}
		}
	}
	for _, c := range changes {
		write(' ', a.advanceTo(c.Start))
		write('-', a.advanceTo(c.End))
		b.advanceTo(c.ReplStart)
		write('+', b.advanceTo(c.ReplEnd))
	}
	write(' ', a.advanceTo(end.lineIndex))
}

// formatHunkRange formats the 0-based range [start, end) for a hunk header. An empty range is
// identified by the preceding line.
func formatHunkRange(start, end int) string {
	switch end - start {
	case 0:
		return strconv.Itoa(start) + ",0"
	case 1:
		return strconv.Itoa(end)
	}
	return strconv.Itoa(start+1) + "," + strconv.Itoa(end-start)
}

// diffWindowLines is the number of lines per version that are compared at once, which bounds memory. A
// longer insertion or deletion among other changes yields a correct but non-minimal diff.
const diffWindowLines = 1 << 16

// diffByWindow is [diffLines] for texts of any length.
func diffByWindow(a, b lineReader) (changes []lcs.Diff) {
	for {
		linesA, lastA := a.peek(diffWindowLines)
		linesB, lastB := b.peek(diffWindowLines)
		next := linePair{len(linesA), len(linesB)}
		for _, c := range diffLines(linesA, linesB) {
			// A change in the second half may be an artifact of the window, so the next window
			// starts at it.
			if (!lastA || !lastB) && max(c.Start, c.ReplStart) >= diffWindowLines/2 {
				next = linePair{c.Start, c.ReplStart}
				break
			}
			changes = append(changes, shiftDiff(c, linePair{a.lineIndex, b.lineIndex}))
		}
		if lastA && lastB {
			return changes
		}
		a.advanceTo(a.lineIndex + next.a)
		b.advanceTo(b.lineIndex + next.b)
	}
}

func shiftDiff(c lcs.Diff, offset linePair) lcs.Diff {
	return lcs.Diff{Start: offset.a + c.Start, End: offset.a + c.End, ReplStart: offset.b + c.ReplStart, ReplEnd: offset.b + c.ReplEnd}
}

// diffLines returns the ranges of a that are replaced by ranges of b. Package lcs returns a coarse
// result beyond 100 differing lines, so longer inputs are first split at anchors.
func diffLines(a, b []string) []lcs.Diff {
	if len(a)+len(b) <= 100 {
		return lcs.DiffLines(a, b)
	} else if slices.Equal(a, b) {
		return nil
	}
	var changes []lcs.Diff
	var from linePair
	for _, to := range append(findAnchors(a, b), linePair{len(a), len(b)}) {
		if gapA, gapB := a[from.a:to.a], b[from.b:to.b]; !slices.Equal(gapA, gapB) {
			for _, c := range lcs.DiffLines(gapA, gapB) {
				changes = append(changes, shiftDiff(c, from))
			}
		}
		from = linePair{to.a + 1, to.b + 1}
	}
	return changes
}

type linePair struct{ a, b int }

// findAnchors pairs the lines that are unique in both a and b, and returns the longest increasing
// subsequence of those pairs, as patience diff does.
func findAnchors(a, b []string) []linePair {
	type occurrences struct{ inA, inB, lastB int32 }
	counts := make(map[string]occurrences, len(a))
	for _, line := range a {
		counts[line] = occurrences{inA: counts[line].inA + 1}
	}
	for j, line := range b {
		if t, ok := counts[line]; ok {
			counts[line] = occurrences{t.inA, t.inB + 1, int32(j)}
		}
	}

	var pairs []linePair
	var previous []int // for each pair, its predecessor in the subsequence
	ends := []int{-1}  // for each length, the pair with the smallest b that ends a subsequence
	for i, line := range a {
		t := counts[line]
		if t.inA != 1 || t.inB != 1 {
			continue
		}
		length, _ := slices.BinarySearchFunc(ends[1:], int(t.lastB), func(p, j int) int { return pairs[p].b - j })
		if length+1 == len(ends) {
			ends = append(ends, 0)
		}
		ends[length+1] = len(pairs)
		pairs = append(pairs, linePair{i, int(t.lastB)})
		previous = append(previous, ends[length])
	}

	chain := make([]linePair, len(ends)-1)
	for i, p := len(chain)-1, ends[len(ends)-1]; i >= 0; i, p = i-1, previous[p] {
		chain[i] = pairs[p]
	}
	return chain
}
