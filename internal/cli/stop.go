package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"belay/api"
	"belay/client"
	"belay/internal/config"
	"belay/internal/state"
)

func (c daemonCommands) newStopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop the daemon, after in-flight calls complete",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if !c.conn.isLocal() {
				return c.out.print(command.Context(), new(api.ShutdownRequest))
			}
			configDirs, err := config.LocateDirs()
			if err != nil {
				return err
			}
			stopped, err := c.stopLocal(command.Context(), configDirs.State, new(api.ShutdownRequest))
			if err == nil && !stopped {
				fmt.Println("The daemon is not running.")
			}
			return err
		},
	}
}

// stopLocal sends Shutdown to this user's daemon, and waits until it releases the lock on stateDir. It returns
// false if no daemon was running.
func (c daemonCommands) stopLocal(ctx context.Context, stateDir string, request *api.ShutdownRequest) (bool, error) {
	if !state.IsLocked(stateDir) {
		return false, nil
	}
	daemon, err := client.New(client.Options{StateDir: stateDir, NoStart: true})
	if err != nil {
		return false, err
	}
	defer daemon.Close()
	var stoppingPID int32
	for deadline := time.Now().Add(5 * time.Minute); state.IsLocked(stateDir); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false, api.Errorf(api.TimedOut, "the daemon (process %d) has not stopped", stoppingPID).Next("See daemon.log in %s.", stateDir)
		}
		if stoppingPID != 0 {
			// Another client may have started the next daemon already.
			if next, err := daemon.Identity(ctx, new(api.IdentityRequest)); err == nil && next.GetPid() != stoppingPID {
				break
			}
			continue
		}
		// A daemon that is starting or stopping holds the lock but does not respond.
		reply, err := daemon.Shutdown(ctx, request)
		if err != nil && api.CodeOf(err) != api.Unavailable {
			return false, err
		}
		stoppingPID = reply.GetPid()
	}
	return true, nil
}
