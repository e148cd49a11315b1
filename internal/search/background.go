package search

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"belay/internal/cores"
)

// maxBackgroundDelay is how long a background task waits for activeScans to reach zero. The bound
// lets continuous searches slow indexing but not starve it.
const maxBackgroundDelay = 300 * time.Millisecond

// activeScans counts the searches in this process that are reading files.
var activeScans atomic.Int32

// backgroundQueue passes tasks to low-priority OS threads. They never exit: a thread cannot raise its
// priority again, and its exit would kill any child that it started with a parent-death signal.
var backgroundQueue = sync.OnceValue(func() chan<- func() {
	queue := make(chan func())
	for range min(cores.Count(), 8) {
		go func() {
			runtime.LockOSThread()
			lowerThreadPriority()
			for task := range queue {
				for deadline := time.Now().Add(maxBackgroundDelay); activeScans.Load() > 0 && time.Now().Before(deadline); {
					time.Sleep(2 * time.Millisecond)
				}
				task()
			}
		}()
	}
	return queue
})

// submitBackground blocks until a low-priority thread has accepted task.
func submitBackground(task func()) { backgroundQueue() <- task }
