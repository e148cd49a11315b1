package workspace

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/history/fstx"
)

const (
	// maxNearbyDirs bounds the directories that [Registry.LocateMoved] examines.
	maxNearbyDirs = 20_000
	// lowPriorityDistance is the length of a step into a hidden directory or a repository's subdirectory,
	// which seldom contain a project. Any other step has the length 1.
	lowPriorityDistance = 3
)

// LocateMoved changes to Moved each of known that is Gone but whose first root it finds near its old path.
func (r *Registry) LocateMoved(known []*api.KnownWorkspace) {
	r.newRootSearch(known).run(func(dirCount int) bool { return dirCount >= maxNearbyDirs })
}

// newRootSearch returns a search for the first roots of the workspaces in known that are Gone.
func (r *Registry) newRootSearch(known []*api.KnownWorkspace) *rootSearch {
	search := &rootSearch{missing: map[uint64][]missingRoot{}, ancestors: map[string]bool{}}
	for _, w := range known {
		if w.GetState() != Gone {
			continue
		}
		if stored, err := loadWorkspace(r.getWorkspaceDir(w.GetId())); err == nil && stored.Root.BirthTime != 0 {
			search.addRoot(stored.getFirstRoot(), missingRoot{identity: stored.Root, workspace: w})
		}
	}
	return search
}

type missingRoot struct {
	identity  disk.Identity
	device    uint64
	workspace *api.KnownWorkspace
}

// A rootSearch traverses the file system outward from the old paths of missing roots, nearest first.
// Without privileges a directory cannot be looked up by its inode.
type rootSearch struct {
	missing   map[uint64][]missingRoot // by inode number
	ancestors map[string]bool          // the enqueued ones, which their parents must not enqueue again
	queues    [][]searchedDir          // by distance
	dirCount  int
}

type searchedDir struct {
	path       string
	device     uint64
	distance   int
	isAncestor bool // of a missing root
}

func (s *rootSearch) addRoot(oldPath string, root missingRoot) {
	for path := range fstx.IterateAncestors(oldPath) {
		if info, err := disk.Lstat(path); err == nil && info.IsDir() {
			root.device, _, _ = disk.GetInode(info)
			s.missing[root.identity.Inode] = append(s.missing[root.identity.Inode], root)
			s.visit(searchedDir{path: path, device: root.device, isAncestor: true})
			return
		}
	}
}

// run changes to Moved each workspace whose root it finds, until none is missing or shouldStop returns true.
func (s *rootSearch) run(shouldStop func(dirCount int) bool) {
	for distance := 0; distance < len(s.queues); distance++ { // visitNeighbors appends to s.queues
		for _, dir := range s.queues[distance] {
			if len(s.missing) == 0 || shouldStop(s.dirCount) {
				return
			}
			s.visitNeighbors(dir)
		}
		s.queues[distance] = nil
	}
}

func (s *rootSearch) visitNeighbors(dir searchedDir) {
	if dir.isAncestor {
		s.visit(searchedDir{path: filepath.Dir(dir.path), device: dir.device, distance: dir.distance + 1, isAncestor: true})
	}
	entries, _ := disk.ReadDir(dir.path) // an unreadable directory has no candidates
	isRepository := !dir.isAncestor && slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == ".git" })
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		step := 1
		if isRepository || strings.HasPrefix(entry.Name(), ".") {
			step = lowPriorityDistance
		}
		s.visit(searchedDir{path: filepath.Join(dir.path, entry.Name()), device: dir.device, distance: dir.distance + step})
	}
}

// visit compares dir with the missing roots and enqueues it, unless it is on another file system.
func (s *rootSearch) visit(dir searchedDir) {
	if s.ancestors[dir.path] {
		return
	}
	info, err := disk.Lstat(dir.path)
	if err != nil {
		return
	}
	device, inode, _ := disk.GetInode(info)
	if device != dir.device {
		return
	}
	if len(s.missing[inode]) > 0 {
		s.matchRoots(dir.path, device, inode)
	}
	if dir.isAncestor {
		s.ancestors[dir.path] = true
	}
	s.dirCount++
	for len(s.queues) <= dir.distance {
		s.queues = append(s.queues, nil)
	}
	s.queues[dir.distance] = append(s.queues[dir.distance], dir)
}

func (s *rootSearch) matchRoots(path string, device, inode uint64) {
	identity, _ := disk.Identify(path)
	s.missing[inode] = slices.DeleteFunc(s.missing[inode], func(root missingRoot) bool {
		if !root.identity.IsSame(identity) {
			return root.identity.IsDistinct(identity) && root.device == device // its inode was reused, so it was deleted
		}
		root.workspace.State, root.workspace.MovedTo = Moved, api.EncodePath(path)
		return true
	})
	if len(s.missing[inode]) == 0 {
		delete(s.missing, inode)
	}
}
