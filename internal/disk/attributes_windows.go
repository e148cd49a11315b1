package disk

import (
	"io/fs"

	"golang.org/x/sys/windows"
)

// IsSparse returns false: holes are not preserved on Windows.
func IsSparse(fs.FileInfo) bool { return false }

// ReadXattrs returns nil: Windows has no extended attributes in the POSIX sense.
func ReadXattrs(string) map[string][]byte { return nil }

// SetXattrs does nothing.
func (f *File) SetXattrs(map[string][]byte) error { return nil }

// ErrNoSpace is the error of a write to a full disk.
const ErrNoSpace = windows.ERROR_DISK_FULL

// GetAvailableBytes returns the space that the current user may still allocate on the volume of dir.
func GetAvailableBytes(dir string) (int64, error) {
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return 0, err
	}
	var available uint64
	err = windows.GetDiskFreeSpaceEx(name, &available, nil, nil)
	return int64(available), err
}
