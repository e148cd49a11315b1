package store

import (
	"bytes"
	"encoding/binary"
	"io"
	"io/fs"
	"os"
	"time"

	"belay/internal/disk"
)

// MaxHashedBytes is the size above which [IdentifyFile] returns a fingerprint.
const MaxHashedBytes = 64 << 20

// A fingerprint is an ID that identifies one version of a file by its stat data instead of its
// content, so that a file of any size is removed and restored in constant time. Different
// fingerprints may have equal content. The fields are big-endian:
//
//	| "belay\0fp" (8B) | inode (8B) | size (8B) | mtime in nanoseconds (8B) |
const fingerprintPrefix = "belay\x00fp"

// ComputeFingerprint returns the fingerprint of a regular file with this stat data.
func ComputeFingerprint(inode uint64, size, modTime int64) ID {
	id := []byte(fingerprintPrefix)
	for _, field := range [...]uint64{inode, uint64(size), uint64(modTime)} {
		id = binary.BigEndian.AppendUint64(id, field)
	}
	return ID(id)
}

// FingerprintOf returns the fingerprint of the regular file that info describes.
func FingerprintOf(info fs.FileInfo) ID {
	_, inode, _ := disk.GetInode(info)
	return ComputeFingerprint(inode, info.Size(), info.ModTime().UnixNano())
}

// IsFingerprint reports whether id is a fingerprint instead of a hash.
func (id ID) IsFingerprint() bool { return bytes.HasPrefix(id[:], []byte(fingerprintPrefix)) }

// matchesCopy reports whether info may describe a copy of the file with the fingerprint id. A backup
// changes the inode, and may truncate the mtime to seconds.
func (id ID) matchesCopy(info fs.FileInfo) bool {
	size, modTime := int64(binary.BigEndian.Uint64(id[16:])), int64(binary.BigEndian.Uint64(id[24:]))
	return size == info.Size() && time.Unix(0, modTime).Unix() == info.ModTime().Unix()
}

// IdentifyFile returns the hash of file, or its fingerprint if it exceeds MaxHashedBytes.
func IdentifyFile(file *os.File, info fs.FileInfo) (ID, error) {
	if info.Size() > MaxHashedBytes {
		return FingerprintOf(info), nil
	}
	return HashReader(io.NewSectionReader(file, 0, info.Size()), info.Size())
}

// HashWrites returns the ID of the blob of size bytes that write produces.
func HashWrites(size int64, write func(io.Writer) error) (ID, error) {
	h := newHash(blobKind, size)
	err := write(h)
	return ID(h.Sum(nil)), err
}
