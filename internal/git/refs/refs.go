// Package refs reads the references of a Git repository, in the "files" and
// "reftable" backends. Confined commands can write these files, so every read is
// bounded and follows no symlink.
package refs

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"belay/internal/disk"
)

const (
	maxSymbolicDepth   = 5 // Git's limit
	maxLooseRefBytes   = 64 << 10
	maxPackedRefsBytes = 64 << 20
)

// Resolve returns the object ID of a ref such as HEAD or refs/heads/main in the
// worktree of gitDir. If the ref does not exist, the error wraps fs.ErrNotExist.
func Resolve(gitDir, commonDir, name string) (string, error) {
	if head, _, _ := disk.ReadFile(filepath.Join(gitDir, "HEAD"), maxLooseRefBytes); UsesReftable(head) {
		return resolveInStacks(gitDir, commonDir, name)
	}
	for depth := 0; depth < maxSymbolicDepth && filepath.IsLocal(name); depth++ {
		content, _, err := disk.ReadFile(filepath.Join(gitDir, name), maxLooseRefBytes)
		if err != nil {
			content, _, err = disk.ReadFile(filepath.Join(commonDir, name), maxLooseRefBytes)
		}
		if err != nil {
			return resolvePacked(commonDir, name)
		}
		if id, _ := cutObjectID(string(content)); id != "" {
			return id, nil
		}
		target, ok := ParseSymbolic(content)
		if !ok {
			break
		}
		name = target
	}
	return "", fmt.Errorf("resolve ref %q: %w", name, fs.ErrNotExist)
}

func resolvePacked(commonDir, name string) (string, error) {
	content, _, err := disk.ReadFile(filepath.Join(commonDir, "packed-refs"), maxPackedRefsBytes)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(content)) {
		if id, rest := cutObjectID(line); id != "" && rest == name {
			return id, nil
		}
	}
	return "", fmt.Errorf("resolve ref %q: %w", name, fs.ErrNotExist)
}

// ListTips returns the object IDs of all refs in gitDir, including those of its
// linked worktrees and submodules. It omits unreadable refs.
func ListTips(gitDir string) (ids []string) {
	var visit func(dir string, inRefs bool)
	visit = func(dir string, inRefs bool) {
		entries, _ := disk.ReadDir(dir)
		for _, entry := range entries {
			name := entry.Name()
			if name == filepath.Dir(TableList) && !inRefs {
				if stack, err := LoadStack(dir); err == nil {
					ids = append(ids, stack.ListIDs()...)
				}
			}
			switch path := filepath.Join(dir, name); {
			case entry.IsDir() && (inRefs || name == "refs"):
				visit(path, true)
			case entry.IsDir() && name != "objects" && name != "logs" && (dir != gitDir || name == "modules" || name == "worktrees"):
				visit(path, false)
			case entry.Type().IsRegular() && (inRefs || IsRefFile(name)):
				content, _, _ := disk.ReadFile(path, maxPackedRefsBytes)
				ids = append(ids, ParseObjectIDs(content)...)
			}
		}
	}
	visit(gitDir, false)
	return ids
}

// IsRefFile reports whether name, a slash-separated path relative to a git dir,
// is HEAD, a loose ref or packed-refs.
func IsRefFile(name string) bool {
	return name == "HEAD" || name == "packed-refs" || strings.HasPrefix(name, "refs/")
}

// ParseSymbolic returns the target of a symbolic ref, given the file's content.
// It rejects a target that would escape the git dir.
func ParseSymbolic(content []byte) (target string, ok bool) {
	target, ok = strings.CutPrefix(strings.TrimSpace(string(content)), "ref: ")
	return target, ok && filepath.IsLocal(target)
}

// ParseObjectIDs returns the object IDs in the content of a loose ref or of packed-refs.
func ParseObjectIDs(content []byte) (ids []string) {
	for line := range strings.Lines(string(content)) {
		if id, _ := cutObjectID(line); id != "" {
			ids = append(ids, id)
		}
	}
	return ids
}

// cutObjectID returns the SHA-1 or SHA-256 at the start of line, in lower case,
// or "". Like Git, it accepts upper case and trailing text.
func cutObjectID(line string) (id, rest string) {
	line = strings.TrimSpace(line)
	rest = strings.TrimLeft(line, "0123456789abcdefABCDEF")
	length := len(line) - len(rest)
	if length != 40 && length != 64 {
		return "", line
	}
	// The clone lets the garbage collector free a large packed-refs.
	return strings.Clone(strings.ToLower(line[:length])), strings.TrimSpace(rest)
}
