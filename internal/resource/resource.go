// Package resource limits the processes and memory of commands, so that a command that exhausts
// either does not terminate the daemon. It enforces limits only on Linux, and needs no privilege.
package resource

import "fmt"

// Limits bound one command with all its descendants. Zero means no limit.
type Limits struct {
	MemoryBytes int64
	// Tasks counts processes and threads, as the kernel's limits do.
	Tasks int
}

// Usage is what a command consumes, in the units of Limits.
type Usage Limits

// Check returns an error that names the setting which usage exceeds, or nil.
func (l Limits) Check(usage Usage) error {
	switch {
	case l.Tasks > 0 && usage.Tasks > l.Tasks:
		return fmt.Errorf("the command had %d processes and threads, and limits.processes is %d", usage.Tasks, l.Tasks)
	case l.MemoryBytes > 0 && usage.MemoryBytes > l.MemoryBytes:
		return fmt.Errorf("the command used %d MiB of memory, and limits.memory_mb is %d", usage.MemoryBytes>>20, l.MemoryBytes>>20)
	}
	return nil
}
