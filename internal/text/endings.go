package text

import (
	"bytes"
	"slices"
	"strings"

	"belay/internal/match"
)

var crlf = []byte("\r\n")

// CutEnding splits a line into its content and its ending: "\r\n", "\n" or "".
func CutEnding[S string | []byte](line S) (content, ending S) {
	n := len(line)
	if n > 0 && line[n-1] == '\n' {
		n--
		if n > 0 && line[n-1] == '\r' {
			n--
		}
	}
	return line[:n], line[n:]
}

// EndingAt returns the line ending for a line inserted at offset: that of the line at offset, or of
// the previous line if it is unterminated, or else LF.
func (d *Document) EndingAt(offset int) string {
	end := match.FindLineEnd(d.Text, offset)
	if end == 0 || d.Text[end-1] != '\n' {
		end = match.FindLineStart(d.Text, offset)
	}
	if bytes.HasSuffix(d.Text[:end], crlf) {
		return "\r\n"
	}
	return "\n"
}

// A view is the text that a request is matched against. read omits the CR of a CRLF, so a view does
// too unless the request contains a CR.
type view struct {
	document   *Document
	text       []byte
	removedCRs []int32 // the offsets in text of the LFs whose CR was removed

	// endingAt caches its result for [endingFrom, endingTo), so that many matches in one long line
	// do not each scan it.
	ending               string
	endingFrom, endingTo int
}

func (d *Document) newExactView() *view { return &view{document: d, text: d.Text} }

func (d *Document) lineFeedView() *view {
	if !bytes.Contains(d.Text, crlf) {
		return d.newExactView()
	}
	v := &view{document: d, text: make([]byte, 0, len(d.Text))}
	for rest := d.Text; ; v.text = append(v.text, '\n') {
		line, after, found := bytes.Cut(rest, crlf)
		v.text = append(v.text, line...)
		if !found {
			return v
		}
		v.removedCRs = append(v.removedCRs, int32(len(v.text)))
		rest = after
	}
}

// toDocumentOffset maps an offset in the view to one in the document. An LF maps to its CR, so no
// splice separates them.
func (v *view) toDocumentOffset(i int) int {
	before, _ := slices.BinarySearch(v.removedCRs, int32(i))
	return i + before
}

// newSplice returns the document splice that replaces v.text[start:end] with text, converting each
// bare LF to the file's line ending.
func (v *view) newSplice(start, end int, text string) Splice {
	s := Splice{v.toDocumentOffset(start), v.toDocumentOffset(end), text}
	if v.removedCRs == nil || !strings.Contains(text, "\n") {
		return s
	}
	// With mixed endings, an unchanged line must keep its ending, so new lines are paired with the
	// old lines that they replace.
	oldLines := slices.Collect(strings.Lines(string(v.text[start:end])))
	newLines := slices.Collect(strings.Lines(text))
	var out strings.Builder
	offset, next := start, 0 // the old line's offset in v.text, and the new line's index
	writePaired := func(before, after []string) {
		ending := ""
		for i := range max(len(before), len(after)) {
			if i < len(before) || ending == "" {
				ending = v.endingAt(offset)
			}
			if i < len(before) {
				offset += len(before[i])
			}
			if i < len(after) {
				out.WriteString(withEnding(after[i], ending))
			}
		}
	}
	for _, c := range diffLines(oldLines, newLines) {
		writePaired(newLines[next:c.ReplStart], newLines[next:c.ReplStart])
		writePaired(oldLines[c.Start:c.End], newLines[c.ReplStart:c.ReplEnd])
		next = c.ReplEnd
	}
	writePaired(newLines[next:], newLines[next:])
	s.New = out.String()
	return s
}

func (v *view) endingAt(i int) string {
	if i < v.endingFrom || i >= v.endingTo {
		v.ending, v.endingFrom, v.endingTo = v.document.EndingAt(v.toDocumentOffset(i)), i, match.FindLineEnd(v.text, i)
	}
	return v.ending
}

// withEnding replaces the ending of line if it is a bare LF.
func withEnding(line, ending string) string {
	if content, current := CutEnding(line); current == "\n" {
		return content + ending
	}
	return line
}
