package cli

import (
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"belay/internal/schema"
)

// Each of these types builds and runs one group of subcommands.
type (
	agentCommands      struct{ *app } // claude and the other clients, agent, setup, ui, mcp
	toolCommands       struct{ *app } // read, list, glob, grep, batch, run, call
	historyCommands    struct{ *app } // diff, rewind, checkpoint, sessions, history, show, undo, redo, prune
	auditCommands      struct{ *app } // audit
	permissionCommands struct{ *app } // why, allow, approvals, approve, deny, pair, token
	daemonCommands     struct{ *app } // serve, daemon, doctor, index, status, stop, version
)

// The headings in the root command's help.
const (
	agentsHeading      = "Agents"
	toolsHeading       = "Tools"
	historyHeading     = "History"
	permissionsHeading = "Permissions"
	daemonHeading      = "The daemon"
)

// A subcommand is a command that has not been built. Building all of them would take longer than most calls do.
type subcommand struct {
	heading, name string
	build         func() *cobra.Command
}

// listCustomCommands returns the subcommands that bind does not derive on its own.
func (a *app) listCustomCommands() (commands []subcommand) {
	tools, history, permissions := toolCommands{a}, historyCommands{a}, permissionCommands{a}
	agents, daemon := agentCommands{a}, daemonCommands{a}
	for _, agentClient := range listAgentClients() {
		commands = append(commands, subcommand{agentsHeading, agentClient.Name, func() *cobra.Command { return agents.newLaunchCommand(agentClient) }})
	}
	return append(commands, []subcommand{
		{agentsHeading, "setup", agents.newSetupCommand},
		{agentsHeading, "ui", agents.newUICommand},
		{agentsHeading, "mcp", agents.newMCPCommand},
		{agentsHeading, "agent", agents.newEntryPointCommand},
		{toolsHeading, "read", tools.newReadCommand},
		{toolsHeading, "list", tools.newListCommand},
		{toolsHeading, "glob", tools.newGlobCommand},
		{toolsHeading, "grep", tools.newGrepCommand},
		{toolsHeading, "batch", tools.newBatchCommand},
		{toolsHeading, "run", tools.newRunCommand},
		{toolsHeading, "call", tools.newCallCommand},
		{toolsHeading, "upload", tools.newUploadCommand},
		{toolsHeading, "download", tools.newDownloadCommand},
		{historyHeading, "diff", history.newDiffCommand},
		{historyHeading, "rewind", history.newRewindCommand},
		{historyHeading, "checkpoint", history.newCheckpointCommand},
		{historyHeading, "sessions", history.newSessionsCommand},
		{historyHeading, "history", history.newHistoryCommand},
		{historyHeading, "show", history.newShowCommand},
		{historyHeading, "undo", history.newUndoCommand},
		{historyHeading, "redo", history.newRedoCommand},
		{historyHeading, "prune", history.newPruneCommand},
		{historyHeading, "audit", auditCommands{a}.newAuditCommand},
		{permissionsHeading, "why", permissions.newWhyCommand},
		{permissionsHeading, "allow", permissions.newAllowCommand},
		{permissionsHeading, "approvals", permissions.newApprovalsCommand},
		{permissionsHeading, "approve", permissions.newApproveCommand},
		{permissionsHeading, "deny", permissions.newDenyCommand},
		{permissionsHeading, "pair", permissions.newPairCommand},
		{permissionsHeading, "token", permissions.newTokenCommand},
		{daemonHeading, "serve", daemon.newServeCommand},
		{daemonHeading, "daemon", daemon.newDaemonCommand},
		{daemonHeading, "doctor", daemon.newDoctorCommand},
		{daemonHeading, "index", daemon.newIndexCommand},
		{daemonHeading, "status", daemon.newStatusCommand},
		{daemonHeading, "workspaces", daemon.newWorkspacesCommand},
		{daemonHeading, "stop", daemon.newStopCommand},
		{"", "version", daemon.newVersionCommand},
		{"", "endpoint", daemon.newEndpointCommand},
	}...)
}

// listAllCommands returns the custom subcommands, and a derived one for each other tool.
func (a *app) listAllCommands() []subcommand {
	commands := a.listCustomCommands()
	for _, tool := range schema.ListTools() {
		name := getCommandName(tool.GetTool())
		if !slices.ContainsFunc(commands, func(c subcommand) bool { return c.name == name }) {
			commands = append(commands, subcommand{toolsHeading, name, func() *cobra.Command { return a.bind(name, tool.NewRequest()).Command }})
		}
	}
	return commands
}

// addCommands adds the subcommand that args select to root. It adds all if they select none, as with help,
// completion and a misspelled name.
func (a *app) addCommands(root *cobra.Command, args []string) {
	name := findCommandName(args)
	for _, list := range []func() []subcommand{a.listCustomCommands, a.listAllCommands} {
		commands := list()
		if index := slices.IndexFunc(commands, func(c subcommand) bool { return c.name == name }); index >= 0 {
			root.AddCommand(commands[index].build())
			return
		}
	}
	for _, c := range a.listAllCommands() {
		if c.heading != "" && !root.ContainsGroup(c.heading) {
			root.AddGroup(&cobra.Group{ID: c.heading, Title: c.heading + ":"})
		}
		command := c.build()
		command.GroupID = c.heading
		root.AddCommand(command)
	}
	addHelpCommands(root)
}

// findCommandName returns the first argument after the global flags, or "" if another flag precedes it.
func findCommandName(args []string) string {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SetInterspersed(false)
	newApp().addGlobalFlags(flags)
	if flags.Parse(args) != nil || flags.ArgsLenAtDash() >= 0 {
		return ""
	}
	return flags.Arg(0)
}

// newCommandGroup returns a command that has only subcommands.
func newCommandGroup(name, summary string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: name, Short: summary, Args: cobra.NoArgs, RunE: showHelp}
	command.AddCommand(commands...)
	return command
}
