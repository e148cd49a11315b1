package fstree

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"belay/internal/cores"
	"belay/internal/disk"
	"belay/internal/git/ignore"
	"belay/internal/parallel"
)

var errReplaced = errors.New("the directory was replaced during the scan")

// A scanner caches the entries below root and updates them from disk. It is not
// safe for concurrent use; Tree.mu guards it.
type scanner struct {
	root          string
	rootNode      *node
	watcher       *watcher
	queue         scanQueue
	repositories  map[*node]*repository // by the directory to which each applies
	changedInodes map[uint64]FileStat   // the hard-linked files that changed in this barrier, by inode
	subscribers   *subscribers
	eventLogs     map[*EventLog]struct{}
	checkCanceled func() error
}

func newScanner(root string, stat FileStat, options Options, subscribers *subscribers) *scanner {
	s := &scanner{
		root:          root,
		rootNode:      &node{FileStat: stat, directory: &directory{stale: true}},
		watcher:       newWatcher(options.WatchLimit),
		repositories:  map[*node]*repository{},
		subscribers:   subscribers,
		eventLogs:     map[*EventLog]struct{}{},
		checkCanceled: options.CheckCanceled,
	}
	s.queue.byScope = [...]map[*node]struct{}{Visible: {}, Everything: {}}
	s.queue.enqueue(s.rootNode)
	return s
}

// beginBarrier queues the directory of every change that has completed so far.
func (s *scanner) beginBarrier() {
	s.queue.barrier++
	s.drainEvents()
	s.reloadRepositories()
}

// drainEvents moves the kernel's events to the queue and the event logs.
func (s *scanner) drainEvents() {
	complete := s.watcher.drainEvents(func(n *node, event Event) {
		s.queue.addEvent(n, event.Path)
		if len(s.eventLogs) == 0 {
			return
		}
		event.Path = strings.TrimSuffix(Join(n.Path, event.Path), "/")
		for log := range s.eventLogs {
			log.addLocked(event)
		}
	})
	if complete {
		return
	}
	s.queue.invalidateSubtree(s.rootNode)
	for log := range s.eventLogs {
		log.hasGap = true
	}
}

// A listing is the result of reading one directory from disk.
type listing struct {
	dir             *node
	startTime       time.Time
	isFull          bool // infos has every entry, not only those in dir.dirtyNames
	infos           []fs.FileInfo
	watchDescriptor int32
	ignoreFile      *string // the content of .gitignore; nil if it was not checked
	err             error
}

// scanDirs reads dirs in parallel, then applies the listings to the cache.
func (s *scanner) scanDirs(dirs []*node) {
	if s.checkCanceled() != nil {
		return
	}
	listings := make([]listing, len(dirs))
	_ = parallel.For(len(dirs), min(cores.Count(), len(dirs)/4), func(i int) error {
		if !dirs[i].removed {
			listings[i] = s.readListing(dirs[i])
		}
		return nil // each listing has its own err
	})

	// A renamed directory retains its watch descriptor. Assign it to the new node first, or removing
	// the old node would remove the watch.
	for _, l := range listings {
		if l.isFull {
			s.watcher.assignWatch(l.dir, l.watchDescriptor)
		}
	}
	for i, dir := range dirs {
		if !dir.removed {
			s.applyListing(&listings[i])
		}
	}
}

// readListing does the I/O for dir, without modifying the cache.
func (s *scanner) readListing(dir *node) listing {
	l := listing{dir: dir, startTime: time.Now()}
	path := joinAbsPath(s.root, dir.Path)
	l.isFull = dir.stale || dir.unwatched && dir.listedBarrier != s.queue.barrier || len(dir.dirtyNames) > 16+len(dir.children)/3
	if !l.isFull {
		for name := range dir.dirtyNames {
			if info, err := disk.Lstat(filepath.Join(path, name)); err == nil {
				l.infos = append(l.infos, info)
			} else if !errors.Is(err, fs.ErrNotExist) {
				l.isFull = true
			}
		}
	}
	if l.isFull {
		l.infos, l.watchDescriptor, l.err = s.readFullListing(dir, path)
	}
	if _, dirty := dir.dirtyNames[ignore.FileName]; dirty || l.isFull {
		l.ignoreFile = new(string)
		for _, info := range l.infos {
			if filepath.Base(info.Name()) == ignore.FileName {
				text, _, _ := disk.ReadFile(filepath.Join(path, ignore.FileName), ignore.MaxFileBytes) // Git also skips an unreadable ignore file
				*l.ignoreFile = string(text)
			}
		}
	}
	return l
}

// readFullListing adds a watch on dir before listing it, so that no change is missed.
func (s *scanner) readFullListing(dir *node, path string) (infos []fs.FileInfo, watch int32, err error) {
	file, err := disk.OpenDir(path)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	if info, err := disk.Stat(file); err != nil {
		return nil, 0, err
	} else if NewFileStat(info).Inode != dir.Inode {
		return nil, 0, newListError(path, errReplaced)
	}
	watch = s.watcher.addDir(file, dir.watchDescriptor)
	if infos, err = disk.List(file); err != nil {
		return nil, watch, err
	}
	return infos, watch, nil
}

