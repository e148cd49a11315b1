package match

import (
	"errors"
	"fmt"
	"strings"
)

// maxExpandedPatterns is the maximum number of patterns that ExpandBraces returns.
const maxExpandedPatterns = 1024

// ExpandBraces expands every {a,b} alternation in pattern.
func ExpandBraces(pattern string) ([]string, error) {
	var expanded []string
	for queue := []string{pattern}; len(queue) > 0; {
		next := queue[0]
		offsets, err := findFirstBraces(next)
		if err != nil {
			return nil, err
		}
		queue = queue[1:]
		if offsets == nil {
			expanded = append(expanded, next)
			continue
		}
		if len(expanded)+len(queue)+len(offsets)-1 > maxExpandedPatterns {
			return nil, fmt.Errorf("the braces expand to more than %d patterns", maxExpandedPatterns)
		}
		for i := range len(offsets) - 1 {
			queue = append(queue, next[:offsets[0]]+next[offsets[i]+1:offsets[i+1]]+next[offsets[len(offsets)-1]+1:])
		}
	}
	return expanded, nil
}

// findFirstBraces returns the offsets of the first top-level brace pair and of its commas.
func findFirstBraces(pattern string) (offsets []int, err error) {
	depth := 0
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case c == '[':
			if _, rest, err := parseSet(pattern[i+1:], Bytes); err == nil {
				i = len(pattern) - len(rest) - 1
			}
		case c == '{':
			depth++
			if depth == 1 {
				offsets = append(offsets, i)
			}
		case c == ',' && depth == 1:
			offsets = append(offsets, i)
		case c == '}' && depth > 0:
			depth--
			if depth == 0 {
				return append(offsets, i), nil
			}
		}
	}
	if depth > 0 {
		return nil, errors.New("a { is not closed")
	}
	return nil, nil
}

// LiteralPrefix returns the leading literal path segments, and whether they are the whole pattern.
func (w *Wildcard) LiteralPrefix() (path string, complete bool) {
	var names []string
	for _, s := range w.segments {
		if len(s.tokens) != 1 || s.tokens[0].literal == "" {
			break
		}
		names = append(names, s.tokens[0].literal)
	}
	return strings.Join(names, "/"), len(names) == len(w.segments)
}
