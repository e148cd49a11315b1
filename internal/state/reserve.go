package state

import (
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"belay/internal/disk"
)

const (
	// reservePartBytes is the size of each file of a Reserve on a disk with sufficient free space.
	reservePartBytes = 4 << 20
	// minFreeBytes is the free space below which the disk counts as full.
	minFreeBytes = 1 << 20
	// refillDelay prevents a refill from competing with the call that schedules it.
	refillDelay = 100 * time.Millisecond
)

// A ReserveLevel specifies how much of a Reserve a call may use.
type ReserveLevel int

const (
	// CommandReserve is for a command, which may free space or may use all that it gets.
	CommandReserve ReserveLevel = iota
	// RecoveryReserve is for the calls that remove files or history, and includes CommandReserve.
	RecoveryReserve
)

// A Reserve is disk space preallocated in the state directory. A call that frees space must first be
// recorded, which needs space, so on a full disk the reserve is released for it.
type Reserve struct {
	dir         string
	isScheduled atomic.Bool // a refill is pending

	mu     sync.Mutex // guards closed and the files
	closed bool
}

func (r *Reserve) getPath(level ReserveLevel) string {
	return filepath.Join(r.dir, "reserve-"+strconv.Itoa(int(level)))
}

// ReleaseIfFull deletes the reserve up to level if the disk is full.
func (r *Reserve) ReleaseIfFull(level ReserveLevel) {
	if available, err := disk.GetAvailableBytes(r.dir); err != nil || available >= minFreeBytes {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for part := range level + 1 {
		_ = os.Remove(r.getPath(part)) // it may already be released
	}
}

// ScheduleRefill creates the missing files of the reserve in the background, each from at most an
// eighth of the free space.
func (r *Reserve) ScheduleRefill() {
	if r.isScheduled.CompareAndSwap(false, true) {
		time.AfterFunc(refillDelay, r.refill)
	}
}

// close waits for a refill, and prevents later ones.
func (r *Reserve) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
}

func (r *Reserve) refill() {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.isScheduled.Store(false)
	if r.closed {
		return
	}
	for _, level := range []ReserveLevel{RecoveryReserve, CommandReserve} {
		var currentSize int64
		if info, err := disk.Lstat(r.getPath(level)); err == nil {
			currentSize = info.Size()
		}
		if currentSize >= reservePartBytes {
			continue
		}
		available, _ := disk.GetAvailableBytes(r.dir)
		size := min(reservePartBytes, available/8)
		if available > 4*minFreeBytes && (size > 2*currentSize || size == reservePartBytes) {
			_ = appendRandomBytes(r.getPath(level), size-currentSize) // a partial reserve is still useful
		}
	}
}

// appendRandomBytes writes random data, because a file system that compresses allocates nothing for zeros.
func appendRandomBytes(path string, size int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, rand.NewChaCha8([32]byte{}), size)
	return errors.Join(err, file.Close())
}
