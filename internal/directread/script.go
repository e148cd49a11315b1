package directread

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// maxScriptBytes bounds the scripts that are parsed.
const maxScriptBytes = 4 << 10

// The programs that a scan may consist of. None of them runs code from the files that it reads.
var (
	scannerPrograms = [...]string{"rg", "grep", "find", "fd", "fdfind", "du", "tar", "git"}
	filterPrograms  = [...]string{"cat", "cut", "head", "ls", "nl", "sort", "tail", "tr", "uniq", "wc"}
	shellBuiltins   = [...]string{"cd", "echo", "true"}
	// gitScanners are the subcommands of Git that read the work tree.
	gitScanners = [...]string{"status", "diff", "grep", "ls-files"}
)

// A Scan is a script that only reads files, with at least one program that walks a directory tree.
type Scan struct {
	programs []string // without the builtins
	dirs     []string // every working directory that the script can have
	// operands contains each argument that may be a path.
	operands []string
	// hidesErrors is set if an error message might not reach the output.
	hidesErrors bool

	hasScanner, followsSymlinks, runsGitDiff bool
}

// ParseScan parses a bash script that starts in dir. It returns nil unless the script is a scan: lists and pipelines
// of known programs, with no expansion other than globs and no redirection to a file.
func ParseScan(script, dir string) *Scan {
	if len(script) > maxScriptBytes || !slices.ContainsFunc(scannerPrograms[:], func(name string) bool { return strings.Contains(script, name) }) {
		return nil
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil
	}
	s := &Scan{dirs: []string{dir}}
	for _, statement := range file.Stmts {
		if !s.addStatement(statement) {
			return nil
		}
	}
	// Only an error message shows that a symlink led to a file without a rule.
	if !s.hasScanner || s.followsSymlinks && s.hidesErrors {
		return nil
	}
	return s
}

func (s *Scan) addStatement(statement *syntax.Stmt) bool {
	if statement.Background || statement.Coprocess {
		return false
	}
	for _, redirect := range statement.Redirs {
		if !s.addRedirect(redirect) {
			return false
		}
	}
	switch command := statement.Cmd.(type) {
	case *syntax.BinaryCmd:
		s.hidesErrors = s.hidesErrors || command.Op == syntax.PipeAll
		return s.addStatement(command.X) && s.addStatement(command.Y)
	case *syntax.CallExpr:
		argv := s.expandWords(command.Args)
		return len(command.Assigns) == 0 && len(argv) > 0 && s.addCall(argv[0], argv[1:])
	}
	return false
}

func (s *Scan) addRedirect(redirect *syntax.Redirect) bool {
	s.hidesErrors = s.hidesErrors || redirect.Op == syntax.RdrAll || redirect.N != nil && redirect.N.Value != "1"
	switch target := redirect.Word.Lit(); redirect.Op {
	case syntax.RdrOut, syntax.RdrAll, syntax.RdrIn:
		return target == "/dev/null"
	case syntax.DplOut:
		return target == "1" || target == "2"
	default:
		return false
	}
}

// expandWords returns the fields of words in each working directory, or nil if one has another expansion than a glob.
func (s *Scan) expandWords(words []*syntax.Word) (fields []string) {
	for _, word := range words {
		if first, isLiteral := word.Parts[0].(*syntax.Lit); !isConstant(word.Parts) || isLiteral && strings.HasPrefix(first.Value, "~") {
			return nil
		}
	}
	for _, dir := range slices.Backward(s.dirs) {
		expanded, err := expand.Fields(&expand.Config{Env: expand.ListEnviron("PWD=" + dir), ReadDir2: listEntries}, words...)
		if err != nil {
			return nil
		}
		if fields == nil {
			fields = expanded
		} else {
			s.operands = append(s.operands, expanded...)
		}
	}
	return fields
}

