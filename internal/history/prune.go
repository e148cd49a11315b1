package history

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"time"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/history/store"
)

// PruneOptions select the calls to delete: those in Calls, and those that are neither
// newer than Before nor among the newest Keep. A script's child calls are deleted with
// it.
type PruneOptions struct {
	// Calls are call IDs. If several clients have used one, it refers to the call of
	// Client, or else to the newest.
	Calls  []string
	Client string
	// Before and Keep are optional. If both are unset, only Calls are deleted.
	Before time.Time
	Keep   *int
	DryRun bool

	sequences map[int64]bool // of Calls
}

// A PruneResult reports what [History.Prune] deleted.
type PruneResult struct {
	CallCount int
	// FreedBytes is the number of bytes released, and SizeBytes the number still in use.
	FreedBytes, SizeBytes int64
}

// Prune deletes the records of finished calls, and then every unreferenced blob. The
// calls can no longer be undone, and their IDs become reusable.
func (h *History) Prune(ctx context.Context, p PruneOptions) (PruneResult, error) {
	if err := h.undoSemaphore.Acquire(ctx, 1); err != nil {
		return PruneResult{}, err
	}
	defer h.undoSemaphore.Release(1)
	p.sequences = map[int64]bool{}
	for _, id := range p.Calls {
		record, err := h.finder.find(Scope{AllClients: true, Client: p.Client}, id)
		switch {
		case err != nil:
			return PruneResult{}, err
		case record == nil:
			return PruneResult{}, api.Errorf(api.NoHistory, "call %s is not in history; nothing was pruned", id)
		case record.State == Running:
			return PruneResult{}, api.Errorf(api.Busy, "call %s is still running; nothing was pruned", id)
		}
		p.sequences[record.Sequence] = true
	}
	defer h.archive.allocateReserve()
	// On a full disk, the flush succeeds only after older calls have been deleted.
	var early PruneResult
	if err := h.Flush(); err != nil {
		if early, err = h.pruneFlushed(ctx, p); err != nil {
			return early, ClassifyError(err)
		}
		if err := h.Flush(); err != nil {
			return early, err
		}
	}
	pruned, err := h.pruneFlushed(ctx, p)
	if !p.DryRun {
		pruned.CallCount, pruned.FreedBytes = pruned.CallCount+early.CallCount, pruned.FreedBytes+early.FreedBytes
	}
	return pruned, ClassifyError(err)
}

func (a *archive) reservePath() string { return filepath.Join(a.dir, "reserve") }

// allocateReserve creates the reserve file, if there is space. Pruning starts by
// rewriting the refs, so on a full disk it first deletes this file.
func (a *archive) allocateReserve() {
	const size = 256 << 10
	if info, err := disk.Lstat(a.reservePath()); err == nil && info.Size() == size {
		return
	}
	if file, err := disk.OpenFile(a.reservePath(), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_, _ = file.Write(make([]byte, size)) // a partial reserve is still useful
		_ = file.Close()
	}
}

func (h *History) pruneFlushed(ctx context.Context, p PruneOptions) (pruned PruneResult, err error) {
	if !p.DryRun {
		_ = disk.Remove(h.archive.reservePath()) // the file may not exist
	}
	before := h.store.Size()
	if pruned.CallCount, err = h.archive.deleteCalls(p); err == nil && !p.DryRun {
		err = h.CollectGarbage(ctx)
	}
	pruned.SizeBytes = h.store.Size()
	pruned.FreedBytes = max(before-pruned.SizeBytes, 0)
	return pruned, err
}

// deleteCalls deletes the selected refs; garbage collection then deletes their rows.
// After a crash in between, the calls stay readable until the next collection.
func (a *archive) deleteCalls(p PruneOptions) (count int, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	prunable, err := a.selectPrunable(p)
	if err != nil || p.DryRun || len(prunable) == 0 {
		return len(prunable), err
	}
	refs, err := a.store.Refs.List()
	if err != nil {
		return 0, err
	}
	var updates []store.RefUpdate
	for name := range refs {
		if commit, found := prunable[parseSequence(name)]; found {
			updates = append(updates, store.RefUpdate{Name: name, Old: commit})
		}
	}
	return len(prunable), a.store.Refs.Update(updates)
}

func parseSequence(ref string) (sequence int64) {
	_, _ = fmt.Sscanf(ref, refPrefix+"%d", &sequence) // other refs yield zero, which is no call's number
	return sequence
}

// selectPrunable returns the commits that p selects, by sequence number.
func (a *archive) selectPrunable(p PruneOptions) (map[int64]store.ID, error) {
	prunable := map[int64]store.ID{}
	parents := map[[2]uint64]bool{} // by client and id
	var children []row
	newer := 0
	for r, err := range a.catalog.iterateRowsBefore(math.MaxInt64) {
		if err != nil {
			return nil, err
		}
		old := (p.Keep != nil || !p.Before.IsZero()) && r.parent == 0 &&
			(p.Keep == nil || newer >= *p.Keep) && (p.Before.IsZero() || r.time <= p.Before.Unix())
		if old || p.sequences[r.sequence] {
			prunable[r.sequence], parents[[2]uint64{r.client, r.id}] = r.commit, true
		}
		if r.parent != 0 {
			children = append(children, r)
		} else if r.flags&flagUnlisted == 0 {
			newer++
		}
	}
	for _, r := range children {
		if parents[[2]uint64{r.client, r.parent}] {
			prunable[r.sequence] = r.commit
		}
	}
	return prunable, nil
}