// applyListing merges l into the cache.
func (s *scanner) applyListing(l *listing) {
	dir := l.dir
	dirtyNames := dir.dirtyNames
	dir.dirtyNames = nil
	if l.isFull {
		dir.stale, dir.listedBarrier, dir.err = false, s.queue.barrier, l.err
		dir.unwatched = l.watchDescriptor == 0 || l.err != nil
		if dir.Unreadable != (l.err != nil) {
			dir.Unreadable = l.err != nil
			s.subscribers.notify(dir)
		}
	}
	// Mark every child that l covers as removed, then unmark those that l contains.
	covered := dir.children
	if !l.isFull {
		covered = nil
		for name := range dirtyNames {
			if c := dir.findChild(name); c != nil {
				covered = append(covered, c)
			}
		}
	}
	for _, c := range covered {
		c.removed = true
	}
	var added []*node
	for _, info := range l.infos {
		name, stat := info.Name(), NewFileStat(info)
		c := dir.findChild(name)
		_, hadEvent := dirtyNames[name]
		if c == nil || c.Inode != stat.Inode || c.Mode.Type() != stat.Mode.Type() {
			c = &node{Path: Join(dir.Path, name), parent: dir}
			added = append(added, c)
		}
		c.removed = false
		if hadEvent || c.racy || c.FileStat != stat {
			s.updateNode(c, info, l.startTime)
		}
	}
	for _, c := range covered {
		if c.removed {
			s.removeSubtree(c)
		}
	}
	dir.updateChildren(added)
	s.updateIgnoreState(l, added)
	for _, info := range l.infos {
		if isHardLinked(info) {
			s.watchFile(dir.findChild(info.Name()))
		}
	}
	s.queue.enqueue(dir)
}

// updateNode stores the stat data of a new or modified entry.
func (s *scanner) updateNode(n *node, info fs.FileInfo, readTime time.Time) {
	stat := NewFileStat(info)
	switch {
	case info.IsDir() && n.directory == nil:
		n.directory = &directory{stale: true}
	case info.IsDir() && n.Mode != stat.Mode:
		s.queue.invalidateSubtree(n) // the permissions for its descendants may have changed
	}
	n.FileStat, n.racy, n.hardLinked = stat, stat.IsRacy(readTime), isHardLinked(info)
	if n.hardLinked {
		if s.changedInodes == nil {
			s.changedInodes = map[uint64]FileStat{}
		}
		s.changedInodes[stat.Inode] = stat
	}
	s.subscribers.notify(n)
}

func isHardLinked(info fs.FileInfo) bool {
	_, _, links := disk.GetInode(info)
	return links > 1 && info.Mode().IsRegular()
}

// watchFile adds a watch on n if it is a visible file with several hard links, because a write through
// a link outside the tree generates no event for n.parent.
func (s *scanner) watchFile(n *node) {
	if !n.hardLinked || n.watchDescriptor != 0 || n.IsHidden() || n.parent.unwatched {
		return
	}
	path := joinAbsPath(s.root, n.Path)
	s.watcher.assignWatch(n, s.watcher.addFile(path))
	if n.watchDescriptor == 0 {
		n.parent.unwatched = true
		s.queue.enqueue(n.parent)
	} else if info, err := disk.Lstat(path); err != nil || NewFileStat(info) != n.FileStat {
		s.queue.invalidateEntry(n.parent, n.Name()) // n changed before the watch was added
	}
}

// removeSubtree removes n and its descendants from the cache.
func (s *scanner) removeSubtree(n *node) {
	n.removed = true
	s.watcher.assignWatch(n, 0)
	s.subscribers.notify(n)
	if n.directory == nil {
		return
	}
	s.queue.enqueue(n)
	delete(s.repositories, n)
	for _, c := range n.children {
		s.removeSubtree(c)
	}
}

// drainQueue scans queued directories until none in or below dir needs a scan.
func (s *scanner) drainQueue(dir *node, scope Scope) {
	for {
		var pending []*node
		for queued := range scope + 1 {
			pending = append(pending, s.queue.collectDirs(dir, queued, s.queue.needsScan)...)
		}
		if len(pending) == 0 || s.checkCanceled() != nil {
			return
		}
		slices.SortFunc(pending, compareNodes) // parents first, because scanning one may remove its children
		for batch := range slices.Chunk(pending, batchSize) {
			s.scanDirs(batch)
		}
	}
}

// invalidateHardLinks queues the other links of the files in s.changedInodes, because an event names
// only the link that was written.
func (s *scanner) invalidateHardLinks() (invalidated bool) {
	if len(s.changedInodes) == 0 {
		return false
	}
	s.rootNode.walk(Everything, func(n *node) bool {
		if stat, ok := s.changedInodes[n.Inode]; ok && n.directory == nil && (stat != n.FileStat || !n.hardLinked) {
			s.queue.invalidateEntry(n.parent, n.Name())
			invalidated = true
		}
		return true
	})
	s.changedInodes = nil
	return invalidated
}
