package setup

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	gotoml "github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"belay/api"
)

type toml struct{}

// A statement is a table's header, or a key with its value.
type statement struct {
	// path includes the keys of the enclosing table header.
	path     []string
	isHeader bool
	// start and end span the statement's complete lines. The value is between keyEnd and valueEnd.
	start, keyEnd, valueEnd, end int
}

func (toml) decode(source string) (table, error) {
	config := table{}
	err := gotoml.Unmarshal([]byte(source), &config)
	if syntax, ok := errors.AsType[*gotoml.DecodeError](err); ok {
		line, column := syntax.Position()
		err = fmt.Errorf("line %d, column %d: %s", line, column, strings.TrimPrefix(err.Error(), "toml: "))
	}
	return config, err
}

// findStatements returns the statements at or beneath path. source must be valid TOML.
func findStatements(source string, path []string) (found []statement) {
	var parser unstable.Parser
	var header []string
	for parser.Reset([]byte(source)); parser.NextExpression(); {
		node := parser.Expression()
		s := statement{isHeader: node.Kind != unstable.KeyValue}
		for keys := node.Key(); keys.Next(); {
			s.path, s.keyEnd = append(s.path, string(keys.Node().Data)), int(keys.Node().Raw.Offset+keys.Node().Raw.Length)
		}
		if s.isHeader {
			header, s.valueEnd = s.path, s.keyEnd
		} else {
			s.path, s.valueEnd = slices.Concat(header, s.path), int(node.Raw.Offset+node.Raw.Length)
		}
		s.start, s.end = strings.LastIndexByte(source[:s.keyEnd], '\n')+1, len(source)
		if index := strings.IndexByte(source[s.valueEnd:], '\n'); index >= 0 {
			s.end = s.valueEnd + index + 1
		}
		if len(s.path) >= len(path) && slices.Equal(s.path[:len(path)], path) {
			found = append(found, s)
		}
	}
	return found
}

func (toml) set(source string, path []string, members []member) (string, error) {
	eol := detectLineEnding(source)
	// Preserve a missing final newline.
	source, hasFinalNewline := source+eol, source == "" || strings.HasSuffix(source, "\n")
	if hasFinalNewline {
		source = strings.TrimSuffix(source, eol)
	}
	if len(findStatements(source, path)) == 0 {
		if source != "" {
			source += eol
		}
		source += formatHeader(path) + eol
	}
	for _, m := range slices.Backward(members) {
		first := findStatements(source, path)[0]
		switch old := findStatements(source, append(slices.Clone(path), m.key)); {
		case len(old) > 0 && !old[0].isHeader:
			source = source[:old[0].keyEnd] + " = " + formatLiteral(m.value) + source[old[0].valueEnd:]
		case first.isHeader && len(first.path) == len(path):
			source = source[:first.end] + m.key + " = " + formatLiteral(m.value) + eol + source[first.end:]
		default:
			return "", errors.New("belay's entry there is not a [table] with its own header")
		}
	}
	if !hasFinalNewline {
		source = strings.TrimSuffix(source, eol)
	}
	return source, nil
}

// remove deletes the entry's statements, and preserves comments that are on their own lines.
func (toml) remove(source string, path []string) (string, error) {
	found, hasFinalNewline := findStatements(source, path), strings.HasSuffix(source, "\n")
	if len(found) == 0 {
		return "", errors.New("belay's entry there is not a [table] with its own header")
	}
	for _, s := range slices.Backward(found) {
		before := source[:s.start]
		if trimmed := trimLineEnding(before); s.isHeader && strings.HasSuffix(trimmed, "\n") {
			before = trimmed // the blank line before the table header
		}
		source = before + source[s.end:]
	}
	if !hasFinalNewline {
		source = trimLineEnding(source)
	}
	return source, nil
}

func trimLineEnding(source string) string {
	return strings.TrimSuffix(strings.TrimSuffix(source, "\n"), "\r")
}

func formatHeader(path []string) string {
	bareKey := regexp.MustCompile(`^[\w-]+$`)
	keys := slices.Clone(path)
	for i, key := range keys {
		if !bareKey.MatchString(key) {
			keys[i] = formatLiteral(key)
		}
	}
	return "[" + strings.Join(keys, ".") + "]"
}

// SetTOML extends the plan for a TOML file: it sets key in the table at path to a string or a list of strings, or
// deletes key if value is nil.
func (p *Plan) SetTOML(path []string, key string, value any) error {
	if value == nil {
		return p.DeleteTOML(append(slices.Clone(path), key)...)
	}
	return p.editTOML(path, func(source string) (string, error) { return toml{}.set(source, path, []member{{key, value}}) })
}

// DeleteTOML extends the plan for a TOML file: it deletes the table or key at path, if that exists.
func (p *Plan) DeleteTOML(path ...string) error {
	return p.editTOML(path, func(source string) (string, error) {
		if len(findStatements(source, path)) == 0 {
			return source, nil
		}
		return toml{}.remove(source, path)
	})
}

func (p *Plan) editTOML(path []string, edit func(source string) (string, error)) error {
	source, hasBOM := strings.CutPrefix(string(p.After), "\uFEFF")
	changed, err := edit(source)
	if err == nil {
		_, err = toml{}.decode(changed)
	}
	switch {
	case err != nil:
		return api.Errorf(api.InvalidConfig, "%s was not modified: %s uses a syntax that cannot be edited safely", api.ShowPath(p.Path), formatHeader(path)).
			Next("Write it as a table with its own header.")
	case changed == source:
	case hasBOM:
		p.After = []byte("\uFEFF" + changed)
	case strings.TrimSpace(changed) == "":
		p.After = nil
	default:
		p.After = []byte(changed)
	}
	return nil
}
