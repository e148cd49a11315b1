// Package layout locates a Git repository and its directories, as specified by
// gitrepository-layout(5).
package layout

import (
	"io"
	"os"
	"path/filepath"
	"strings"
)

// maxPathFileBytes limits the bytes read from a .git file or a commondir file.
const maxPathFileBytes = 8 << 10

// A Repository contains the directories of one worktree.
type Repository struct {
	TopLevelDir string // contains the .git entry
	GitDir      string // contains the worktree's HEAD and index
	CommonDir   string // contains the objects and shared refs; equals GitDir except in a linked worktree
}

// A Resolver canonicalizes an absolute path that may contain ".." and symlinks.
type Resolver func(path string) (string, error)

// Find returns the repository of the nearest .git entry in dir or an ancestor.
// It returns false, and searches no further, if that entry is not a valid repository.
func Find(dir string, resolve Resolver) (Repository, bool) {
	repository, found := Locate(dir, resolve, readPathFile)
	if !found {
		return Repository{}, false
	}
	head, headErr := os.Lstat(filepath.Join(repository.CommonDir, "HEAD"))
	objects, objectsErr := os.Stat(filepath.Join(repository.CommonDir, "objects"))
	if headErr != nil || objectsErr != nil || head.IsDir() || !objects.IsDir() {
		return Repository{}, false
	}
	return repository, true
}

// Locate is [Find] without validation. It calls readFile for every path on which
// the result depends; readFile returns nil unless that is a readable regular file.
func Locate(dir string, resolve Resolver, readFile func(path string) []byte) (Repository, bool) {
	for {
		entry := filepath.Join(dir, ".git")
		target, isGitFile := ParseGitFile(readFile(entry))
		if _, err := os.Lstat(entry); err == nil {
			if isGitFile {
				entry = joinUncleaned(dir, target)
			}
			gitDir, err := resolve(entry)
			if err != nil {
				return Repository{}, false
			}
			common, err := resolve(FindCommonDir(gitDir, readFile(filepath.Join(gitDir, "commondir"))))
			if err != nil {
				common = gitDir
			}
			return Repository{TopLevelDir: dir, GitDir: gitDir, CommonDir: common}, true
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return Repository{}, false
		}
		dir = parent
	}
}

// ParseGitFile returns the path in the content of a .git file. A relative path
// is relative to the directory that contains the file.
func ParseGitFile(content []byte) (target string, ok bool) {
	target, ok = strings.CutPrefix(strings.TrimRight(string(content), "\r\n"), "gitdir: ")
	return target, ok && target != ""
}

// FindCommonDir returns the common directory of gitDir, given the content of its
// commondir file, or nil if it has none. The result is not cleaned.
func FindCommonDir(gitDir string, content []byte) string {
	target := strings.TrimRight(string(content), "\r\n")
	if target == "" {
		return gitDir
	}
	return joinUncleaned(gitDir, target)
}

// IsGitDir reports whether Git could use dir as a git dir, whatever its name.
func IsGitDir(dir string, exists func(path string) bool) bool {
	contains := func(name string) bool { return exists(filepath.Join(dir, name)) }
	return contains("HEAD") && (contains("objects") || contains("commondir"))
}

// joinUncleaned makes path absolute. It preserves "..", whose meaning depends on symlinks.
func joinUncleaned(base, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return base + string(filepath.Separator) + path
}

func readPathFile(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxPathFileBytes))
	if err != nil {
		return nil
	}
	return content
}

// IsTemplateHook reports whether name is a file that creating a repository puts in its hooks
// directory and that Git never runs. gitoxide, which Jujutsu uses, adds docs.url to Git's samples.
func IsTemplateHook(name string) bool {
	return strings.HasSuffix(name, ".sample") || name == "docs.url"
}
