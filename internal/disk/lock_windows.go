package disk

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/windows"
)

// lockPaths creates a named mutex for each path; the process that creates it owns the lock. LockFileEx
// would need an open handle, and only NTFS can replace an open file.
func (l *Locks) lockPaths(paths []string) (contended string) {
	locked := map[string]bool{}
	for _, path := range paths {
		if len(l.handles) == maxLocks {
			break
		}
		name := fmt.Sprintf(`Global\belay-%x`, sha256.Sum256([]byte(strings.ToUpper(path))))
		if locked[name] {
			continue
		}
		locked[name] = true
		handle, err := windows.CreateMutex(nil, false, windows.StringToUTF16Ptr(name))
		if handle != 0 {
			l.handles = append(l.handles, handleCloser(handle))
		}
		// ERROR_ACCESS_DENIED means that another user created the mutex.
		if errors.Is(err, windows.ERROR_ALREADY_EXISTS) || errors.Is(err, windows.ERROR_ACCESS_DENIED) {
			return path
		}
	}
	return ""
}

type handleCloser windows.Handle

func (o handleCloser) Close() error { return windows.CloseHandle(windows.Handle(o)) }
