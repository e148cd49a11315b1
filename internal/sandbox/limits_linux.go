package sandbox

import (
	"time"

	"golang.org/x/sys/unix"

	"belay/internal/resource"
	"belay/internal/sandbox/broker"
)

// usageInterval is the time between two measurements of a command that has limits.
const usageInterval = 200 * time.Millisecond

// computeRlimits returns the resource limits of a command that l starts.
func (l *launcherClient) computeRlimits(limits resource.Limits, f broker.Features) []resource.Rlimit {
	if !f.Namespaces {
		return limits.PlanRlimits(nil)
	}
	return limits.PlanRlimits(func() []int { return append(broker.ListDescendants(l.pid), l.pid) })
}

func planRlimits(p *plan, rlimits []resource.Rlimit) {
	for _, limit := range rlimits {
		p.add("set a resource limit", unix.SYS_PRLIMIT64, 0, limit.Resource, &unix.Rlimit{Cur: limit.Value, Max: limit.Value}, 0)
	}
}

// EnforceLimits blocks until the command is done. If its processes together exceed limits, it calls
// onExceeded with the cause and kills them.
func (p *Process) EnforceLimits(limits resource.Limits, onExceeded func(cause error)) {
	ticker := time.NewTicker(usageInterval)
	defer ticker.Stop()
	for {
		select {
		case <-p.done:
			return
		case <-ticker.C:
		}
		if err := limits.Check(limits.Measure(broker.ListDescendants(p.rootID))); err != nil {
			onExceeded(err)
			p.Kill()
			return
		}
	}
}
