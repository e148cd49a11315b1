//go:build !linux

package disk

import "errors"

// An UnnamedFile is a file that gets its first name after it is written. Only Linux supports that.
type UnnamedFile struct{ *File }

// CreateUnnamed returns [errors.ErrUnsupported].
func CreateUnnamed(string) (*UnnamedFile, error) { return nil, errors.ErrUnsupported }

// Link returns [errors.ErrUnsupported].
func (*UnnamedFile) Link(string) error { return errors.ErrUnsupported }
