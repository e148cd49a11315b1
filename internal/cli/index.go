package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"belay/api"
)

func (c daemonCommands) newIndexCommand() *cobra.Command {
	request := new(api.IndexWorkspaceRequest)
	b := c.bind("index", request)
	b.Long = "Wait until the search index and the undo baseline are ready. Both are built automatically, so this is never required."
	b.send = func(ctx context.Context) error {
		for {
			outcome := c.conn.call(ctx, request)
			reply, _ := outcome.Reply.(*api.IndexWorkspaceResponse)
			if isTerminal(os.Stderr) {
				fmt.Fprint(os.Stderr, "\r\x1b[K")
			}
			if outcome.Error != nil || reply.GetBaselineReady() && reply.GetIndex().GetState() != "building" {
				return c.out.printOutcome(request, outcome)
			}
			if isTerminal(os.Stderr) {
				fmt.Fprintf(os.Stderr, "index: %d of %d files", reply.GetIndex().GetIndexedFiles(), reply.GetIndex().GetFiles())
				if !reply.GetBaselineReady() {
					fmt.Fprintf(os.Stderr, "; undo baseline: %d of %d files", reply.GetBaselineFiles(), reply.GetBaselineTotalFiles())
				}
			}
		}
	}
	return b.Command
}
