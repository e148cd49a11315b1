package cli

import (
	"encoding/json"
	"os"

	"github.com/spf13/cobra"

	"belay/api"
	"belay/internal/config"
	"belay/internal/state"
)

// newEndpointCommand lets the TypeScript client use the local daemon without repeating how it is located and started.
func (c daemonCommands) newEndpointCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "endpoint",
		Short:  "Start this user's daemon if necessary, and print its socket and token as JSON",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if !c.conn.isLocal() {
				return usagef("the local daemon is not used with --server or BELAY_SERVER")
			}
			if failure := c.conn.call(command.Context(), new(api.IdentityRequest)).Error; failure != nil {
				return failure
			}
			dirs, err := config.LocateDirs()
			if err != nil {
				return err
			}
			token, err := state.ReadToken(dirs.State)
			if err != nil {
				return err
			}
			return json.NewEncoder(os.Stdout).Encode(map[string]string{"socket": state.SocketPath(dirs.State), "token": token})
		},
	}
}
