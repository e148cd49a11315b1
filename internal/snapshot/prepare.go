package snapshot

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"belay/internal/disk"
	"belay/internal/fstree"
	"belay/internal/history/fstx"
	"belay/internal/history/store"
	"belay/internal/sandbox/broker"
	"belay/internal/wal"
)

// This file implements broker.Recorder: it preserves what a system call is about to destroy.

// A destructive call waits for a sync while the command's syncs have taken less than syncBurst plus
// its run time divided by syncTimeDivisor. Otherwise the next background refresh syncs, and
// a journal record makes recovery from a power failure report the command's record as incomplete.
const (
	syncBurst       = 10 * time.Millisecond
	syncTimeDivisor = 50
)

// errWouldBlock means that preparing a mutation needs file content, a scan or a sync.
var errWouldBlock = errors.New("the mutation cannot be prepared without blocking")

// A preparedWrite is a write that the current system call may change.
type preparedWrite struct {
	*write
	effect broker.Effect
	info   fs.FileInfo // before the call; nil if the path did not exist
}

// BeginChange implements [broker.Recorder].
func (r *Recording) BeginChange() { r.snapshot.writes.mu.Lock() }

// TryPrepare implements [broker.Recorder].
func (r *Recording) TryPrepare(m broker.Mutation) bool {
	prepared, err := r.prepareLocked(m, false)
	for _, p := range prepared {
		p.isInFlight = true
		if !p.file.isOpen() || m.Effect == broker.Moves || m.Effect == broker.Removes { // recovery expects an open file to change
			r.snapshot.writes.journal.appendWrite(p.write)
		}
	}
	r.inFlight = append(r.inFlight, prepared...)
	return err == nil
}

// Prepare implements [broker.Recorder].
func (r *Recording) Prepare(mutations []broker.Mutation) error {
	for len(mutations) > 0 {
		preparedCount, err := r.prepareAll(mutations)
		mutations = mutations[preparedCount:]
		failure, isUnpreservable := errors.AsType[*preserveError](err)
		if !isUnpreservable {
			return err
		}
		if r.approveLoss(failure.scope, failure.reason) != nil {
			return syscall.EDQUOT
		}
		r.approvedLosses[failure.scope] = true
	}
	return nil
}

// prepareAll prepares mutations in order until one fails, and returns how many succeeded.
func (r *Recording) prepareAll(mutations []broker.Mutation) (int, error) {
	ws := r.snapshot.writes
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for i, m := range mutations {
		if _, err := r.prepareLocked(m, true); err != nil {
			return i, err
		}
	}
	return len(mutations), nil
}

// prepareLocked adds the paths that m changes to the write set, and preserves the content that it
// destroys. Unless mayBlock is set, it fails with errWouldBlock if that needs more than stat data.
func (r *Recording) prepareLocked(m broker.Mutation, mayBlock bool) ([]preparedWrite, error) {
	ws := r.snapshot.writes
	if r.roots.isStale(m) {
		r.hasWrites.Store(true) // so that End reports the cause
		return nil, syscall.ESTALE
	}
	var info fs.FileInfo
	if mayBlock { // the broker has released its lock
		info = statPath(m.Path)
	} else if !m.IsMissing {
		info = statResolvedPath(m.Path)
	}
	paths, hasExternalLink, err := ws.findAffectedPathsLocked(m, info, mayBlock)
	if err != nil || len(paths) == 0 {
		return nil, err
	}
	stat := newEntry(info).FileStat
	if slices.ContainsFunc(paths, func(path string) bool { return r.hasOtherWriterLocked(path, stat) }) {
		if !mayBlock {
			return nil, errWouldBlock
		}
		ws.flushLocked(paths...) // so that the new write records the current version as write.before
	}
	prepared := make([]preparedWrite, len(paths))
	for i, path := range paths {
		w, err := r.ensureWriteLocked(path, info, m.Effect, mayBlock)
		if err != nil {
			return nil, err
		}
		w.owner = r
		r.hasWrites.Store(true)
		prepared[i] = preparedWrite{w, m.Effect, info}
	}
	if hasExternalLink {
		m.Effect = broker.Writes
	}
	if err := r.preserveLocked(m, stat, mayBlock); err != nil {
		return nil, err
	}
	if hasExternalLink {
		return nil, ws.breakHardLinkLocked(prepared[0].write)
	}
	return prepared, nil
}

