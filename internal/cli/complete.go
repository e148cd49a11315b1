package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"belay/api"
	"belay/internal/render"
)

// Completion scans at most maxScannedCalls recent calls and suggests at most maxSuggestedCalls.
const (
	maxScannedCalls   = 200
	maxSuggestedCalls = 20
)

// completeChoices registers a fixed list of completions for flag.
func (h *lazyHelp) completeChoices(command *cobra.Command, flag string, choices ...string) {
	h.completeFlag(command, flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

func (h *lazyHelp) completeFlag(command *cobra.Command, flag string, complete cobra.CompletionFunc) {
	h.register(func() {
		// This fails only if the flag does not exist or already has a completion function.
		_ = command.RegisterFlagCompletionFunc(flag, complete)
	})
}

// completeCalls completes the IDs of recent calls that match filter, newest first.
func (c *connection) completeCalls(filter func(*api.CallRecord) bool) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, prefix string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
		reply, _ := c.call(command.Context(), &api.ListCallsRequest{Limit: maxScannedCalls}).Reply.(*api.ListCallsResponse)
		for _, call := range reply.GetCalls() {
			if id := call.GetCallId(); len(ids) < maxSuggestedCalls && filter(call) && isCompletionFor(id, prefix) && !slices.Contains(args, id) {
				ids = append(ids, cobra.CompletionWithDesc(id, render.FormatCallTitle(call)))
			}
		}
		return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

func matchAnyCall(*api.CallRecord) bool { return true }

func isUndoable(call *api.CallRecord) bool {
	return call.GetTotalChanged() > 0 && call.GetState() != "undone"
}

// completeApproval completes the IDs of pending approval requests.
func (c *connection) completeApproval(command *cobra.Command, args []string, prefix string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	reply, _ := c.call(command.Context(), new(api.ListApprovalsRequest)).Reply.(*api.ListApprovalsResponse)
	for _, approval := range reply.GetApprovals() {
		if len(args) == 0 && isCompletionFor(approval.GetId(), prefix) {
			ids = append(ids, approval.GetId())
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

// isCompletionFor reports whether id is a safe completion of prefix. Callers choose call IDs, so an ID with
// shell metacharacters or a leading dash is excluded.
func isCompletionFor(id, prefix string) bool {
	const safeChars = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
	return strings.HasPrefix(id, prefix) && strings.Trim(id, safeChars) == "" && !strings.HasPrefix(id, "-")
}
