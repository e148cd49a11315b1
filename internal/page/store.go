// Package page limits the size of responses. It splits rows into pages, truncates
// large fields, and stores their full values as results that a caller can page through.
//
// A result belongs to the session that stored it. Its id grants no access: any other session gets NOT_FOUND.
package page

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"belay/api"
	"belay/internal/session"
)

const (
	resultTTL = 24 * time.Hour
	// maxSessionBytes bounds the total size of one session's results.
	maxSessionBytes = 64 << 20

	// fileHeader is the first line of a result's file. Each other line is a row.
	fileHeader = `{"version":1}` + "\n"

	// The prefix of an id shows whether Put or Truncate stored the result. The
	// results of Truncate are evicted, oldest first, when the session exceeds its quota.
	putPrefix   = "r-"
	spillPrefix = "o-"

	repeatCallHint = "Repeat the call that returned it."
)

// A Row is a JSON object on one line.
type Row = []byte

// A Store stores results in files, so that they survive the idle exit of a daemon.
type Store struct {
	dir string

	mu        sync.Mutex // guards lastSweep, and serializes the quota check with the write
	lastSweep time.Time
}

// NewStore returns the store in dir, which need not exist yet.
func NewStore(dir string) *Store { return &Store{dir: dir} }

// Put stores rows at the session's request, and returns their id.
func (s *Store) Put(owner session.Key, rows []Row) (string, error) {
	return s.storeRows(owner, putPrefix, rows)
}

func (s *Store) storeRows(owner session.Key, prefix string, rows []Row) (string, error) {
	data := []byte(fileHeader)
	for _, row := range rows {
		data = append(append(data, row...), '\n')
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sweepLocked()
	dir := s.sessionDir(owner)
	if err := evictSpilled(dir, int64(len(data))); err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	// The rename hides a partial file. There is no fsync: losing a result is equivalent to an early expiry.
	tempPath := filepath.Join(dir, spillPrefix+"partial")
	if err := os.WriteFile(tempPath, data, 0o600); err != nil {
		_ = os.Remove(tempPath)
		return "", err
	}
	id := prefix + api.NewID()
	return id, os.Rename(tempPath, filepath.Join(dir, id))
}

// LoadRows returns the rows of one of the session's results.
func (s *Store) LoadRows(owner session.Key, id string) ([]Row, error) {
	path, err := s.findFile(owner, id)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	data, ok := bytes.CutPrefix(data, []byte(fileHeader))
	if !ok {
		return nil, api.Errorf(api.CorruptState, "the result %s is not of format version 1", id).Next(repeatCallHint)
	}
	return slices.Collect(bytes.Lines(data)), nil
}

// Release deletes a result. A missing result is not an error, so the call is idempotent.
func (s *Store) Release(owner session.Key, id string) error {
	path, err := s.findFile(owner, id)
	if err != nil {
		return nil
	}
	return os.Remove(path)
}

// ReleaseAll deletes all of a session's results.
func (s *Store) ReleaseAll(owner session.Key) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return os.RemoveAll(s.sessionDir(owner))
}

func (s *Store) findFile(owner session.Key, id string) (string, error) {
	path := filepath.Join(s.sessionDir(owner), id)
	if len(id) > len(putPrefix) && strings.Trim(id, "ro-0123456789abcdef") == "" {
		if info, err := os.Stat(path); err == nil && !isExpired(info) {
			return path, nil
		}
	}
	return "", api.Errorf(api.NotFound, "this session has no result %.40q; results expire after 24 hours", id).Next(repeatCallHint)
}

func (s *Store) sessionDir(owner session.Key) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", owner))
	return filepath.Join(s.dir, fmt.Sprintf("%x", sum[:16]))
}

// sweepLocked removes the expired results of every session, at most once an hour.
func (s *Store) sweepLocked() {
	if time.Since(s.lastSweep) < time.Hour {
		return
	}
	s.lastSweep = time.Now()
	entries, _ := os.ReadDir(s.dir)
	for _, entry := range entries {
		if dir := filepath.Join(s.dir, entry.Name()); len(removeExpired(dir)) == 0 {
			_ = os.Remove(dir)
		}
	}
}

// removeExpired removes the expired results in dir and returns the others, oldest first.
func removeExpired(dir string) (remaining []fs.FileInfo) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !isExpired(info) {
			remaining = append(remaining, info)
		} else {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	slices.SortFunc(remaining, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	return remaining
}

func isExpired(info fs.FileInfo) bool { return time.Since(info.ModTime()) > resultTTL }

// evictSpilled deletes the oldest spilled results in dir until size more bytes fit in
// maxSessionBytes. It deletes none if that cannot free enough.
func evictSpilled(dir string, size int64) error {
	results := removeExpired(dir)
	excessBytes := size - maxSessionBytes
	for _, info := range results {
		excessBytes += info.Size()
	}
	var evicted []string
	for _, info := range results {
		if excessBytes > 0 && IsSpilled(info.Name()) {
			evicted = append(evicted, info.Name())
			excessBytes -= info.Size()
		}
	}
	if excessBytes > 0 {
		return api.Errorf(api.QuotaExceeded, "a session may store %d MiB of results", maxSessionBytes>>20).
			Next("Call result with action=release on those that you no longer need.")
	}
	for _, name := range evicted {
		if err := os.Remove(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// IsSpilled reports whether id names a result that Truncate stored.
func IsSpilled(id string) bool { return strings.HasPrefix(id, spillPrefix) }
