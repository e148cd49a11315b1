package sandbox

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"belay/internal/disk"
	"belay/internal/pathutil"
	"belay/internal/policy"
)

// A mountKind is the type of a mountEntry.
type mountKind int

const (
	mountEmpty   mountKind = iota // an empty, read-only directory
	mountLayer                    // Layer alone
	mountOverlay                  // Layer over the host's directory
	mountHost                     // the host's file or directory, read-only
	mountContent                  // a read-only file with Content
	mountSymlink                  // a symlink to Content; not a mount
)

// A mountEntry is one entry of a command's view of the toolchains.
type mountEntry struct {
	Path    string
	Kind    mountKind
	Layer   string
	Content string
	// IsInstallation selects the fallback for a failed overlay: the host's directory rather than an empty layer.
	IsInstallation bool
	// HostInode and LayerInode change when a source is replaced, which a mount does not follow.
	HostInode, LayerInode uint64
}

// maxVisibleDirs limits the denied directories of the home directory whose entries can be stat'ed.
const maxVisibleDirs = 100

// listMountEntries returns the entries for home, each before its descendants. It creates the layers.
func listMountEntries(p *policy.Policy, home Home) ([]mountEntry, error) {
	var entries []mountEntry
	for _, dir := range home.Layers {
		entry := mountEntry{Path: dir.Path, Kind: mountLayer, Layer: p.GetLayerDir(dir.Path), IsInstallation: dir.Installation}
		if dir.Shared {
			entry.Kind, entry.HostInode = mountOverlay, getInode(dir.Path)
		}
		if entry.LayerInode = getInode(entry.Layer); entry.LayerInode == 0 {
			if err := disk.MkdirAllUnsynced(entry.Layer, 0o700); err != nil {
				return nil, err
			}
			entry.LayerInode = getInode(entry.Layer)
		}
		entries = append(entries, entry)
	}
	for _, path := range slices.Sorted(maps.Keys(home.Files)) {
		entries = append(entries, mountEntry{Path: path, Kind: mountContent, Content: string(home.Files[path])})
	}

	// isCovered reports whether the host's path is hidden unless it gets an entry.
	isCovered := func(path string) bool {
		for _, dir := range slices.Backward(home.Layers) {
			if pathutil.Within(path, dir.Path) {
				return !dir.Shared && path != dir.Path
			}
		}
		return home.isMasked && pathutil.Within(path, p.Home)
	}
	visible := slices.DeleteFunc(p.Sandbox().ReadablePaths(), func(path string) bool {
		return path == p.TempDir || path == p.CacheDir || !isCovered(path) || isSymlink(path)
	})
	symlinks := maps.Clone(home.symlinks)
	if home.isMasked {
		entries = append(entries, mountEntry{Path: p.Home, Kind: mountEmpty})
		dirs, links := listVisibleHomeEntries(p.Home, home)
		visible = append(visible, dirs...)
		maps.Copy(links, symlinks)
		symlinks = links
	}
	visible = pathutil.SelectOutermost(visible)
	for _, path := range visible {
		if inode := getInode(path); inode != 0 {
			entries = append(entries, mountEntry{Path: path, Kind: mountHost, HostInode: inode})
		}
	}
	for path, target := range symlinks {
		if isCovered(path) && !pathutil.WithinAny(path, visible) {
			entries = append(entries, mountEntry{Path: path, Kind: mountSymlink, Content: target})
		}
	}
	slices.SortFunc(entries, func(a, b mountEntry) int { return cmp.Or(strings.Compare(a.Path, b.Path), cmp.Compare(a.Kind, b.Kind)) })
	return entries, nil
}

// listVisibleHomeEntries returns the directories without a leading dot, and the symlinks, in homeDir. The
// directories stay unreadable. If they were missing instead, Git would prune the worktrees in them.
func listVisibleHomeEntries(homeDir string, home Home) (dirs []string, symlinks map[string]string) {
	symlinks = map[string]string{}
	entries, _ := os.ReadDir(homeDir) // an unreadable directory appears empty
	for _, entry := range entries {
		path := filepath.Join(homeDir, entry.Name())
		switch {
		case entry.Type() == fs.ModeSymlink:
			if target, err := os.Readlink(path); err == nil {
				symlinks[path] = target
			}
		case entry.IsDir() && entry.Name()[0] != '.' && len(dirs) < maxVisibleDirs && !home.IsLayered(path) && !home.needsMountPointIn(path):
			dirs = append(dirs, path)
		}
	}
	return dirs, symlinks
}

// needsMountPointIn reports whether a layered directory beneath dir is missing on the host.
func (h Home) needsMountPointIn(dir string) bool {
	for _, layer := range h.Layers {
		if pathutil.Within(layer.Path, dir) && !isDir(layer.Path) {
			return true
		}
	}
	return false
}

func isSymlink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}

// getInode returns 0 if path does not exist.
func getInode(path string) uint64 {
	var stat unix.Stat_t
	_ = unix.Lstat(path, &stat)
	return stat.Ino
}

// listTreeRoots returns the paths of the entries that are within no other.
func listTreeRoots(entries []mountEntry) []string {
	paths := make([]string, len(entries))
	for i, entry := range entries {
		paths[i] = entry.Path
	}
	return pathutil.SelectOutermost(paths)
}

// listPaths returns the mount points of the layers and the sanitized files.
func (h Home) listPaths() []string {
	paths := slices.Collect(maps.Keys(h.Files))
	for _, dir := range h.Layers {
		paths = append(paths, dir.Path)
	}
	return paths
}

// cloneHomeTrees returns the mount trees for c.Home, and records their mount points in mounts.
func (b *backend) cloneHomeTrees(c *Command, mounts *mountConfig) ([]*os.File, error) {
	entries, err := listMountEntries(c.Policy, c.Home)
	if err != nil || len(entries) == 0 {
		return nil, err
	}
	mounts.Trees = listTreeRoots(entries)
	if c.Home.isMasked {
		mounts.MaskedHome = c.Policy.Home
	}
	return b.mounter.cloneTrees(&mountRequest{Entries: entries, MountPoints: mounts.Writable})
}
