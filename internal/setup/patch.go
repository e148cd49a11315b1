package setup

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"belay/api"
)

// A Patch is a sequence of edits to a JSON settings file that preserves the rest of its text. Each path is a
// list of object keys. The zero value changes nothing.
type Patch struct {
	edits []func(source string) (string, error)
}

// Set sets the value at path, and creates the objects that lead to it.
func (p *Patch) Set(value any, path ...string) {
	p.addEdit(path, func(d document, found *hujson.Value, depth int) (string, error) {
		if depth < len(path) {
			return d.insertValue(found, path[depth:], value), nil
		}
		if d.equalsValue(found, value) {
			return d.source, nil
		}
		return d.source[:found.StartOffset] + formatJSON(value, "", "") + d.source[found.EndOffset:], nil
	})
}

// Append appends value to the array at path, unless an equal element exists. It creates the array if necessary.
func (p *Patch) Append(value any, path ...string) {
	p.addEdit(path, func(d document, found *hujson.Value, depth int) (string, error) {
		if depth < len(path) {
			return d.insertValue(found, path[depth:], []any{value}), nil
		}
		array, ok := found.Value.(*hujson.Array)
		if !ok {
			return "", fmt.Errorf("%s is not an array", strings.Join(path, "."))
		}
		if slices.ContainsFunc(array.Elements, func(element hujson.Value) bool { return d.equalsValue(&element, value) }) {
			return d.source, nil
		}
		return d.appendElement(found, array.Elements, value), nil
	})
}

// Delete deletes the member at path, if it exists, and the objects that this leaves empty.
func (p *Patch) Delete(path ...string) {
	p.addEdit(path, func(d document, _ *hujson.Value, depth int) (string, error) {
		if depth < len(path) {
			return d.source, nil
		}
		return d.deleteWithParents(path), nil
	})
}

// DeleteElements deletes each element of the array at path for whose JSON matches returns true. If no element
// remains, it deletes the array as Delete does.
func (p *Patch) DeleteElements(matches func(element []byte) bool, path ...string) {
	p.addEdit(path, func(d document, found *hujson.Value, depth int) (string, error) {
		array, ok := found.Value.(*hujson.Array)
		if !ok || depth < len(path) {
			return d.source, nil
		}
		source, elements := d.source, array.Elements
		isMatch := func(element hujson.Value) bool { return matches(standardize(element)) }
		firstRetained := slices.IndexFunc(elements, func(element hujson.Value) bool { return !isMatch(element) })
		if firstRetained < 0 && len(elements) > 0 {
			return d.deleteWithParents(path), nil
		}
		for i := len(elements) - 1; i > firstRetained; i-- {
			if isMatch(elements[i]) {
				source = source[:elements[i-1].EndOffset] + source[elements[i].EndOffset:]
			}
		}
		if firstRetained > 0 {
			source = source[:elements[0].StartOffset] + source[elements[firstRetained].StartOffset:]
		}
		return source, nil
	})
}

// addEdit appends an edit that receives the deepest existing value on path, and the number of keys that lead to it.
func (p *Patch) addEdit(path []string, edit func(d document, found *hujson.Value, depth int) (string, error)) {
	p.edits = append(p.edits, func(source string) (string, error) {
		d, err := parseDocument(source)
		if err != nil {
			return "", err
		}
		found, depth := d.findDeepestObject(path)
		if depth < len(path) && found.Value.Kind() != '{' {
			return "", fmt.Errorf("%s is not an object", strings.Join(path[:depth], "."))
		}
		return edit(d, found, depth)
	})
}

// Apply returns source, a JSON object, with the edits applied.
func (p *Patch) Apply(source string) (patched string, err error) {
	for _, edit := range p.edits {
		if source, err = edit(source); err != nil {
			return "", err
		}
	}
	return source, nil
}

// PlanPatch returns a plan that applies to file the patch that build returns for the file's current JSON. A
// file that the patch leaves empty is deleted.
func PlanPatch(file string, build func(current []byte) (*Patch, error)) (*Plan, error) {
	plan, err := loadPlan(file)
	if err != nil {
		return nil, err
	}
	plan.After = plan.Before
	return plan, plan.AddPatch(build)
}

// AddPatch extends the plan as [PlanPatch] describes.
func (p *Plan) AddPatch(build func(current []byte) (*Patch, error)) error {
	source, hasBOM := strings.CutPrefix(string(p.After), "\uFEFF")
	if strings.Trim(source, whitespace) == "" {
		source = "{}\n"
	}
	wrapError := func(err error) error {
		return api.Errorf(api.InvalidConfig, "%s was not modified: %v", api.ShowPath(p.Path), err).Next("Correct the file, then run the command again.")
	}
	d, err := parseDocument(source)
	if err != nil {
		return wrapError(err)
	}
	patch, err := build(standardize(*d.root))
	if err != nil {
		return err
	}
	switch patched, err := patch.Apply(source); {
	case err != nil:
		return wrapError(err)
	case patched == source:
	case strings.Join(strings.Fields(patched), "") == "{}":
		p.After = nil
	case hasBOM:
		p.After = []byte("\uFEFF" + patched)
	default:
		p.After = []byte(patched)
	}
	return nil
}

// standardize returns value as JSON without comments.
func standardize(value hujson.Value) []byte {
	value = value.Clone()
	value.Minimize()
	return value.Pack()
}

func (document) equalsValue(found *hujson.Value, value any) bool {
	var actual, expected any
	return json.Unmarshal(standardize(*found), &actual) == nil &&
		json.Unmarshal([]byte(formatJSON(value, "", "")), &expected) == nil && reflect.DeepEqual(actual, expected)
}

// insertValue adds value to object, nested in a new object for each key of path but the first.
func (d document) insertValue(object *hujson.Value, path []string, value any) string {
	for _, key := range slices.Backward(path[1:]) {
		value = map[string]any{key: value}
	}
	return d.appendMember(object, member{path[0], jsonValue{value}})
}

// appendElement appends value to array, in the formatting of its last element.
func (d document) appendElement(array *hujson.Value, elements []hujson.Value, value any) string {
	if len(elements) == 0 {
		return d.source[:array.StartOffset+1] + formatJSON(value, "", "") + d.source[array.StartOffset+1:]
	}
	last := elements[len(elements)-1]
	added := " " + formatJSON(value, "", "")
	if strings.Contains(string(last.BeforeExtra), "\n") {
		linePrefix := detectLineEnding(d.source) + d.indentAt(last.StartOffset)
		added = linePrefix + formatJSON(value, linePrefix, d.indentStep())
	}
	return d.source[:last.EndOffset] + "," + added + d.source[last.EndOffset:]
}

// deleteWithParents deletes the member at path or, if that is an only member, the outermost one that contains
// nothing else.
func (d document) deleteWithParents(path []string) string {
	for depth := len(path) - 1; ; depth-- {
		if parent, _ := d.findDeepestObject(path[:depth]); depth == 0 || len(getMembers(parent)) > 1 {
			return d.removeMember(parent, indexOf(parent, path[depth]))
		}
	}
}

// A jsonValue is a [member] value of any type that package json encodes.
type jsonValue struct{ value any }

// formatJSON renders value with linePrefix before each nested line, or on one line if linePrefix is empty.
func formatJSON(value any, linePrefix, step string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if linePrefix != "" {
		encoder.SetIndent("", step)
	}
	if err := encoder.Encode(value); err != nil {
		panic(err) // callers pass only JSON-serializable values
	}
	return strings.ReplaceAll(strings.TrimSuffix(out.String(), "\n"), "\n", linePrefix)
}
