package shell

import (
	"path"
	"slices"
	"strings"
)

// visitProgram adds the accesses of one simple command. An unknown argument is "".
func (w *accessWalker) visitProgram(program string, arguments []string) {
	operands := slices.DeleteFunc(slices.Clone(arguments), func(argument string) bool { return strings.HasPrefix(argument, "-") })
	switch program {
	case "cd":
		w.dir = w.resolvePath(append(operands, "")[0])
	case "mkdir":
		w.addPaths(Create, operands...)
	case "touch", "rm", "rmdir", "tee":
		w.addPaths(Write, operands...)
	case "cp", "mv", "ln", "install", "rsync":
		w.visitCopy(program, operands)
	case "sed":
		kind := Read
		if slices.ContainsFunc(arguments, func(argument string) bool { return strings.HasPrefix(argument, "-i") }) {
			kind = Write
		}
		w.addPaths(kind, operands[min(1, len(operands)):]...)
	case "cat", "head", "tail", "wc", "diff", "cmp", "grep", "rg", "source", ".", "bash", "sh":
		w.addPaths(Read, operands...)
	case "curl", "wget":
		w.addSources(slices.DeleteFunc(operands, func(operand string) bool { return !strings.Contains(operand, "://") })...)
		if i := slices.Index(arguments, map[string]string{"curl": "-o", "wget": "-O"}[program]); i >= 0 && i+1 < len(arguments) {
			w.addPaths(Write, arguments[i+1])
		}
	case "git":
		w.visitGit(arguments)
	case "npm", "pnpm", "yarn", "bun", "pip", "pip3", "uv", "poetry", "cargo", "go":
		if len(operands) > 0 && slices.Contains([]string{"install", "i", "ci", "add", "sync", "get", "fetch"}, operands[0]) {
			w.addAccess(Access{Kind: Install})
		}
	}
}

// visitCopy adds the accesses of a program whose last operand is the destination of the others.
func (w *accessWalker) visitCopy(program string, operands []string) {
	if len(operands) < 2 {
		return
	}
	sources, destination := operands[:len(operands)-1], w.resolvePath(operands[len(operands)-1])
	if destination != "" && w.isDir(destination) {
		destination = path.Join(destination, path.Base(sources[0]))
	}
	w.addPaths(Write, destination)
	if program == "mv" {
		w.addPaths(Write, sources...)
	} else if program != "ln" {
		w.addPaths(Read, sources...)
	}
}

func (w *accessWalker) visitGit(arguments []string) {
	dir := w.dir
	defer func() { w.dir = dir }()
	for len(arguments) > 2 && (arguments[0] == "-C" || arguments[0] == "-c") {
		if arguments[0] == "-C" {
			w.dir = w.resolvePath(arguments[1])
		}
		arguments = arguments[2:]
	}
	operands := slices.DeleteFunc(slices.Clone(arguments), func(argument string) bool { return strings.HasPrefix(argument, "-") })
	if len(operands) == 0 {
		return
	}
	subcommand, remote := operands[0], append(operands, "")[1]
	switch subcommand {
	case "status", "log", "diff", "show", "blame", "grep":
		w.addPaths(Read, ".git")
	case "add", "commit", "checkout", "switch", "restore", "reset", "merge", "rebase", "cherry-pick", "stash", "apply":
		w.addPaths(Write, ".git/index")
	case "fetch", "pull":
		w.addPaths(Write, ".git/index")
		w.addSources(remote)
	case "clone":
		w.addSources(remote)
		w.addPaths(Write, operands[min(2, len(operands)):]...)
	case "push":
		if resolved := w.resolvePath(remote); resolved != "" && w.isDir(resolved) {
			w.addPaths(Write, resolved+"/HEAD")
		}
	}
}
