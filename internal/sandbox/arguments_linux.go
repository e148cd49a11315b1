package sandbox

import (
	"os"
	"strconv"
	"strings"

	"belay/internal/sandbox/broker"
)

// ListArguments returns the argv of each of p's processes. No argv is empty.
func (p *Process) ListArguments() (processes [][]string) {
	if p.isDone() {
		return nil
	}
	for _, pid := range broker.ListDescendants(p.rootID) {
		if content, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline"); len(content) > 0 { // empty for an exited process
			processes = append(processes, strings.Split(strings.TrimSuffix(string(content), "\x00"), "\x00"))
		}
	}
	return processes
}
