// Package declare classifies an identifier in source code as a declaration or a use.
//
// It inspects the tokens around the identifier and the header of the enclosing block, without
// parsing. It therefore works on code that does not compile and takes under a microsecond, but
// relies on conventional formatting.
package declare

import (
	"bytes"
	"path"
	"slices"
	"strings"
)

// A Language classifies declarations in one family of languages.
type Language func(occurrence) (kind string)

// LanguageOf returns the Language for file's extension, or nil if it is unsupported.
func LanguageOf(file string) Language {
	switch path.Ext(file) {
	case ".go":
		return classifyGo
	case ".py", ".pyi":
		return classifyPython
	case ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts":
		return classifyJavaScript
	case ".rs":
		return classifyRust
	case ".java", ".cs":
		return classifyJava
	case ".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".hxx":
		return classifyC
	}
	return nil
}

// Kind returns the kind of declaration at source[start:end], or "" if it is not a declaration.
func (l Language) Kind(source []byte, start, end int) string {
	lineStart := bytes.LastIndexByte(source[:start], '\n') + 1
	rest, _, _ := bytes.Cut(source[end:], []byte{'\n'})
	before := string(source[lineStart:start])
	s := occurrence{source: source, lineStart: lineStart, nameEnd: end, before: strings.TrimSpace(before), after: strings.TrimSpace(string(rest))}
	s.indent = len(before) - len(strings.TrimLeft(before, " \t"))
	inCommentOrString := strings.Contains(before, "//") || strings.Count(before, "/*") > strings.Count(before, "*/") ||
		strings.HasPrefix(before[s.indent:], "* ") || strings.Count(before, `"`)%2 == 1
	if inCommentOrString || start == end {
		return ""
	}
	return l(s)
}

// An occurrence is one position of an identifier, with its context.
type occurrence struct {
	before, after string // the text before and after the identifier on its line, trimmed
	indent        int

	source             []byte
	lineStart, nameEnd int // offsets in source
}

// maxLookAroundBytes is how many bytes before and after its line an occurrence inspects.
const maxLookAroundBytes = 64 << 10

// findBlockHeader returns the nearest preceding line with less indentation, trimmed. It skips labels,
// comments, directives, a lone "{" and lines that start with ")".
func (s occurrence) findBlockHeader() string {
	preceding := s.source[max(s.lineStart-maxLookAroundBytes, 0):s.lineStart]
	for indent := s.indent; indent > 0 && len(preceding) > 0; {
		start := bytes.LastIndexByte(preceding[:len(preceding)-1], '\n') + 1
		line := bytes.TrimLeft(preceding[start:], " \t")
		depth := len(preceding) - start - len(line)
		preceding, line = preceding[:start], bytes.TrimSpace(line)
		if depth >= indent || len(line) == 0 {
			continue
		}
		isLabel := line[len(line)-1] == ':' && !bytes.ContainsAny(line, " (")
		if string(line) == "{" || line[0] == ')' {
			indent = depth + 1
		} else if !isLabel && !bytes.ContainsAny(line[:1], "#/*") {
			return string(line)
		}
	}
	return ""
}

// isInside reports whether the block header has one of keywords before its first parenthesis.
func (s occurrence) isInside(keywords ...string) bool {
	head, _, _ := strings.Cut(s.findBlockHeader(), "(")
	return slices.ContainsFunc(splitWords(head), func(word string) bool { return slices.Contains(keywords, word) })
}

// textAfterParameters returns up to 80 bytes that follow the identifier's parameter list, which may
// span lines.
func (s occurrence) textAfterParameters() string {
	rest, depth := s.source[s.nameEnd:min(s.nameEnd+maxLookAroundBytes, len(s.source))], 0
	for i, b := range rest {
		switch b {
		case '(':
			depth++
		case ')':
			depth--
			if depth == 0 {
				rest = bytes.TrimSpace(rest[i+1:])
				return string(rest[:min(len(rest), 80)])
			}
		}
	}
	return ""
}

// findKeyword returns the word that immediately precedes the identifier, or "".
func (s occurrence) findKeyword() string {
	return s.before[len(strings.TrimRightFunc(s.before, isWordCharacter)):]
}

// isPrecededOnlyBy reports whether every word of s.before is in the space-separated list allowed.
func (s occurrence) isPrecededOnlyBy(allowed string) bool {
	return !slices.ContainsFunc(strings.Fields(s.before), func(word string) bool { return !isInList(word, allowed) })
}

func (s occurrence) isFollowedBy(prefixes ...string) bool { return startsWithAny(s.after, prefixes...) }

// isAssigned reports whether the assignment operator = follows the identifier.
func (s occurrence) isAssigned() bool { return s.isFollowedBy("=") && !s.isFollowedBy("==", "=>") }

func startsWithAny(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// isInList reports whether word is in the space-separated list.
func isInList(word, list string) bool {
	for member := range strings.FieldsSeq(list) {
		if member == word {
			return true
		}
	}
	return false
}

func isWordCharacter(r rune) bool {
	return r == '_' || r > '~' || '0' <= r && r <= '9' || 'a' <= r|0x20 && r|0x20 <= 'z'
}

func splitWords(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return !isWordCharacter(r) })
}

// consistsOf reports whether text contains only word characters, spaces, tabs and punctuation.
func consistsOf(text, punctuation string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool {
		return !isWordCharacter(r) && r != ' ' && r != '\t' && !strings.ContainsRune(punctuation, r)
	})
}
