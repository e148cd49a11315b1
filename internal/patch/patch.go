// Package patch parses unified diffs, Git diffs and "*** Begin Patch" blocks, and computes their
// effect on a set of files. It does no I/O.
//
// Invariant: a patch applies completely or not at all, and never at an ambiguous position. A
// well-formed diff applies where git apply would apply it. One with the errors typical of models
// (wrong counts, no line numbers, trimmed whitespace) applies only at a unique match, and Plan
// returns a warning for each inexact match.
package patch

import (
	"bytes"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/text"
)

// Limits on one patch.
const (
	MaxFiles = 10_000
	MaxLines = 2_000_000
)

// A Patch is a parsed patch.
type Patch struct {
	files    []*filePatch
	warnings []string
}

type operation int

const (
	modify operation = iota
	create
	remove
	rename
	duplicate
)

// A filePatch is the section of a patch for one file.
type filePatch struct {
	lineNumber    int // its first line number in the patch
	operation     operation
	name          string   // the file that is modified, created or removed
	fallbackNames []string // alternatives to try if name does not exist
	source        string   // the source of a rename or copy

	path, sourcePath string // the real paths of name and source, set by Resolve

	inBlock          bool   // inside a "*** Begin Patch" block
	hasGitHeader     bool   // has a "diff --git" header
	oldMode, newMode uint32 // Git file modes; 0 if absent
	oldHash, newHash string // blob IDs, possibly abbreviated

	hunks  []hunk
	binary *binaryHunk
}

// File type bits of a Git mode.
const (
	typeMask    = 0o170000
	typeLink    = 0o120000
	typeGitlink = 0o160000
)

func (f *filePatch) hasType(kind uint32) bool {
	return f.oldMode&typeMask == kind || f.newMode&typeMask == kind
}

// isGitGenerated reports whether f has blob IDs, in which case its lines are taken as byte-exact.
func (f *filePatch) isGitGenerated() bool { return f.oldHash != "" }

// A parser builds a Patch from its lines.
type parser struct {
	Patch
	lines   []string // including line endings
	index   int
	inBlock bool // inside a "*** Begin Patch" block
}

// Parse parses a patch in any mix of the supported formats. It skips surrounding text, such as a
// commit message or a Markdown fence.
func Parse(data []byte) (*Patch, error) {
	data = text.Sniff(data).Decode(data)
	if n := bytes.Count(data, []byte{'\n'}); n > MaxLines {
		return nil, api.Errorf(api.QuotaExceeded, "the patch has %d lines, above the limit of %d", n, MaxLines)
	}
	p := &parser{lines: slices.Collect(strings.Lines(string(data)))}
	if last := len(p.lines) - 1; last >= 0 && !strings.HasSuffix(p.lines[last], "\n") {
		p.lines[last] += "\n"
	}
	unindentMarkers(p.lines)
	for p.index < len(p.lines) {
		if err := p.parseNext(); err != nil {
			return nil, err
		}
		if len(p.files) > MaxFiles {
			return nil, api.Errorf(api.QuotaExceeded, "the patch has more than %d files, the limit per call", MaxFiles)
		}
	}
	switch {
	case p.inBlock:
		return nil, api.Errorf(api.InvalidPatch, "the patch is incomplete: it has no %q line", endMarker).
			Next("Send the complete patch, or split it into smaller complete patches.")
	case len(p.files) == 0 && len(p.warnings) > 0:
		return nil, api.Errorf(api.InvalidPatch, "the patch has nothing that can be applied. %s", p.warnings[0])
	case len(p.files) == 0 && bytes.Contains(data, []byte("\x1b[")):
		return nil, api.Errorf(api.InvalidPatch, "the patch contains ANSI color codes").Next("Regenerate it with --color=never.")
	case len(p.files) == 0 && len(p.lines) == 1:
		return nil, p.errorAt(1, "the patch has only one line; lines must end in LF or CRLF")
	case len(p.files) == 0:
		return nil, api.Errorf(api.InvalidPatch, "no change was found in the patch: it has no ---/+++ pair, diff --git or *** Update File: at the start of a line")
	}
	return &p.Patch, nil
}

