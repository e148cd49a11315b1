package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"belay/api"
	"belay/client"
	"belay/internal/schema"
	"belay/internal/version"
)

func (c daemonCommands) newStatusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the daemon and its workspaces, without starting it",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			options := c.conn.buildClientOptions(api.ViaCLI, "cli")
			options.NoStart = true
			options.Header.Del(api.HeaderBuild) // a status query must not trigger a daemon upgrade
			daemon, err := client.New(options)
			if err != nil {
				return err
			}
			request := &api.HealthRequest{DiskUsage: true}
			outcome := schema.Call(command.Context(), daemon.RPC, request)
			if outcome.Error.GetCode() == string(api.Unavailable) && options.Server == "" && !c.out.json {
				fmt.Println("The daemon is not running. The next call starts it.")
				return nil
			}
			return c.out.printOutcome(request, outcome)
		},
	}
}

func (c daemonCommands) newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			fmt.Printf("belay %s (protocol %d)\n", version.String(), api.Protocol)
		},
	}
}
