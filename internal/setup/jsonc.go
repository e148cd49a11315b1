package setup

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"belay/internal/schema"
)

// jsonc is JSON, which may have comments and trailing commas.
type jsonc struct{}

const whitespace = " \t\r\n"

// A document is a file's source and its syntax tree, whose offsets index into the source.
type document struct {
	source string
	root   *hujson.Value
}

func parseDocument(source string) (document, error) {
	root, err := hujson.Parse([]byte(source + "\n")) // hujson requires a newline after a final line comment
	if err != nil {
		return document{}, errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	} else if root.Value.Kind() != '{' {
		return document{}, errors.New("the top-level value is not a JSON object")
	}
	return document{source, &root}, nil
}

// hasNoValue reports whether source contains only whitespace and comments.
func hasNoValue(source string) bool {
	d, err := parseDocument(source + "\n{}")
	return err == nil && d.root.StartOffset > len(source)
}

func (jsonc) decode(source string) (table, error) {
	config := table{}
	if hasNoValue(source) {
		return config, nil
	}
	d, err := parseDocument(source)
	if err != nil {
		return nil, err
	}
	d.root.Standardize()
	return config, json.Unmarshal(d.root.Pack(), &config)
}

func (jsonc) set(source string, path []string, members []member) (string, error) {
	if strings.Trim(source, whitespace) == "" {
		source = "{}" + cmp.Or(source, "\n")
	} else if hasNoValue(source) {
		source = trimLineEnding(source) + detectLineEnding(source) + "{}" + detectLineEnding(source)
	}
	for _, m := range members {
		d, err := parseDocument(source)
		if err != nil {
			return "", err
		}
		object, depth := d.findDeepestObject(path)
		if depth < len(path) {
			nested := member{serverName, members}
			for _, key := range slices.Backward(path[depth : len(path)-1]) {
				nested = member{key, []member{nested}}
			}
			return d.appendMember(object, nested), nil
		}
		if index := indexOf(object, m.key); index >= 0 {
			old := getMembers(object)[index].Value
			source = source[:old.StartOffset] + formatLiteral(m.value) + source[old.EndOffset:]
		} else {
			source = d.appendMember(object, m)
		}
	}
	return source, nil
}

// remove deletes the entry and any container that set created for it: the outermost element that set would
// recreate identically.
func (j jsonc) remove(source string, path []string) (string, error) {
	d, err := parseDocument(source)
	if err != nil {
		return "", err
	}
	stripEntry := func(source string) string {
		d, _ := parseDocument(source) // set and removeMember preserve validity
		entry, _ := d.findDeepestObject(path)
		return source[:entry.StartOffset] + source[entry.EndOffset:]
	}
	candidates := []string{""}
	for depth, key := range path {
		object, _ := d.findDeepestObject(path[:depth])
		candidates = append(candidates, d.removeMember(object, indexOf(object, key)))
	}
	// set may have created the table of servers, but never a table nested in it.
	for _, candidate := range candidates[:2] {
		if rebuilt, err := j.set(candidate, path, []member{{"command", ""}}); err == nil && stripEntry(rebuilt) == stripEntry(source) {
			return candidate, nil
		}
	}
	return candidates[len(path)], nil
}

// findDeepestObject returns the deepest existing object on path, and the number of keys traversed.
func (d document) findDeepestObject(path []string) (object *hujson.Value, depth int) {
	for object = d.root; depth < len(path); depth++ {
		index := indexOf(object, path[depth])
		if index < 0 {
			break
		}
		object = &getMembers(object)[index].Value
	}
	return object, depth
}

func getMembers(value *hujson.Value) []hujson.ObjectMember {
	if object, ok := value.Value.(*hujson.Object); ok {
		return object.Members
	}
	return nil
}

// indexOf returns the index of the last member named key, since the last duplicate takes precedence, or -1.
func indexOf(object *hujson.Value, key string) int {
	for index, m := range slices.Backward(getMembers(object)) {
		if m.Name.Value.(hujson.Literal).String() == key {
			return index
		}
	}
	return -1
}

