package snapshot

import (
	"io"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"belay/internal/cores"
	"belay/internal/disk"
	"belay/internal/fstree"
	"belay/internal/history"
	"belay/internal/history/store"
	"belay/internal/parallel"
)

// maxReadAttempts bounds the reads of a file that another process keeps truncating.
const maxReadAttempts = 3

// An outcome is a write with the current state of its path.
type outcome struct {
	*write
	after entry
	// isStored means that the store has the content of after, as opposed to only its ID being known.
	isStored    bool
	attribution attribution
}

// flushLocked ends the current step of every brokered command: it adds their writes to history. The
// writes of requiredPaths are not postponed.
func (ws *writeSet) flushLocked(requiredPaths ...string) {
	if len(ws.byPath) == 0 {
		return
	}
	defer ws.store.Pin()()
	outcomes, postponed := ws.observeAllLocked(requiredPaths)
	ws.readContentsLocked(outcomes, func(*outcome) bool { return true })
	ws.resolveRenamesLocked(outcomes)
	for r, differences := range ws.groupDifferencesLocked(outcomes) {
		r.addStepsLocked(ws.snapshot.buildSteps(differences, nil))
	}
	ws.beginStepLocked(outcomes, postponed)
}

// previewLocked returns the steps that flushLocked will add for r, which must be the only recording and
// must have ended. It reads only the files that may be unchanged and are not ignored, so other IDs are missing. Any later
// change is attributed to another process.
func (ws *writeSet) previewLocked(r *Recording) []history.Step {
	defer ws.store.Pin()()
	outcomes, _ := ws.observeAllLocked(nil)
	ws.readContentsLocked(outcomes, func(o *outcome) bool {
		// A reinstall replaces thousands of ignored files, which a reply only counts.
		return o.index != nil || o.before.hasContent() && o.before.Size == o.after.Size && o.after.Size <= maxFileBytes && o.after.class != ignored
	})
	for i := range outcomes {
		o := &outcomes[i]
		if o.attribution != byOther {
			o.last, o.isShared = o.after.FileStat, o.attribution == byBoth
		}
		o.file.markClosed()
		o.file = nil
	}
	differences := ws.groupDifferencesLocked(outcomes)[r]
	for i := range differences {
		for _, e := range [...]*entry{&differences[i].before, &differences[i].after} {
			if e.skipReason == notPreserved {
				e.skipReason = notSkipped
			}
		}
	}
	return ws.snapshot.buildSteps(differences, nil)
}

// observeAllLocked stats and classifies every path, in sorted order. It postpones the writes that are
// still in progress and too costly or ambiguous to record now.
func (ws *writeSet) observeAllLocked(requiredPaths []string) (outcomes []outcome, postponed []*write) {
	ws.files.drainEventsLocked()
	for _, path := range slices.Sorted(maps.Keys(ws.byPath)) {
		w := ws.byPath[path]
		if w.file.findRunningOpener() != nil {
			ws.files.probeLocked(w.file)
		}
		isInProgress := !w.owner.hasEnded && w.file.isOpen() && !w.isShared && !slices.Contains(requiredPaths, path)
		if isInProgress && (w.file.isDisputed || w.last.Size > maxFileBytes || filepath.Base(path) == "index.lock") {
			postponed = append(postponed, w)
		} else {
			outcomes = append(outcomes, outcome{write: w})
		}
	}
	_ = parallel.For(len(outcomes), min(cores.Count(), len(outcomes)/64), func(i int) error {
		outcomes[i].after = newEntry(statPath(outcomes[i].path))
		return nil
	})
	ws.markIgnored(outcomes)
	return outcomes, postponed
}

// markIgnored sets the class of the outcomes whose paths Git ignores.
func (ws *writeSet) markIgnored(outcomes []outcome) {
	for _, source := range ws.snapshot.scope.sources {
		var entries []fstree.Entry
		var indexes []int
		for i, o := range outcomes {
			if path, inside := source.tree.Rel(o.path); inside && !source.gitDir {
				entries, indexes = append(entries, fstree.Entry{Path: path, Mode: o.before.Mode | o.after.Mode}), append(indexes, i)
			}
		}
		flags, _ := source.tree.FindIgnored(entries) // after an error, nothing is ignored
		for n, isIgnored := range flags {
			o := &outcomes[indexes[n]]
			// The rules of a removed directory no longer exist, so use those that the baseline applied.
			if isIgnored || !o.after.exists && ws.snapshot.peekBaseline(o.path).class == ignored && statPath(filepath.Dir(o.path)) == nil {
				o.before.class, o.after.class = ignored, ignored
			}
		}
	}
}

