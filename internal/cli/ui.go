package cli

import (
	"context"
	"fmt"
	"html"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"belay/api"
	"belay/internal/config"
	"belay/internal/desktop"
	"belay/internal/disk"
	"belay/internal/schema"
)

func (c agentCommands) newUICommand() *cobra.Command {
	var noBrowser bool
	command := &cobra.Command{
		Use:   "ui",
		Short: "Open the console: history, undo, jobs, approvals and the audit, live in a browser",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			link, err := c.conn.createConsoleLink(command.Context())
			switch {
			case err != nil:
				return err
			case c.out.json:
				return c.out.printOutcome(nil, schema.NewOutcome(link, nil))
			}
			fmt.Println(link.GetUrl())
			if !noBrowser && desktop.FromEnvironment(os.Environ()).HasDisplay() {
				if err := openBrowser(link.GetUrl()); err != nil {
					fmt.Fprintf(os.Stderr, "belay: cannot start a browser: %v\n", err)
				}
			}
			fmt.Fprintln(os.Stderr, "The link works once, in a browser on this machine.")
			return nil
		},
	}
	command.Flags().BoolVar(&noBrowser, "no-browser", false, "only print the link")
	return command
}

// createConsoleLink returns a console link that selects the current workspace, if there is one.
func (c *connection) createConsoleLink(ctx context.Context) (*api.OpenConsoleResponse, error) {
	daemon, err := c.getClient(ctx)
	if err != nil {
		return nil, err
	}
	workspace, err := daemon.OpenWorkspace(ctx, new(api.OpenWorkspaceRequest))
	if err != nil && len(c.listRoots()) > 0 {
		return nil, err
	}
	link, err := daemon.OpenConsole(ctx, &api.OpenConsoleRequest{Environment: c.buildEnvironment()})
	if err == nil && workspace.GetId() != "" {
		link.Url += "&workspace=" + workspace.GetId()
	}
	return link, err
}

// openBrowser passes link through a redirect page in the state directory, because every local user can read
// the browser's command line.
func openBrowser(link string) error {
	configDirs, err := config.LocateDirs()
	if err != nil {
		return err
	}
	dir, err := filepath.EvalSymlinks(configDirs.State)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, "console.html")
	page := fmt.Sprintf(`<!doctype html><meta http-equiv="refresh" content="0; url=%[1]s"><a href="%[1]s">Open the console</a>`, html.EscapeString(link))
	if err := disk.WriteFile(path, []byte(page), 0o600); err != nil {
		return err
	}
	return desktop.Desktop(nil).Browse(path)
}
