//go:build !linux

package sandbox

import "belay/internal/resource"

// EnforceLimits does nothing: limits apply only on Linux.
func (p *Process) EnforceLimits(resource.Limits, func(cause error)) {}
