package patch

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"belay/internal/text"
)

// The prefixes of hunk lines.
const (
	unchanged = ' '
	removed   = '-'
	added     = '+'
)

// A hunk is a run of changed lines with their context.
type hunk struct {
	lines []line

	hasLineNumbers     bool // the header has line numbers
	countsValid        bool // the header's line counts agree with the body
	oldStart, newStart int
	oldCount, newCount int

	anchors []string // section headings from @@ lines that precede the hunk, outermost first
	atEnd   bool     // followed by endOfFileMarker
	crlf    bool     // the patch itself uses CRLF, so its CRs are not significant
}

type line struct {
	prefix byte
	text   string // includes the ending, unless "\ No newline" follows
}

// listSideLines returns the preimage (prefix is removed) or the postimage (prefix is added).
func (h *hunk) listSideLines(prefix byte) []string {
	var lines []string
	for _, l := range h.lines {
		if l.prefix == prefix || l.prefix == unchanged {
			lines = append(lines, l.text)
		}
	}
	return lines
}

func (h *hunk) hasPrefix(prefix byte) bool {
	return slices.ContainsFunc(h.lines, func(l line) bool { return l.prefix == prefix })
}

// parseHunks parses the hunks of f. In a block, the first hunk may omit its @@ line.
func (p *parser) parseHunks(f *filePatch) error {
	var pendingAnchors []string // the anchors of preceding @@ lines that had no body
	for first := true; ; first = false {
		blankCount := 0
		for p.index+blankCount < len(p.lines) && p.peek(blankCount) == "" {
			blankCount++
		}
		var h hunk
		switch {
		case p.isAtHunk(blankCount):
			p.index += blankCount
			h = parseHeader(p.peek(0))
			p.index++
		case !first || !p.inBlock:
			return p.checkHunks(f, pendingAnchors)
		}
		h.crlf = strings.HasSuffix(p.lines[p.index-1], "\r\n")
		h.anchors = append(pendingAnchors, h.anchors...)
		if err := p.parseBody(f, &h); err != nil {
			return err
		}
		_, h.atEnd = p.consumePrefix(endOfFileMarker)
		if len(h.lines) == 0 {
			if h.hasLineNumbers && h.oldCount+h.newCount > 0 {
				return p.errorAt(p.index, "the hunk has no lines; the patch may be truncated")
			}
			pendingAnchors = h.anchors
			continue
		}
		f.hunks = append(f.hunks, h)
		pendingAnchors = nil
	}
}

func (p *parser) checkHunks(f *filePatch, pendingAnchors []string) error {
	switch {
	case len(pendingAnchors) > 0:
		return p.errorAt(p.index, "no lines follow this @@; the patch may be truncated")
	case len(f.hunks) > 0 && f.operation == modify && !slices.ContainsFunc(f.hunks, func(h hunk) bool { return h.hasPrefix(added) || h.hasPrefix(removed) }):
		return p.errorAt(f.lineNumber, "the hunks for this file add and remove nothing")
	}
	return nil
}

// parseHeader parses "@@ -1,2 +1,3 @@ heading", "@@ anchor" or a bare "@@".
func parseHeader(header string) hunk {
	header, _, closed := strings.Cut(strings.TrimLeft(header, "@"), " @@")
	var h hunk
	if ranges := strings.Fields(header); len(ranges) == 2 && ranges[0][0] == '-' && ranges[1][0] == '+' {
		var oldOK, newOK bool
		h.oldStart, h.oldCount, oldOK = parseRange(ranges[0][1:])
		h.newStart, h.newCount, newOK = parseRange(ranges[1][1:])
		h.hasLineNumbers = oldOK && newOK
		if h.hasLineNumbers || closed {
			return h // possibly with placeholders, as in "@@ -N,3 +N,4 @@"
		}
	}
	if anchor := strings.TrimSpace(header); strings.Trim(anchor, ".…") != "" {
		h.anchors = []string{anchor}
	}
	return h
}

func parseRange(s string) (start, count int, ok bool) {
	first, second, hasCount := strings.Cut(s, ",")
	if !hasCount {
		second = "1"
	}
	a, errA := strconv.ParseUint(first, 10, 30)
	b, errB := strconv.ParseUint(second, 10, 30)
	return int(a), int(b), errA == nil && errB == nil
}

