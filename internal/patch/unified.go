package patch

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

const devNull = "/dev/null"

// parseUnifiedFile parses a file patch in diff -u format: ---, +++ and hunks.
func (p *parser) parseUnifiedFile(f *filePatch) error {
	oldName, oldTime := splitHeaderName(p.peek(0)[len("--- "):])
	newName, newTime := splitHeaderName(p.peek(1)[len("+++ "):])
	p.index += 2
	if err := p.parseHunks(f); err != nil {
		return err
	}
	// diff -N marks a missing file with the epoch as its timestamp.
	isEmpty := func(side byte) bool { return len(f.hunks) == 1 && len(f.hunks[0].listSideLines(side)) == 0 }
	switch {
	case oldName == devNull, isEpoch(oldTime) && isEmpty(removed):
		f.operation = create
	case newName == devNull, isEpoch(newTime) && isEmpty(added):
		f.operation = remove
	}
	f.setName(oldName, newName)
	return nil
}

// setName derives f.name from the two header names. If their first components differ, they are
// treated as a prefix such as a/ and b/. The other interpretation goes in f.fallbackNames.
func (f *filePatch) setName(oldName, newName string) {
	names := []string{newName, oldName}
	if strings.HasPrefix(newName, oldName) || strings.HasPrefix(stripPrefix(newName), stripPrefix(oldName)) {
		names = []string{oldName, newName} // as in main.c and main.c.new
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == devNull })
	if len(names) == 0 {
		return
	}
	prefixed := getFirstComponent(oldName) != getFirstComponent(newName)
	if len(names) == 1 {
		prefixed = getFirstComponent(names[0]) == "a" || getFirstComponent(names[0]) == "b"
	}
	var stripped []string
	for _, name := range names {
		stripped = append(stripped, stripPrefix(name))
	}
	if prefixed {
		names = append(stripped, names...)
	} else {
		names = append(names, stripped...)
	}
	names = slices.Compact(names)
	f.name = names[0]
	if f.operation != create {
		f.fallbackNames = names[1:]
	}
}

func getFirstComponent(name string) string { return name[:max(strings.IndexByte(name, '/'), 0)] }

// stripPrefix removes the first component of a relative name, like patch -p1.
func stripPrefix(name string) string {
	if _, rest, ok := strings.Cut(name, "/"); ok && !path.IsAbs(name) {
		return rest
	}
	return name
}

// parseGitFile parses a file patch that starts with "diff --git".
func (p *parser) parseGitFile(f *filePatch) error {
	f.hasGitHeader = true
	names, _ := p.consumePrefix("diff --git ")
	oldName, newName := splitGitNames(names)
	for more := true; more; {
		var err error
		if more, err = p.parseGitHeader(f); err != nil {
			return err
		}
	}
	if p.isAtFileHeader() {
		from, _ := splitHeaderName(p.peek(0)[len("--- "):])
		to, _ := splitHeaderName(p.peek(1)[len("+++ "):])
		p.index += 2
		switch {
		case from == devNull:
			f.operation, oldName, newName = create, cmp.Or(oldName, from), to
		case to == devNull:
			f.operation, oldName, newName = remove, from, cmp.Or(newName, to)
		default:
			oldName, newName = from, to
		}
	}
	switch {
	case f.operation == rename || f.operation == duplicate:
		if f.source == "" || f.name == "" {
			return p.errorAt(f.lineNumber, "a rename or copy needs both its from and its to line")
		}
	case f.operation == modify && oldName != "" && stripPrefix(oldName) != stripPrefix(newName):
		f.operation, f.source, f.name = rename, stripPrefix(oldName), stripPrefix(newName)
	default:
		f.setName(oldName, newName)
	}

	if _, ok := p.consumePrefix("GIT binary patch"); ok {
		return p.parseBinaryHunk(f)
	}
	if _, ok := p.consumePrefix("Binary files "); ok && f.operation != remove {
		return p.errorAt(p.index, "the patch does not contain this file's content").Next("Generate the patch with `git diff --binary`.")
	}
	return p.parseHunks(f)
}

