package session

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	sweepInterval = 24 * time.Hour
	// idleTimeout is the time after which an idle session is unloaded. Its temporary
	// directory and record remain, and its next call loads it again.
	idleTimeout = 24 * time.Hour
	// tempDirTTL is the age at which an unloaded session's temporary directory is removed.
	tempDirTTL = 7 * 24 * time.Hour
)

func (r *Registry) sweepDaily() {
	for {
		r.unloadIdle()
		r.removeStaleTempDirs()
		select {
		case <-r.closing:
			return
		case <-time.After(sweepInterval):
		}
	}
}

func (r *Registry) unloadIdle() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.sessions {
		if s.isIdle() && time.Since(s.lastUsed) > idleTimeout {
			r.unloadLocked(s, func() {})
		}
	}
}

// removeStaleTempDirs ignores names that getDirName cannot have returned.
func (r *Registry) removeStaleTempDirs() {
	for _, scope := range listHexDirs(r.tempRoot, func(name string) bool { return len(name) == scopeDigits }) {
		for _, tempDir := range listHexDirs(scope, func(name string) bool {
			return len(name) == hashedDigits || len(name)%2 == 0 && len(name) <= 2*maxPlainIDLength
		}) {
			if !r.isInUse(tempDir) && isStale(tempDir) {
				r.removeUnlessInUse(tempDir)
			}
		}
	}
}

// listHexDirs returns the subdirectories of parent whose names are lowercase hex of a valid length.
func listHexDirs(parent string, hasValidLength func(name string) bool) []string {
	entries, err := os.ReadDir(parent)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		slog.Warn("cannot list the sessions' temporary directories", "error", err)
	}
	var paths []string
	for _, entry := range entries {
		if name := entry.Name(); entry.IsDir() && strings.Trim(name, "0123456789abcdef") == "" && hasValidLength(name) {
			paths = append(paths, filepath.Join(parent, name))
		}
	}
	return paths
}

// isStale reports whether nothing in dir has been modified within tempDirTTL.
func isStale(dir string) bool {
	errRecent := errors.New("an entry was modified within the retention period")
	err := filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil && time.Since(info.ModTime()) < tempDirTTL {
			return errRecent
		}
		return err
	})
	if err != nil && !errors.Is(err, errRecent) && !errors.Is(err, fs.ErrNotExist) {
		slog.Warn("cannot scan a session's temporary directory", "error", err)
	}
	return err == nil
}

func (r *Registry) isInUse(tempDir string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.isInUseLocked(tempDir)
}

func (r *Registry) isInUseLocked(tempDir string) bool {
	for _, s := range r.sessions {
		if s.tempDir == tempDir {
			return true
		}
	}
	return r.reserved[tempDir] != nil
}

// removeUnlessInUse checks again, because the session may have been loaded during isStale.
func (r *Registry) removeUnlessInUse(tempDir string) {
	r.mu.Lock()
	if r.isInUseLocked(tempDir) {
		r.mu.Unlock()
		return
	}
	release := r.reserveLocked(tempDir)
	r.mu.Unlock()
	defer release()
	removeTree(tempDir)
}
