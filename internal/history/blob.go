package history

import (
	"io"
	"log/slog"
	"sync"

	"belay/internal/history/store"
)

// A blobSource implements [fstx.Blobs] over the journal and its store.
type blobSource struct {
	journal *journal
	// inMemory has contents that Copy need not read back. It may be nil.
	inMemory map[store.ID][]byte
	// linked collects the IDs of the blobs that were hard-linked to or from the workspace. If it is nil,
	// every blob is copied.
	linked *sync.Map
}

func (b blobSource) Has(id store.ID) bool {
	_, found := b.journal.lookupBlob(id)
	return found || b.journal.store.Has(id)
}

func (b blobSource) Copy(w io.Writer, id store.ID) error {
	data, found := b.inMemory[id]
	if !found {
		data, found = b.journal.lookupBlob(id)
	}
	if !found {
		return b.journal.store.Copy(w, id)
	}
	_, err := w.Write(data)
	return err
}

func (b blobSource) RestoreLink(id store.ID, path string) bool {
	if b.linked == nil || !b.journal.store.Links.Restore(id, path) {
		return false
	}
	b.linked.Store(id, nil)
	return true
}

// dropSharedLinks deletes the blobs in b.linked that are hard links of workspace files.
func (b blobSource) dropSharedLinks() {
	for id := range b.linked.Range {
		if err := b.journal.store.Links.DropShared(id.(store.ID)); err != nil {
			slog.Warn("cannot unlink a restored file from history", "blob", id, "error", err)
		}
	}
}

// lookupBlob returns a blob that is in one of the journal's frames.
func (j *journal) lookupBlob(id store.ID) (data []byte, found bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	blob, found := j.blobs[id]
	return blob.data, found
}

// isRetained reports whether a blob will be durable after the next journal sync, and
// will not be discarded. This is true of most old contents: an earlier call wrote
// them, or the undo baseline has them.
func (j *journal) isRetained(id store.ID) bool {
	if j.store.IsSealed(id) {
		return true
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.blobs[id].finished
}

// flushBlobs copies the journaled blobs of changes to the store.
func (j *journal) flushBlobs(changes []Change) error {
	for _, change := range changes {
		for _, id := range [...]store.ID{change.Before.ID, change.After.ID} {
			if data, found := j.lookupBlob(id); found {
				if err := j.store.PutHashed(id, data); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