// listEntries ignores errors, as a shell's globs do.
func listEntries(dir string) ([]os.DirEntry, error) {
	entries, _ := os.ReadDir(dir)
	return entries, nil
}

func isConstant(parts []syntax.WordPart) bool {
	return !slices.ContainsFunc(parts, func(part syntax.WordPart) bool {
		switch part := part.(type) {
		case *syntax.Lit:
			// A few nested brace ranges expand to more words than fit in memory.
			return strings.Contains(part.Value, "{") && strings.Contains(part.Value, "..") || strings.Count(part.Value, "{") > 1
		case *syntax.SglQuoted:
			return false
		case *syntax.DblQuoted:
			return slices.ContainsFunc(part.Parts, func(inner syntax.WordPart) bool {
				_, isLiteral := inner.(*syntax.Lit)
				return !isLiteral
			})
		}
		return true
	})
}

// maxDirs bounds Scan.dirs, which each cd doubles.
const maxDirs = 4

func (s *Scan) addCall(program string, args []string) bool {
	switch {
	case program == "cd":
		if len(args) != 1 || strings.HasPrefix(args[0], "-") || len(s.dirs) == maxDirs {
			return false
		}
		for _, dir := range s.dirs {
			s.dirs = append(s.dirs, joinPath(dir, args[0]))
		}
	case slices.Contains(shellBuiltins[:], program):
		return true
	case slices.Contains(filterPrograms[:], program):
		s.programs = append(s.programs, program)
	case slices.Contains(scannerPrograms[:], program) && isScannerCall(program, args):
		s.programs = append(s.programs, program)
		s.hasScanner = true
		s.runsGitDiff = s.runsGitDiff || program == "git" && slices.Contains(args, "diff")
	default:
		return false
	}
	for i, arg := range args {
		s.addArgument(program, arg, program == "tar" && i == 0)
	}
	return true
}

// isScannerCall excludes the common calls that write or run other programs. The sandbox stops any other.
func isScannerCall(program string, args []string) bool {
	switch program {
	case "git":
		args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "--no-pager" })
		return len(args) > 0 && slices.Contains(gitScanners[:], args[0])
	case "tar":
		return len(args) > 0 && strings.Contains(args[0], "c") && strings.Trim(args[0], "-cfv") == ""
	case "find":
		return !slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-exec") || arg == "-delete" })
	}
	return true
}

// addArgument assumes that an ambiguous option follows symlinks or hides errors, since either only costs speed.
func (s *Scan) addArgument(program, arg string, isBundle bool) {
	name, value, _ := strings.Cut(arg, "=")
	s.operands = append(s.operands, arg, value)
	switch {
	case strings.HasPrefix(name, "--") || name == "-follow":
		s.followsSymlinks = s.followsSymlinks || strings.Contains(name, "-fol") || strings.HasPrefix(name, "--der")
		s.hidesErrors = s.hidesErrors || strings.HasPrefix(name, "--no-m")
	case strings.HasPrefix(name, "-") || isBundle:
		s.followsSymlinks = s.followsSymlinks || strings.ContainsAny(name, "LR") || program == "tar" && strings.Contains(name, "h")
		s.hidesErrors = s.hidesErrors || program == "grep" && strings.Contains(name, "s")
	}
}

// mayRead reports whether the scan can open a file called name that it finds in a directory. ripgrep skips dot files
// unless an option includes them.
func (s *Scan) mayRead(name string) bool {
	includesDotFiles := slices.ContainsFunc(s.operands, func(arg string) bool {
		return strings.HasPrefix(arg, "-") && strings.ContainsAny(arg, "u.g") || arg == "--hidden"
	})
	return slices.Contains(s.programs, "grep") || slices.Contains(s.programs, "tar") ||
		slices.Contains(s.programs, "rg") && (includesDotFiles || !strings.HasPrefix(name, "."))
}

// joinPath does not remove "..", which may follow a symlink.
func joinPath(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + string(filepath.Separator) + path
}