// hasOtherWriterLocked reports whether path, whose state is stat, has a change in the current step that is not r's.
func (r *Recording) hasOtherWriterLocked(path string, stat fstree.FileStat) bool {
	ws := r.snapshot.writes
	w := ws.byPath[path]
	if w == nil {
		return false
	}
	if w.file != nil {
		ws.files.drainEventsLocked()
	}
	return ws.attributeLocked(w, stat) != byCommand || w.owner != r && !isSameVersion(stat, w.before.FileStat)
}

// ensureWriteLocked returns the write of path, whose current file info is info.
func (r *Recording) ensureWriteLocked(path string, info fs.FileInfo, effect broker.Effect, mayBlock bool) (w *write, err error) {
	ws := r.snapshot.writes
	if w := ws.byPath[path]; w != nil {
		return w, nil
	}
	w = &write{path: path, owner: r, before: newEntry(info)}
	w.last = w.before.FileStat
	if w.before.hasContent() {
		w.metadata = fstx.ReadMetadata(path, info)
	}
	for _, link := range ws.findByContentLocked(w.last) {
		w.metadata.Inode = cmp.Or(w.metadata.Inode, link.metadata.Inode) // the other links may have been removed
	}
	if w.metadata.Inode != 0 && effect != broker.KeepsContent {
		if w.hardLinks, err = ws.listCandidateLinksLocked(w.metadata.Inode, mayBlock); err != nil {
			return nil, err
		}
	}
	ws.addLocked(w)
	ws.files.byInode[w.last.Inode].attach(w)
	return w, nil
}

// A preserveError means that a mutation would destroy content that cannot be preserved.
type preserveError struct {
	scope  string // the root or top-level entry that contains the file
	reason string
}

func (e *preserveError) Error() string { return e.scope + ": " + e.reason }

// preserveLocked stores the version stat of the file at m.Path, if a write needs it as its before.
func (r *Recording) preserveLocked(m broker.Mutation, stat fstree.FileStat, mayBlock bool) error {
	ws := r.snapshot.writes
	isDestructive := m.Effect == broker.Writes || m.Effect == broker.Removes || m.To != "" && !r.snapshot.scope.containsPath(m.To)
	writes := slices.DeleteFunc(ws.findByContentLocked(stat), func(w *write) bool { return w.before.skipReason != notPreserved })
	if len(writes) == 0 || !isDestructive && m.Effect != broker.Moves {
		return nil
	}
	id, isStored := ws.findContentLocked(m.Path, stat)
	isOverSyncQuota := r.syncTime >= syncBurst+time.Since(r.startTime)/syncTimeDivisor
	shouldSync := isDestructive && (stat.Size >= store.MinLinkedBytes || !isOverSyncQuota || !r.isJournaledAsUnsynced)
	reason := notSkipped
	switch {
	case !isStored && !isDestructive:
		return nil // flushLocked reads the content at its new path
	case !mayBlock && (!isStored || shouldSync):
		return errWouldBlock
	case !isStored:
		var err error
		if id, err = r.storeContentLocked(m, stat); errors.Is(err, fs.ErrNotExist) {
			return nil // another process has removed the file, which the retry detects
		} else if scope := r.snapshot.scope.findTopLevelPath(m.Path); err != nil && !r.approvedLosses[scope] {
			return &preserveError{scope, err.Error()}
		} else if err != nil {
			reason = lossApproved
		}
	}
	for _, w := range writes {
		w.before.id, w.before.skipReason = id, reason
		if mayBlock || w.path != m.Path || w.file.isOpen() { // TryPrepare journals the write of m.Path
			ws.journal.appendWrite(w)
		}
	}
	if shouldSync {
		if isOverSyncQuota && !r.isJournaledAsUnsynced {
			r.isJournaledAsUnsynced = true
			_ = ws.journal.appendFrame(appendJournalRecord(wal.NewFrame(0), unsyncedFlag, r.callKey, nil, nil)) // it logs a failure
		}
		startTime := time.Now()
		ws.sync(ws.journal.takeUnsynced())
		r.syncTime += time.Since(startTime)
	}
	return nil
}

