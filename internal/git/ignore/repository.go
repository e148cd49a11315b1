package ignore

import (
	"cmp"
	"hash"
	"hash/fnv"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"belay/internal/git/config"
	"belay/internal/git/index"
	"belay/internal/git/layout"
)

const maxIndexBytes = 1 << 30

// A Repository contains the inputs of ignore evaluation other than the ignore
// files in and below Dir: the config, exclude files, index and ancestors' ignore files.
type Repository struct {
	// Dir is the directory to which the repository applies.
	Dir string
	// Rules are the rules that Dir inherits.
	Rules *Rules

	prefix   string // the path from the worktree's top level to Dir, with a trailing slash, or ""
	foldCase bool
	index    index.Index
	digest   hash.Hash64
	readFile func(path string, maxSize int64) []byte
}

// Load returns the repository for dir, whose absolute path is absDir. Outside a
// worktree it has only the global rules. Load calls readFile for every path on
// which the result depends; readFile returns nil on failure.
func Load(absDir, dir string, readFile func(path string, maxSize int64) []byte) *Repository {
	r := &Repository{Dir: dir, digest: fnv.New64a(), readFile: readFile}
	clean := func(path string) (string, error) { return filepath.Clean(path), nil }
	dirs, found := layout.Locate(absDir, clean, r.readAndHash)
	if !found {
		r.loadExcludes(absDir, "", "")
		return r
	}
	r.addToDigest(dirs.GitDir)
	if dirs.TopLevelDir != absDir {
		r.prefix = strings.TrimLeft(filepath.ToSlash(absDir[len(dirs.TopLevelDir):]), "/") + "/"
	}
	r.loadExcludes(dirs.TopLevelDir, dirs.GitDir, dirs.CommonDir)
	if excluded := r.loadAncestors(dirs.TopLevelDir); excluded {
		// The enclosing repository, such as a versioned home directory, excludes
		// dir. Its rules would hide every file, so discard them.
		r.prefix = ""
		r.loadExcludes(absDir, "", "")
		return r
	}
	// A malformed index is treated as empty.
	r.index, _ = index.Load(func(name string) []byte { return readFile(filepath.Join(dirs.GitDir, name), maxIndexBytes) })
	for _, entry := range r.index.Entries {
		r.addToDigest(entry.Path)
	}
	return r
}

// Tracks reports whether the index contains path or a descendant of it.
func (r *Repository) Tracks(path string) bool {
	return r.index.Tracks(r.prefix + strings.TrimPrefix(path[len(r.Dir):], "/"))
}

// Digest returns a hash of the inputs that affect the results of r.
func (r *Repository) Digest() uint64 { return r.digest.Sum64() }

// loadExcludes resets r.Rules to core.excludesFile and, unless commonDir is empty, info/exclude.
func (r *Repository) loadExcludes(top, gitDir, commonDir string) {
	home, _ := os.UserHomeDir()
	home = cmp.Or(os.Getenv("HOME"), home) // Git prefers HOME on Windows too
	files := config.ListUserFiles(home)
	if commonDir != "" {
		files = append(files, filepath.Join(commonDir, "config"))
	}
	r.Rules, r.foldCase = &Rules{repository: r}, false
	excludesFile := filepath.Join(config.GetUserDir(home), "ignore")
	for _, setting := range config.LoadForRepository(files, home, gitDir, r.readAndHash) {
		switch {
		case setting.Is("core", "excludesfile"):
			excludesFile = setting.Path(home, top)
		case setting.Is("core", "ignorecase"):
			r.foldCase = setting.Bool()
		}
	}
	r.addRules(excludesFile, r.prefix)
	if commonDir != "" {
		r.addRules(filepath.Join(commonDir, "info", "exclude"), r.prefix)
	}
}

// loadAncestors adds the ignore files from top down to the parent of r.Dir, and
// reports whether they exclude r.Dir or an ancestor of it.
func (r *Repository) loadAncestors(top string) (excluded bool) {
	topRules := r.Rules.rebase() // the same patterns, for paths relative to top
	for dir, rest := "", r.prefix; rest != ""; {
		patterns := r.addRules(filepath.Join(top, filepath.FromSlash(dir), FileName), rest)
		topRules = topRules.prepend(patterns, "", dir)
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		dir = path.Join(dir, name)
		if topRules.Match(dir, true) == Excluded {
			return true
		}
	}
	return false
}

// rebase returns a copy of the list in which every dir and prefix is empty.
func (r *Rules) rebase() *Rules {
	if r == nil {
		return nil
	}
	return &Rules{patterns: r.patterns, next: r.next.rebase(), repository: r.repository}
}

func (r *Repository) addRules(file, prefix string) []pattern {
	patterns := parsePatterns(string(r.readAndHash(file)), r.foldCase)
	r.Rules = r.Rules.prepend(patterns, prefix, r.Dir)
	return patterns
}

func (r *Repository) readAndHash(path string) []byte {
	content := r.readFile(path, MaxFileBytes)
	r.addToDigest(string(content))
	return content
}

func (r *Repository) addToDigest(text string) {
	_, _ = io.WriteString(r.digest, text+"\x00") // hash.Hash never returns an error
}
