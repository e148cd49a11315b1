// Package config parses Git configuration files, as specified by git-config(1).
package config

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const maxIncludeDepth = 10 // Git's limit

// A Setting is one assignment. Section and Key are in lower case, because Git
// compares them case-insensitively. A key without "=" has the Value "true".
type Setting struct {
	Section, Subsection, Key, Value string
}

// Is reports whether s assigns key in section, without a subsection.
func (s Setting) Is(section, key string) bool {
	return s.Section == section && s.Subsection == "" && s.Key == key
}

// Bool returns Value as a boolean.
func (s Setting) Bool() bool {
	return slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(s.Value))
}

// Path returns Value as an absolute path. A leading "~/" expands to home, and
// any other relative path is relative to base.
func (s Setting) Path(home, base string) string {
	if rest, ok := strings.CutPrefix(s.Value, "~/"); ok {
		return filepath.Join(home, rest)
	}
	if filepath.IsAbs(s.Value) {
		return s.Value
	}
	return filepath.Join(base, s.Value)
}

// Load returns the settings of the files at paths in order, skipping malformed
// lines. It expands [include] but not [includeIf], and reads each file once.
func Load(paths []string, home string, readFile func(path string) []byte) []Setting {
	settings, _ := load(paths, home, readFile, func(string, string) bool { return false })
	return settings
}

// LoadAllConditions is [Load] with the condition of every [includeIf] taken as true. It also
// returns the paths of the included files.
func LoadAllConditions(paths []string, home string, readFile func(path string) []byte) (settings []Setting, included []string) {
	return load(paths, home, readFile, func(string, string) bool { return true })
}

// load expands an [includeIf] if isTrue accepts its condition and the path of its file.
func load(paths []string, home string, readFile func(path string) []byte, isTrue func(condition, file string) bool) (settings []Setting, included []string) {
	visited := map[string]bool{}
	var include func(path string, depth int)
	include = func(path string, depth int) {
		if depth > maxIncludeDepth || visited[path] {
			return
		}
		visited[path] = true
		parsed, _ := parse(readFile(path))
		for _, setting := range parsed {
			settings = append(settings, setting)
			isInclude := setting.Is("include", "path") || setting.Section == "includeif" && setting.Key == "path" && isTrue(setting.Subsection, path)
			if isInclude && setting.Value != "" {
				target := setting.Path(home, filepath.Dir(path))
				included = append(included, target)
				include(target, depth+1)
			}
		}
	}
	for _, path := range paths {
		include(path, 0)
	}
	return settings, included
}

// ListUserFiles returns the paths of the system and global configuration files, in the order in
// which Git reads them under this process's environment.
func ListUserFiles(home string) []string {
	system := cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig")
	if global := os.Getenv("GIT_CONFIG_GLOBAL"); global != "" {
		return []string{system, global}
	}
	return []string{system, filepath.Join(GetUserDir(home), "config"), filepath.Join(home, ".gitconfig")}
}

// GetUserDir returns Git's directory in XDG_CONFIG_HOME.
func GetUserDir(home string) string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git")
}

// ParseStrict returns the settings in data, without expanding includes. It rejects
// what Git rejects, and also irregular syntax that Git tolerates, such as NUL bytes.
func ParseStrict(data []byte) ([]Setting, bool) {
	settings, valid := parse(data)
	if !valid || bytes.IndexByte(data, 0) >= 0 {
		return nil, false
	}
	return settings, true
}

// parse skips malformed lines, and reports whether there were none.
func parse(data []byte) (settings []Setting, valid bool) {
	// The parse functions rely on the final newline as a sentinel.
	text := strings.ReplaceAll(strings.TrimPrefix(string(data), "\uFEFF"), "\r\n", "\n") + "\n"
	var current Setting
	valid = true
	for {
		text = strings.TrimLeft(text, " \t\r\n")
		var rest string
		var ok bool
		switch {
		case text == "":
			return settings, valid
		case text[0] == '#' || text[0] == ';':
			_, rest, ok = strings.Cut(text, "\n")
		case text[0] == '[':
			current.Section, current.Subsection, rest, ok = parseHeader(text[1:])
		case current.Section != "":
			current.Key, current.Value, rest, ok = parseAssignment(text)
			if ok {
				settings = append(settings, current)
			}
		}
		if !ok {
			valid = false
			_, rest, _ = strings.Cut(text, "\n")
		}
		text = rest
	}
}

// cutName splits off a prefix of ASCII letters, digits and punctuation, in lower case.
func cutName(text, punctuation string) (name, rest string) {
	rest = strings.TrimLeftFunc(text, func(r rune) bool {
		return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune(punctuation, r)
	})
	return strings.ToLower(text[:len(text)-len(rest)]), rest
}

func parseHeader(text string) (section, subsection, rest string, ok bool) {
	section, text = cutName(text, "-.")
	if rest, ok = strings.CutPrefix(text, "]"); ok {
		section, subsection, _ = strings.Cut(section, ".") // the deprecated [section.subsection] syntax
		return section, subsection, rest, section != ""
	}
	quoted := strings.TrimLeft(text, " \t")
	if quoted == text || section == "" || strings.Contains(section, ".") || !strings.HasPrefix(quoted, `"`) {
		return "", "", "", false
	}
	var name []byte
	for i := 1; quoted[i] != '\n'; i++ {
		if quoted[i] == '"' {
			rest, ok = strings.CutPrefix(quoted[i+1:], "]")
			return section, string(name), rest, ok
		}
		if quoted[i] == '\\' && quoted[i+1] != '\n' {
			i++
		}
		name = append(name, quoted[i])
	}
	return "", "", "", false
}

func parseAssignment(text string) (key, value, rest string, ok bool) {
	key, text = cutName(text, "-")
	if key == "" || key[0] < 'a' {
		return "", "", "", false
	}
	text = strings.TrimLeft(text, " \t")
	switch text[0] {
	case '\n':
		return key, "true", text, true
	case '=':
		value, rest, ok = parseValue(text[1:])
	}
	return key, value, rest, ok
}

func parseValue(text string) (value, rest string, ok bool) {
	var parsed, whitespace []byte
	quoted := false
	for i := 0; i < len(text); i++ {
		c := text[i]
		switch {
		case c == '\n', !quoted && (c == '#' || c == ';'):
			return string(parsed), text[i:], !quoted
		case !quoted && (c == ' ' || c == '\t' || c == '\r'):
			if len(parsed) > 0 {
				whitespace = append(whitespace, c)
			}
			continue
		}
		parsed = append(parsed, whitespace...)
		whitespace = nil
		switch c {
		case '"':
			quoted = !quoted
		case '\\':
			i++
			escape := strings.IndexByte("\ntbn\\\"", text[i])
			if escape < 0 {
				return "", "", false
			}
			parsed = append(parsed, []string{"", "\t", "\b", "\n", `\`, `"`}[escape]...)
		default:
			parsed = append(parsed, c)
		}
	}
	return "", "", false
}
