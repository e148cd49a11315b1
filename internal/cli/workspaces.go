package cli

import (
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"belay/api"
	"belay/internal/workspace"
)

func (c daemonCommands) newWorkspacesCommand() *cobra.Command {
	request := new(api.DeleteWorkspaceRequest)
	remove := c.bind("remove", request)
	remove.send = func(ctx context.Context) error {
		if name := request.GetWorkspace(); name != "" && !workspace.IsID(name) {
			path, err := filepath.Abs(api.DecodePath(name))
			if err != nil {
				return err
			}
			request.Workspace = api.EncodePath(path)
		}
		return c.out.print(ctx, request)
	}
	command := &cobra.Command{
		Use:   "workspaces",
		Short: "List the known workspaces with their disk use",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return c.out.print(command.Context(), &api.ListWorkspacesRequest{DiskUsage: true})
		},
	}
	command.AddCommand(remove.Command)
	return command
}
