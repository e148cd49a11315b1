package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

// ErrNotDir means that a path exists but is not a directory. On Windows, ENOTDIR means that the path
// does not exist.
const ErrNotDir = windows.ERROR_DIRECTORY

// syncAccess includes write access, which FlushFileBuffers requires.
const syncAccess = os.O_RDWR

// GetEffectiveMode returns the mode that a file has after a chmod to mode. Windows stores only the
// owner's write bit.
func GetEffectiveMode(mode fs.FileMode) fs.FileMode {
	effective := mode.Type() | 0o444
	if mode&0o200 != 0 {
		effective |= 0o222
	}
	if mode.IsDir() {
		effective |= 0o111
	}
	return effective
}

// truncate preserves the append semantics of other systems. A handle opened with O_APPEND either lacks
// the right to truncate, or has that right and an ordinary file offset.
func truncate(file *os.File, size int64) error {
	truncateErr := file.Truncate(size)
	if at, err := file.Seek(0, io.SeekCurrent); truncateErr == nil && err == nil && at > size {
		_, err := file.Seek(size, io.SeekStart)
		return err
	}
	if !errors.Is(truncateErr, fs.ErrPermission) {
		return truncateErr
	}
	reopened, err := open(file.Name(), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer reopened.Close()
	first, _ := file.Stat()
	if second, _ := reopened.Stat(); !os.SameFile(first, second) {
		return truncateErr
	}
	return reopened.Truncate(size)
}

// IsWritable reports whether the file lacks the read-only attribute.
func IsWritable(_ string, info fs.FileInfo) bool { return info.Mode()&0o222 != 0 }

// copyMetadata copies the display attributes of old, and its DACL unless that is inherited from the
// directory.
func copyMetadata(file, old *os.File, info fs.FileInfo) error {
	const displayAttributes = windows.FILE_ATTRIBUTE_HIDDEN | windows.FILE_ATTRIBUTE_SYSTEM | windows.FILE_ATTRIBUTE_NOT_CONTENT_INDEXED
	name, err := toVerbatimPath(file.Name())
	if err != nil {
		return err
	}
	if attributes := info.Sys().(*syscall.Win32FileAttributeData).FileAttributes & displayAttributes; attributes != 0 {
		if err := windows.SetFileAttributes(name, attributes|windows.FILE_ATTRIBUTE_ARCHIVE); err != nil {
			return &fs.PathError{Op: "copy attributes of", Path: old.Name(), Err: err}
		}
	}
	security, err := windows.GetSecurityInfo(windows.Handle(old.Fd()), windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err != nil || security == nil {
		return nil //nolint:nilerr // Some file systems have no ACLs.
	}
	if control, _, err := security.Control(); err != nil || control&windows.SE_DACL_PROTECTED == 0 {
		return err
	}
	list, _, err := security.DACL()
	if err != nil {
		return err
	}
	return windows.SetNamedSecurityInfo(windows.UTF16PtrToString(name), windows.SE_FILE_OBJECT,
		windows.DACL_SECURITY_INFORMATION|windows.PROTECTED_DACL_SECURITY_INFORMATION, nil, nil, list, nil)
}
