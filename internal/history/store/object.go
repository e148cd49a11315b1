package store

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"belay/internal/disk"
)

// An ID identifies an object as Git does: by the SHA-256 of its type, size and bytes.
type ID [sha256.Size]byte

// IsZero reports whether id is the zero value, which identifies no object.
func (id ID) IsZero() bool { return id == ID{} }

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (id ID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (id *ID) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(id)) {
		return fmt.Errorf("%q is not an object id", text)
	}
	_, err := hex.Decode(id[:], text)
	return err
}

// An objectKind is an object's type, numbered as in a pack.
type objectKind byte

const (
	commitKind objectKind = 1
	treeKind   objectKind = 2
	blobKind   objectKind = 3
)

func (k objectKind) String() string { return [...]string{"", "commit", "tree", "blob"}[k] }

func newHash(k objectKind, size int64) hash.Hash {
	h := sha256.New()
	h.Write(append(strconv.AppendInt([]byte(k.String()+" "), size, 10), 0))
	return h
}

func hashObject(k objectKind, data []byte) ID {
	h := newHash(k, int64(len(data)))
	h.Write(data)
	return ID(h.Sum(nil))
}

// Hash returns the id that data has as a blob.
func Hash(data []byte) ID { return hashObject(blobKind, data) }

var hashBuffers sync.Pool

// HashReader returns the id of the blob made of the next size bytes of r.
func HashReader(r io.Reader, size int64) (ID, error) {
	h := newHash(blobKind, size)
	buffer, _ := hashBuffers.Get().(*[64 << 10]byte)
	if buffer == nil {
		buffer = new([64 << 10]byte)
	}
	defer hashBuffers.Put(buffer)
	if n, err := io.CopyBuffer(h, io.LimitReader(r, size), buffer[:]); err != nil {
		return ID{}, err
	} else if n < size {
		return ID{}, io.ErrUnexpectedEOF
	}
	return ID(h.Sum(nil)), nil
}

// HashFile returns the id that a regular file of any size has as a blob.
func HashFile(path string) (ID, error) {
	file, info, err := disk.Open(path)
	if err != nil {
		return ID{}, err
	}
	defer file.Close()
	return HashReader(file, info.Size())
}

// A TreeEntry is one file or subtree of a tree.
type TreeEntry struct {
	Name   string
	ID     ID
	IsTree bool
}

const (
	fileMode = "100644"
	treeMode = "40000"
)

// sortKey is the entry's name as Git compares it.
func (e TreeEntry) sortKey() string {
	if e.IsTree {
		return e.Name + "/"
	}
	return e.Name
}

// PutTree stores a tree, sorting entries as Git requires.
func (s *Store) PutTree(entries []TreeEntry) (ID, error) {
	slices.SortFunc(entries, func(a, b TreeEntry) int { return strings.Compare(a.sortKey(), b.sortKey()) })
	var data []byte
	for _, entry := range entries {
		mode := fileMode
		if entry.IsTree {
			mode = treeMode
		}
		data = fmt.Appendf(data, "%s %s\x00", mode, entry.Name)
		data = append(data, entry.ID[:]...)
	}
	return s.packs.put(treeKind, data)
}

// PutCommit stores a commit with no parent, so that deleting its ref makes it
// unreachable.
func (s *Store) PutCommit(tree ID, timestamp time.Time, message string) (ID, error) {
	signature := fmt.Sprintf("belay <belay@localhost> %d +0000", max(timestamp.Unix(), 0))
	message = strings.ReplaceAll(message, "\x00", " ")
	return s.packs.put(commitKind, fmt.Appendf(nil, "tree %s\nauthor %s\ncommitter %[2]s\n\n%s\n", tree, signature, message))
}

// ReadTree returns the tree of a commit, and its entries.
func (s *Store) ReadTree(commit ID) (tree ID, entries []TreeEntry, err error) {
	data, err := s.packs.readObject(commit)
	if err != nil {
		return ID{}, nil, err
	}
	line, _, _ := strings.Cut(string(data), "\n")
	if err := tree.UnmarshalText([]byte(strings.TrimPrefix(line, "tree "))); err != nil {
		return ID{}, nil, newCorruptError(s.dir, "%s is not a commit", commit)
	}
	entries, err = s.packs.readEntries(tree)
	return tree, entries, err
}

func (ps *packSet) readEntries(tree ID) (entries []TreeEntry, err error) {
	data, err := ps.readObject(tree)
	if err != nil {
		return nil, err
	}
	for rest := string(data); rest != ""; {
		header, after, _ := strings.Cut(rest, "\x00")
		if len(after) < len(tree) {
			return nil, newCorruptError(ps.dir, "%s is not a tree", tree)
		}
		mode, name, _ := strings.Cut(header, " ")
		entries = append(entries, TreeEntry{Name: name, ID: ID([]byte(after[:len(tree)])), IsTree: mode == treeMode})
		rest = after[len(tree):]
	}
	return entries, nil
}
