package broker

import (
	"crypto/sha256"
	"io/fs"
	"sync"
)

// maxReplacedVersions bounds a replacedVersions.
const maxReplacedVersions = 4096

// replacedVersions is the set of versions of tracked auto-executed files that commands have replaced. The host could
// already run each of them, so a later command may restore it, as git stash pop does. The zero value is empty.
type replacedVersions struct {
	mu       sync.Mutex // guards versions
	versions map[fileVersion]bool
}

// A fileVersion has only the mode bits that Git stores.
type fileVersion struct {
	path        string
	mode        fs.FileMode
	contentHash [sha256.Size]byte
}

func newFileVersion(path string, state FileState) fileVersion {
	return fileVersion{path, state.Mode & (fs.ModeType | 0o100), sha256.Sum256(state.Content)}
}

func (r *replacedVersions) add(path string, state FileState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.versions == nil || len(r.versions) >= maxReplacedVersions {
		r.versions = map[fileVersion]bool{}
	}
	if !state.Removed {
		r.versions[newFileVersion(path, state)] = true
	}
}

func (r *replacedVersions) contains(path string, state FileState) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !state.Removed && r.versions[newFileVersion(path, state)]
}