// storeContentLocked stores the file or symlink at m.Path.
func (r *Recording) storeContentLocked(m broker.Mutation, stat fstree.FileStat) (store.ID, error) {
	ws := r.snapshot.writes
	switch {
	case !stat.Mode.IsRegular():
		return storeSymlink(ws.store, m.Path)
	case m.Effect == broker.Removes:
		return r.preserver.PreserveRemoved(m.Path, stat.Size)
	}
	e := entry{FileStat: stat, racy: stat.IsRacy(time.Now()) || stat.Size > maxFileBytes && hasWriter(m.Path)}
	var err error
	if e.id, err = r.preserver.Copy(m.Path); err == nil && stat.Size > maxFileBytes {
		ws.cacheContentLocked(e) // a database is often opened for writing and left unchanged
	}
	return e.id, err
}

func storeSymlink(s *store.Store, path string) (store.ID, error) {
	target, err := disk.WithAccess(path, disk.Readlink)
	if err != nil {
		return store.ID{}, err
	}
	return s.Put([]byte(target))
}

// RecordOpen implements [broker.Recorder].
func (r *Recording) RecordOpen(fdPath string) {
	if len(r.inFlight) > 0 {
		r.openedFile = r.snapshot.writes.files.addOpenLocked(r, fdPath, r.inFlight[0].info == nil)
	}
}

// EndChange implements [broker.Recorder].
func (r *Recording) EndChange() {
	ws := r.snapshot.writes
	defer ws.mu.Unlock()
	var knownInodes map[uint64]bool
	if len(r.inFlight) > 0 {
		knownInodes = make(map[uint64]bool, len(r.inFlight))
	}
	for _, p := range r.inFlight {
		knownInodes[newEntry(p.info).Inode] = true
	}
	for _, p := range r.inFlight {
		ws.observeLocked(p, r.openedFile, knownInodes)
	}
	recordRenames(r.inFlight)
	if len(ws.byPath) <= maxInlineWrites { // a bulk change appends once for each call instead of twice
		ws.journal.appendBuffered()
	}
	r.inFlight, r.openedFile = r.inFlight[:0], nil
}

// observeLocked updates p after its system call, which may have failed. opened is the file that the call
// opened, or nil. knownInodes are those that the call's paths had before.
func (ws *writeSet) observeLocked(p preparedWrite, opened *openFile, knownInodes map[uint64]bool) {
	stat := statResolvedPath
	if p.effect == broker.Moves { // a symlink may have been exchanged with an ancestor
		stat = statPath
	}
	info := stat(p.path)
	previous, current := newEntry(p.info), newEntry(info)
	switch isSameFile := previous.hasContent() && current.Inode == previous.Inode; {
	case p.effect == broker.Removes && isSameFile:
		ws.dropSharedLinkLocked(previous.FileStat)
	case p.effect == broker.Removes && previous.hasContent() && disk.CountLinks(p.info) == 1:
		ws.files.removeLocked(previous.Inode) // the number may be reused
	case p.effect == broker.KeepsContent && isSameFile:
		for _, w := range ws.findByContentLocked(previous.FileStat) {
			w.before.Modified = current.Modified // after utimes(2), before still identifies the file
		}
	}
	p.last, p.file, p.isInFlight, p.isCompared = current.FileStat, nil, false, false
	p.index, p.lastContent = nil, nil
	if current.exists && current.Mode.IsRegular() {
		file := ws.files.byInode[current.Inode]
		if opened != nil {
			file, p.last.Inode = opened, opened.inode
		} else if file == nil && !knownInodes[current.Inode] && hasWriter(p.path) {
			file = ws.files.addOpenLocked(p.owner, p.path, true) // it was opened outside the workspace
		}
		file.attach(p.write)
		if disk.CountLinks(info) > 1 {
			ws.links.add(current.Inode, p.path)
		}
		if opened == nil && current.Inode != previous.Inode && isIndex(p.path) {
			p.index = readDiskFile(p.path)
			file.markClosed() // Git closes index.lock before it renames it
		}
	}
	ws.journal.bufferWrite(p.write)
}

// dropSharedLinkLocked reverts the preservation by hard link of a file that is still in the workspace.
func (ws *writeSet) dropSharedLinkLocked(stat fstree.FileStat) {
	for _, w := range ws.findByContentLocked(stat) {
		if w.before.id.IsZero() {
			continue
		}
		_ = ws.store.Links.DropShared(w.before.id) // if the link remains, a command's write breaks it first
		if !ws.store.Has(w.before.id) {
			w.before.id, w.before.skipReason = store.ID{}, notPreserved
			ws.journal.appendWrite(w)
		}
	}
}
