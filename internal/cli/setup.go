package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"belay/api"
	"belay/internal/config"
	"belay/internal/pathutil"
	"belay/internal/policy"
	"belay/internal/sandbox"
	"belay/internal/setup"
	"belay/internal/text"
	"belay/internal/workspace"
)

type setupFlags struct {
	scope                 string
	dryRun, remove, print bool
}

func (c agentCommands) newSetupCommand() *cobra.Command {
	var f setupFlags
	var names []string
	clients := setup.Clients()
	for _, client := range clients {
		names = append(names, client.Name)
	}
	command := &cobra.Command{
		Use:   "setup CLIENT [-- FLAGS OF belay mcp]",
		Short: "Register belay with an agent: " + strings.Join(names, ", "),
		Long: "Register belay as an MCP server with an agent: " + strings.Join(names, ", ") + ".\n" +
			"The rest of the client's config file stays as it is.",
		Example:   "  belay setup claude-code\n  belay setup cursor --scope user --dry-run\n  belay setup codex -- --code --tier confirm",
		ValidArgs: names,
		RunE: func(command *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 || !slices.Contains(names, args[0]) || len(args) > 1 && command.ArgsLenAtDash() != 1:
				return usagef("name one client: %s", strings.Join(names, ", "))
			case !slices.Contains([]string{"", "project", "user"}, f.scope):
				return usagef("--scope is %q, not project or user", f.scope)
			case c.out.json:
				return usagef("setup has no --json; --print outputs the entry")
			}
			return c.configureClient(command.Context(), clients[slices.Index(names, args[0])], f, args[1:])
		},
	}
	flags := command.Flags()
	flags.StringVar(&f.scope, "scope", "", "which config file to edit: project, or user for all projects (the default for codex)")
	c.help.completeChoices(command, "scope", "project", "user")
	flags.BoolVarP(&f.dryRun, "dry-run", "n", false, "show the change without applying it")
	flags.BoolVar(&f.remove, "remove", false, "remove belay's entry")
	flags.BoolVar(&f.print, "print", false, "print the entry without modifying any file")
	command.MarkFlagsMutuallyExclusive("print", "remove")
	return command
}

func (c agentCommands) configureClient(ctx context.Context, client *setup.Client, f setupFlags, flags []string) error {
	forUser := f.scope == "user" || f.scope == "" && (client.DefaultsToUser || !client.HasFile())
	launch, err := c.buildLaunch(flags, forUser)
	switch {
	case err != nil:
		return err
	case len(c.conn.workspaces) > 1 || len(c.conn.workspaces) == 1 && (forUser || f.print):
		return usagef("here --workspace only chooses the project whose file is edited; to set the agent's roots, put it after --")
	case f.remove && !client.HasFile():
		return usagef("belay does not edit the config of %s; delete the row mcp-belay from it", client.Title)
	case f.print || !client.HasFile():
		sample, err := client.FormatSample(launch)
		fmt.Print(sample)
		fmt.Fprint(os.Stderr, formatAdvice(client))
		return err
	}
	base, file, err := c.findClientFile(client, forUser)
	if err != nil {
		return err
	}
	if alternative := client.Alternative; alternative != nil {
		if otherBase, otherFile, err := c.findClientFile(alternative, forUser); err == nil && alternative.HasEntry(otherFile) {
			client, base, file = alternative, otherBase, otherFile
		}
	}
	var plan *setup.Plan
	if f.remove {
		plan, err = client.Remove(file)
	} else {
		plan, err = client.Add(file, launch)
	}
	if err != nil {
		return err
	}
	project := base
	if forUser {
		project = ""
	}
	nativePlans, err := c.planNativeTools(ctx, client.Name, project, f, launch, plan)
	if err != nil {
		return err
	}
	for _, plan := range slices.Concat([]*setup.Plan{plan}, nativePlans) {
		if plan.HasChanges() && !f.dryRun {
			if err := plan.Apply(); err != nil {
				return err
			}
			if plan.After == nil {
				setup.RemoveEmptyDirs(base, plan.File)
			}
		}
		fmt.Print(describePlan(plan, client, f))
	}
	if f.remove && !f.dryRun && plan.HasChanges() {
		fmt.Printf("If you turned off the tools of %s, turn them on again.\n", client.Title)
	}
	if f.remove || f.dryRun {
		return nil
	}
	if nativePlans != nil {
		fmt.Print(formatNativeToolsNote(client))
	} else {
		fmt.Print(formatAdvice(client))
	}
	if hint := sandbox.GetAppArmorHint(); hint != "" {
		fmt.Println("Optional: commands can have a private /tmp and network, and overlays on your caches.", hint)
	}
	c.promptForPackages(ctx, forUser)
	return nil
}

