package daemon

import (
	"errors"
	"log/slog"
	"path/filepath"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectinprocess"

	"belay/api"
	"belay/internal/approval"
	"belay/internal/authz"
	"belay/internal/command"
	"belay/internal/config"
	"belay/internal/interceptor"
	"belay/internal/page"
	"belay/internal/policy/builder"
	"belay/internal/script"
	"belay/internal/server"
	"belay/internal/service/admin"
	"belay/internal/service/exec"
	"belay/internal/service/files"
	historyservice "belay/internal/service/history"
	searchservice "belay/internal/service/search"
	"belay/internal/session"
	"belay/internal/supervisor"
	"belay/internal/version"
	"belay/internal/workspace"
)

// These aliases give the embedded fields of services distinct names.
type (
	fileService    = files.Service
	searchService  = searchservice.Service
	execService    = exec.Service
	historyService = historyservice.Service
)

// services implements api.ExecutorHandler by composition. To add an RPC, add a method to one of these types.
type services struct {
	fileService
	searchService
	execService
	historyService
	admin.ApprovalService
	admin.AuditService
	admin.ConsoleService
	admin.PairingService
	admin.PolicyService
	admin.ProcessService
	admin.SessionService
	admin.WorkspaceService
}

// buildServer constructs the engines, interceptors, services and server. It does no I/O, so that the daemon starts quickly.
func (d *Daemon) buildServer(dirs config.Dirs) {
	settings := config.NewSource(dirs.ConfigFile)
	approvals := approval.NewStore(dirs.State)
	results := page.NewStore(filepath.Join(dirs.State, "results"))
	d.workspaces = workspace.NewRegistry(workspace.Options{StateDir: dirs.State, Settings: settings, Audit: d.audit})
	d.sessions = session.NewRegistry(session.Options{StateDir: dirs.State, OnDelete: func(key session.Key) {
		if err := errors.Join(results.ReleaseAll(key), approvals.DeleteSession(key)); err != nil {
			slog.Warn("cannot delete the results or grants of a deleted session", "error", err)
		}
	}})
	policies := builder.New(builder.Options{Dirs: dirs, Settings: settings, Approvals: approvals, Authenticator: d.authenticator})
	authorizer := &authz.Authorizer{Policies: policies, Approvals: approvals}
	resolver := &authz.Resolver{Dirs: dirs, AllowedParents: d.options.AllowedParents, Workspaces: d.workspaces, Sessions: d.sessions, Policies: policies}
	d.supervisor = supervisor.New(dirs.State, settings, authorizer, d.tracker)
	d.scripts = new(script.Runner)
	commands := &command.Runner{HomeDir: dirs.Home, StateDir: dirs.State, Audit: d.audit, Policies: policies, Authorizer: authorizer, Supervisor: d.supervisor}

	chain := &interceptor.Chain{
		Audit: d.audit, Metrics: new(server.Metrics), Authenticator: d.authenticator, Tracker: d.tracker,
		Resolver: resolver, Authorizer: authorizer, Commands: commands, Results: results, Reserve: d.stateDir.Reserve,
	}
	if d.options.OnDemand {
		chain.ReplaceableBuild = version.Built()
	}
	rpc := connect.NewServer(chain.Build())
	handler := &services{
		fileService:      fileService{SpoolDir: dirs.State, Authorizer: authorizer, Supervisor: d.supervisor, Results: results, NeedsMasking: commands.NeedsMasking},
		searchService:    searchService{Authorizer: authorizer},
		execService:      execService{Commands: commands, Scripts: d.scripts, Supervisor: d.supervisor, Policies: policies, Results: results},
		historyService:   historyService{Authorizer: authorizer, Workspaces: d.workspaces, Supervisor: d.supervisor, Results: results},
		ApprovalService:  admin.ApprovalService{Approvals: approvals, Policies: policies, Resolver: resolver},
		AuditService:     admin.AuditService{Log: d.audit, Workspaces: d.workspaces},
		PairingService:   admin.PairingService{Authenticator: d.authenticator},
		PolicyService:    admin.PolicyService{Commands: commands},
		SessionService:   admin.SessionService{Resolver: resolver},
		WorkspaceService: admin.WorkspaceService{Resolver: resolver, Settings: settings},
		ConsoleService: admin.ConsoleService{
			Metrics: chain.Metrics, Authenticator: d.authenticator, Authorizer: authorizer, Resolver: resolver, Supervisor: d.supervisor, Tracker: d.tracker,
		},
		ProcessService: admin.ProcessService{
			Tracker: d.tracker, Settings: settings, Workspaces: d.workspaces, StateDir: dirs.State, StateID: d.stateDir.ID, StartTime: d.startTime, OnDemand: d.options.OnDemand,
		},
	}
	api.RegisterExecutorHandler(rpc, handler)

	// The server and the in-process client need the registered handlers.
	d.server = server.New(server.Options{
		RPC: rpc, TCP: d.endpoint, State: d.stateDir, Settings: settings, Authenticator: d.authenticator, Audit: d.audit,
		Metrics: chain.Metrics, ReadGauges: d.readGauges, Stopping: d.tracker.Stopping(), Stop: d.tracker.Stop,
	})
	handler.Server = d.server
	handler.Client = connect.NewClient(connectinprocess.New(rpc))
}

func (d *Daemon) readGauges() server.Gauges {
	activeCount, _ := d.tracker.Activity()
	return server.Gauges{ActiveCount: activeCount, WorkspaceCount: len(d.workspaces.List()), StartTime: d.startTime}
}
