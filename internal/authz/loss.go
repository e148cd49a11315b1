package authz

import (
	"context"
	"fmt"
	"strings"
	"time"

	"belay/internal/call"
	"belay/internal/policy"
)

const (
	// baselineTimeout bounds how long an approval request waits for the undo baseline.
	baselineTimeout = 3 * time.Second
	maxListedPaths  = 10
)

// AuthorizeUnrestorable authorizes changes at or below paths that undo could not restore.
func (a *Authorizer) AuthorizeUnrestorable(ctx context.Context, c *call.Call, paths []string) error {
	decisions := make([]policy.Decision, len(paths))
	for i, path := range paths {
		decisions[i] = c.Policy.CheckApproval(policy.Target{Kind: policy.Unrestorable, Name: path})
	}
	return a.Authorize(ctx, c, decisions...)
}

// describeHostLosses returns a sentence, without its period, that names what undo could not restore after
// a command on the host.
func describeHostLosses(ctx context.Context, c *call.Call) string {
	const prefix = "Undo could not restore anything outside the workspace"
	ctx, cancel := context.WithTimeout(ctx, baselineTimeout)
	defer cancel()
	var paths []string
	recorder, err := c.Workspace.Snapshot()
	if err == nil {
		paths, err = recorder.ListUnprotected(ctx)
	}
	switch {
	case err != nil:
		return prefix + ", nor files above 64 MiB or beyond the undo quota"
	case len(paths) == 0:
		return prefix
	}
	var names []string
	for _, path := range paths[:min(len(paths), maxListedPaths)] {
		names = append(names, policy.Quote(c.FormatPath(path)))
	}
	if len(paths) > maxListedPaths {
		names = append(names, fmt.Sprintf("and %d more", len(paths)-maxListedPaths))
	}
	return prefix + ", nor all of: " + strings.Join(names, ", ")
}
