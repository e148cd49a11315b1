// Package object reads objects from a user's Git repository.
//
// Invariant: an object is returned only if it hashes to the requested ID. Commands can write to a
// repository, so nothing else in it is trusted and every read is bounded.
package object

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1" //nolint:gosec // Git's object format uses SHA-1.
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"belay/internal/disk"
)

const (
	maxObjectBytes     = 64 << 20
	maxAlternateDepth  = 5
	maxAlternatesBytes = 64 << 10
)

// ErrCorrupt reports an object that is malformed or does not hash to its ID.
var ErrCorrupt = errors.New("corrupt Git object")

// The modes of tree entries that are not blobs.
const (
	ModeTree      = 0o040000
	ModeSubmodule = 0o160000
)

// A Database contains the objects of one repository. An ID is a SHA-1 or SHA-256 in lowercase hex. For
// a missing object, errors wrap fs.ErrNotExist.
type Database struct {
	commonDir string
}

// Open returns the database in commonDir, which must be a real path. It does no I/O.
func Open(commonDir string) Database { return Database{commonDir} }

func isValidID(id string) bool {
	return (len(id) == 2*sha1.Size || len(id) == 2*sha256.Size) && strings.Trim(id, "0123456789abcdef") == ""
}

// HasID reports whether an object of type kind with the content data hashes to id.
func HasID(id, kind string, data []byte) bool { return computeID(len(id), kind, data) == id }

// HasBlob reports whether the database contains a blob with the content data.
func (d Database) HasBlob(data []byte) bool {
	return d.Has(computeID(2*sha1.Size, "blob", data)) || d.Has(computeID(2*sha256.Size, "blob", data))
}

// computeID hashes an object with the algorithm whose IDs have idLength digits.
func computeID(idLength int, kind string, data []byte) string {
	hash := sha256.New()
	if idLength == 2*sha1.Size {
		hash = sha1.New() //nolint:gosec // Git's object format uses SHA-1.
	}
	fmt.Fprintf(hash, "%s %d\x00", kind, len(data))
	hash.Write(data)
	return hex.EncodeToString(hash.Sum(nil))
}

// Read returns an object and its kind: commit, tree, blob or tag.
func (d Database) Read(id string) (kind string, data []byte, err error) {
	if !isValidID(id) {
		return "", nil, fmt.Errorf("%w: invalid object ID %q", ErrCorrupt, id)
	}
	for _, objectsDir := range listObjectDirs(filepath.Join(d.commonDir, "objects")) {
		if kind, data, err = readLoose(objectsDir, id); errors.Is(err, fs.ErrNotExist) {
			kind, data, err = readPacked(objectsDir, id)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err == nil && !HasID(id, kind, data) {
		err = ErrCorrupt
	}
	if err != nil {
		return "", nil, fmt.Errorf("object %s: %w", id, err)
	}
	return kind, data, nil
}

// listObjectDirs returns objectsDir followed by its alternates, such as clone --shared creates.
func listObjectDirs(objectsDir string) []string {
	dirs := []string{objectsDir}
	for i := 0; i < len(dirs) && i < maxAlternateDepth; i++ {
		content, _, _ := disk.ReadFile(filepath.Join(dirs[i], "info", "alternates"), maxAlternatesBytes)
		for line := range strings.Lines(string(content)) {
			if line = strings.TrimSpace(line); !filepath.IsAbs(line) {
				line = filepath.Join(dirs[i], line)
			}
			if dir, err := filepath.EvalSymlinks(line); err == nil && dir != dirs[i] {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}

func readLoose(objectsDir, id string) (kind string, data []byte, err error) {
	file, _, err := disk.Open(filepath.Join(objectsDir, id[:2], id[2:]))
	if err != nil {
		return "", nil, err
	}
	defer file.Close()
	data, err = inflate(file)
	header, data, _ := bytes.Cut(data, []byte{0})
	kind, _, _ = strings.Cut(string(header), " ")
	return kind, data, err
}

func inflate(compressed io.Reader) ([]byte, error) {
	reader, err := zlib.NewReader(compressed)
	if err != nil {
		return nil, errors.Join(ErrCorrupt, err)
	}
	return io.ReadAll(io.LimitReader(reader, maxObjectBytes))
}

// An Entry is the mode and object ID of a tree entry.
type Entry struct {
	Mode uint32
	ID   string
}
