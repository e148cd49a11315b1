package snapshot

import (
	"os"
	"slices"
	"time"

	"belay/internal/disk"
)

const (
	// maxWatches bounds the files whose close events are counted. Others are probed by each refresh.
	maxWatches = 256
	// maxEagerWatches is the number of writes after which a new file is watched only if a refresh finds it open.
	maxEagerWatches = 64
	// maxProbesPerRefresh bounds the time for which a refresh blocks commands.
	maxProbesPerRefresh = 1000
	// reprobeDelay is the time after which a disputed file is probed again.
	reprobeDelay = 5 * time.Millisecond
)

// An openFile is a regular file that a command has opened for writing in the current step. Writes
// through the descriptor bypass the broker, so the file's state is the command's until it is closed.
// The kernel reports each close of a writable descriptor, and one that no brokered open accounts for
// is another process's.
type openFile struct {
	inode   uint64
	writes  []*write // may include writes that have since changed to another file
	openers []*Recording
	// pendingCloseCount is an upper bound on the commands' writable descriptors of the file.
	pendingCloseCount int
	// isDisputed means that pendingCloseCount is zero but the file had a writer. Either the close that was
	// counted was another process's, or the kernel had not completed it.
	isDisputed      bool
	watchDescriptor int32 // 0 if the file is not watched
}

func (f *openFile) isOpen() bool { return f != nil && (f.pendingCloseCount > 0 || f.isDisputed) }

// findRunningOpener returns a running command that may have f open, or nil.
func (f *openFile) findRunningOpener() *Recording {
	if !f.isOpen() {
		return nil
	}
	for _, r := range slices.Backward(f.openers) {
		if !r.hasEnded {
			return r
		}
	}
	return nil
}

func (f *openFile) attach(w *write) {
	if w.file = f; f != nil && !slices.Contains(f.writes, w) {
		f.writes = append(f.writes, w)
	}
}

func (f *openFile) markClosed() {
	if f != nil {
		f.pendingCloseCount, f.isDisputed = 0, false
	}
}

func (f *openFile) listWrites() []*write {
	f.writes = slices.DeleteFunc(f.writes, func(w *write) bool { return w.file != f })
	return f.writes
}

// openFiles is the set of openFiles. writes.mu guards it.
type openFiles struct {
	writes  *writeSet
	byInode map[uint64]*openFile
	byWatch map[int32]*openFile
	watcher *closeWatcher // nil before the first watch, or if the OS has none
}

// addOpenLocked counts r's writable descriptor of the file that path refers to, which isNew in the
// workspace or not. It returns nil if the file does not exist.
func (o *openFiles) addOpenLocked(r *Recording, path string, isNew bool) *openFile {
	info, err := os.Stat(path)
	if err != nil {
		return nil
	}
	inode := newEntry(info).Inode
	if isNew {
		o.removeLocked(inode)
	}
	f := o.byInode[inode]
	if f == nil {
		f = &openFile{inode: inode}
		o.byInode[inode] = f
	}
	if !slices.Contains(f.openers, r) {
		f.openers = append(f.openers, r)
	}
	f.pendingCloseCount++
	f.isDisputed = false
	if !isNew || len(o.writes.byPath) <= maxEagerWatches {
		o.watchLocked(f, path)
	}
	return f
}

func (o *openFiles) watchLocked(f *openFile, path string) {
	if f.watchDescriptor != 0 || len(o.byWatch) >= maxWatches {
		return
	}
	if o.watcher == nil {
		o.watcher = startCloseWatcher(o.handleEvents)
	}
	if f.watchDescriptor = o.watcher.addWatch(path); f.watchDescriptor != 0 {
		o.byWatch[f.watchDescriptor] = f
	}
}

func (o *openFiles) removeLocked(inode uint64) {
	if f := o.byInode[inode]; f != nil {
		o.unwatchLocked(f)
		delete(o.byInode, inode)
	}
}

func (o *openFiles) unwatchLocked(f *openFile) {
	if f.watchDescriptor != 0 {
		o.watcher.removeWatch(f.watchDescriptor)
		delete(o.byWatch, f.watchDescriptor)
		f.watchDescriptor = 0
	}
}

// handleEvents runs on the watcher's goroutine whenever it has events.
func (o *openFiles) handleEvents() {
	o.writes.mu.Lock()
	defer o.writes.mu.Unlock()
	o.drainEventsLocked()
}

func (o *openFiles) drainEventsLocked() {
	o.watcher.drainCloses(func(watch int32) {
		if f := o.byWatch[watch]; f != nil {
			o.handleCloseLocked(f)
		}
	})
}

func (o *openFiles) handleCloseLocked(f *openFile) {
	if f.pendingCloseCount > 1 {
		f.pendingCloseCount--
		return
	}
	if f.pendingCloseCount == 0 {
		for _, w := range f.listWrites() {
			w.isShared = w.isShared || f.isDisputed || !w.isUnchanged()
			o.writes.journal.appendWrite(w)
		}
		return
	}
	f.pendingCloseCount, f.isDisputed = 0, f.probeWriter()
	o.observeLocked(f)
	o.writes.journal.appendBuffered()
	if f.isDisputed {
		time.AfterFunc(reprobeDelay, func() {
			o.writes.mu.Lock()
			defer o.writes.mu.Unlock()
			if o.byInode[f.inode] == f && f.isDisputed {
				o.probeLocked(f)
				o.writes.journal.appendBuffered()
			}
		})
	}
}

// probeWriter reports whether any process is known to have f open for writing.
func (f *openFile) probeWriter() bool {
	writes := f.listWrites()
	return len(writes) > 0 && hasWriter(writes[0].path)
}

// hasWriter reports whether any process is known to have the file at path open or mapped for writing.
func hasWriter(path string) bool {
	isOpen, err := probeLease(path)
	return err == nil && isOpen
}

func probeLease(path string) (isOpen bool, err error) {
	file, _, err := disk.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	return disk.HasWriter(file)
}

// probeLocked marks f as closed if it has no writer, and updates its writes.
func (o *openFiles) probeLocked(f *openFile) {
	writes := f.listWrites()
	if len(writes) == 0 {
		o.removeLocked(f.inode)
		return
	}
	isOpen, err := probeLease(writes[0].path)
	o.drainEventsLocked() // a close is queued before the probe can observe it
	if !f.isOpen() {
		return
	}
	if err == nil && !isOpen {
		f.markClosed()
	} else if newEntry(statPath(writes[0].path)).Inode == f.inode {
		o.watchLocked(f, writes[0].path)
	}
	o.observeLocked(f)
}

// observeLocked records the current state of f's paths as the commands'.
func (o *openFiles) observeLocked(f *openFile) {
	for _, w := range f.listWrites() {
		if stat := newEntry(statPath(w.path)).FileStat; stat.Inode == f.inode {
			w.last = stat
		} else {
			w.isShared = true
		}
		o.writes.journal.bufferWrite(w)
	}
}

// refreshLocked probes open files, and frees the watches of closed ones for those that stay open.
func (o *openFiles) refreshLocked() {
	o.drainEventsLocked()
	for _, f := range o.byWatch {
		if !f.isOpen() {
			o.unwatchLocked(f)
		}
	}
	probeCount := 0
	for _, f := range o.byInode { // the order is random, so repeated calls cover all files
		if f.isOpen() && probeCount < maxProbesPerRefresh {
			o.probeLocked(f)
			probeCount++
		}
	}
}

// closeWatcherLocked releases the watcher's descriptor. There must be no files.
func (o *openFiles) closeWatcherLocked() {
	o.watcher.close()
	o.watcher = nil
}
