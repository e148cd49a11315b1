package cli

import (
	"context"

	"github.com/spf13/cobra"

	"belay/api"
	"belay/internal/render"
)

func (c historyCommands) newHistoryCommand() *cobra.Command {
	b := c.bind("history", new(api.ListCallsRequest))
	c.help.completeFlag(b.Command, "call", c.conn.completeCalls(matchAnyCall))
	return b.Command
}

func (c historyCommands) newShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "show [CALL [PATH]]",
		Short: "Show what a call changed, as a diff",
		Long:  "Show what a call changed, as a diff. Without a call, show the newest. A path narrows the diff to a file or directory.",
		ValidArgsFunction: func(command *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return c.conn.completeCalls(matchAnyCall)(command, args, prefix)
		},
		RunE: func(command *cobra.Command, args []string) error {
			request := new(api.ListCallsRequest)
			switch len(args) {
			case 0:
				return c.showNewest(command.Context())
			case 1:
			case 2:
				request.Path = api.EncodePath(api.DecodePath(args[1]))
			default:
				return usagef("unexpected argument %q", args[2])
			}
			request.Call = args[0]
			return c.out.print(command.Context(), request)
		},
	}
}

func (c historyCommands) showNewest(ctx context.Context) error {
	request := new(api.ListCallsRequest)
	outcome := c.conn.call(ctx, request)
	reply, _ := outcome.Reply.(*api.ListCallsResponse)
	for _, call := range reply.GetCalls() {
		if !render.IsCheckpoint(call) {
			return c.out.print(ctx, &api.ListCallsRequest{Call: call.GetCallId()})
		}
	}
	return c.out.printOutcome(request, outcome)
}

func (c historyCommands) newUndoCommand() *cobra.Command {
	b := c.bindUndo("undo", new(api.RevertCallRequest))
	b.Long = "Undo the last change in the workspace, or the calls named. Run it again to go further back. " +
		"Later edits of a text file are preserved; if one overlaps the change, nothing is undone."
	b.ValidArgsFunction = c.conn.completeCalls(isUndoable)
	c.help.completeFlag(b.Command, "since", c.conn.completeCalls(matchAnyCall))
	return b.Command
}

// bindUndo derives a command that sends request, with the flags that undo and rewind share.
func (c historyCommands) bindUndo(name string, request *api.RevertCallRequest) *binding {
	b := c.bind(name, request)
	for _, flag := range [...]string{"calls", "redo", "rewind"} {
		b.Flags().Lookup(flag).Hidden = true
	}
	b.Flags().Lookup("force").Usage = "Overwrite later changes that conflict, and save them in history."
	b.Flags().Lookup("skip-conflicts").Usage = "Leave the files that have a conflict unchanged, and revert the others."
	b.Flags().Lookup("path").Usage = "Revert only this file or directory; repeat for several."
	return b
}

func (c historyCommands) newRedoCommand() *cobra.Command {
	request := &api.RevertCallRequest{Redo: true}
	command := &cobra.Command{
		Use:   "redo",
		Short: "Revert the last undo or rewind",
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usagef("unexpected argument %q; to revert an earlier undo, pass its id to `belay undo`", args[0])
			}
			return c.out.print(command.Context(), request)
		},
	}
	command.ValidArgsFunction = cobra.NoFileCompletions
	command.Flags().BoolVarP(&request.Force, "force", "f", false, "Overwrite later changes, and save them in history.")
	command.Flags().BoolVarP(&request.DryRun, "dry-run", "n", false, "Show the changes without applying them.")
	command.Flags().BoolVar(&request.SkipConflicts, "skip-conflicts", false, "Leave the files that have a conflict unchanged.")
	command.Flags().StringVar(&request.CallId, "call-id", "", "Idempotency key: a retry with the same id takes effect once.")
	return command
}

func (c historyCommands) newPruneCommand() *cobra.Command {
	b := c.bind("prune", new(api.DeleteCallHistoryRequest))
	b.ValidArgsFunction = c.conn.completeCalls(matchAnyCall)
	return b.Command
}
