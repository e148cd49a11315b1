package disk

import (
	"path/filepath"
	"runtime"
)

// An Identity distinguishes a directory from any other that is at its path earlier or later.
// It survives a rename and a reboot, so it has no device number.
type Identity struct {
	Inode uint64 `json:"inode"`
	// BirthTime is in Unix nanoseconds, or zero if the file system does not record it.
	BirthTime int64 `json:"birth_time"`
}

// IsSame reports whether both identities are certainly those of one directory. An inode number
// alone proves nothing, because it is reused.
func (i Identity) IsSame(other Identity) bool { return i.BirthTime != 0 && i == other }

// IsDistinct reports whether the identities are certainly those of two directories. The inode
// number alone proves nothing, because FAT and some network file systems assign it at each mount.
func (i Identity) IsDistinct(other Identity) bool {
	if i.BirthTime == 0 || other.BirthTime == 0 || i.BirthTime == other.BirthTime {
		return false
	}
	return runtime.GOOS == "linux" || i.Inode != other.Inode // elsewhere a program can set the birth time
}

// Identify returns the current identity of the directory at path.
func Identify(path string) (Identity, error) {
	identity, _, err := statIdentity(path)
	return identity, err
}

// IdentifyStable is [Identify] for an identity that will be stored.
func IdentifyStable(path string) (Identity, error) {
	stabilizeIdentity(path)
	return Identify(path)
}

// FindMountPoint returns the mount point of the file system that contains the existing real path.
func FindMountPoint(path string) (string, error) {
	_, mount, err := statIdentity(path)
	for err == nil && path != filepath.Dir(path) {
		var parentMount uint64
		if _, parentMount, err = statIdentity(filepath.Dir(path)); parentMount != mount {
			break
		}
		path = filepath.Dir(path)
	}
	return path, err
}
