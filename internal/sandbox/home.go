package sandbox

import (
	"path/filepath"
	"slices"

	"belay/internal/disk"
	"belay/internal/pathutil"
	"belay/internal/policy"
	"belay/internal/toolchain"
)

// A Home is a confined command's view of the owner's toolchains. The zero value adds nothing to the policy.
type Home struct {
	// Layers lists the directories on which a private layer is mounted, each before its descendants.
	Layers []toolchain.Dir
	// Files maps the real path of each sanitized configuration file to the content that the command reads.
	Files map[string][]byte

	symlinks map[string]string
	// isMasked is set if an empty directory, with only the allowed entries in it, is mounted on the home directory.
	isMasked bool
}

// PlanHome selects the directories of layout that the backend can mount for a command under p.
func PlanHome(confinement Confinement, p *policy.Policy, layout *toolchain.Layout) Home {
	home := Home{symlinks: layout.Symlinks}
	if confinement.Backend != Namespaces {
		return home
	}
	writable := listWritableDirs(p)
	home.isMasked = p.Home != "/" && !p.Sandbox().CanReadTree(p.Home) && !pathutil.WithinAny(p.Home, writable) && isDir(p.Home)
	dirs := slices.Clone(layout.Dirs)
	for _, grant := range p.Grants {
		// Reading a granted cache must not stop its tool from writing there.
		if grant.Kind == policy.ReadPath && !grant.Declined && isDir(grant.Name) && slices.ContainsFunc(layout.Dirs, func(dir toolchain.Dir) bool {
			return !dir.Shared && grant.Name != dir.Path && pathutil.Within(grant.Name, dir.Path)
		}) {
			dirs = append(dirs, toolchain.Dir{Path: grant.Name, Shared: true})
		}
	}
	occupied := slices.Concat(writable, p.Roots, p.WorkTrees, []string{"/tmp"})
	readable := p.Sandbox().ReadablePaths()
	for _, dir := range toolchain.MergeDirs(dirs) {
		if IsWritableDirectly(p, dir.Path) || slices.ContainsFunc(occupied, func(path string) bool { return pathutil.Within(path, dir.Path) }) {
			continue
		}
		exists := isDir(dir.Path)
		dir.Shared = exists && (dir.Shared || p.ReadAnywhere || pathutil.WithinAny(dir.Path, readable))
		// A mount on a writable directory would cover the layers in the masked home directory.
		if pathutil.Within(dir.Path, p.Home) && pathutil.WithinAny(dir.Path, writable) {
			home.isMasked = false
		}
		home.Layers = append(home.Layers, dir)
	}
	// A missing directory needs a mount point, which is never created on the host.
	var mountable []toolchain.Dir
	for _, dir := range home.Layers {
		if (Home{Layers: mountable}).IsLayered(dir.Path) || isDir(dir.Path) ||
			home.isMasked && pathutil.Within(dir.Path, p.Home) && !pathutil.WithinAny(dir.Path, readable) {
			mountable = append(mountable, dir)
		}
	}
	home.Layers = mountable
	return home
}

// IsLayered reports whether path is in a directory with a private layer.
func (h Home) IsLayered(path string) bool {
	return slices.ContainsFunc(h.Layers, func(dir toolchain.Dir) bool { return pathutil.Within(path, dir.Path) })
}

// IsMasked reports whether the mounts hide a file of the host at the real path, because p does not allow reading it.
func (h Home) IsMasked(p *policy.Policy, path string) bool {
	if !h.isMasked || !p.IsProbe(path) && filepath.Dir(path) != p.Home || h.Files[path] != nil || p.Sandbox().CheckList(path).Allowed() {
		return false
	}
	isMountPoint := slices.ContainsFunc(h.Layers, func(dir toolchain.Dir) bool { return pathutil.Within(dir.Path, path) })
	_, err := disk.Lstat(path)
	return err == nil && !isMountPoint && !h.IsLayered(path)
}

// IsWritableDirectly reports whether commands use the host's copy of the cache dir, because the owner has granted
// it or stores it in the project. A workspace that contains the whole home directory does not count.
func IsWritableDirectly(p *policy.Policy, dir string) bool {
	return slices.ContainsFunc(p.Sandbox().WritablePaths(), func(path string) bool {
		return pathutil.Within(dir, path) && (!pathutil.Within(p.Home, path) || !slices.Contains(p.Roots, path))
	})
}

// listWritableDirs returns the outermost existing directories that contain the policy's writable paths.
// Nested mounts would make renames between them fail with EXDEV.
func listWritableDirs(p *policy.Policy) []string {
	dirs := p.Sandbox().WritablePaths()
	for i := range dirs {
		for !isDir(dirs[i]) && dirs[i] != filepath.Dir(dirs[i]) {
			dirs[i] = filepath.Dir(dirs[i]) // the path is a file or does not exist yet
		}
	}
	return pathutil.SelectOutermost(dirs)
}

func isDir(path string) bool {
	info, err := disk.Lstat(path)
	return err == nil && info.IsDir()
}