// readContentsLocked identifies the content of the outcomes that match filter, and then attributes all
// of them. It stores the content as well, within the limits of the baseline.
func (ws *writeSet) readContentsLocked(outcomes []outcome, filter func(*outcome) bool) {
	var totalBytes, ignoredBytes atomic.Int64
	limits := ws.snapshot.limits
	shouldStore := func(o *outcome) bool {
		switch size := o.after.Size; {
		case size > maxFileBytes && o.file.findRunningOpener() != nil:
			return size <= store.MaxCopiedBytes
		case size > maxFileBytes: // the next write needs this version, which shares chunks with before
			mayDiffer := o.before.FileStat != o.after.FileStat || ws.snapshot.scope.isOnTmpfs()
			return mayDiffer && !o.before.id.IsZero() && o.before.Inode == o.after.Inode && size <= store.MaxCopiedBytes
		case o.file.findRunningOpener() != nil, ws.isUnpreservedLocked(o.after.FileStat):
			return true
		case o.after.class == ignored && ignoredBytes.Add(size) > limits.IgnoredBytes:
			return false
		default:
			return totalBytes.Add(size) <= limits.TotalBytes
		}
	}
	_ = parallel.For(len(outcomes), cores.Count(), func(i int) error {
		o := &outcomes[i]
		stat := o.after.FileStat
		if o.after.hasContent() && filter(o) {
			if id, found := ws.findContentLocked(o.path, stat); found && !o.file.isOpen() {
				o.after.id, o.after.skipReason, o.isStored = id, notSkipped, true
			} else {
				o.readContent(ws.store, shouldStore(o))
				stat = newEntry(statPath(o.path)).FileStat // another process may have written during the read
			}
		}
		if o.attribution = ws.attributeLocked(o.write, stat); o.attribution == byBoth {
			o.omitExternalChange(ws.store)
		}
		return nil
	})
	for _, o := range outcomes {
		if o.isStored {
			ws.cacheContentLocked(o.after)
		}
	}
}

// omitExternalChange replaces o.after with the version that the command left, if that is known. Undo
// can then merge the other process's change.
func (o *outcome) omitExternalChange(s *store.Store) {
	if o.lastContent == nil || o.file.isOpen() {
		return
	}
	if id, err := s.Put(o.lastContent); err == nil {
		o.after = entry{FileStat: o.last, exists: true, class: o.after.class, id: id}
		o.isStored, o.attribution = true, byCommand
	}
}

// isUnpreservedLocked reports whether the version stat of a file is the only copy of some write's before.
func (ws *writeSet) isUnpreservedLocked(stat fstree.FileStat) bool {
	return slices.ContainsFunc(ws.findByContentLocked(stat), func(w *write) bool { return w.before.skipReason == notPreserved })
}

// readContent sets o.after.id. If storing fails, on a full disk for example, the ID suffices for undo.
func (o *outcome) readContent(s *store.Store, shouldStore bool) {
	if shouldStore && o.after.Size > maxFileBytes && o.after.IsRacy(time.Now()) {
		time.Sleep(maxTimestampLag) // much less than reading the file again before the next write
	}
	for range maxReadAttempts {
		if o.tryReadContent(s, shouldStore) == nil {
			o.after.skipReason = notSkipped
			return
		}
	}
	o.after.id, o.after.skipReason, o.isStored = store.ID{}, unreadable, false
}

func (o *outcome) tryReadContent(s *store.Store, shouldStore bool) (err error) {
	e, startTime := &o.after, time.Now()
	if !e.Mode.IsRegular() {
		e.id, err = storeSymlink(s, o.path)
		o.isStored = err == nil
		return err
	}
	file, info, err := disk.OpenWithAccess(o.path)
	if err != nil {
		return err
	}
	defer file.Close()
	e.FileStat = fstree.NewFileStat(info)
	e.racy = isRacy(file, e.FileStat, startTime)
	if shouldStore {
		e.id, err = s.PutReader(io.NewSectionReader(file, 0, e.Size), e.Size)
		o.isStored = err == nil
	}
	if !o.isStored {
		e.id, err = store.IdentifyFile(file, info)
	}
	return err
}