// parseBody parses the lines of h. Line prefixes determine where it ends; the header's counts only
// resolve ambiguity, so a wrong count never drops a line.
func (p *parser) parseBody(f *filePatch, h *hunk) error {
	start := p.index
	countedEnd := p.scanBody(f, h)
	if h.countsValid = countedEnd >= 0 && isTrailer(p.lines[countedEnd:p.index]); h.countsValid {
		p.index = countedEnd
	} else {
		if err := p.checkNoOrphanedChanges(); err != nil {
			return err
		}
		for p.index > start && isBlank(p.lines[p.index-1]) && !strings.HasPrefix(p.peek(0), endOfFileMarker) {
			p.index--
		}
	}

	for _, raw := range p.lines[start:p.index] {
		if h.crlf && p.inBlock && !strings.HasSuffix(raw, "\r\r\n") { // the first of two CRs is content
			content, _ := text.CutEnding(raw)
			raw = content + "\n"
		}
		switch {
		case raw[0] == '\\': // "\ No newline at end of file", in any language
			if n := len(h.lines) - 1; n >= 0 {
				h.lines[n].text = trimLineEnding(h.lines[n].text, h.crlf)
			}
		case isBlank(raw) && f.operation == create:
			h.lines = append(h.lines, line{added, raw})
		case isBlank(raw):
			h.lines = append(h.lines, line{unchanged, raw})
		case f.operation == create && raw[0] != added:
			return p.errorAt(f.lineNumber, "every line of a new file must start with +, and %q does not", text.Truncate(raw, 80))
		default:
			h.lines = append(h.lines, line{raw[0], raw[1:]})
		}
	}
	return nil
}

// scanBody advances past every line that could belong to h. It returns the index at which the
// header's counts are satisfied, or -1.
func (p *parser) scanBody(f *filePatch, h *hunk) (countedEnd int) {
	oldRemaining, newRemaining, hasContext := h.oldCount, h.newCount, false
	for countedEnd = -1; p.index < len(p.lines); p.index++ {
		// A removed "-- x" and an added "++ y" at the end of a hunk resemble the next file header.
		// They are treated as hunk lines only in a Git hunk without context.
		if p.isAtFileHeader() && p.isAtHunk(2) && (!f.hasGitHeader || hasContext || oldRemaining != 1 || newRemaining != 1) {
			break
		}
		switch raw := p.lines[p.index]; {
		case isBlank(raw) || raw[0] == unchanged:
			oldRemaining, newRemaining, hasContext = oldRemaining-1, newRemaining-1, true
		case raw[0] == removed:
			oldRemaining--
		case raw[0] == added:
			newRemaining--
		case !strings.HasPrefix(raw, `\ `):
			return countedEnd
		}
		if h.hasLineNumbers && oldRemaining == 0 && newRemaining == 0 {
			countedEnd = p.index + 1
		}
	}
	return countedEnd
}

// isTrailer reports whether lines, which follow a complete hunk and have valid prefixes, are an
// email signature or prose after a blank line.
func isTrailer(lines []string) bool {
	for i, raw := range lines {
		content := strings.TrimSpace(raw)
		if content != "" && content != "--" && content != "---" && (i == 0 || !isBlank(lines[0]) || raw[0] != unchanged && !isBullet(raw)) {
			return false
		}
	}
	return true
}

func isBullet(raw string) bool {
	item, ok := strings.CutPrefix(raw, "- ")
	return ok && (strings.HasPrefix(item, "**") || strings.IndexFunc(item, func(r rune) bool { return r == '`' || unicode.IsLetter(r) }) == 0)
}

// checkNoOrphanedChanges rejects a hunk that ended at a line without a prefix if more changed lines
// follow, because those would be skipped as prose.
func (p *parser) checkNoOrphanedChanges() error {
	for ahead := *p; ahead.index < len(p.lines); ahead.index++ {
		line := ahead.peek(0)
		if ahead.isAtFileHeader() || ahead.isAtHunk(0) || strings.HasPrefix(line, "diff ") || strings.HasPrefix(line, "*** ") ||
			ahead.index == p.index && strings.HasPrefix(line, "```") {
			break
		}
		if strings.HasPrefix(line, "+") || strings.HasPrefix(line, "-") && line != "---" && (!isBullet(line) || !isBlank(p.lines[p.index-1])) {
			return p.errorf("every line of a hunk must start with a space, + or -")
		}
	}
	return nil
}

func isBlank(raw string) bool { return raw == "\n" || raw == "\r\n" }

func trimLineEnding(s string, crlf bool) string {
	s = strings.TrimSuffix(s, "\n")
	if crlf {
		return strings.TrimSuffix(s, "\r")
	}
	return s
}
