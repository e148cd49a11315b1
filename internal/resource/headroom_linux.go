package resource

import (
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// maxReservedTasks is the maximum number of tasks that commands must leave to the daemon and to the user's other
	// programs. Under a small limit they must leave a quarter.
	maxReservedTasks = 256
	// minTaskQuota lets a command such as kill run while another one is at its limit.
	minTaskQuota = 8
	// Above sufficientTaskCount available tasks, the counts that need a scan of /proc are replaced by bounds.
	sufficientTaskCount = 2048
	// reservedThreads is the number of threads reserved for blocking system calls.
	reservedThreads = 32

	unlimited = math.MaxInt32
)

// An Rlimit is a value for both the soft and the hard limit of setrlimit(2).
type Rlimit struct {
	Resource int
	Value    uint64
}

// PlanRlimits returns the resource limits for a new command. If the command has a user namespace,
// listSession returns the other processes in it, and otherwise it is nil.
//
// The kernel counts RLIMIT_NPROC for each user in each user namespace, and exempts root. RLIMIT_DATA
// applies to each process alone. So the caller must also poll [Limits.Measure].
func (l Limits) PlanRlimits(listSession func() []int) (rlimits []Rlimit) {
	reserveThreadsOnce()
	if l.MemoryBytes > 0 {
		rlimits = append(rlimits, Rlimit{unix.RLIMIT_DATA, min(uint64(l.MemoryBytes), getSoftLimit(unix.RLIMIT_DATA))})
	}
	userLimit := getUserTaskLimit()
	allowance := subtractReservedTasks(readCgroupTaskQuota())
	if l.Tasks > 0 {
		allowance = min(allowance, l.Tasks)
	}
	var taskLimit int
	if listSession == nil {
		// In a container the user has tasks that /proc omits, so only the machine's count is an upper bound.
		taskLimit = min(countMachineTasks()+allowance, subtractReservedTasks(userLimit))
	} else {
		taskLimit = min(allowance, subtractReservedTasks(getUserTaskQuota()))
		if taskLimit < sufficientTaskCount || l.Tasks > 0 {
			taskLimit += countTasks(listSession())
		}
	}
	if taskLimit < min(userLimit, unlimited-maxReservedTasks) {
		rlimits = append(rlimits, Rlimit{unix.RLIMIT_NPROC, uint64(taskLimit)})
	}
	return rlimits
}

func subtractReservedTasks(available int) int {
	return max(available-min(available/4, maxReservedTasks), minTaskQuota)
}

func getSoftLimit(resource int) uint64 {
	limit := unix.Rlimit{Cur: unix.RLIM_INFINITY}
	_ = unix.Getrlimit(resource, &limit) // fails only for an invalid resource
	return limit.Cur
}

func getUserTaskLimit() int { return int(min(getSoftLimit(unix.RLIMIT_NPROC), unlimited)) }

func countMachineTasks() int {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info) // fails only for an invalid pointer
	return int(info.Procs)
}

// getUserTaskQuota returns how many more tasks RLIMIT_NPROC allows this user.
func getUserTaskQuota() int {
	limit := getUserTaskLimit()
	if limit == unlimited {
		return unlimited
	}
	if lowerBound := limit - countMachineTasks(); lowerBound > 2*sufficientTaskCount {
		return lowerBound
	}
	return limit - countUserTasks()
}

// readCgroupTaskQuota returns how many more tasks the pids controller allows this process's cgroup,
// as set by systemd's TasksMax or a container's limit.
func readCgroupTaskQuota() int {
	allowance := unlimited
	for _, dir := range listLimitedCgroups() {
		limit, isLimited := readInteger(filepath.Join(dir, "pids.max"))
		if current, ok := readInteger(filepath.Join(dir, "pids.current")); ok && isLimited {
			allowance = min(allowance, limit-current)
		}
	}
	return allowance
}

var listLimitedCgroups = sync.OnceValue(func() []string {
	membership, _ := os.ReadFile("/proc/self/cgroup")
	return findLimitedCgroups(string(membership), "/sys/fs/cgroup")
})

// findLimitedCgroups returns the cgroups beneath mountPoint that have a pids.max and contain this
// process. membership has lines "ID:CONTROLLERS:PATH", with no controllers in version 2: see cgroups(7).
func findLimitedCgroups(membership, mountPoint string) (dirs []string) {
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) < 3 || fields[1] != "" && fields[1] != "pids" {
			continue
		}
		for path := filepath.Join("/", fields[2]); ; path = filepath.Dir(path) {
			dir := filepath.Join(mountPoint, fields[1], path)
			if _, isLimited := readInteger(filepath.Join(dir, "pids.max")); isLimited {
				dirs = append(dirs, dir)
			}
			if path == "/" {
				break
			}
		}
	}
	return dirs
}

// reserveThreadsOnce starts idle threads before the first command. The Go runtime terminates the
// process if it cannot create a thread, but reuses idle ones indefinitely. This protects the daemon
// where RLIMIT_NPROC cannot: from root's commands, and from several sessions together.
var reserveThreadsOnce = sync.OnceFunc(func() {
	count := min(runtime.GOMAXPROCS(0)+reservedThreads, getUserTaskQuota()/4, readCgroupTaskQuota()/4)
	if count <= 0 {
		return
	}
	var locked sync.WaitGroup
	locked.Add(count)
	for range count {
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		}()
	}
})
