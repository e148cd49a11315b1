// Package parallel runs the iterations of a loop on several goroutines.
package parallel

import (
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// maxChunkSize is the maximum number of consecutive indexes that a worker claims at once.
// Adjacent indexes are usually files in one directory, so chunks reduce
// contention on that directory's lock.
const maxChunkSize = 256

// For calls body for each index in [0, count) on at most workers goroutines, and
// returns the first error. After an error it starts no more iterations. With one
// worker or fewer, it runs on the calling goroutine.
func For(count, workers int, body func(i int) error) error {
	return ForWithState(count, workers, func(_ *struct{}, i int) error { return body(i) })
}

// ForWithState is [For] with a zero-initialized S for each worker, such as a
// buffer that its iterations reuse.
func ForWithState[S any](count, workers int, body func(state *S, i int) error) error {
	workers = max(1, min(workers, count))
	var next atomic.Int64 // the first unclaimed index
	var failed atomic.Bool
	runWorker := func() error {
		var state S
		for int(next.Load()) < count && !failed.Load() {
			// Chunks shrink toward the end, so that the workers finish together.
			size := min(1+max(0, count-int(next.Load()))/(4*workers), maxChunkSize)
			end := int(next.Add(int64(size)))
			for i := end - size; i < min(end, count) && !failed.Load(); i++ {
				if err := body(&state, i); err != nil {
					failed.Store(true)
					return err
				}
			}
		}
		return nil
	}
	if workers == 1 {
		return runWorker()
	}
	var group errgroup.Group
	for range workers {
		group.Go(runWorker)
	}
	return group.Wait()
}
