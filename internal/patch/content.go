package patch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"belay/api"
	"belay/internal/text"
)

// apply returns the result of applying f to old, with a warning for each inexact match. It adds the
// number of line comparisons to *comparisons.
func (f *filePatch) apply(old []byte, comparisons *int) (data []byte, warnings []string, err error) {
	switch {
	case f.binary != nil:
		data, err = f.applyBinary(old)
		return data, nil, err
	case len(f.hunks) == 0 && f.operation == remove && f.isGitGenerated() && len(old) > 0 && !hasBlobID(old, f.oldHash):
		return nil, nil, newVersionMismatchError()
	case len(f.hunks) == 0:
		return old, nil, nil
	case f.operation == create:
		for i := range f.hunks {
			data = append(data, strings.Join(f.hunks[i].listSideLines(added), "")...)
		}
		return data, countWarnings(f.hunks), nil
	}

	t := newTarget(f.openDocument(old), comparisons)
	placements, err := t.locateHunks(f)
	if err != nil {
		return nil, nil, err
	}
	splices, err := t.buildSplices(f, placements)
	if err != nil {
		return nil, nil, err
	}
	if data, err = t.Apply(splices); err != nil {
		return nil, nil, err
	}
	if f.operation == remove && len(data) > len(t.Encoding.BOM) {
		return nil, nil, api.Errorf(api.EditConflict, "the patch deletes the file, but lists only some of its lines")
	}
	return data, append(countWarnings(f.hunks), formatFuzzWarnings(placements)...), nil
}

// openDocument returns the document to match f.hunks against: the decoded text of data, or its raw
// bytes if the hunks were generated from those, as Git's are.
func (f *filePatch) openDocument(data []byte) *text.Document {
	encoding := text.Sniff(data)
	hasRawBytes := func(l line) bool {
		return l.prefix != added && (strings.HasPrefix(l.text, encoding.BOM) || strings.Contains(l.text, "\x00"))
	}
	if encoding.BOM == "" || slices.ContainsFunc(f.hunks, func(h hunk) bool { return slices.ContainsFunc(h.lines, hasRawBytes) }) ||
		f.isGitGenerated() && !encoding.IsUTF8() && !slices.Contains(data, 0) { // the apparent UTF-16 BOM is coincidental
		return text.OpenRaw(data)
	}
	document, _ := text.Open(data, "") // cannot fail: a file with a BOM is never binary
	return document
}

// buildSplices converts hunk matches to splices in file order. No splice covers a context line, so
// context retains the file's bytes.
func (t *target) buildSplices(f *filePatch, placements []hunkMatch) ([]text.Splice, error) {
	var splices []text.Splice
	var addedText strings.Builder // added text to check against the file's encoding
	for _, loc := range placements {
		index := loc.index
		for lines := loc.lines; len(lines) > 0; {
			runLength := slices.IndexFunc(lines, func(l line) bool { return l.prefix == unchanged })
			if runLength == 0 {
				index, lines = index+1, lines[1:]
				continue
			}
			if runLength < 0 {
				runLength = len(lines)
			}
			change := hunk{lines: lines[:runLength]}
			end := index + len(change.listSideLines(removed))
			s := text.Splice{Start: int(t.lineOffsets[index]), End: int(t.lineOffsets[end])}
			if loc.tolerance == exactMatch && len(loc.preimage) > 0 || f.isGitGenerated() && len(loc.preimage) == 0 {
				s.New = strings.Join(change.listSideLines(added), "")
			} else {
				s.New = t.joinWithFileEndings(loc, change.listSideLines(added), index, end)
			}
			if !f.isGitGenerated() && utf8.ValidString(s.New) {
				addedText.WriteString(s.New)
			}
			splices = append(splices, s)
			index = end
			lines = lines[runLength:]
		}
	}

	slices.SortStableFunc(splices, func(a, b text.Splice) int { return cmp.Or(a.Start-b.Start, a.End-b.End) })
	for i := 1; i < len(splices); i++ {
		if splices[i].Start < splices[i-1].End {
			line, _ := slices.BinarySearch(t.lineOffsets, int32(splices[i].Start))
			return nil, api.Errorf(api.EditConflict, "two hunks change line %d", line+1).
				Next("Merge them into one hunk: each is matched against the original file.")
		}
	}
	return splices, t.CheckInsertable(addedText.String())
}

// joinWithFileEndings joins the lines that replace the range [index, end), using the file's line
// endings. A missing final newline is preserved unless the hunk changes it explicitly.
func (t *target) joinWithFileEndings(loc hunkMatch, lines []string, index, end int) string {
	if len(lines) == 0 {
		return ""
	}
	hunkUsesCRLF := loc.crlf || len(loc.preimage) > 0 && strings.HasSuffix(loc.preimage[0], "\r\n")
	atEnd := end == t.lineCount()
	unterminated := atEnd && end > 0 && t.Text[len(t.Text)-1] != '\n'
	hunkUnterminated := len(loc.preimage) > 0 && !strings.HasSuffix(loc.preimage[len(loc.preimage)-1], "\n")

	var out strings.Builder
	if unterminated && index == end {
		out.WriteString(t.EndingAt(len(t.Text)))
	}
	for i, line := range lines {
		content, ending := text.CutEnding(line)
		out.WriteString(content)
		if i == len(lines)-1 && atEnd && (ending == "" || unterminated && !hunkUnterminated) {
			break
		}
		if ending != "\r\n" || hunkUsesCRLF {
			// Use the ending of the replaced line, or else of the preceding line.
			ending = t.EndingAt(int(t.lineOffsets[max(min(index+i, end-1), 0)]))
		}
		out.WriteString(ending)
	}
	return out.String()
}

func countWarnings(hunks []hunk) []string {
	i := slices.IndexFunc(hunks, func(h hunk) bool { return h.hasLineNumbers && !h.countsValid })
	if i < 0 {
		return nil
	}
	return []string{fmt.Sprintf("the counts in the header of hunk %d are wrong; its body was applied as written", i+1)}
}

// formatFuzzWarnings describes the hunks that matched at an offset or only with whitespace ignored.
func formatFuzzWarnings(placements []hunkMatch) (warnings []string) {
	previousOffset := 0
	for i, loc := range placements {
		offset := loc.index + 1 - loc.oldStart
		switch {
		case loc.tolerance == ignoreTrailingSpace:
			warnings = append(warnings, fmt.Sprintf("hunk %d matched at line %d only when trailing whitespace was ignored", i+1, loc.index+1))
		case loc.hasLineNumbers && len(loc.preimage) > 0 && offset != previousOffset:
			previousOffset = offset
			if offset != 0 {
				warnings = append(warnings, fmt.Sprintf("hunk %d was found at line %d, not %d", i+1, loc.index+1, loc.oldStart))
			}
		}
	}
	return warnings
}
