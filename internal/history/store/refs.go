package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"belay/internal/disk"
)

// refsHeader starts Git's packed-refs file, which has all refs: one line each, sorted
// by name.
const refsHeader = "# pack-refs with: sorted \n"

// ErrRefMoved means that a ref did not have the value that an update expected.
var ErrRefMoved = errors.New("the ref was changed by another process")

// A RefUpdate changes a ref from Old to New. A zero ID means that the ref does not
// exist.
type RefUpdate struct {
	Name     string
	Old, New ID
}

// A RefTable is a repository's refs.
type RefTable struct {
	dir string

	mu          sync.Mutex // serializes updates; guards ownsRefLock
	ownsRefLock bool       // the last update could not remove Git's lock file
}

func (t *RefTable) path() string { return filepath.Join(t.dir, "packed-refs") }

// clearLock removes the lock and temporary files of an interrupted update.
func (t *RefTable) clearLock() error {
	return errors.Join(disk.RemoveAll(t.path()+".lock"), disk.RemoveAll(t.path()+".tmp"))
}

// List returns all refs. It ignores a line torn by a crash.
func (t *RefTable) List() (map[string]ID, error) {
	data, _, err := disk.ReadFile(t.path(), math.MaxInt64)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	refs := map[string]ID{}
	for line := range bytes.Lines(data) {
		if name, id, ok := parseRef(line); ok {
			refs[name] = id
		}
	}
	return refs, nil
}

func parseRef(line []byte) (name string, id ID, ok bool) {
	hex, rest, _ := bytes.Cut(line, []byte(" "))
	name, terminated := strings.CutSuffix(string(rest), "\n")
	ok = terminated && strings.HasPrefix(name, "refs/") && !strings.ContainsAny(name, "\x00 ") && id.UnmarshalText(hex) == nil
	return name, id, ok
}

func appendRef(data []byte, name string, id ID) []byte {
	return fmt.Appendf(data, "%s %s\n", id, name)
}

// Update compares and swaps refs, durably and under Git's lock file. Their objects
// must be sealed. A ref that already equals New is not a conflict, so a failed or
// interrupted update can be repeated.
func (t *RefTable) Update(updates []RefUpdate) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(updates) == 0 {
		return nil
	}
	if !t.ownsRefLock {
		lock, err := disk.Create(t.path()+".lock", 0o600)
		if err != nil {
			return err
		}
		_ = lock.Close()
	}
	defer func() {
		unlockErr := disk.Remove(t.path() + ".lock")
		t.ownsRefLock = unlockErr != nil
		err = errors.Join(err, unlockErr)
	}()
	if err := t.rejectLooseRefs(updates); err != nil {
		return err
	}
	if done, err := t.appendRefs(updates); done || err != nil {
		return err
	}
	return t.rewriteRefs(updates)
}

// rejectLooseRefs fails if Git has written one of the refs as a loose file, which
// would shadow the packed value.
func (t *RefTable) rejectLooseRefs(updates []RefUpdate) error {
	for _, update := range updates {
		_, err := disk.Lstat(filepath.Join(t.dir, filepath.FromSlash(update.Name)))
		if err == nil {
			return fmt.Errorf("%w: %s in %s", ErrRefMoved, update.Name, t.dir)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// appendRefs handles new refs that sort after all others, in time that does not
// depend on how many there are already.
func (t *RefTable) appendRefs(updates []RefUpdate) (done bool, err error) {
	file, err := disk.OpenFile(t.path(), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return false, err
	}
	tail := make([]byte, min(info.Size(), 1024))
	if _, err := file.ReadAt(tail, info.Size()-int64(len(tail))); err != nil {
		return false, err
	}
	last, _, ok := parseRef(tail[bytes.LastIndexByte(tail[:max(len(tail)-1, 0)], '\n')+1:])
	var lines []byte
	for _, update := range updates {
		if !ok || update.Name <= last || !update.Old.IsZero() || update.New.IsZero() {
			return false, nil
		}
		lines, last = appendRef(lines, update.Name, update.New), update.Name
	}
	if _, err := file.WriteAt(lines, info.Size()); err != nil {
		return false, errors.Join(err, file.Truncate(info.Size()))
	}
	return true, file.SyncData()
}

func (t *RefTable) rewriteRefs(updates []RefUpdate) error {
	refs, err := t.List()
	if err != nil {
		return err
	}
	for _, update := range updates {
		if current := refs[update.Name]; current != update.Old && current != update.New {
			return fmt.Errorf("%w: %s in %s", ErrRefMoved, update.Name, t.dir)
		}
		refs[update.Name] = update.New
	}
	data := []byte(refsHeader)
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		if id := refs[name]; !id.IsZero() {
			data = appendRef(data, name, id)
		}
	}
	return disk.WriteFile(t.path(), data, 0o600)
}
