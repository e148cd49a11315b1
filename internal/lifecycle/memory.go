package lifecycle

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

const (
	// Between two collections the heap may grow by minHeapGrowthBytes or minGCPercent, whichever is more.
	minHeapGrowthBytes = 16 << 20
	minGCPercent       = 45

	// The daemon is idle once it allocates fewer than idleAllocBytes during idleInterval.
	idleInterval   = 3 * time.Second
	idleAllocBytes = 512 << 10
)

// TuneGC sets the GC percentage now and after every collection. With the default, the runtime
// collects a small heap every few dozen calls, and lets a heap that contains an index double.
func TuneGC() {
	const minHeapBytes = 4 << 20 // the runtime's minimum, which it scales by the percentage
	liveBytes := max(readMetric("/gc/heap/live:bytes"), minHeapBytes)
	debug.SetGCPercent(int(max(100*minHeapGrowthBytes/liveBytes, minGCPercent)))
	runtime.AddCleanup(new(*int), func(struct{}) { TuneGC() }, struct{}{})
}

// An idleScavenger returns memory to the OS when the daemon becomes idle, which
// the runtime would take minutes to do. The zero value is ready for use.
type idleScavenger struct{ running atomic.Bool }

// notifyActivity starts scavengeWhenIdle. If that is running, it costs one atomic load.
func (s *idleScavenger) notifyActivity() {
	if !s.running.Load() && s.running.CompareAndSwap(false, true) {
		go s.scavengeWhenIdle()
	}
}

func (s *idleScavenger) scavengeWhenIdle() {
	for previous := readMetric("/gc/heap/allocs:bytes"); ; {
		time.Sleep(idleInterval)
		current := readMetric("/gc/heap/allocs:bytes")
		if current-previous < idleAllocBytes {
			break
		}
		previous = current
	}
	s.running.Store(false)
	runtime.GC() // a sync.Pool releases its buffers only at the second collection
	debug.FreeOSMemory()
}

func readMetric(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
