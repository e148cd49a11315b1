package undo

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"belay/internal/disk"
)

// maxLeaseProbes is the number of files above which scanning /proc is faster than probing each.
const maxLeaseProbes = 1000

// findWriters returns, for each of paths that another process has open for writing, a description
// of that process. It finds only processes that the daemon may inspect.
func findWriters(paths []string) map[string]string {
	if len(paths) <= maxLeaseProbes && !slices.ContainsFunc(paths, mayHaveWriter) {
		return nil
	}
	candidates := make(map[string]bool, len(paths))
	for _, path := range paths {
		candidates[path] = true
	}
	writers := map[string]string{}
	processes, _ := os.ReadDir("/proc") // without procfs, no writer can be found
	for _, process := range processes {
		pid, err := strconv.Atoi(process.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		dir := filepath.Join("/proc", process.Name())
		descriptors, _ := os.ReadDir(filepath.Join(dir, "fd")) // the process may have exited
		for _, descriptor := range descriptors {
			link := filepath.Join(dir, "fd", descriptor.Name())
			if path, _ := os.Readlink(link); candidates[path] && isWritableDescriptor(link, path) {
				name, _ := os.ReadFile(filepath.Join(dir, "comm"))
				writers[path] = fmt.Sprintf("process %d (%s)", pid, strings.TrimSpace(string(name)))
			}
		}
	}
	return writers
}

// mayHaveWriter returns false if no process has path open for writing. Only then does the kernel
// grant a read lease (fcntl(2)), which closing the file releases.
func mayHaveWriter(path string) bool {
	file, _, err := disk.Open(path)
	if err != nil {
		return !os.IsNotExist(err)
	}
	defer file.Close()
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	return err != nil
}

// isWritableDescriptor reports whether link, in /proc/PID/fd, is open for writing and refers to the
// file at path rather than to one of that name in another mount namespace. The link's permissions
// reflect the descriptor's access mode (proc_pid_fd(5)).
func isWritableDescriptor(link, path string) bool {
	if info, err := os.Lstat(link); err != nil || info.Mode()&0o200 == 0 {
		return false
	}
	opened, openedErr := os.Stat(link)
	named, namedErr := os.Lstat(path)
	return openedErr == nil && namedErr == nil && os.SameFile(opened, named)
}
