package api

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// classifyErrno classifies the errors of Windows that package syscall gives no portable name.
func classifyErrno(errno syscall.Errno) Code {
	switch errno {
	case windows.ERROR_DIRECTORY:
		return NotDirectory
	case windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL, windows.ERROR_DISK_QUOTA_EXCEEDED:
		return DiskFull
	case windows.ERROR_SHARING_VIOLATION, windows.ERROR_WRITE_PROTECT, windows.ERROR_PRIVILEGE_NOT_HELD:
		return AccessDenied
	}
	return IOError
}
