package undo

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"belay/internal/disk"
	"belay/internal/history/fstx"
	"belay/internal/history/store"
	"belay/internal/parallel"
	"belay/internal/text"
)

// mergeChange applies the reverse of change to a text file that has changed since, and reports
// whether it could.
func (p *planner) mergeChange(change fstx.Change, e *fstx.Entry) bool {
	current := e.After
	if change.Before == change.After || !p.isMergeable(change) {
		return false
	}
	if change.Before.HasSameContent(change.After) { // only the mode is reverted
		if !areSmallFiles(change.Before, change.After, current) {
			return false
		}
		p.setMerged(change, e, restoreState(change, current))
		return true
	}
	merged, ok := p.mergeStates(change, current)
	if ok {
		p.setMerged(change, e, merged)
	}
	return ok
}

// isMergeable reports whether the undo may revert change by a merge. A merge of lines does not
// preserve the invariants of a repository or a database.
func (p *planner) isMergeable(change fstx.Change) bool {
	return !change.Shared && !change.IsMove() && p.groups.findGroup(change.Path) == group{} && p.excluded.findCauseInStep(p.stepIndex, change) == 0 && !p.options.Excludes(change)
}

func areSmallFiles(states ...fstx.State) bool {
	return !slices.ContainsFunc(states, func(state fstx.State) bool { return !state.IsFile() || state.Size > text.MaxFileBytes })
}

// mergeStates returns current, the state of change.Path, with change reverted. It adds the content to p.Contents.
func (p *planner) mergeStates(change fstx.Change, current fstx.State) (restored fstx.State, ok bool) {
	if !areSmallFiles(change.Before, change.After, current) {
		return restored, false
	}
	merged, ok := p.readContent(change.Path, current)
	if ok && !change.Before.HasSameContent(change.After) {
		base, hasBase := p.readContent(change.Path, change.After)
		old, hasOld := p.readContent(change.Path, change.Before)
		if ok = hasBase && hasOld; ok {
			merged, ok = text.Merge(base, merged, old)
		}
	}
	if ok {
		restored = fstx.State{Mode: restoreState(change, current).Mode, Size: int64(len(merged)), ID: store.Hash(merged)}
		p.Contents[restored.ID] = merged
	}
	return restored, ok
}

// setMerged makes merged the restored state of e, the entry of change.Path. The recorded metadata,
// such as the offsets of holes, describes other content.
func (p *planner) setMerged(change fstx.Change, e *fstx.Entry, merged fstx.State) {
	e.After, e.Ignored, e.Restored = merged, change.Ignored, nil
	p.Merged = append(p.Merged, change.Path)
	if superseded, found := p.mergedIDs[change.Path]; found && superseded != merged.ID {
		p.releaseContent(superseded)
	}
	p.retainContent(change.Path, merged.ID)
}

// retainContent records that path refers to the merged content id.
func (p *planner) retainContent(path string, id store.ID) {
	if p.mergedIDs[path] != id {
		p.mergedIDs[path] = id
		p.referenceCounts[id]++
	}
}

// releaseContent frees a merged content once no path refers to it, so that memory does not grow
// with the number of steps.
func (p *planner) releaseContent(id store.ID) {
	p.referenceCounts[id]--
	if p.referenceCounts[id] == 0 {
		delete(p.Contents, id)
	}
}

// readContent returns the bytes of state, from an earlier merge, the store or the file at path.
func (p *planner) readContent(path string, state fstx.State) (data []byte, found bool) {
	if data, found := p.Contents[state.ID]; found {
		return data, true
	}
	var stored bytes.Buffer
	if p.blobs.Copy(&stored, state.ID) == nil {
		return stored.Bytes(), true
	}
	data, _, err := disk.ReadFile(p.Overlay.GetDiskPath(path), text.MaxFileBytes)
	return data, err == nil && store.Hash(data) == state.ID
}

// checkContents leaves unchanged each path of the top layer whose old content cannot be read.
func (p *planner) checkContents() error {
	var paths []string
	for path, e := range p.Overlay.Entries {
		if _, merged := p.Contents[e.After.ID]; e.After.HasBlob() && !e.After.HasSameContent(e.Before.State) && !merged {
			paths = append(paths, path)
		}
	}
	reasons := make([]string, len(paths))
	err := parallel.For(len(paths), fstx.GetWorkerCount(), func(i int) error {
		state := p.Overlay.Entries[paths[i]].After
		if !p.blobs.Has(state.ID) {
			reasons[i] = "its old contents were not stored, or have expired"
			return nil
		}
		// Reading a larger file twice would dominate the cost of the undo. If one is corrupt, the
		// commit fails, and a second attempt with SkipConflicts finds it here.
		if state.Size > text.MaxFileBytes && !p.options.SkipConflicts {
			return nil
		}
		err := p.blobs.Copy(io.Discard, state.ID)
		if errors.Is(err, store.ErrCorrupt) || errors.Is(err, store.ErrMissing) {
			reasons[i] = "the stored copy of its old contents is damaged"
			return nil
		}
		return err
	})
	for i, path := range paths {
		if reasons[i] == "" {
			continue
		}
		e := p.Overlay.Entries[path]
		if !p.skipChange(fstx.Change{Path: path, Ignored: e.Ignored}, reasons[i], Permanent) {
			p.lostSource = path
		}
		e.After = e.Before.State
	}
	return err
}
