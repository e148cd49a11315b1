package policy

import (
	"iter"
	"path/filepath"
	"strings"
)

// bareRepositoryEntry is the Decision.Entry of a write that would make Git treat a
// directory as a repository, and therefore load its config and run its hooks.
const bareRepositoryEntry = "HEAD beside objects"

// isInBareRepository reports whether path is the config or a hook of a git dir that
// is not named .git. It applies to file tools; the sandbox checks commands.
func (b *Bounds) isInBareRepository(path string) bool {
	return b.hasMatchingComponent(path, func(dir, name string) bool {
		_, isAutoExec := matchGitEntry([]string{name})
		return isAutoExec && b.Exists(filepath.Join(dir, "HEAD")) && b.Exists(filepath.Join(dir, "objects"))
	})
}

// completesRepository reports whether creating path and its missing parents would
// give a directory both a HEAD and an objects or commondir entry.
func (b *Bounds) completesRepository(path string) bool {
	return b.hasMatchingComponent(path, func(dir, name string) bool {
		isMissing := func(entry string) bool { return !b.Exists(filepath.Join(dir, entry)) }
		switch name {
		case b.matchKey("HEAD"):
			return isMissing("HEAD") && (!isMissing("objects") || !isMissing("commondir"))
		case "objects", "commondir":
			return isMissing(name) && (!isMissing("HEAD") || b.pendingHeads[b.matchKey(filepath.Join(dir, "HEAD"))])
		}
		return false
	})
}

func (b *Bounds) hasMatchingComponent(path string, match func(dir, name string) bool) bool {
	for b.Exists != nil {
		index := strings.LastIndexByte(path, filepath.Separator)
		if index < 0 {
			break
		}
		if match(path[:index+1], b.matchKey(path[index+1:])) {
			return true
		}
		path = path[:index]
	}
	return false
}

// WithPendingWrites returns the policy for a call that writes all of paths. A HEAD
// among them counts as existing when the others are checked.
func (p *Policy) WithPendingWrites(paths iter.Seq[string]) *Policy {
	heads := map[string]bool{}
	for path := range paths {
		if p.matchKey(filepath.Base(path)) == p.matchKey("HEAD") {
			heads[p.matchKey(path)] = true
		}
	}
	if len(heads) == 0 {
		return p
	}
	clone := *p
	clone.pendingHeads = heads
	return &clone
}
