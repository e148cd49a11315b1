package search

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"belay/internal/fstree"
)

var mappingCount atomic.Int64

// maxMappings leaves a quarter of vm.max_map_count to the rest of the process, and limits the
// kernel memory for the mappings to tens of megabytes.
var maxMappings = sync.OnceValue(func() int {
	setting, _ := os.ReadFile("/proc/sys/vm/max_map_count")
	limit, _ := strconv.Atoi(strings.TrimSpace(string(setting)))
	if strconv.IntSize < 64 {
		return 0
	}
	return min(limit/4*3, 1<<16)
})

func countAvailableMappings() int { return max(maxMappings()-int(mappingCount.Load()), 0) }

// mapFile returns nil if mmap fails or maxMappings has been reached.
func (h handle) mapFile(size int) []byte {
	if countAvailableMappings() == 0 {
		return nil
	}
	data, err := unix.Mmap(int(h), 0, size, unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return nil
	}
	_ = unix.Madvise(data, unix.MADV_DONTFORK) // only an optimization for fork
	mappingCount.Add(1)
	return data
}

func unmapFile(data []byte) {
	deallocate(data)
	mappingCount.Add(-1)
}

// allocate returns memory outside the Go heap, where it would raise the GC's heap goal by its size.
func allocate(size int) ([]byte, error) {
	data, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
	if err == nil {
		_ = unix.Madvise(data, unix.MADV_DONTFORK)
	}
	return data, err
}

func deallocate(data []byte) { _ = unix.Munmap(data) } // fails only if data is not a mapping

// lowerThreadPriority sets nice 5, not 19: a thread that starves while it holds a lock, or while
// the GC waits for it, stalls every call.
func lowerThreadPriority() { _ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), 5) }

// A handle is a raw file descriptor. An os.File would double the cost of reading a small file.
type handle int

// openAt opens name in dir. It does not follow a symlink or block on a FIFO.
func openAt(dir *os.File, name string) (handle, error) {
	for {
		fd, err := unix.Openat(int(dir.Fd()), name, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
		if !errors.Is(err, unix.EINTR) {
			return handle(fd), err
		}
	}
}

// matchesStat reports whether the open file is the version that expected describes.
func (h handle) matchesStat(expected fstree.FileStat) bool {
	var stat unix.Stat_t
	return unix.Fstat(int(h), &stat) == nil && stat.Ino == expected.Inode && stat.Size == expected.Size && stat.Ctim.Nano() == expected.Changed
}

// readAt returns 0, nil at the end of the file.
func (h handle) readAt(buffer []byte, offset int64) (int, error) {
	for {
		if n, err := unix.Pread(int(h), buffer, offset); !errors.Is(err, unix.EINTR) {
			return max(n, 0), err
		}
	}
}

func (h handle) close() { _ = unix.Close(int(h)) }
