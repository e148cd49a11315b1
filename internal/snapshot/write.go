package snapshot

import (
	"io/fs"
	"os"
	"sync"

	"belay/internal/disk"
	"belay/internal/fstree"
	"belay/internal/history/fstx"
	"belay/internal/history/store"
)

// A write is a path that a brokered command has changed, or attempted to change, in the current step.
type write struct {
	path  string
	owner *Recording // the command that changed path
	// before and metadata describe path before its first change. The skipReason is notPreserved until
	// a system call is about to destroy the content.
	before   entry
	metadata fstx.Metadata
	// hardLinks are the workspace's other paths that before may have had.
	hardLinks []string
	// last is the state in which commands left path, or zero if they left it missing. While file is
	// open, only its inode is current.
	last fstree.FileStat
	file *openFile // nil unless a command has opened last's inode for writing
	// renamedFrom is the original path of the last preexisting file that was renamed to path, or "".
	renamedFrom string
	// index is last's content if path is a Git index, which any "git status" may rewrite.
	index []byte
	// lastContent is last's content, if a refresh has read it after the command closed the file.
	lastContent []byte
	// isShared means that another process is known to have written to path.
	isShared bool
	// isInFlight means that a system call on path is prepared, and last does not reflect it yet.
	isInFlight bool
	// isCompared means that last's content is known to differ from before's.
	isCompared bool
}

// A writeSet contains the writes of a workspace's brokered commands.
type writeSet struct {
	snapshot *Snapshot
	store    *store.Store

	// mu guards the fields below, every write and openFile, and the result of each brokered Recording. A
	// broker holds it from before it checks a mutation until it has performed it, so no step ends in
	// between. Lock it after Snapshot.updateMu and before activityTracker.mu.
	mu      sync.Mutex
	byPath  map[string]*write
	byInode map[uint64][]*write // by the inode of before
	files   openFiles
	links   linkIndex
	journal journal
	// contents maps versions of files to their stored content, so that they need not be read again.
	contents map[fstree.FileStat]store.ID
	// flushed has the state in which ended steps left each path, while an inferred recording is running.
	flushed map[string]fstree.FileStat
}

// maxCachedContents bounds writeSet.contents.
const maxCachedContents = 1 << 17

func newWriteSet(s *Snapshot, journalPath string) *writeSet {
	ws := &writeSet{
		snapshot: s, store: s.history.Store(), journal: journal{path: journalPath},
		byPath: map[string]*write{}, byInode: map[uint64][]*write{},
		contents: map[fstree.FileStat]store.ID{}, flushed: map[string]fstree.FileStat{},
	}
	ws.files = openFiles{writes: ws, byInode: map[uint64]*openFile{}, byWatch: map[int32]*openFile{}}
	return ws
}

func (ws *writeSet) addLocked(w *write) {
	ws.byPath[w.path] = w
	if w.before.hasContent() {
		ws.byInode[w.before.Inode] = append(ws.byInode[w.before.Inode], w)
	}
}

// findByContentLocked returns the writes whose before is the version stat of a file, under any path.
func (ws *writeSet) findByContentLocked(stat fstree.FileStat) (writes []*write) {
	for _, w := range ws.byInode[stat.Inode] {
		if w.before.identity() == (entry{FileStat: stat}).identity() {
			writes = append(writes, w)
		}
	}
	return writes
}

// newEntry returns the entry of a path without its content. info is nil if the path does not exist.
func newEntry(info fs.FileInfo) entry {
	if info == nil {
		return entry{}
	}
	e := entry{FileStat: fstree.NewFileStat(info), exists: true, class: untracked}
	if e.hasContent() {
		e.skipReason = notPreserved
	} else if !e.Mode.IsDir() {
		e.skipReason = special
	}
	return e
}

func (e entry) hasContent() bool {
	return e.exists && (e.Mode.IsRegular() || e.Mode.Type() == fs.ModeSymlink)
}

// statPath returns the file info of path, or nil if it does not exist or an ancestor has become a symlink.
func statPath(path string) fs.FileInfo { return statWith(disk.Lstat, path) }

// statResolvedPath is a faster statPath for a path that the broker has resolved for the current system call.
func statResolvedPath(path string) fs.FileInfo { return statWith(os.Lstat, path) }

func statWith(lstat func(string) (fs.FileInfo, error), path string) fs.FileInfo {
	info, err := disk.WithAccess(path, lstat)
	if err != nil {
		return nil
	}
	return info
}

// isSameVersion compares two FileStats, except for the timestamps that change without a write.
func isSameVersion(a, b fstree.FileStat) bool {
	a.Changed = b.Changed // creating a hard link changes ctime
	if a.Mode&0o222 == 0 {
		a.Modified = b.Modified // Git updates the mtime of an existing object instead of rewriting it
	}
	return a == b
}

// An attribution identifies who caused the current state of a write's path.
type attribution int

const (
	byCommand attribution = iota
	byBoth                // another process changed the path after the command did, or concurrently
	byOther               // the command left the path unchanged
)

// attributeLocked compares w with stat, the current state of its path.
func (ws *writeSet) attributeLocked(w *write, stat fstree.FileStat) attribution {
	switch {
	case w.isShared, w.file.isOpen() && stat.Inode != w.last.Inode:
		return byBoth
	case w.file.isOpen(), isSameVersion(stat, w.last):
		return byCommand
	case w.isUnchanged():
		return byOther
	case w.index == nil:
		return byBoth
	case areIndexesEqual(w.index, ws.snapshot.git.readState(w.path, w.before.toState())):
		return byOther
	case areIndexesEqual(w.index, readDiskFile(w.path)):
		return byCommand
	}
	return byBoth
}

func (w *write) isUnchanged() bool { return isSameVersion(w.last, w.before.FileStat) }

// findContentLocked returns the stored content of the version stat of the file at path, if it is known.
// It does not block.
func (ws *writeSet) findContentLocked(path string, stat fstree.FileStat) (store.ID, bool) {
	s := ws.snapshot
	if s.scope.isOnTmpfs() {
		return store.ID{}, false
	}
	id, found := ws.contents[stat]
	if e := s.peekBaseline(path); !found && e.FileStat == stat && !e.racy {
		id = e.id
	}
	return id, !id.IsZero() && ws.store.Has(id)
}

func (ws *writeSet) cacheContentLocked(e entry) {
	if len(ws.contents) >= maxCachedContents {
		clear(ws.contents)
	}
	if !e.racy && !e.id.IsZero() && !e.id.IsFingerprint() {
		ws.contents[e.FileStat] = e.id
	}
}

// wasWrittenLocked reports whether a brokered command caused the state stat of path.
func (ws *writeSet) wasWrittenLocked(path string, stat fstree.FileStat) bool {
	flushed, found := ws.flushed[path]
	return ws.byPath[path] != nil || found && isSameVersion(stat, flushed)
}
