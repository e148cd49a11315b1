package text

import (
	"fmt"
	"strings"
)

// maxDiffLineBytes is the length in bytes above which Abridged shortens a line.
const maxDiffLineBytes = 2000

// Abridged returns d for display; the result may not apply. A line longer than maxDiffLineBytes, as
// in minified code, is reduced to the part around its first difference.
func (d Diff) Abridged() Diff {
	if len(d.Hunks) <= maxDiffLineBytes {
		return d
	}
	var out strings.Builder
	var removed, added []string // the current run of changed lines
	flush := func() {
		for _, side := range [][2][]string{{removed, added}, {added, removed}} {
			for i, line := range side[0] {
				counterpart := ""
				if i < len(side[1]) {
					counterpart = side[1][i]
				}
				out.WriteString(truncateDiffLine(line, counterpart))
			}
		}
		removed, added = removed[:0], added[:0]
	}
	for line := range strings.Lines(d.Hunks) {
		switch {
		case line[0] == '+', line[0] == '\\' && len(added) > 0:
			added = append(added, line)
		case line[0] == '-', line[0] == '\\':
			removed = append(removed, line)
		default:
			flush()
			out.WriteString(truncateDiffLine(line, ""))
		}
	}
	flush()
	d.Hunks = out.String()
	return d
}

// truncateDiffLine reduces a long hunk line to the part around its first difference from other.
func truncateDiffLine(line, other string) string {
	content, ending := CutEnding(line)
	if len(content) <= maxDiffLineBytes {
		return line
	}
	commonSize := 1 // skip the +/- prefix
	for commonSize < min(len(content), len(other)) && content[commonSize] == other[commonSize] {
		commonSize++
	}
	before := Truncate(content[1:], max(commonSize-excerptWidth/2, 0))
	part := Truncate(content[1+len(before):], 2*excerptWidth)
	omitted := func(n int) string {
		if n == 0 {
			return ""
		}
		return fmt.Sprintf("[…%d bytes…]", n)
	}
	return content[:1] + omitted(len(before)) + part + omitted(len(content)-1-len(before)-len(part)) + ending
}
