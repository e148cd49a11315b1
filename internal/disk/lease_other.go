//go:build !linux

package disk

import (
	"errors"
	"os"
)

// HasWriter fails, because this OS has no leases.
func HasWriter(*os.File) (bool, error) { return false, errors.ErrUnsupported }

// IsOnTmpfs returns false.
func IsOnTmpfs(string) bool { return false }
