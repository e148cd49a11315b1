// Package state manages the top level of the state directory: its ID, the owner's
// token, the daemon's lock and its socket.
//
// Only the process that holds the lock writes these files, so each directory has one
// daemon, and only that daemon may remove a stale socket.
package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"belay/api"
	"belay/internal/auth"
	"belay/internal/disk"
)

const (
	identityFile = "state.json"
	tokenFile    = "token"
	lockFile     = "daemon.lock"
	socketFile   = "daemon.sock"

	// LogFile is the log of a daemon that was started on demand.
	LogFile = "daemon.log"

	formatVersion = 1
)

// ErrLocked means that another daemon holds the lock.
var ErrLocked = errors.New("the state directory is locked by another daemon")

// A Dir is a state directory that this process has locked.
type Dir struct {
	// Path is the directory's real path.
	Path string
	// ID is constant for the lifetime of the directory.
	ID string
	// Token authenticates the owner. The peer's UID cannot, because sandboxed
	// commands run with the same UID.
	Token string
	// Reserve is the space preallocated for a full disk.
	Reserve *Reserve

	lock *flock.Flock
}

// Lock locks the state directory at path, creating it if necessary.
func Lock(path string) (*Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	dir := &Dir{Path: path, Reserve: &Reserve{dir: path}, lock: flock.New(filepath.Join(path, lockFile))}
	locked, err := dir.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the state directory: %w", err)
	}
	if !locked {
		return nil, ErrLocked
	}
	if err := dir.initialize(); err != nil {
		return nil, errors.Join(err, dir.Unlock())
	}
	return dir, nil
}

func (d *Dir) initialize() error {
	if err := os.Chmod(d.Path, 0o700); err != nil {
		return err
	}
	if err := d.loadID(); err != nil {
		return err
	}
	return d.loadToken()
}

// Unlock releases the lock.
func (d *Dir) Unlock() error {
	d.Reserve.close()
	return d.lock.Unlock()
}

// IsReplaced reports whether the directory was removed or replaced since Lock, in
// which case clients can no longer connect to this daemon.
func (d *Dir) IsReplaced() bool {
	locked, lockedErr := d.lock.Stat()
	current, currentErr := os.Stat(d.lock.Path())
	return lockedErr != nil || currentErr != nil || !os.SameFile(locked, current)
}

// IsLocked reports whether a daemon has locked the state directory at path.
func IsLocked(path string) bool {
	lock := flock.New(filepath.Join(path, lockFile), flock.SetFlag(os.O_RDONLY))
	acquired, err := lock.TryRLock()
	_ = lock.Unlock()
	return err == nil && !acquired
}

func (d *Dir) loadID() error {
	var identity struct {
		ID string `json:"id"`
	}
	path := filepath.Join(d.Path, identityFile)
	err := ReadJSON(path, formatVersion, &identity)
	if errors.Is(err, fs.ErrNotExist) {
		identity.ID = api.NewID() + api.NewID()
		err = WriteJSON(path, map[string]any{"version": formatVersion, "id": identity.ID})
	}
	d.ID = identity.ID
	return err
}

func (d *Dir) loadToken() (err error) {
	d.Token, err = ReadToken(d.Path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && d.Token == "" {
		d.Token = auth.NewToken("")
		return disk.WriteFile(filepath.Join(d.Path, tokenFile), []byte(d.Token+"\n"), 0o600)
	}
	return err
}

// ReadToken returns the owner's token from the state directory at path.
func ReadToken(path string) (string, error) {
	token, err := os.ReadFile(filepath.Join(path, tokenFile))
	return strings.TrimSpace(string(token)), err
}

// ReadJSON decodes the JSON object at path into value. Its "version" must equal version.
func ReadJSON(path string, version int, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var header struct {
		Version int `json:"version"`
	}
	if err = json.Unmarshal(data, &header); err == nil && header.Version != version {
		return api.Errorf(api.CorruptState, "%s has format version %d, and this belay reads version %d", path, header.Version, version)
	}
	if err = json.Unmarshal(data, value); err != nil {
		return api.Errorf(api.CorruptState, "%s is corrupt: %v", path, err)
	}
	return nil
}

// WriteJSON replaces a stored JSON object atomically and durably.
func WriteJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return disk.WriteFile(path, append(data, '\n'), 0o600)
}