// resolveRenamesLocked finds the content of each before that is not preserved: it is still in the
// workspace, at the same path or at the one to which it was renamed.
func (ws *writeSet) resolveRenamesLocked(outcomes []outcome) {
	destinations := map[fileIdentity]*outcome{}
	for i := range outcomes {
		if o := &outcomes[i]; o.after.hasContent() && len(ws.byInode[o.after.Inode]) > 0 {
			ws.dropSharedLinkLocked(o.after.FileStat) // the removal was prepared but not attempted
			destinations[o.after.identity()] = o
		}
	}
	for i := range outcomes {
		from := &outcomes[i]
		to := destinations[from.before.identity()]
		if from.after.identity() == from.before.identity() {
			to = from
		}
		switch {
		case to == from && from.after.id.IsFingerprint() && (from.before.id.IsZero() || from.before.FileStat == from.after.FileStat):
			from.before.id, from.before.skipReason = from.after.id, notSkipped // so that the two compare equal
		case from.before.skipReason != notPreserved || to == nil || to.after.id.IsZero():
		case to == from || to.isStored:
			from.before.id, from.before.skipReason = to.after.id, notSkipped
		case to.after.Size > maxFileBytes:
			ws.resolveLargeRenameLocked(from, to)
		}
	}
}

// resolveLargeRenameLocked leaves a large file's rename to detectRenames if undo can rename it back, and
// otherwise copies the file.
func (ws *writeSet) resolveLargeRenameLocked(from, to *outcome) {
	from.before.skipReason = tooLarge
	if to.after.skipReason != tooLarge && isReversibleMove(from.toDifference(), to.toDifference()) {
		to.after.id, to.after.skipReason = store.ID{}, tooLarge
		return
	}
	from.before.skipReason = notPreserved
	if from.owner.preserver.Reserve(to.after.Size) != nil {
		return
	}
	if id, err := ws.store.Links.CopyFingerprinted(to.path); err == nil {
		from.before.id, from.before.skipReason = id, notSkipped
	}
}

func (o *outcome) toDifference() entryChange {
	return entryChange{path: o.path, before: o.before, after: o.after, metadata: o.metadata, shared: o.attribution == byBoth, renamedFrom: o.renamedFrom}
}

func (ws *writeSet) groupDifferencesLocked(outcomes []outcome) map[*Recording][]entryChange {
	externalPaths := ws.snapshot.activity.cloneExternalPaths()
	byRecording := map[*Recording][]entryChange{}
	for _, o := range outcomes {
		if _, isExternal := findAncestor(externalPaths, o.path); o.attribution == byOther || o.attribution == byBoth && isExternal {
			continue
		}
		d := o.toDifference()
		d.metadata.LinkedTo = ws.findUnchangedLinkLocked(o.write)
		byRecording[o.owner] = append(byRecording[o.owner], d)
	}
	return byRecording
}

// beginStepLocked empties the write set, except for the files that running commands still have open.
func (ws *writeSet) beginStepLocked(outcomes []outcome, postponed []*write) {
	ws.byPath, ws.byInode, ws.links = map[string]*write{}, map[uint64][]*write{}, linkIndex{}
	for _, w := range postponed {
		ws.addLocked(w)
	}
	hasInferred := ws.snapshot.activity.hasInferredRecording()
	for _, o := range outcomes {
		if hasInferred && o.attribution == byCommand {
			ws.flushed[o.path] = o.after.FileStat
		}
		opener := o.file.findRunningOpener()
		if opener == nil || o.after.Inode != o.file.inode {
			o.file = nil
			continue
		}
		o.owner, o.before, o.last, o.isShared = opener, o.after, o.after.FileStat, false
		o.renamedFrom, o.lastContent = "", nil
		if !o.isStored {
			o.before.id, o.before.skipReason = store.ID{}, unreadable
		}
		ws.addLocked(o.write)
	}
	for inode, f := range ws.files.byInode {
		if len(f.listWrites()) == 0 {
			ws.files.removeLocked(inode)
		}
	}
	if err := ws.resetJournalLocked(); err != nil {
		slog.Warn("cannot write the write journal; retrying at the next step", "error", err)
	}
}

// forgetUnchangedLocked resets closed files that were rewritten with the same content, so that a later
// change by another process is no conflict.
func (ws *writeSet) forgetUnchangedLocked() {
	readCount := 0
	for _, w := range ws.byPath {
		if w.isCompared || w.isShared || w.file.isOpen() || w.before.id.IsZero() || w.isUnchanged() ||
			!w.last.Mode.IsRegular() || w.last.Mode != w.before.Mode || w.last.Size != w.before.Size || w.last.Size > maxFileBytes {
			continue
		}
		if readCount++; readCount > maxProbesPerRefresh {
			return
		}
		w.isCompared = true
		data, info, err := disk.ReadFile(w.path, w.last.Size)
		if err == nil && fstree.NewFileStat(info) == w.last && store.Hash(data) == w.before.id {
			w.before.FileStat = w.last
			ws.journal.appendWrite(w)
		}
	}
}
