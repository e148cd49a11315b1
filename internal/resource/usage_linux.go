package resource

import (
	"os"
	"strconv"
	"strings"
	"syscall"
)

// oomScoreAdjustment makes the OOM killer count half of all memory against each process of a command.
const oomScoreAdjustment = 500

// RaiseOOMScore makes the OOM killer select this process and its future descendants before the daemon.
func RaiseOOMScore() {
	const path = "/proc/self/oom_score_adj"
	if current, ok := readInteger(path); ok && current < oomScoreAdjustment {
		_ = os.WriteFile(path, []byte(strconv.Itoa(oomScoreAdjustment)), 0) // commands run even if /proc is read-only
	}
}

// Measure returns the usage of the processes with pids. Memory is what the kernel cannot reclaim
// without swap: anonymous and shared memory, but not the page cache.
func (l Limits) Measure(pids []int) Usage {
	usage := Usage{Tasks: countTasks(pids)}
	if l.MemoryBytes == 0 {
		return usage
	}
	resident := make([]int64, len(pids))
	for i, pid := range pids {
		resident[i], _ = sumKilobyteFields(formatProcPath(pid, "status"), "RssAnon", "RssShmem")
		usage.MemoryBytes += resident[i]
	}
	if usage.MemoryBytes <= l.MemoryBytes {
		return usage
	}
	// RSS counts a page once for each forked process that shares it. PSS does not, but is slow to read.
	for i, pid := range pids {
		if proportional, found := sumKilobyteFields(formatProcPath(pid, "smaps_rollup"), "Pss_Anon", "Pss_Shmem"); found {
			usage.MemoryBytes += proportional - resident[i]
		}
	}
	return usage
}

func formatProcPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// sumKilobyteFields returns the sum in bytes of the named lines, which have the form "Name: 12 kB".
func sumKilobyteFields(path string, names ...string) (total int64, found bool) {
	data, _ := os.ReadFile(path) // empty for a process that has exited
	for _, name := range names {
		if _, rest, ok := strings.Cut(string(data), "\n"+name+":"); ok {
			value, _, _ := strings.Cut(rest, "kB")
			kilobytes, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
			total += kilobytes << 10
			found = true
		}
	}
	return total, found
}

func countTasks(pids []int) (count int) {
	for _, pid := range pids {
		threadCount, _ := statTasks(pid)
		count += threadCount
	}
	return count
}

// countUserTasks counts the tasks of this user that are visible in /proc.
func countUserTasks() (count int) {
	entries, _ := os.ReadDir("/proc")
	self := os.Getuid()
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if threadCount, uid := statTasks(pid); uid == self {
				count += threadCount
			}
		}
	}
	return count
}

// statTasks uses the link count of /proc/PID/task, which is two plus the number of threads.
func statTasks(pid int) (threadCount, uid int) {
	var stat syscall.Stat_t
	if syscall.Stat(formatProcPath(pid, "task"), &stat) != nil {
		return 0, -1
	}
	return max(int(stat.Nlink)-2, 1), int(stat.Uid)
}

func readInteger(path string) (value int, ok bool) {
	data, _ := os.ReadFile(path)
	value, err := strconv.Atoi(strings.TrimSpace(string(data)))
	return value, err == nil
}