// parseGitHeader consumes the next line if it is one of Git's extended headers.
func (p *parser) parseGitHeader(f *filePatch) (found bool, err error) {
	words := strings.SplitN(p.peek(0), " ", 3)
	if len(words) < 2 {
		return false, nil
	}
	value := strings.Join(words[2:], "")
	switch key := words[0] + " " + words[1]; key {
	case "old mode":
		f.oldMode, err = parseMode(value)
	case "new mode":
		f.newMode, err = parseMode(value)
	case "deleted file":
		f.operation = remove
		f.oldMode, err = parseMode(strings.TrimPrefix(value, "mode "))
	case "new file":
		f.operation = create
		f.newMode, err = parseMode(strings.TrimPrefix(value, "mode "))
	case "rename from", "rename old":
		f.operation, f.source = rename, parseName(value)
	case "copy from":
		f.operation, f.source = duplicate, parseName(value)
	case "rename to", "rename new", "copy to":
		f.name = parseName(value)
	case "similarity index", "dissimilarity index":
	default:
		if words[0] != "index" {
			return false, nil
		}
		f.oldHash, f.newHash, _ = strings.Cut(words[1], "..")
		if value != "" {
			f.oldMode, err = parseMode(value)
		}
	}
	if err != nil {
		return false, p.errorf("the mode is not an octal number")
	}
	p.index++
	return true, nil
}

func parseMode(octal string) (uint32, error) {
	mode, err := strconv.ParseUint(strings.TrimSpace(octal), 8, 32)
	return uint32(mode), err
}

// splitGitNames splits the two names of a "diff --git" line. Unquoted names may contain spaces, so
// they are split only if they name the same file; otherwise later headers repeat them.
func splitGitNames(names string) (oldName, newName string) {
	if first, rest, ok := unquote(names); ok {
		return first, parseName(strings.TrimLeft(rest, " "))
	}
	const maxNamesSize = 2*4096 + 1
	for i := range min(len(names), maxNamesSize) {
		if names[i] == ' ' && stripPrefix(names[:i]) == stripPrefix(names[i+1:]) {
			return names[:i], names[i+1:]
		}
	}
	return "", ""
}

// splitHeaderName splits the text after --- or +++ into a name and a timestamp.
func splitHeaderName(header string) (name, date string) {
	if name, rest, ok := unquote(header); ok {
		return name, strings.TrimSpace(rest)
	}
	if name, date, ok := strings.Cut(header, "\t"); ok {
		return name, date
	}
	// The separating tab may have been converted to spaces.
	start := len(header)
	for range 3 {
		if start = strings.LastIndexByte(header[:start], ' '); start < 0 {
			break
		}
		if _, ok := parseDate(header[start+1:]); ok {
			return strings.TrimSpace(header[:start]), header[start+1:]
		}
	}
	return strings.TrimSpace(header), ""
}

func parseDate(date string) (time.Time, bool) {
	t, err := time.Parse(time.DateTime+" -0700", date)
	if err != nil {
		t, err = time.Parse(time.DateTime, date)
	}
	return t, err == nil
}

func isEpoch(date string) bool {
	t, ok := parseDate(date)
	return ok && t.Equal(time.Unix(0, 0))
}

// parseName returns s, unquoted if it is quoted.
func parseName(s string) string {
	if name, _, ok := unquote(s); ok {
		return name
	}
	return s
}

// unquote parses a C-quoted name at the start of s. Unlike strconv.Unquote, it preserves invalid
// UTF-8, which Git writes if core.quotePath is false.
func unquote(s string) (name, rest string, ok bool) {
	rest, ok = strings.CutPrefix(s, `"`)
	var out []byte
	for ok && rest != "" {
		switch rest[0] {
		case '"':
			return string(out), rest[1:], true
		case '\\':
			r, multibyte, tail, err := strconv.UnquoteChar(rest, '"')
			out = append(out, byte(r))
			rest = tail
			ok = err == nil && !multibyte
		default:
			out = append(out, rest[0])
			rest = rest[1:]
		}
	}
	return "", s, false
}
