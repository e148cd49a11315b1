package shell

import (
	"net/url"
	"path"
	"slices"
	"strings"
)

const (
	// maxScriptBytes limits the part of a script that ListAccesses reads.
	maxScriptBytes = 16 << 10
	// maxAccesses limits the result of ListAccesses.
	maxAccesses = 64
)

// An AccessKind is what a script does with a path or a server.
type AccessKind int

// The kinds. Each comment describes the Name of an Access of that kind.
const (
	Read    AccessKind = iota // an absolute path
	Write                     // an absolute path, whose last component may be a glob
	Create                    // an absolute path, which is written only if it is missing
	Connect                   // an http or https URL
	Install                   // empty; a package manager downloads packages
)

// An Access is a resource that a script names.
type Access struct {
	Kind AccessKind
	Name string
}

// ListAccesses predicts the accesses of a bash script that starts in dir, from its redirections and from the operands of
// common programs. It omits words that depend on an expansion, and commands whose failure the script ignores. The
// result is heuristic: it can complete an approval request, but must never authorize anything.
func ListAccesses(script, dir, home string, isDir func(path string) bool) []Access {
	w := &accessWalker{dir: dir, isDir: isDir}
	var outerDirs []string // of the enclosing subshells
	commands := splitCommands(script[:min(len(script), maxScriptBytes)], home)
	for i, command := range commands {
		isIgnored := command.terminator == "||" && i+1 < len(commands) && slices.Contains([]string{"true", ":"}, strings.Join(commands[i+1].words, " "))
		if !isIgnored {
			w.visitCommand(command)
		}
		if command.terminator == "(" {
			outerDirs = append(outerDirs, w.dir)
		} else if last := len(outerDirs) - 1; command.terminator == ")" && last >= 0 {
			w.dir, outerDirs = outerDirs[last], outerDirs[:last]
		}
	}
	return w.accesses
}

// An accessWalker collects the accesses of a script's commands in source order.
type accessWalker struct {
	// dir is the working directory, or "" after a cd to an unknown one.
	dir      string
	isDir    func(path string) bool
	accesses []Access
}

func (w *accessWalker) visitCommand(command simpleCommand) {
	w.addPaths(Read, command.inputs...)
	w.addPaths(Write, command.outputs...)
	start := slices.IndexFunc(command.words, func(word string) bool {
		return !strings.Contains(word, "=") && !slices.Contains([]string{"if", "then", "else", "do", "while", "!", "time"}, word)
	})
	if start >= 0 {
		w.visitProgram(path.Base(command.words[start]), command.words[start+1:])
	}
}

// resolvePath returns the absolute form of name, or "" if name or the working directory is unknown.
func (w *accessWalker) resolvePath(name string) string {
	switch {
	case path.IsAbs(name):
		return path.Clean(name)
	case name == "" || w.dir == "":
		return ""
	}
	return path.Join(w.dir, name)
}

func (w *accessWalker) addAccess(access Access) {
	if len(w.accesses) < maxAccesses && !slices.Contains(w.accesses, access) {
		w.accesses = append(w.accesses, access)
	}
}

func (w *accessWalker) addPaths(kind AccessKind, names ...string) {
	for _, name := range names {
		if resolved := w.resolvePath(name); resolved != "" {
			w.addAccess(Access{kind, resolved})
		}
	}
}

// addSources adds each of names as a URL or as a path that is read.
func (w *accessWalker) addSources(names ...string) {
	for _, name := range names {
		if parsed, err := url.Parse(name); err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https") {
			w.addAccess(Access{Connect, name})
		} else {
			w.addPaths(Read, name)
		}
	}
}
