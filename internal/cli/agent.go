package cli

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"belay/api"
	"belay/client"
	"belay/internal/agent"
	"belay/internal/agent/claude"
	"belay/internal/agent/codex"
	"belay/internal/agent/editor"
	"belay/internal/agent/gemini"
	"belay/internal/agent/opencode"
	"belay/internal/config"
	"belay/internal/policy"
	"belay/internal/schema"
	"belay/internal/workspace"
)

// listAgentClients returns the clients that belay can launch.
func listAgentClients() []*agent.Client {
	return []*agent.Client{claude.Client(), codex.Client(), opencode.Client(), gemini.Client()}
}

// findAgentClient returns the client or editor with this command name or setup name, or nil.
func findAgentClient(name string) *agent.Client {
	for _, c := range slices.Concat(listAgentClients(), editor.Clients()) {
		if c.Name == name || c.SetupName == name {
			return c
		}
	}
	return nil
}

// newLaunchCommand returns the command that starts agentClient.
func (c agentCommands) newLaunchCommand(agentClient *agent.Client) *cobra.Command {
	return &cobra.Command{
		Use:   agentClient.Name + " [ARGUMENT]...",
		Short: "Start " + agentClient.Title + " with its commands sandboxed and its changes undoable",
		Long: "Start " + agentClient.Title + " with its commands sandboxed and its changes undoable.\n\n" +
			"Every later argument goes to " + agentClient.Name + ", so belay's own flags come first: belay --tier confirm " + agentClient.Name + ".",
		DisableFlagParsing: true,
		RunE: func(command *cobra.Command, _ []string) error {
			args, err := parseLeadingFlags(command, c.args)
			if err != nil {
				return err
			}
			launch, err := c.prepareLaunch(command.Context(), agentClient, args)
			if err != nil {
				return err
			}
			return convertExitCode(launch.Start(command.Context()))
		},
	}
}

// parseLeadingFlags parses the global flags that precede command's name in args, and returns the arguments that
// follow it. Cobra would not distinguish the two.
func parseLeadingFlags(command *cobra.Command, args []string) ([]string, error) {
	flags := command.Root().PersistentFlags()
	flags.SetInterspersed(false)
	if err := flags.Parse(args); err != nil {
		return nil, usagef("%v", err)
	}
	return flags.Args()[1:], nil
}

// prepareLaunch checks the client and the sandbox, and configures a launch with args.
func (c agentCommands) prepareLaunch(ctx context.Context, agentClient *agent.Client, args []string) (*agent.Launch, error) {
	if !c.conn.isLocal() {
		return nil, usagef("%s works on this machine's files, so it cannot use a remote daemon; `belay setup %s` can", agentClient.Title, agentClient.SetupName)
	}
	runtime, err := c.newRuntime(agentClient, os.Environ())
	if err != nil {
		return nil, err
	}
	workingDir, err := c.selectClientDir(ctx, agentClient, args)
	if err != nil {
		return nil, err
	}
	if agentClient.FindRoots != nil {
		if err := c.addRoots(ctx, agentClient.FindRoots(args)); err != nil {
			return nil, err
		}
	}
	daemon, err := c.conn.getClient(ctx)
	if err != nil {
		return nil, err
	}
	entry, err := newEntry(agentClient, runtime.Dirs)
	if err != nil {
		return nil, err
	}
	launch, err := agent.Prepare(ctx, agentClient, entry, daemon)
	if err != nil {
		return nil, err
	}
	c.conn.workspaces = launch.Roots
	launch.Entry.Flags = c.conn.formatFlags()
	launch.Args, launch.Dir, launch.Runtime = args, workingDir, runtime
	return launch, agentClient.Configure(ctx, launch)
}

// selectClientDir returns the directory that the client will work in. If args name one, it selects the workspace.
func (c agentCommands) selectClientDir(ctx context.Context, agentClient *agent.Client, args []string) (string, error) {
	if agentClient.FindWorkingDir == nil || agentClient.FindWorkingDir(args) == "" {
		return getWorkingDir()
	}
	dir, err := filepath.Abs(agentClient.FindWorkingDir(args))
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil || len(c.conn.listRoots()) > 0 {
		return dir, err
	}
	c.conn.cachedClient, err = agentFrontend(c).Connect(ctx, agent.ConnectOptions{Session: "cli", Dir: dir})
	return dir, err
}

// addRoots adds dirs to the roots of the selected workspace.
func (c agentCommands) addRoots(ctx context.Context, dirs []string) error {
	if len(dirs) == 0 {
		return nil
	}
	daemon, err := c.conn.getClient(ctx)
	if err != nil {
		return err
	}
	opened, err := daemon.OpenWorkspace(ctx, new(api.OpenWorkspaceRequest))
	c.conn.workspaces, c.conn.cachedClient = slices.Concat(workspace.DecodePaths(opened.GetRoots()), dirs), nil
	return err
}

