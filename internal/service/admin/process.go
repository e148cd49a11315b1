package admin

import (
	"context"
	"os"
	"time"

	"belay/api"
	"belay/internal/call"
	"belay/internal/config"
	"belay/internal/disk"
	"belay/internal/lifecycle"
	"belay/internal/version"
	"belay/internal/workspace"
)

// ProcessService implements the RPCs about the daemon's process.
type ProcessService struct {
	Tracker    *lifecycle.Tracker
	Settings   *config.Source
	Workspaces *workspace.Registry
	StateDir   string
	StateID    string
	StartTime  time.Time
	// OnDemand is false for `belay serve`.
	OnDemand bool
}

// Identity identifies the daemon. It needs no token, so the response contains no path.
func (s *ProcessService) Identity(context.Context, *api.IdentityRequest) (*api.IdentityResponse, error) {
	return &api.IdentityResponse{Name: "belay", Version: version.String(), Protocol: api.Protocol, Pid: int32(os.Getpid()), Status: s.getStatus()}, nil
}

// Health reports on the daemon and its state.
func (s *ProcessService) Health(ctx context.Context, req *api.HealthRequest) (*api.HealthResponse, error) {
	activeCount, _ := s.Tracker.Activity()
	resp := &api.HealthResponse{
		Status: s.getStatus(), StateId: s.StateID, UptimeMs: time.Since(s.StartTime).Milliseconds(), Calls: int32(activeCount - 1),
		Version: version.String(), Pid: int32(os.Getpid()),
	}
	if call.FromContext(ctx).Client.IsOwner() {
		for _, w := range s.Workspaces.List() {
			open := &api.Workspace{Id: w.ID, Roots: workspace.EncodePaths(w.Roots), Index: w.IndexStatus()}
			if req.GetDiskUsage() {
				open.Usage = s.Workspaces.MeasureUsage(w.ID)
			}
			resp.Workspaces = append(resp.Workspaces, open)
		}
		if req.GetDiskUsage() {
			resp.StateBytes = new(disk.MeasureTree(s.StateDir))
		}
	}
	return resp, nil
}

// Shutdown begins to stop the daemon, which first finishes the calls in flight.
func (s *ProcessService) Shutdown(ctx context.Context, req *api.ShutdownRequest) (*api.ShutdownResponse, error) {
	switch {
	case !call.FromContext(ctx).Peer.Loopback:
		return nil, api.Errorf(api.PolicyDenied, "only a caller on the daemon's machine may stop it").Next("Run `belay stop` there.")
	case !req.GetIfIdle():
		s.Tracker.Stop()
	case !s.OnDemand:
		return nil, api.Errorf(api.Busy, "`belay serve` is already running as process %d", os.Getpid()).Next("Run `belay stop` first.")
	case !s.Tracker.StopIfIdle(1): // this call is active
		return nil, api.Errorf(api.Busy, "the daemon (process %d) has active sessions or jobs", os.Getpid()).
			Next("Wait for them, or run `belay stop`, which ends them.")
	}
	return &api.ShutdownResponse{Status: s.getStatus(), Pid: int32(os.Getpid())}, nil
}

func (s *ProcessService) getStatus() string {
	if s.Tracker.Stopping().Err() != nil {
		return "stopping"
	}
	if _, err := s.Settings.Current(); err != nil {
		return "degraded"
	}
	return "ok"
}
