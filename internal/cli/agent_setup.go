package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"belay/api"
	"belay/internal/agent"
	"belay/internal/config"
	"belay/internal/doctor"
	"belay/internal/pathutil"
	"belay/internal/sandbox"
	"belay/internal/setup"
)

// findStableBinary returns the absolute path of this binary. It prefers the one in PATH, because a package
// manager's symlink stays valid across upgrades.
func findStableBinary() (string, error) {
	binary, err := os.Executable()
	if found, lookupErr := exec.LookPath("belay"); err == nil && lookupErr == nil && isSamePath(found, binary) {
		return found, nil
	}
	return binary, err
}

// planNativeTools returns the file changes that send the native tools of the client setupName through belay, or
// that undo this. project is empty for the user's scope. It returns none if the client can only use MCP.
func (c agentCommands) planNativeTools(ctx context.Context, setupName, project string, f setupFlags, launch setup.Launch, serverPlan *setup.Plan) ([]*setup.Plan, error) {
	agentClient := findAgentClient(setupName)
	if agentClient == nil || agentClient.Setup == nil {
		return nil, nil
	}
	dirs, err := config.LocateDirs()
	if err != nil {
		return nil, err
	}
	installation := &agent.Installation{Project: project, Remove: f.remove, Dirs: dirs, ServerPlan: serverPlan}
	if !f.remove {
		conn, err := parseMCPFlags(launch.Flags)
		if err != nil || !conn.isLocal() || !sandbox.Supported {
			return nil, err
		}
		sharedEntry := agent.Entry{Binary: launch.Command, Client: agentClient.Name, Flags: conn.formatFlags()}
		if len(conn.workspaces) == 0 && project != "" {
			conn.workspaces = []string{project}
		}
		if installation.Entry, err = newEntry(agentClient, dirs); err != nil {
			return nil, err
		}
		installation.Entry.Flags, installation.Entry.DryRun = conn.formatFlags(), f.dryRun
		installation.SharedEntry = sharedEntry
		if project == "" {
			installation.SharedEntry = installation.Entry
		}
		if installation.Sandboxed, err = agent.CheckInstallation(ctx, agentClient, dirs, conn.tier); err != nil {
			failure := api.AsError(err)
			fmt.Fprintf(os.Stderr, "belay: warning: registering only the MCP server: %s. %s\n", failure.GetMessage(), failure.GetNextAction())
			return nil, nil
		}
	}
	plans, err := agentClient.Setup(installation)
	if err != nil {
		return nil, err
	}
	for _, plan := range plans {
		// A symlink in a cloned repository must not redirect the write to another of the user's files.
		if project != "" && !pathutil.Within(plan.Path, project) {
			return nil, api.Errorf(api.PolicyDenied, "a settings file of %s resolves outside the project, to %s", agentClient.Title, api.ShowPath(plan.Path)).
				Next("Remove the symlink, or use `belay %s`.", agentClient.Name)
		}
	}
	return plans, nil
}

// diagnoseAgent adds to report whether the client can be launched, and what is covered then.
func (c agentCommands) diagnoseAgent(ctx context.Context, agentClient *agent.Client, report *doctor.Report) {
	if agentClient.Configure == nil {
		addCoverage(agentClient, report)
		return
	}
	launch, err := c.prepareLaunch(ctx, agentClient, nil)
	if err != nil {
		failure := api.AsError(err)
		report.Add(doctor.StatusFailed, "belay %s: %s. %s", agentClient.Name, failure.GetMessage(), failure.GetNextAction())
		return
	}
	report.Add(doctor.StatusOK, "%s %s in %s", agentClient.Title, launch.Version, filepath.Dir(launch.Program))
	if !launch.IsSandboxed() {
		report.Add(doctor.StatusNote, "the tier is full, so commands are recorded but not sandboxed")
	}
	addCoverage(agentClient, report)
	if agentClient.Diagnose != nil {
		agentClient.Diagnose(launch, report)
	}
}

func addCoverage(agentClient *agent.Client, report *doctor.Report) {
	for _, description := range agentClient.Covered {
		report.Add(doctor.StatusOK, "  %s", description)
	}
	for _, description := range agentClient.NotCovered {
		report.Add(doctor.StatusNote, "  %s", description)
	}
}

// formatNativeToolsNote returns the message after a setup that covers the client's native tools.
func formatNativeToolsNote(client *setup.Client) string {
	if client.ShellAdvice != "" {
		return fmt.Sprintf("\nThe file tools of %s now go through belay. %s\n", client.Title, client.ShellAdvice)
	}
	return fmt.Sprintf("\nThe shell and edit tools of %s now go through belay. `belay doctor %s` lists what is covered.\n", client.Title, client.Name)
}
