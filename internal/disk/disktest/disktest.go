// Package disktest runs a scenario once for every I/O call that it makes through package disk,
// injecting an error, a crash or a power failure at that call.
package disktest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"

	"belay/internal/disk"
)

// A Kind is the type of an injected fault.
type Kind string

// The kinds of fault.
const (
	// Error fails only the target call, with ENOSPC.
	Error Kind = "error"
	// Kill simulates a process crash: all completed writes persist.
	Kill Kind = "kill"
	// PowerLoss discards all unsynced writes.
	PowerLoss Kind = "power-loss"
	// PartialPowerLoss discards a random subset of the unsynced writes.
	PartialPowerLoss Kind = "partial-power-loss"
)

// A Fault is one run of a scenario.
type Fault struct {
	Kind Kind
	// Dir is an empty directory, which must contain all of the scenario's files.
	Dir string

	t               *testing.T
	targetCallIndex int
	stop            func()

	mu         sync.Mutex // guards the fields below
	callCount  int
	injected   string // the call at which the fault was injected, or ""
	disk       *simulatedDisk
	crashImage *node
}

// ForEachFault runs scenario for each Kind at each I/O call, and once more with a crash after the last
// call. A scenario sets up, calls [Fault.Arm], runs the code under test, and calls [Fault.Clear]
// before its assertions. With -short, only every fifth call is a target.
func ForEachFault(t *testing.T, scenario func(t *testing.T, fault *Fault)) {
	t.Helper()
	stride := 1
	if testing.Short() {
		stride = 5
	}
	for _, kind := range []Kind{Error, Kill, PowerLoss, PartialPowerLoss} {
		t.Run(string(kind), func(t *testing.T) {
			for target := 1; !t.Failed(); target += stride {
				if !runScenario(t, kind, target, scenario) {
					if target == 1 {
						t.Error("the scenario made no I/O call, expected at least one")
					}
					return
				}
			}
		})
	}
}

func runScenario(t *testing.T, kind Kind, target int, scenario func(*testing.T, *Fault)) (injected bool) {
	fault := &Fault{Kind: kind, Dir: TempDir(t), t: t, targetCallIndex: target, stop: func() {}}
	defer func() {
		fault.stop()
		if t.Failed() {
			t.Logf("%s at call %d: %s", kind, target, fault.injected)
		}
		_ = os.RemoveAll(fault.Dir)
	}()
	scenario(t, fault)
	return fault.injected != ""
}

// TempDir returns the real path of a new directory, on tmpfs if available so that syncs are fast.
func TempDir(t *testing.T) string {
	t.Helper()
	dir, err := "", errors.ErrUnsupported
	if runtime.GOOS == "linux" {
		dir, err = os.MkdirTemp("/dev/shm", "belay-test-")
	}
	if err != nil {
		dir = t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		t.Fatal(err)
	}
	return dir
}

// Arm starts counting I/O calls. The current content of Dir is treated as durable.
func (f *Fault) Arm() {
	if f.Kind != Error {
		f.disk = newSimulatedDisk(f.Dir)
	}
	f.stop = disk.Intercept(f.Dir, f.interceptCall)
}

func (f *Fault) interceptCall(op disk.Op, path string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	// A crash before a read-only call is equivalent to a crash before the next write.
	if f.Kind == Error || op != disk.OpStat && op != disk.OpOpen {
		f.callCount++
	}
	switch {
	case f.callCount == f.targetCallIndex && f.injected == "":
		f.injected = fmt.Sprint(op, " ", path)
		f.captureCrashImageLocked()
		return syscall.ENOSPC
	case f.crashImage != nil:
		return syscall.EIO
	case f.disk != nil:
		f.disk.applySync(op, path)
	}
	return nil
}

func (f *Fault) captureCrashImageLocked() {
	if f.disk == nil || f.crashImage != nil {
		return
	}
	random := rand.New(rand.NewPCG(uint64(f.targetCallIndex), 0))
	f.crashImage = f.disk.buildCrashImage(func() bool { return f.Kind == Kill || f.Kind == PartialPowerLoss && random.IntN(2) == 0 })
}

// Crashed reports whether the fault simulates a crash. If so, the scenario must close all its files
// before [Fault.Clear].
func (f *Fault) Crashed() bool { return f.Kind != Error }

// Crash injects the crash now if the target call was not reached, so that writes made while closing
// files are discarded.
func (f *Fault) Crash() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.captureCrashImageLocked()
}

// Clear ends fault injection. After a crash it restores Dir to the persisted state; directories that
// still exist retain their inodes.
func (f *Fault) Clear() {
	f.t.Helper()
	f.Crash()
	f.stop()
	if f.crashImage == nil {
		return
	}
	f.disk.close()
	if err := f.crashImage.restore(f.Dir); err != nil {
		f.t.Fatal(err)
	}
}
