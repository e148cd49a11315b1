package fstx

import (
	"io/fs"
	"iter"
	"path/filepath"
	"strconv"
	"strings"

	"belay/internal/disk"
	"belay/internal/history/store"
	"belay/internal/pathutil"
)

// A Mode is a file's type and permissions, as in st_mode. Zero means that the path
// does not exist.
type Mode uint32

// The types of a Mode. Add permissions to the first two: Regular | 0o644.
const (
	Regular   Mode = 0o100000
	Directory Mode = 0o040000
	Symlink   Mode = 0o120777

	typeBits Mode = 0o170000
)

// ModeOf converts a mode from package fs, with only the bits that this OS stores.
func ModeOf(mode fs.FileMode) Mode {
	if mode&fs.ModeSymlink != 0 {
		return Symlink // a symbolic link's permissions are unused, and vary by OS
	}
	return Mode(disk.ToUnixMode(disk.GetEffectiveMode(mode)))
}

// FileMode converts the mode for package fs.
func (m Mode) FileMode() fs.FileMode { return disk.ToFileMode(uint32(m)) }

// MarshalText returns the mode in octal, as Git displays it.
func (m Mode) MarshalText() ([]byte, error) { return strconv.AppendUint(nil, uint64(m), 8), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (m *Mode) UnmarshalText(text []byte) error {
	bits, err := strconv.ParseUint(string(text), 8, 32)
	*m = Mode(bits)
	return err
}

// A State is the type, permissions and content of one path. The zero State means that
// the path does not exist.
type State struct {
	Mode Mode `json:"mode"`
	// Size and ID describe a file's content or a symbolic link's target. The store may
	// lack the blob, and ID is zero if the content was not hashed.
	Size int64    `json:"size,omitzero"`
	ID   store.ID `json:"blob,omitzero"`
}

// Exists reports whether the path exists.
func (s State) Exists() bool { return s.Mode != 0 }

// IsFile reports whether the path is a regular file.
func (s State) IsFile() bool { return s.Mode&typeBits == Regular }

// IsDir reports whether the path is a directory.
func (s State) IsDir() bool { return s.Mode&typeBits == Directory }

// IsLink reports whether the path is a symbolic link.
func (s State) IsLink() bool { return s.Mode == Symlink }

// HasBlob reports whether the path has content: it is a file or a symbolic link.
func (s State) HasBlob() bool { return s.IsFile() || s.IsLink() }

// HasSameContent compares everything except permissions.
func (s State) HasSameContent(other State) bool {
	if s.Mode&typeBits != other.Mode&typeBits {
		return false
	}
	return !s.HasBlob() || s.ID == other.ID && s.Size == other.Size
}

// Matches is HasSameContent for a recorded state s and a current one. If either was not
// hashed, it compares only type and size.
func (s State) Matches(found State) bool {
	if s.ID.IsZero() || found.ID.IsZero() {
		s.ID = found.ID
	}
	return s.HasSameContent(found)
}

// A Change takes one path from Before to After. If they are equal, it is a
// precondition: it changes nothing, but undo requires the path to be in that state.
type Change struct {
	// Path is real and absolute.
	Path   string `json:"path"`
	Before State  `json:"before,omitzero"`
	After  State  `json:"after,omitzero"`
	// From makes the change a move of the tree at From to Path, which did not exist.
	// After is then the state of Path itself, and may lack an ID.
	From string `json:"from,omitempty"`
	// RenamedFrom is the path from which a command renamed a file or directory to Path, if that is
	// known. Unlike with From, that path has a change of its own.
	RenamedFrom string `json:"renamed_from,omitempty"`
	// Ignored marks a path that Git ignores. Undo skips it if it has changed
	// since, and its blobs may expire.
	Ignored bool `json:"ignored,omitempty"`
	// Shared means that another process modified the path after the call did, and After
	// includes that modification.
	Shared bool `json:"shared,omitempty"`
	// Metadata belongs to Before, and RestoredMetadata to After. Either may be nil.
	Metadata         *Metadata `json:"metadata,omitempty"`
	RestoredMetadata *Metadata `json:"-"`
}

// Verb returns created, modified or deleted.
func (c Change) Verb() string {
	switch {
	case !c.Before.Exists():
		return "created"
	case !c.After.Exists():
		return "deleted"
	}
	return "modified"
}

// IsMove reports whether From is set.
func (c Change) IsMove() bool { return c.From != "" }

// ComparePaths orders changes by Path.
func ComparePaths(a, b Change) int { return strings.Compare(a.Path, b.Path) }

// ListPaths returns the paths of changes, including the source of each move.
func ListPaths(changes []Change) []string {
	paths := make([]string, 0, len(changes))
	for _, change := range changes {
		paths = append(paths, change.Path)
		if change.IsMove() {
			paths = append(paths, change.From)
		}
	}
	return paths
}

// IterateAncestors yields the ancestors of path, nearest first.
func IterateAncestors(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for parent := filepath.Dir(path); parent != path && yield(parent); parent = filepath.Dir(path) {
			path = parent
		}
	}
}

// Affects reports whether the change affects path or a descendant of it.
func (c Change) Affects(path string) bool {
	if c.IsMove() {
		return pathutil.Within(c.Path, path) || pathutil.Within(c.From, path) || pathutil.Within(path, c.Path) || pathutil.Within(path, c.From)
	}
	return c.Before != c.After && pathutil.Within(c.Path, path)
}

// Perm returns the mode without its type bits.
func (m Mode) Perm() Mode { return m &^ typeBits }
