package fstx

import (
	"errors"
	"io/fs"
	"syscall"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/history/store"
	"belay/internal/text"
)

// An Observation is the state of one path as read from disk.
type Observation struct {
	State
	Info fs.FileInfo // nil if the path does not exist
	// BehindLink means that an ancestor is a symbolic link.
	BehindLink bool
}

// A Depth specifies how much of a file [Observe] reads.
type Depth int

// The depths of an observation.
const (
	StatOnly Depth = iota
	HashOnly       // StatOnly if the file is unreadable; a large file gets a fingerprint
	WithData       // fails above text.MaxFileBytes
)

// isNotExist reports whether err means that a path does not exist. This includes an
// ancestor that is a file or a symbolic link, which is never followed.
func isNotExist(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, disk.ErrLink)
}

// ReadPathState reads the state of path.
func ReadPathState(path string, depth Depth) (found Observation, data []byte, err error) {
	info, err := disk.WithAccess(path, disk.Lstat)
	if isNotExist(err) {
		return Observation{BehindLink: errors.Is(err, disk.ErrLink)}, nil, nil
	} else if err != nil {
		return Observation{}, nil, err
	}
	found = Observation{Mode: ModeOf(info.Mode()), Info: info}
	switch {
	case found.IsFile():
		found.Size = info.Size()
		if depth == StatOnly {
			return found, nil, nil
		}
		read, data, err := observeFile(path, depth)
		if depth == HashOnly && errors.Is(err, fs.ErrPermission) {
			return found, nil, nil
		}
		return read, data, err
	case found.IsLink():
		target, err := disk.WithAccess(path, disk.Readlink)
		data = []byte(target)
		found.Size, found.ID = int64(len(data)), store.Hash(data)
		return found, data, err
	}
	return found, nil, nil
}

func observeFile(path string, depth Depth) (found Observation, data []byte, err error) {
	open := disk.Open
	if depth == HashOnly {
		open = disk.OpenWithAccess
	}
	file, info, err := open(path)
	if err != nil {
		return Observation{}, nil, err
	}
	defer file.Close()
	found = Observation{Mode: ModeOf(info.Mode()), Size: info.Size(), Info: info}
	if depth == HashOnly {
		found.ID, err = store.IdentifyFile(file, info)
		return found, nil, err
	}
	if data, err = disk.ReadAll(file, info, text.MaxFileBytes); errors.Is(err, disk.ErrTooLarge) {
		return found, nil, NewTooLargeError(path, info.Size())
	}
	found.Size, found.ID = int64(len(data)), store.Hash(data)
	return found, data, err
}

// isUnchanged reports whether path has the inode, size and modification time of
// observed.
func isUnchanged(path string, observed fs.FileInfo) (bool, error) {
	info, err := disk.Lstat(path)
	if isNotExist(err) {
		return false, nil
	}
	return err == nil && disk.IsSameFile(observed, info) && info.Size() == observed.Size() && info.ModTime().Equal(observed.ModTime()), err
}

// NewConcurrentChangeError reports that another process modified path.
func NewConcurrentChangeError(path string) error {
	return api.Errorf(api.RevisionConflict, "another process changed %s during this call", path)
}

// NewTooLargeError reports a file larger than [text.MaxFileBytes].
func NewTooLargeError(path string, size int64) error {
	return api.Errorf(api.QuotaExceeded, "%s has %d bytes, and the limit for a file that is edited is %d MiB", path, size, text.MaxFileBytes>>20).
		Next("Change it with a command, through run.")
}