// findCommaAfter returns the offset of the comma that follows a member, or -1.
func (d document) findCommaAfter(m hujson.ObjectMember) int {
	if index := m.Value.EndOffset + len(m.Value.AfterExtra); d.source[index] == ',' {
		return index
	}
	return -1
}

// appendMember appends m to object, after any comments, in the formatting of the existing members.
func (d document) appendMember(object *hujson.Value, m member) string {
	source, members, eol := d.source, getMembers(object), detectLineEnding(d.source)
	inside := source[object.StartOffset+1 : object.EndOffset-1]
	index := object.StartOffset + 1 + len(strings.TrimRight(inside, whitespace))
	isBlank, isOneLine := index == object.StartOffset+1, !strings.Contains(inside, "\n")
	var added string
	switch step := d.indentStep(); {
	case isBlank && object != d.root:
		added = m.format("", "")
	case isOneLine && !isBlank:
		added = " " + m.format("", "")
	default:
		indent := d.indentAt(object.StartOffset) + step
		if len(members) > 0 && strings.Contains(string(members[0].Name.BeforeExtra), "\n") {
			indent = d.indentAt(members[0].Name.StartOffset)
		}
		added = eol + indent + m.format(eol+indent, step)
		if isOneLine {
			added += eol
		}
	}
	if len(members) == 0 {
		return source[:index] + added + source[index:]
	}
	last := members[len(members)-1]
	if d.findCommaAfter(last) >= 0 {
		return source[:index] + added + "," + source[index:]
	}
	return source[:last.Value.EndOffset] + "," + source[last.Value.EndOffset:index] + added + source[index:]
}

// removeMember removes the member at index, its leading whitespace and one comma. It preserves adjacent
// comments.
func (d document) removeMember(object *hujson.Value, index int) string {
	source, members := d.source, getMembers(object)
	m := members[index]
	start, end := len(strings.TrimRight(source[:m.Name.StartOffset], whitespace)), m.Value.EndOffset
	if comma := d.findCommaAfter(m); comma >= 0 {
		source = source[:comma] + source[comma+1:]
	} else if index > 0 {
		comma = d.findCommaAfter(members[index-1])
		source, start, end = source[:comma]+source[comma+1:], start-1, end-1
	}
	// Text that follows the member on its line must not become part of a preceding line comment.
	if rest := strings.TrimLeft(source[end:], " \t\r"); strings.Contains(string(m.Name.BeforeExtra), "//") && rest[0] != '\n' {
		return source[:start] + detectLineEnding(source) + source[end:]
	}
	return source[:start] + source[end:]
}

func (d document) indentAt(offset int) string {
	line := d.source[strings.LastIndexByte(d.source[:offset], '\n')+1:]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

func (d document) indentStep() string {
	if members := getMembers(d.root); len(members) > 0 {
		return cmp.Or(d.indentAt(members[0].Name.StartOffset), "  ")
	}
	return "  "
}

// format renders m with linePrefix before each nested line, or on one line if linePrefix is empty.
func (m member) format(linePrefix, step string) string {
	if encodable, ok := m.value.(jsonValue); ok {
		return formatLiteral(m.key) + ": " + formatJSON(encodable.value, linePrefix, step)
	}
	members, ok := m.value.([]member)
	if !ok {
		return formatLiteral(m.key) + ": " + formatLiteral(m.value)
	}
	parts := make([]string, len(members))
	for i, inner := range members {
		parts[i] = inner.format(linePrefix+step, step)
	}
	return formatLiteral(m.key) + ": {" + linePrefix + step + strings.Join(parts, ","+cmp.Or(linePrefix+step, " ")) + linePrefix + "}"
}

// formatLiteral renders a string or a list of strings in syntax that is valid JSON, TOML and YAML.
func formatLiteral(value any) string {
	list, ok := value.([]string)
	if !ok {
		return string(schema.AppendString(nil, value.(string)))
	}
	items := make([]string, len(list))
	for i, item := range list {
		items[i] = formatLiteral(item)
	}
	return "[" + strings.Join(items, ", ") + "]"
}
