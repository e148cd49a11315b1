//go:build !linux

package sandbox

// ListArguments returns nil, because only Linux's backends can list the processes of a command.
func (p *Process) ListArguments() [][]string { return nil }
