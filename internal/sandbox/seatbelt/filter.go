package seatbelt

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"belay/internal/policy"
)

// A filter is the profile text of a rule's condition. The empty filter matches nothing.
type filter string

func matchAny(filters ...filter) filter {
	return joinFilters("require-any", slices.DeleteFunc(slices.Clone(filters), func(f filter) bool { return f == "" }))
}

// except returns a filter that matches where f does and none of exceptions does.
func (f filter) except(exceptions ...filter) filter {
	if excepted := matchAny(exceptions...); f != "" && excepted != "" {
		return joinFilters("require-all", []filter{f, "(require-not " + excepted + ")"})
	}
	return f
}

func joinFilters(operator string, filters []filter) filter {
	switch len(filters) {
	case 0:
		return ""
	case 1:
		return filters[0]
	}
	text := "(" + filter(operator)
	for _, f := range filters {
		text += "\n  " + f
	}
	return text + ")"
}

// newFilter returns a filter of the given kind, such as subpath. value is passed as a parameter, not as profile text.
func (p *Profile) newFilter(kind, value string) filter {
	if value == "" {
		return ""
	}
	i := slices.Index(p.Parameters, value)
	if i < 0 {
		i = len(p.Parameters)
		p.Parameters = append(p.Parameters, value)
	}
	return filter(fmt.Sprintf(`(%s (param "P%d"))`, kind, i))
}

func (p *Profile) matchSubpaths(dirs ...string) filter {
	var filters []filter
	for _, dir := range dirs {
		filters = append(filters, p.newFilter("subpath", dir))
	}
	return matchAny(filters...)
}

func (p *Profile) matchLiterals(paths ...string) filter {
	var filters []filter
	for _, path := range paths {
		filters = append(filters, p.newFilter("literal", path))
	}
	return matchAny(filters...)
}

// subtreeSuffix ends a regular expression that matches a path and all its descendants.
const subtreeSuffix = "(/|$)"

// matchPatterns matches the paths in list, existing or not, in any letter case and Unicode normalization form.
func (p *Profile) matchPatterns(list policy.Patterns, suffix string) filter {
	var filters []filter
	for _, pattern := range list {
		filters = append(filters, p.newFilter("regex", translatePattern(pattern.Base, pattern.Components)+suffix))
	}
	return matchAny(filters...)
}

// matchExisting is matchPatterns for existing files. Their stored names are known, so a literal path needs no regex.
func (p *Profile) matchExisting(list policy.Patterns) filter {
	var filters []filter
	for _, pattern := range list {
		if len(pattern.Components) == 0 {
			filters = append(filters, p.matchSubpaths(pattern.Base))
		} else {
			filters = append(filters, p.matchPatterns(policy.Patterns{pattern}, subtreeSuffix))
		}
	}
	return matchAny(filters...)
}

// filterExactPatterns removes the patterns whose regex matches a superset, which is unsafe in an exception to a denial.
func filterExactPatterns(list policy.Patterns) policy.Patterns {
	return slices.DeleteFunc(slices.Clone(list), func(pattern policy.Pattern) bool {
		return strings.ContainsAny(strings.Join(pattern.Components, "/"), "?[")
	})
}

// translatePattern converts the Base and Rest of a policy.Pattern to a regular expression.
func translatePattern(base string, rest []string) string {
	var text strings.Builder
	if base != "" {
		text.WriteString("^" + quoteCaseless(strings.TrimSuffix(base, "/")))
	}
	for _, part := range rest {
		if part == "**" {
			text.WriteString("(/.*)?")
		} else {
			text.WriteString("/" + translateGlob(part))
		}
	}
	return text.String()
}

// translateGlob converts one path component in path.Match syntax to a regular expression. Seatbelt matches bytes, so a
// single-character wildcard becomes one or more bytes.
func translateGlob(name string) string {
	i := strings.IndexAny(name, `*?[\`)
	if i < 0 {
		return quoteCaseless(name)
	}
	before, rest := quoteCaseless(name[:i]), name[i+1:]
	switch name[i] {
	case '*':
		return before + "[^/]*" + translateGlob(rest)
	case '\\':
		_, size := utf8.DecodeRuneInString(rest)
		return before + quoteCaseless(rest[:size]) + translateGlob(rest[size:])
	case '[':
		for rest != "" && rest[0] != ']' {
			rest = strings.TrimPrefix(rest, `\`)
			rest = rest[min(1, len(rest)):]
		}
		rest = strings.TrimPrefix(rest, "]")
	}
	return before + "[^/]+" + translateGlob(rest)
}

// quoteCaseless returns a regular expression that matches text in any letter case, in NFC or NFD.
func quoteCaseless(text string) string {
	var pattern strings.Builder
	for _, letter := range norm.NFC.String(text) {
		forms := []string{string(letter)}
		for other := unicode.SimpleFold(letter); other != letter; other = unicode.SimpleFold(other) {
			forms = append(forms, string(other))
		}
		for _, form := range forms {
			forms = append(forms, norm.NFD.String(form))
		}
		slices.Sort(forms)
		if forms = slices.Compact(forms); len(forms) == 1 {
			pattern.WriteString(regexp.QuoteMeta(forms[0]))
		} else if len(forms) == 2 && len(forms[0]+forms[1]) == 2 {
			pattern.WriteString("[" + forms[0] + forms[1] + "]")
		} else {
			pattern.WriteString("(" + strings.Join(forms, "|") + ")")
		}
	}
	return pattern.String()
}
