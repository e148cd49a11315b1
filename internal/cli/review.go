package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"belay/api"
)

// findSessionFilter returns the field of request that an explicit session sets, or nil.
func findSessionFilter(request proto.Message) *string {
	switch r := request.(type) {
	case *api.ListCallsRequest:
		return &r.Session
	case *api.GetDiffRequest:
		return &r.Session
	case *api.RevertCallRequest:
		return &r.Session
	}
	return nil
}

func (c historyCommands) newDiffCommand() *cobra.Command {
	request := new(api.GetDiffRequest)
	b := c.bind("diff", request)
	b.Short = "Show the net change of the last prompt, a session or a period"
	b.Long = "Show the net change since the newest checkpoint, or of all of the newest session if it has none. " +
		"It omits what you or another session changed meanwhile, and `git apply` accepts it."
	b.Flags().Lookup("path").Hidden = true
	b.Flags().Lookup("offset").Hidden = true
	b.Flags().Lookup("binary").Usage = "Include the content of binary files; the default unless the output is a terminal."
	c.help.completeFlag(b.Command, "since", c.conn.completeCalls(matchAnyCall))
	c.help.completeFlag(b.Command, "until", c.conn.completeCalls(matchAnyCall))
	b.send = func(ctx context.Context) error {
		if !b.Flags().Changed("binary") {
			request.Binary = !c.out.json && !isTerminal(os.Stdout)
		}
		for {
			outcome := c.conn.call(ctx, request)
			page, _ := outcome.Reply.(*api.GetDiffResponse)
			if err := c.out.printOutcome(request, outcome); err != nil || c.out.json || page.GetNextOffset() == 0 {
				return err
			}
			request.Offset = page.GetNextOffset()
		}
	}
	return b.Command
}

func (c historyCommands) newRewindCommand() *cobra.Command {
	request := &api.RevertCallRequest{Rewind: true}
	b := c.bindUndo("rewind", request)
	b.Use = "rewind [REF]"
	b.Short = "Undo the last prompt, or a session's work since a checkpoint"
	b.Long = "Undo what a session did since REF, and stop the jobs that it has started since. REF is a checkpoint id, a call id, " +
		"or an age such as 10m, which covers all sessions. By default it is the newest checkpoint with changes after it, so a " +
		"second rewind goes further back. `belay redo` reverts a rewind."
	b.Flags().Lookup("since").Hidden = true
	b.ValidArgsFunction = c.conn.completeCalls(matchAnyCall)
	b.setPositional("since")
	return b.Command
}

func (c historyCommands) newCheckpointCommand() *cobra.Command {
	b := c.bind("checkpoint", new(api.CreateCheckpointRequest))
	b.ValidArgsFunction = cobra.NoFileCompletions
	return b.Command
}

func (c historyCommands) newSessionsCommand() *cobra.Command {
	request := new(api.ListSessionsRequest)
	b := c.bind("sessions", request)
	b.send = func(ctx context.Context) error { return c.out.print(ctx, request) }
	b.ValidArgsFunction = cobra.NoFileCompletions
	return b.Command
}