// buildLaunch returns the command line for the client's config. It uses the bare name "belay" only in a
// project file, which may be shared, and only if PATH resolves it to this binary.
func (c agentCommands) buildLaunch(flags []string, forUser bool) (setup.Launch, error) {
	binary, err := os.Executable()
	if err != nil {
		return setup.Launch{}, err
	}
	if found, lookupErr := exec.LookPath("belay"); lookupErr == nil && isSamePath(found, binary) {
		binary = "belay"
		if forUser {
			binary = found // a package manager's symlink stays valid across upgrades
		}
	}
	for _, flag := range [][]string{{"--server", c.conn.server}, {"--tier", c.conn.tier}} {
		if flag[1] != "" {
			flags = slices.Concat(flag, flags)
		}
	}
	_, err = parseMCPFlags(flags)
	return setup.Launch{Command: binary, Flags: flags}, err
}

// parseMCPFlags returns the connection that `belay mcp` would have with flags. It validates them now, because
// the client would report only that the server failed to start.
func parseMCPFlags(flags []string) (*connection, error) {
	parser := newApp()
	command, _, err := parser.newRootCommand([]string{"mcp"}).Find([]string{"mcp"})
	if err == nil {
		err = command.ParseFlags(flags)
	}
	if err == nil {
		err = command.ValidateArgs(command.Flags().Args())
	}
	if err == nil && parser.conn.tier != "" {
		_, err = policy.ParseTier(parser.conn.tier)
	}
	if err != nil {
		return nil, usagef("belay mcp: %v", err)
	}
	return parser.conn, nil
}

func isSamePath(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

// findClientFile returns the config file to edit and the base directory that it was resolved from.
func (c agentCommands) findClientFile(client *setup.Client, forUser bool) (base, file string, err error) {
	configDirs, err := config.LocateDirs()
	if err != nil {
		return "", "", err
	} else if forUser {
		return client.UserFile(configDirs.Home)
	}
	project, err := c.findProjectRoot(configDirs)
	if err != nil {
		return "", "", err
	}
	// A symlink in a cloned repository must not redirect the write to another of the user's files.
	file = client.ProjectFile(project)
	target, err := policy.RealPath(file)
	if err == nil && !pathutil.Within(target, project) {
		return "", "", api.Errorf(api.PolicyDenied, "%s resolves outside the project, to %s", api.ShowPath(file), api.ShowPath(target)).
			Next("Edit that file manually; `belay setup %s --print` shows the entry.", client.Name)
	}
	return project, file, err
}

// findProjectRoot resolves the workspace's first root as the daemon would, without starting the daemon.
func (c agentCommands) findProjectRoot(configDirs config.Dirs) (string, error) {
	dirs, err := resolveDirs(c.conn.listRoots())
	if err != nil {
		return "", err
	}
	if len(c.conn.listRoots()) == 0 {
		home, _ := policy.RealPath(configDirs.Home)
		dirs = workspace.NewRegistry(workspace.Options{StateDir: configDirs.State}).FindEnclosing(dirs[0], home)
	}
	if dirs == nil {
		return "", api.Errorf(api.InvalidArgument, "the working directory is not in a project").Next("Change to a project directory, or pass --scope user.")
	}
	return dirs[0], nil
}

func describePlan(plan *setup.Plan, client *setup.Client, f setupFlags) string {
	path := api.ShowPath(plan.Path)
	switch {
	case !plan.HasChanges() && f.remove:
		return fmt.Sprintf("belay is not in %s.\n", path)
	case !plan.HasChanges():
		return fmt.Sprintf("belay is already in %s.\n", path)
	case f.dryRun:
		return text.Escape(text.Compare(plan.Before, plan.After).Unified(plan.Path, plan.Path)) + "Dry run: nothing was changed.\n"
	case f.remove:
		return fmt.Sprintf("Removed belay from %s.\n", path)
	}
	return fmt.Sprintf("Registered belay in %s. Restart %s to load it.\n", path, client.Title)
}

func formatAdvice(client *setup.Client) string {
	return fmt.Sprintf("\nbelay cannot confine or undo what %s does with its own shell and edit tools. Turn those off.\n%s\n", client.Title, client.Advice)
}

// promptForPackages offers the package registry grant, which most builds need. Setup succeeds either way.
func (c agentCommands) promptForPackages(ctx context.Context, everywhere bool) {
	const explanation = "\nSandboxed commands start with no network, so they cannot install packages."
	if !isTerminal(os.Stdin) {
		fmt.Println(explanation, "`belay allow --packages` lets them.")
		return
	}
	if access, ok := c.conn.call(ctx, new(api.CheckReachRequest)).Reply.(*api.CheckReachResponse); ok && access.GetCommands().GetPackages() {
		return
	}
	fmt.Println(explanation)
	if permissionCommands(c).updateGrants(ctx, &allowFlags{packages: true, everywhere: everywhere}) != nil {
		fmt.Println("`belay allow --packages` grants it later.")
	}
}
