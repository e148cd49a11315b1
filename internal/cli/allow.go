package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"belay/api"
	"belay/internal/credential"
	"belay/internal/hosttool"
	"belay/internal/render"
	"belay/internal/sandbox/proxy"
)

// allowFlags holds the flags of `belay allow`.
type allowFlags struct {
	read, write, hosts, ports, envFiles, remove []string
	packages, everywhere                        bool
}

func (c permissionCommands) newAllowCommand() *cobra.Command {
	var f allowFlags
	command := &cobra.Command{
		Use:   "allow",
		Short: "Add, list and remove persistent grants",
		Long: "Add, list and remove persistent grants. With no flag, list them. A grant applies to this workspace\n" +
			"from the next call on, and adding one must be confirmed on a terminal.",
		Example: "  belay allow --write ../shared-lib\n  belay allow --host api.example.com --port 5432\n" +
			"  belay allow --packages --everywhere\n  belay allow --remove 3f9a01c2d4e5",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return c.updateGrants(command.Context(), &f) },
	}
	flags := command.Flags()
	flags.StringArrayVar(&f.read, "read", nil, "let file tools and commands read a `directory` or file")
	flags.StringArrayVar(&f.write, "write", nil, "let file tools and commands read and write a `directory` or file")
	flags.StringArrayVar(&f.hosts, "host", nil, "let commands connect to a `host`: name, *.domain or name:port")
	flags.StringArrayVar(&f.ports, "port", nil, "let commands connect to a `port` on this machine's loopback")
	flags.StringArrayVar(&f.envFiles, "env-files", nil, "grant access to the workspace's .env files to \"commands\" or to \"tools\"")
	c.help.completeChoices(command, "env-files", "commands", "tools")
	flags.BoolVar(&f.packages, "packages", false, "let commands connect to the registries that go, npm, pip, Maven and cargo use")
	flags.BoolVar(&f.everywhere, "everywhere", false, "grant in every workspace")
	flags.StringArrayVar(&f.remove, "remove", nil, "revoke the grant with this `id`")
	return command
}

func (c permissionCommands) updateGrants(ctx context.Context, f *allowFlags) error {
	for _, id := range f.remove {
		if err := c.out.print(ctx, &api.RemoveGrantRequest{Id: id}); err != nil {
			return err
		}
	}
	requests, err := f.buildRequests()
	switch {
	case err != nil:
		return err
	case requests == nil && f.remove == nil:
		return c.out.print(ctx, new(api.ListGrantsRequest))
	case requests == nil:
		return nil
	}
	if err := c.confirmGrants(ctx, requests); err != nil {
		return err
	}
	for _, request := range requests {
		if err := c.out.print(ctx, request); err != nil {
			return err
		}
	}
	return nil
}

func (f *allowFlags) buildRequests() (requests []*api.AddGrantRequest, err error) {
	add := func(kind string, names ...string) {
		for _, name := range names {
			if kind == "read" || kind == "write" {
				name, _ = filepath.Abs(name) // the daemon rejects relative paths
			}
			requests = append(requests, &api.AddGrantRequest{Kind: kind, Name: api.EncodePath(name), Everywhere: f.everywhere})
		}
	}
	if slices.Contains(f.read, "") || slices.Contains(f.write, "") {
		return nil, usagef("--read and --write require a non-empty path")
	}
	add("read", f.read...)
	add("write", f.write...)
	add("host", f.hosts...)
	add("port", f.ports...)
	for _, grantee := range f.envFiles {
		if grantee != "commands" && grantee != "tools" {
			return nil, usagef("--env-files takes commands or tools")
		}
		add("env-files-"+grantee, "")
	}
	if f.packages {
		add("packages", "")
	}
	return requests, nil
}

// confirmGrants prompts with the grants as the daemon would store them. It rewrites each request to the
// resolved target, because a symlink could change while the prompt is open.
func (c permissionCommands) confirmGrants(ctx context.Context, requests []*api.AddGrantRequest) error {
	var prompt strings.Builder
	for _, request := range requests {
		request.DryRun = true
		outcome := c.conn.call(ctx, request)
		if outcome.Error != nil {
			return outcome.Error
		}
		grant := outcome.Reply.(*api.AddGrantResponse).GetGrant()
		request.DryRun, request.Name = false, grant.GetTarget().GetName()
		prompt.WriteString("Agents " + render.Grant(grant) + "\n")
		if request.GetKind() == "packages" {
			prompt.WriteString(c.conn.describeRegistries(ctx))
		}
	}
	return confirmOnTerminal(prompt.String() + "Grant this?")
}

// describeRegistries lists the package registries configured in this environment, for the confirmation prompt.
// It returns "" for a remote daemon, which uses its own configuration.
func (c *connection) describeRegistries(ctx context.Context) string {
	workspace, ok := c.call(ctx, new(api.OpenWorkspaceRequest)).Reply.(*api.OpenWorkspaceResponse)
	if !ok || !c.isLocal() {
		return ""
	}
	isOutsideWorkspace := func(path string) bool {
		return !slices.ContainsFunc(workspace.GetRoots(), func(root string) bool {
			relative, err := filepath.Rel(api.DecodePath(root), path)
			return err == nil && filepath.IsLocal(relative)
		})
	}
	var list strings.Builder
	registries := proxy.FindRegistries(ctx, os.Environ(), isOutsideWorkspace)
	for _, private := range credential.FindRegistries(hosttool.New(os.Environ(), isOutsideWorkspace)) {
		if !slices.Contains(registries, private.Registry) {
			registries = append(registries, private.Registry)
		}
	}
	for _, registry := range registries {
		fmt.Fprintf(&list, "  %-5s  %s\n", registry.Tool, registry.Destination)
	}
	return list.String()
}
