package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/state"
)

const (
	recordFile    = "workspace.json"
	recordVersion = 1
)

// The states of a known workspace's first root.
const (
	// Present means that the directory is at its recorded path.
	Present = "present"
	// Moved means that the directory, or one of its ancestors, was renamed.
	Moved = "moved"
	// Gone means that the file system is mounted, and the directory is neither Present nor Moved.
	Gone = "gone"
	// Unavailable means that it is unknown whether the directory exists, as on an unmounted disk.
	Unavailable = "unavailable"
)

// A record is the stored form of a workspace. Paths are in the form of api.EncodePath. Released
// versions stored only Version and Roots.
type record struct {
	Version int      `json:"version"`
	Roots   []string `json:"roots"`
	// Root is the identity of the first root, and Mount that of its MountPoint.
	Root       disk.Identity `json:"root,omitzero"`
	MountPoint string        `json:"mount_point,omitempty"`
	Mount      disk.Identity `json:"mount,omitzero"`
	// Dir is the identity of the directory that contains the record. It differs in a restored backup.
	Dir disk.Identity `json:"dir,omitzero"`
}

// A storedWorkspace is a record and its directory.
type storedWorkspace struct {
	record
	dir string
}

func loadWorkspace(dir string) (storedWorkspace, error) {
	stored := storedWorkspace{dir: dir}
	path := filepath.Join(dir, recordFile)
	err := state.ReadJSON(path, recordVersion, &stored.record)
	if err == nil && len(stored.Roots) == 0 {
		err = api.Errorf(api.CorruptState, "%s is corrupt: it has no roots", path)
	}
	return stored, err
}

// ListRecordedRoots returns the roots of the workspaces in stateDir. It takes no lock, and skips unreadable records.
func ListRecordedRoots(stateDir string) (roots []string) {
	entries, _ := os.ReadDir(filepath.Join(stateDir, "workspaces"))
	for _, entry := range entries {
		stored, _ := loadWorkspace(filepath.Join(stateDir, "workspaces", entry.Name()))
		roots = append(roots, DecodePaths(stored.Roots)...)
	}
	return roots
}

// describeWorkspace returns the record that dir should have for roots. Identities that cannot be read are zero.
func describeWorkspace(dir string, roots []string) record {
	current := record{Version: recordVersion, Roots: EncodePaths(roots)}
	current.Root, _ = disk.IdentifyStable(roots[0])
	current.Dir, _ = disk.IdentifyStable(dir)
	if mountPoint, err := disk.FindMountPoint(roots[0]); err == nil {
		current.MountPoint = api.EncodePath(mountPoint)
		current.Mount, _ = disk.Identify(mountPoint)
	}
	return current
}

func (r record) equals(other record) bool {
	return slices.Equal(r.Roots, other.Roots) && r.Root == other.Root && r.MountPoint == other.MountPoint && r.Mount == other.Mount && r.Dir == other.Dir
}

func (s storedWorkspace) getID() string { return filepath.Base(s.dir) }

func (s storedWorkspace) getFirstRoot() string { return api.DecodePath(s.Roots[0]) }

// isDetached reports whether the workspace released its id to another directory at its path.
func (s storedWorkspace) isDetached() bool { return s.getID() != ComputeID(DecodePaths(s.Roots)...) }

// isRestored reports whether the state is a copy. Its project may then be a copy too.
func (s storedWorkspace) isRestored() bool {
	current, _ := disk.Identify(s.dir)
	return s.Dir.IsDistinct(current)
}

// belongsTo reports whether the history is that of the directory with the identity root, which is at the recorded path.
func (s storedWorkspace) belongsTo(root disk.Identity) bool {
	if s.isDetached() {
		return s.Root.IsSame(root)
	}
	return !s.Root.IsDistinct(root) || s.isRestored()
}

// locateRoot returns the state of the first root and, if it is Moved, its new path.
func (s storedWorkspace) locateRoot() (rootState, movedTo string) {
	root := s.getFirstRoot()
	identity, err := disk.Identify(root)
	if err == nil && s.belongsTo(identity) {
		return Present, ""
	}
	// ancestor is the nearest existing one, or root itself, and child the topmost path that may have been renamed.
	ancestor, child := root, root
	for (errors.Is(err, fs.ErrNotExist) || errors.Is(err, disk.ErrNotDir)) && ancestor != filepath.Dir(ancestor) {
		ancestor, child = filepath.Dir(ancestor), ancestor
		_, err = disk.Identify(ancestor)
	}
	if err != nil || s.isRestored() || !s.isOnRecordedMount(ancestor) {
		return Unavailable, ""
	}
	siblings, err := os.ReadDir(filepath.Dir(child))
	if err != nil {
		return Unavailable, ""
	}
	for _, sibling := range siblings {
		candidate := filepath.Join(filepath.Dir(child), sibling.Name(), strings.TrimPrefix(root, child))
		if identity, _ := disk.Identify(candidate); s.Root.IsSame(identity) {
			return Moved, candidate
		}
	}
	return Gone, ""
}

func (s storedWorkspace) isOnRecordedMount(path string) bool {
	mountPoint, err := disk.FindMountPoint(path)
	if err != nil || api.EncodePath(mountPoint) != s.MountPoint {
		return false
	}
	identity, err := disk.Identify(mountPoint)
	return err == nil && identity == s.Mount
}

// EncodePaths applies api.EncodePath to each path.
func EncodePaths(paths []string) []string {
	encoded := make([]string, len(paths))
	for i, path := range paths {
		encoded[i] = api.EncodePath(path)
	}
	return encoded
}

// DecodePaths is the inverse of EncodePaths.
func DecodePaths(encoded []string) []string {
	paths := make([]string, len(encoded))
	for i, path := range encoded {
		paths[i] = api.DecodePath(path)
	}
	return paths
}
