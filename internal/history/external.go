package history

import (
	"context"
	"sync"

	"belay/internal/history/store"
)

// RecordExternal durably records changes that another program has already made, as one finished call with a
// new header.ID. contents has the old and new bytes of each changed file.
func (h *History) RecordExternal(ctx context.Context, header Header, changes []Change, contents map[store.ID][]byte) error {
	defer h.store.Pin()()
	blobs, err := (&Transaction{history: h, data: contents}).saveBlobs(changes, blobSource{journal: h.journal, linked: new(sync.Map)})
	if err != nil {
		return err
	}
	call, previous, err := h.Claim(ctx, header)
	if previous != nil || err != nil {
		return err
	}
	j := h.journal
	j.mu.Lock()
	sequence := j.sequence + 1
	call.appendLocked(&event{Step: &Step{Sequence: sequence, Changes: changes}, Finished: sequence, blobs: blobs})
	close(call.replied)
	j.mu.Unlock()
	j.notifyFlusher()
	return ClassifyError(j.sync())
}
