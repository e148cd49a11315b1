package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// accessMu guards the modes that WithAccess changes temporarily, so that no other call of it observes them.
var accessMu sync.RWMutex

// WithAccess calls access, which opens or stats path. If that is denied, it calls it again while the
// owner has search permission on the ancestors of path, and then also read permission on path. A
// command can remove both from files that it has changed. access must not block.
func WithAccess[T any](path string, access func(path string) (T, error)) (T, error) {
	accessMu.RLock()
	result, err := access(path)
	accessMu.RUnlock()
	if !errors.Is(err, fs.ErrPermission) {
		return result, err
	}
	accessMu.Lock()
	defer accessMu.Unlock()
	defer grantOwnerAccess(filepath.Dir(path), 0o100)()
	if result, err = access(path); !errors.Is(err, fs.ErrPermission) {
		return result, err
	}
	defer grantOwnerAccess(path, 0o400)()
	return access(path)
}

// grantOwnerAccess adds the bits permission to the mode of path, and makes its ancestors searchable, as far as it is able to.
func grantOwnerAccess(path string, permission fs.FileMode) (restore func()) {
	restoreAncestors := func() {}
	info, err := Lstat(path)
	if errors.Is(err, fs.ErrPermission) && filepath.Dir(path) != path {
		restoreAncestors = grantOwnerAccess(filepath.Dir(path), 0o100)
		info, err = Lstat(path)
	}
	if err != nil || info.Mode()&permission != 0 || Chmod(path, info.Mode()|permission) != nil {
		return restoreAncestors
	}
	return func() {
		_ = Chmod(path, info.Mode()) // fails only if another process has removed path
		restoreAncestors()
	}
}

// OpenWithAccess is [Open] under [WithAccess].
func OpenWithAccess(path string) (*os.File, fs.FileInfo, error) {
	file, err := WithAccess(path, func(path string) (*os.File, error) {
		file, _, err := Open(path)
		return file, err
	})
	if err != nil {
		return nil, nil, err
	}
	info, err := WithAccess(path, func(string) (fs.FileInfo, error) { return Stat(file) })
	if err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, info, nil
}