func newEntry(agentClient *agent.Client, dirs config.Dirs) (agent.Entry, error) {
	binary, err := findStableBinary()
	return agent.Entry{Binary: binary, Client: agentClient.Name, Pins: agent.ListPins(), StateDir: dirs.State}, err
}

// formatFlags returns the global flags that select the same workspace, session and tier in another process.
func (c *connection) formatFlags() (flags []string) {
	for _, root := range c.listRoots() {
		flags = append(flags, "--workspace="+root)
	}
	if c.session != "" {
		flags = append(flags, "--session="+c.session)
	}
	if c.tier != "" {
		flags = append(flags, "--tier="+c.tier)
	}
	return flags
}

func (c agentCommands) newRuntime(agentClient *agent.Client, environ []string) (*agent.Runtime, error) {
	dirs, err := config.LocateDirs()
	return &agent.Runtime{Client: agentClient, Frontend: agentFrontend(c), Dirs: dirs, Environ: environ}, err
}

// newEntryPointCommand returns the command that [agent.Entry] invokes.
func (c agentCommands) newEntryPointCommand() *cobra.Command {
	var pins []string
	command := &cobra.Command{
		Use:    "agent CLIENT ENTRY_POINT [ARGUMENT]...",
		Short:  "Serve an agent client as its shell, hook or MCP server",
		Hidden: true,
		Args:   cobra.MinimumNArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			environ := os.Environ()
			err := agent.ApplyPins(pins)
			if err == nil {
				err = c.conn.checkLocations()
			}
			if err == nil {
				err = c.runEntryPoint(command.Context(), args[0], args[1], args[2:], environ)
			}
			if _, hasCode := errors.AsType[agent.ExitCode](err); err != nil && !hasCode {
				_ = c.out.printOutcome(nil, schema.NewOutcome(nil, err)) // the exit code is replaced
				err = agent.ExitBlocked
			}
			return convertExitCode(err)
		},
	}
	command.Flags().SetInterspersed(false)
	command.Flags().StringArrayVar(&pins, "pin", nil, "`NAME=value` of a variable that replaces the inherited one")
	return command
}

func (c agentCommands) runEntryPoint(ctx context.Context, clientName, entryPoint string, args, environ []string) error {
	agentClient := findAgentClient(clientName)
	if agentClient == nil || agentClient.EntryPoints[entryPoint] == nil {
		return usagef("client %q has no entry point %q", clientName, entryPoint)
	}
	runtime, err := c.newRuntime(agentClient, environ)
	if err != nil {
		return err
	}
	return agentClient.EntryPoints[entryPoint](ctx, runtime, args)
}

func convertExitCode(err error) error {
	if code, ok := errors.AsType[agent.ExitCode](err); ok {
		return exitCode(code)
	}
	return err
}

// agentFrontend implements [agent.Frontend].
type agentFrontend struct{ *app }

func (f agentFrontend) Connect(ctx context.Context, options agent.ConnectOptions) (*client.Client, error) {
	clientOptions := f.conn.buildClientOptions(api.ViaAgent, options.Session)
	clientOptions.NoStart = options.NoStart
	if options.CanAsk {
		clientOptions.Header.Set(api.HeaderCanAsk, "1")
	}
	applyRestrictions(clientOptions.Header, options.Restrictions)
	daemon, err := client.New(clientOptions)
	switch roots := f.conn.listRoots(); {
	case err != nil:
		return nil, err
	case len(roots) > 1:
		return f.conn.openWorkspace(ctx, daemon)
	case len(roots) == 0 && options.Dir != "":
		return daemon.At("", options.Dir), nil
	}
	return f.conn.selectWorkspace(daemon)
}

// applyRestrictions sets the headers that tighten the policy.
func applyRestrictions(header http.Header, restrictions agent.Restrictions) {
	if restrictions.ReadOnly {
		header.Set(api.HeaderTier, policy.ReadOnly.String())
	}
	if restrictions.DenyRead == "" {
		return
	}
	const name = "BELAY_DENY_READ_ADD"
	variables, _ := url.ParseQuery(header.Get(api.HeaderSettings)) // buildClientOptions encoded it
	variables.Set(name, strings.Join(append(variables[name], restrictions.DenyRead), ","))
	header.Set(api.HeaderSettings, variables.Encode())
}

func (f agentFrontend) RunAttached(ctx context.Context, daemon *client.Client, request *api.RunCommandRequest) (*api.JobReport, error) {
	report, err := runAttached(ctx, daemon, request)
	if err == nil {
		_ = f.out.printOutcome(request, schema.NewOutcome(report, nil)) // only notes remain to be printed
	}
	return report, err
}

// listAgentNames returns the names of the clients that belay can launch, for messages.
func listAgentNames() string {
	var names []string
	for _, c := range listAgentClients() {
		names = append(names, c.Name)
	}
	return strings.Join(names, ", ")
}
