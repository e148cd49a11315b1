package search

import (
	"runtime"
	"runtime/debug"
	"sync"
)

// maxCopyBytes is the size of the largest file that the index copies into memory. Opening and
// reading a file costs more than searching it, so the index caches content. It maps most files,
// which reads the page cache without pinning memory, but vm.max_map_count limits mappings.
const maxCopyBytes = 2560

// A reclaimer defers freeing memory until the searches that may read it have finished, as RCU does.
// catalog.mu guards it.
type reclaimer struct {
	readers *sync.WaitGroup // the searches started since the last flush
	pending []func()
	flushed chan struct{} // closed when the last flush has freed its memory
}

// pin prevents all memory that is now in use from being freed until unpin is called.
func (r *reclaimer) pin() (unpin func()) {
	if r.readers == nil {
		r.readers = new(sync.WaitGroup)
	}
	r.readers.Add(1)
	return r.readers.Done
}

func (r *reclaimer) deferFree(free func()) { r.pending = append(r.pending, free) }

// flush frees the pending memory asynchronously, after all searches started so far have finished.
func (r *reclaimer) flush() {
	if len(r.pending) == 0 {
		return
	}
	readers, pending, previousFlush, flushed := r.readers, r.pending, r.flushed, make(chan struct{})
	*r = reclaimer{flushed: flushed}
	go func() {
		if previousFlush != nil {
			<-previousFlush
		}
		if readers != nil {
			readers.Wait()
		}
		for _, free := range pending {
			free()
		}
		close(flushed)
	}()
}

// recoverFault calls read and returns false if it faults on a truncated mapping. Not every OS
// reports a fault address, so any runtime.Error counts as a fault; an unrelated one recurs when the
// caller falls back to reading the file.
func recoverFault(read func()) (ok bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			if _, isFault := cause.(runtime.Error); !isFault {
				panic(cause)
			}
		}
	}()
	read()
	return true
}
