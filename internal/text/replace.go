package text

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"belay/api"
	"belay/internal/match"
)

// A Replacer replaces every match of a pattern. It can be reused, but not concurrently.
type Replacer struct {
	capturer    *match.Capturer
	replacement string
	expands     bool // replacement is a template that contains a $
}

// NewReplacer returns a Replacer. replacement is literal unless template is set, in which case it
// has the syntax of [regexp.Regexp.Expand].
func NewReplacer(pattern *match.Pattern, replacement string, template bool) (*Replacer, error) {
	capturer, err := pattern.NewCapturer()
	if err == nil && template {
		err = checkReferences(replacement, pattern.Regexp())
	}
	return &Replacer{capturer, replacement, template && strings.Contains(replacement, "$")}, err
}

// checkReferences rejects references to undefined groups, which Expand would replace with "", and
// the $& and \1 of other dialects, which it would copy literally.
func checkReferences(replacement string, re *regexp.Regexp) error {
	exists := func(name string) bool {
		if n, err := strconv.Atoi(name); err == nil && strconv.Itoa(n) == name {
			return n <= re.NumSubexp()
		}
		return slices.Contains(re.SubexpNames(), name)
	}
	const hint = "Write a group as ${1} or ${name}, the whole match as ${0}, and a dollar sign as $$."
	for rest := replacement; len(rest) > 1; rest = rest[1:] {
		switch {
		case rest[:2] == "$$":
			rest = rest[1:]
		case rest[:2] == "$&", rest[0] == '\\' && rest[1] != '0' && exists(rest[1:2]) && rest[1] <= '9':
			return api.Errorf(api.InvalidArgument, "%s in the replacement would be inserted literally", rest[:2]).Next(hint)
		case rest[0] == '$':
			name := strings.TrimPrefix(rest[1:], "{")
			if end := strings.IndexFunc(name, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }); end >= 0 {
				name = name[:end]
			}
			if name != "" && !exists(name) {
				return api.Errorf(api.InvalidArgument, "the replacement names the group %q, which the pattern does not have", name).Next(hint)
			}
		}
	}
	return nil
}

// Replace returns a file's new bytes, and the number of matches in it. Line
// endings are treated as in [Document.Edit].
func (r *Replacer) Replace(data []byte) (result []byte, replacements int, err error) {
	d, err := Open(data, "")
	if err != nil {
		return nil, 0, err
	}
	v := d.newExactView()
	if !r.capturer.HasLiteralCR() {
		v = d.lineFeedView()
	}
	var splices []Splice
	var usage quota
	for bounds := range r.capturer.All(v.text, 10*MaxReplacements) {
		if bounds == nil {
			return nil, 0, NewReplacementLimitError()
		}
		replacement := r.replacement
		if r.expands {
			// Each reference can expand to the whole match, so bound the size before expanding.
			if strings.Count(replacement, "$")*(bounds[1]-bounds[0]) > MaxTotalBytes {
				return nil, 0, NewTooLargeError()
			}
			replacement = string(r.capturer.Regexp().Expand(nil, []byte(replacement), v.text, bounds))
		}
		if err := usage.add(len(replacement)); err != nil {
			return nil, 0, err
		}
		splices = append(splices, v.newSplice(bounds[0], bounds[1], replacement))
	}
	if len(splices) == 0 {
		return data, 0, nil
	}
	if err := errors.Join(d.CheckInsertable(r.replacement), d.checkCharacterBoundaries(splices)); err != nil {
		return nil, 0, api.AsError(err).Next("Exclude the file with glob, and change it with edit and its encoding.")
	}
	result, err = d.Apply(splices)
	return result, len(splices), err
}
