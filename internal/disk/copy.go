package disk

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// minHoleBytes is the block size in which a SparseWriter detects zeros.
const minHoleBytes = 4 << 10

var zeroBlock [minHoleBytes]byte

// A SparseWriter writes a file sequentially, and leaves a hole for each block of zeros.
type SparseWriter struct {
	file   *File
	offset int64
}

// NewSparseWriter extends the empty file to size bytes, and returns a writer of its content.
func NewSparseWriter(file *File, size int64) (*SparseWriter, error) {
	return &SparseWriter{file: file}, file.Truncate(size)
}

// Write implements [io.Writer].
func (w *SparseWriter) Write(p []byte) (written int, err error) {
	for written < len(p) {
		length, isHole := w.measureRun(p[written:])
		if !isHole {
			if _, err := w.file.WriteAt(p[written:written+length], w.offset); err != nil {
				return written, err
			}
		}
		written += length
		w.offset += int64(length)
	}
	return written, nil
}

// measureRun returns the length of the leading blocks of p that are all zero, or all not zero.
func (w *SparseWriter) measureRun(p []byte) (length int, isHole bool) {
	for length < len(p) {
		block := p[length:min(len(p), length+minHoleBytes-int((w.offset+int64(length))%minHoleBytes))]
		isZero := bytes.Equal(block, zeroBlock[:len(block)])
		if length > 0 && isZero != isHole {
			break
		}
		length += len(block)
		isHole = isZero
	}
	return length, isHole
}

// CopyFile durably creates path with the content, holes, mode, owner, extended attributes and mtime
// of source, whose file info is info. It uses a reflink where the file system supports one.
func CopyFile(path string, source *os.File, info fs.FileInfo) error {
	file, err := Create(path, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(file.copyFrom(source, info), file.Close()); err != nil {
		return errors.Join(err, Remove(path))
	}
	return nil
}

func (f *File) copyFrom(source *os.File, info fs.FileInfo) (err error) {
	var writer io.Writer = f
	if IsSparse(info) {
		if writer, err = NewSparseWriter(f, info.Size()); err != nil {
			return err
		}
	}
	if _, err := io.CopyN(writer, source, info.Size()); err != nil {
		return err
	}
	if err := f.CopyMetadata(source, info); err != nil {
		return err
	}
	if err := f.Chmod(info.Mode()); err != nil {
		return err
	}
	if err := SetModTime(f.Name(), info.ModTime()); err != nil {
		return err
	}
	return f.Sync()
}

// BreakHardLink replaces the regular file at path with a copy, so that a write to path no longer
// affects its other hard links. It does nothing if another process replaces path meanwhile.
func BreakHardLink(path string) error {
	source, info, err := OpenWithAccess(path)
	if err != nil {
		return err
	}
	defer source.Close()
	temporary := GetLinkCopyPath(path)
	_ = Remove(temporary) // left by a crash
	if err := CopyFile(temporary, source, info); err != nil {
		return err
	}
	if current, err := Lstat(path); err != nil || !IsSameFile(current, info) {
		return Remove(temporary)
	}
	if err := Rename(temporary, path); err != nil {
		return errors.Join(err, Remove(temporary))
	}
	return nil
}

// GetLinkCopyPath returns the temporary file of BreakHardLink(path), which a crash can leave.
func GetLinkCopyPath(path string) string {
	return filepath.Join(filepath.Dir(path), FormatTemporaryName(fmt.Sprintf("%.8x", sha256.Sum256([]byte(filepath.Base(path))))))
}

// CountLinks returns the hard link count in info.
func CountLinks(info fs.FileInfo) int {
	_, _, links := GetInode(info)
	return int(links)
}
