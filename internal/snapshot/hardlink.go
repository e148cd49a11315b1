package snapshot

import (
	"io/fs"
	"slices"
	"syscall"

	"belay/internal/disk"
	"belay/internal/sandbox/broker"
)

// A write to a file with several hard links changes all of them. If they are all in the workspace, each
// is recorded. Otherwise the path is first replaced with a copy, since pnpm and uv link one store into
// every project.

// A linkIndex lists the workspace's hard-linked files during one step. It may be out of date.
type linkIndex struct {
	paths     map[uint64][]string // by inode
	isScanned bool
}

func (x *linkIndex) add(inode uint64, path string) {
	if x.paths == nil {
		x.paths = map[uint64][]string{}
	}
	if !slices.Contains(x.paths[inode], path) {
		x.paths[inode] = append(x.paths[inode], path)
	}
}

// listCandidateLinksLocked returns the paths that had inode at some time during the step.
func (ws *writeSet) listCandidateLinksLocked(inode uint64, mayBlock bool) ([]string, error) {
	if ws.links.isScanned {
		return ws.links.paths[inode], nil
	} else if !mayBlock {
		return nil, errWouldBlock
	}
	for _, s := range ws.snapshot.scope.sources {
		links, _ := s.tree.ListHardLinks() // a link that is not found counts as external
		for inode, paths := range links {
			for _, path := range paths {
				ws.links.add(inode, s.tree.Abs(path))
			}
		}
	}
	ws.links.isScanned = true
	return ws.links.paths[inode], nil
}

// findAffectedPathsLocked returns the workspace's paths that m changes. info describes m.Path. If
// hasExternalLink is set, the result is only m.Path, whose hard link must be broken.
func (ws *writeSet) findAffectedPathsLocked(m broker.Mutation, info fs.FileInfo, mayBlock bool) (paths []string, hasExternalLink bool, err error) {
	isRecorded := ws.snapshot.scope.containsPath(m.Path)
	if isRecorded {
		paths = []string{m.Path}
	}
	if info == nil || !info.Mode().IsRegular() || disk.CountLinks(info) == 1 || m.Effect != broker.Writes && m.Effect != broker.SetsAttributes {
		return paths, false, nil
	}
	candidates, err := ws.listCandidateLinksLocked(newEntry(info).Inode, mayBlock)
	if err != nil {
		return nil, false, err
	}
	for _, path := range candidates {
		if link, err := disk.WithAccess(path, disk.Lstat); err == nil && path != m.Path && disk.IsSameFile(link, info) && ws.snapshot.scope.containsPath(path) {
			paths = append(paths, path)
		}
	}
	switch {
	case !isRecorded || len(paths) >= disk.CountLinks(info):
		return paths, false, nil
	case !mayBlock:
		return nil, false, errWouldBlock
	}
	return paths[:1], true, nil
}

// breakHardLinkLocked replaces the file at w.path, whose content is preserved, with a copy.
func (ws *writeSet) breakHardLinkLocked(w *write) error {
	if disk.BreakHardLink(w.path) != nil {
		return syscall.EACCES
	}
	w.last, w.file = newEntry(statPath(w.path)).FileStat, nil
	ws.journal.appendWrite(w)
	return nil
}

// findUnchangedLinkLocked returns a hard link of w.before that no command has changed, or "".
func (ws *writeSet) findUnchangedLinkLocked(w *write) string {
	for _, path := range w.hardLinks {
		if ws.byPath[path] == nil && newEntry(statPath(path)).identity() == w.before.identity() {
			return path
		}
	}
	return ""
}
