package policy

import (
	"fmt"
	"hash/fnv"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"belay/internal/config"
)

// Lists contains the control plane, deny-read and auto-executed patterns. The Check
// methods also exempt TempDir and CacheDir, and deny secret file names such as id_rsa.
type Lists struct {
	ControlPlane   Patterns // never writable
	Private        Patterns // belay's state and keys: never readable, with no exceptions
	DenyRead       Patterns
	DenyReadExcept Patterns
	AutoExec       Patterns // in addition to the entries of git dirs
	AutoExecExcept Patterns

	readHash uint64 // a hash of the lists that affect reads
}

// Machine contains the inputs of NewLists other than the settings.
type Machine struct {
	config.Dirs
	OS string // as runtime.GOOS
	// Installed lists belay's files outside the state directory, such as the executable.
	Installed []string
	// Keys lists further files that must be neither written nor read.
	Keys []string
}

// NewLists builds the lists for a machine. It resolves symlinks, so that a pattern
// also matches its real path.
func NewLists(m Machine, c *config.Config, foldCase bool) Lists {
	compileLiterals := func(paths ...[]string) (list Patterns) {
		for _, text := range slices.Concat(paths...) {
			list = append(list, newPatternAliases(text, m.Expand(text), nil, foldCase)...)
		}
		return list
	}
	compilePatterns := func(texts ...[]string) (list Patterns) {
		for _, text := range slices.Concat(texts...) {
			base, rest := splitPattern(m.Dirs, text)
			list = append(list, newPatternAliases(text, base, rest, foldCase)...)
		}
		return list
	}
	private := append([]string{m.State, m.PolicyFile(c)}, m.Keys...)
	if c.TLS.Key != "" {
		private = append(private, c.TLS.Key)
	}
	lists := Lists{
		ControlPlane:   compileLiterals(private, []string{m.ConfigFile}, m.Installed, c.ControlPlane),
		Private:        compileLiterals(private),
		DenyRead:       compilePatterns(listDefaultDenyReadPatterns(m.OS), c.DenyRead.Add),
		DenyReadExcept: compilePatterns(c.DenyRead.Except),
		AutoExec:       compilePatterns(listDefaultAutoExecPatterns(m.OS), c.AutoExec.Add),
		AutoExecExcept: compilePatterns(c.AutoExec.Except),
	}
	markProjectConfig(lists.AutoExec, c.AutoExec.Add)
	hash := fnv.New64a()
	fmt.Fprint(hash, lists.Private, lists.DenyRead, lists.DenyReadExcept)
	lists.readHash = hash.Sum64()
	return lists
}

// splitPattern splits an absolute pattern into its literal prefix and the remaining components.
func splitPattern(dirs config.Dirs, text string) (base string, rest []string) {
	text = filepath.Clean(text)
	if after, ok := strings.CutPrefix(text+string(filepath.Separator), "~"+string(filepath.Separator)); ok {
		base, text = dirs.Home, after
	} else if filepath.IsAbs(text) {
		base = filepath.VolumeName(text) + string(filepath.Separator)
		text = text[len(base):]
	}
	rest = strings.FieldsFunc(filepath.ToSlash(text), func(r rune) bool { return r == '/' })
	for base != "" && len(rest) > 0 && !strings.ContainsAny(rest[0], `*?[\`) {
		base, rest = filepath.Join(base, rest[0]), rest[1:]
	}
	if len(rest) > 0 && rest[len(rest)-1] == "**" {
		rest = rest[:len(rest)-1]
	}
	return base, rest
}

// loggedPaths deduplicates warnings about unresolvable paths, since the lists are rebuilt often.
var loggedPaths sync.Map

func newPatternAliases(text, base string, rest []string, foldCase bool) Patterns {
	if base == "" {
		return Patterns{newPattern(text, "", rest, foldCase)}
	}
	base = filepath.Clean(base)
	list := Patterns{newPattern(text, base, rest, foldCase)}
	// Protect the symlink as well as its target, since replacing it would redirect reads.
	parent, parentErr := RealPath(filepath.Dir(base))
	entry := filepath.Join(parent, filepath.Base(base))
	resolved, err := entry, parentErr
	if target, _ := readLink(entry); target != "" && err == nil {
		resolved, err = RealPath(entry)
	}
	if err != nil {
		if _, logged := loggedPaths.LoadOrStore(base, true); !logged {
			slog.Warn("cannot resolve the path of a rule, so it matches only the unresolved path", "rule", text, "error", err)
		}
		return list
	}
	for _, alias := range slices.Compact([]string{base, entry, resolved})[1:] {
		list = append(list, newPattern(text, alias, rest, foldCase))
	}
	return list
}
