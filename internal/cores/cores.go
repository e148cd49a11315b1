// Package cores distinguishes the number of threads that may run Go code from the number of CPUs.
package cores

import "runtime"

// Count returns how many workers a computation should have.
func Count() int { return min(runtime.NumCPU(), runtime.GOMAXPROCS(0)) }

// Oversubscribe raises GOMAXPROCS on a machine with few CPUs. A thread blocked on the disk keeps
// its P until sysmon retakes it, so two fsyncs would otherwise stall every other call. A CPU quota
// is left unchanged.
func Oversubscribe() {
	const minProcs = 8
	if runtime.NumCPU() < minProcs && runtime.GOMAXPROCS(0) == runtime.NumCPU() {
		runtime.GOMAXPROCS(minProcs)
	}
}