// parseNext consumes one file patch, or one line between file patches.
func (p *parser) parseNext() error {
	line := p.peek(0)
	switch marker := strings.TrimSpace(line); {
	case strings.HasPrefix(line, "diff --git "):
		return p.addFile(p.parseGitFile)
	case p.isAtFileHeader() && (p.isAtHunk(2) || p.peek(0) == "--- "+devNull || p.peek(1) == "+++ "+devNull):
		return p.addFile(p.parseUnifiedFile)
	case p.isAtFileHeader():
		return p.errorf("the file has no hunk: a line that starts with @@ must follow the +++ line")
	case isBlockFile(marker):
		p.inBlock = true
		return p.addFile(p.parseBlockFile)
	case marker == beginMarker && p.inBlock:
		return p.errorf("the block before this one is incomplete: it has no %q line", endMarker)
	case marker == beginMarker, marker == endMarker:
		p.inBlock = marker == beginMarker
	case strings.HasPrefix(line, "diff --cc "), strings.HasPrefix(line, "diff --combined "):
		return p.errorf("the combined diff of a merge cannot be applied; diff against one parent")
	case strings.HasPrefix(line, "@@ -"), marker == "@@":
		return p.errorf("a hunk with no file: it must follow ---/+++ lines, *** Update File: or another hunk")
	case p.inBlock && marker != "" && !strings.HasPrefix(marker, "```"):
		return p.errorf("expected a line that starts with a space, +, -, @@, *** Add File:, *** Update File: or *** Delete File:")
	case strings.HasPrefix(line, "Binary files "), strings.HasPrefix(line, "Only in "):
		p.warnings = append(p.warnings, "Not applied, because the patch has no content for it: "+text.EscapeInvalid(text.Truncate(line, 300)))
	}
	p.index++
	return nil
}

// addFile parses one file patch with parse, validates it and appends it to p.files.
func (p *parser) addFile(parse func(*filePatch) error) error {
	f := &filePatch{lineNumber: p.index + 1, inBlock: p.inBlock}
	if err := parse(f); err != nil {
		return err
	}
	for _, name := range append([]string{f.name + f.source}, f.fallbackNames...) {
		if f.name == "" || strings.ContainsRune(name, 0) {
			return p.errorAt(f.lineNumber, "the file name in the header is empty or contains a NUL")
		}
	}
	if f.operation == modify && len(f.hunks) == 0 && f.binary == nil && (f.newMode == 0 || f.newMode == f.oldMode) {
		return p.errorAt(f.lineNumber, "the patch names this file, but has no hunk that changes it")
	}
	if f.hasType(typeGitlink) {
		p.warnings = append(p.warnings, text.EscapeInvalid(f.name)+": skipped, because it is a submodule.")
		return nil
	}
	p.files = append(p.files, f)
	return nil
}

// peek returns the line n lines ahead without its ending, or "" past the end.
func (p *parser) peek(n int) string {
	if p.index+n >= len(p.lines) {
		return ""
	}
	line, _ := text.CutEnding(p.lines[p.index+n])
	return line
}

// consumePrefix consumes the next line if it starts with prefix, and returns its remainder.
func (p *parser) consumePrefix(prefix string) (string, bool) {
	rest, ok := strings.CutPrefix(p.peek(0), prefix)
	if ok {
		p.index++
	}
	return rest, ok
}

func (p *parser) isAtFileHeader() bool {
	return strings.HasPrefix(p.peek(0), "--- ") && strings.HasPrefix(p.peek(1), "+++ ")
}

func (p *parser) isAtHunk(n int) bool { return strings.HasPrefix(p.peek(n), "@@") }

func (p *parser) errorf(format string, args ...any) *api.Error {
	return p.errorAt(p.index+1, format, args...)
}

// errorAt returns a parse error that quotes the line with the 1-based number.
func (p *parser) errorAt(number int, format string, args ...any) *api.Error {
	number = min(number, len(p.lines))
	line, _ := text.CutEnding(p.lines[number-1])
	return api.Errorf(api.InvalidPatch, "line %d of the patch (%q): "+format, append([]any{number, text.Truncate(line, 80)}, args...)...)
}
