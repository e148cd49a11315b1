package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"belay/api"
	"belay/internal/text"
)

// maxDetailLines returns the limit on path lines in the detail view of one call.
func (r historyRenderer) maxDetailLines() int {
	if r.CLI {
		return unlimitedPaths
	}
	return maxDetailPaths
}

func (r historyRenderer) writeHistory(request *api.ListCallsRequest, reply *api.ListCallsResponse) {
	if request.GetCall() != "" {
		r.writeCallDetails(reply, request.GetPath() != "")
		return
	}
	if request.GetDiff() {
		net := &api.GetDiffResponse{Diff: reply.GetDiff(), Files: reply.GetFiles(), Uncovered: reply.GetUncovered(), Coverage: reply.GetCoverage()}
		reviewRenderer(r).writeNetDiff(new(api.GetDiffRequest), net)
		return
	}
	if len(reply.GetCalls()) == 0 {
		switch {
		case request.GetOffset() > 0:
			r.writeNote("no calls past offset %d", request.GetOffset())
		case request.GetPath() != "":
			r.writeNote("no recorded call changed %s", api.ShowPath(request.GetPath()))
		case request.GetSession() != "" || request.GetSince() != "":
			r.writeNote("no recorded call matches")
		default:
			r.writeNote("no calls are recorded in this workspace")
		}
	}
	calls := reply.GetCalls()
	namesSessions := slices.ContainsFunc(calls, func(call *api.CallRecord) bool { return call.GetSession() != calls[0].GetSession() })
	var group *api.Checkpoint
	for i, call := range calls {
		startsGroup := call.GetCheckpoint().GetId() != group.GetId()
		if IsCheckpoint(call) && !startsGroup {
			continue
		}
		if r.CLI && (i > 0 || request.GetOffset() > 0) {
			r.writeLine("")
		}
		if group = call.GetCheckpoint(); startsGroup {
			r.writeGroupHeading(call)
		}
		if !IsCheckpoint(call) {
			r.writeCallHeader(call, namesSessions)
			r.writeChangeSummary("  ", call.GetTool(), call.GetChanged(), int(call.GetTotalChanged()), maxListedPaths)
		}
	}
}

// IsCheckpoint reports whether a listed call is a checkpoint.
func IsCheckpoint(call *api.CallRecord) bool { return call.GetCheckpoint().GetId() == call.GetCallId() }

// writeGroupHeading introduces the calls that have the checkpoint of call.
func (r historyRenderer) writeGroupHeading(call *api.CallRecord) {
	heading := "no checkpoint"
	if checkpoint := call.GetCheckpoint(); checkpoint != nil {
		heading = fmt.Sprintf("%s (session %s, client %s)", describeCheckpoint(checkpoint), text.Escape(call.GetSessionName()), text.Escape(call.GetClient()))
	}
	r.writeLine("%s", r.colorize(cyan, "== "+heading))
}

// writeCallHeader writes a call's ID, time, title and non-default attributes. The session is named
// if namesSession is set, and for the CLI unless it is the CLI's own.
func (r historyRenderer) writeCallHeader(call *api.CallRecord, namesSession bool) {
	var attributes []string
	if call.GetState() != "committed" {
		attributes = append(attributes, strings.ReplaceAll(call.GetState(), "_", " "))
	}
	if call.GetInferred() {
		attributes = append(attributes, "inferred")
	}
	if call.Parent != nil {
		attributes = append(attributes, "in script "+text.Escape(call.GetParent()))
	}
	if call.Checkpoint == nil && call.GetSession() != "" && (namesSession || r.CLI && call.GetSession() != api.CLISession) {
		attributes = append(attributes, "session "+text.Escape(call.GetSessionName()))
	}
	if call.GetClient() != "owner" {
		attributes = append(attributes, "by "+text.Escape(call.GetClient()))
	}
	suffix := ""
	if len(attributes) > 0 {
		suffix = " " + r.colorize(magenta, "("+strings.Join(attributes, ", ")+")")
	}
	timestamp := time.UnixMilli(call.GetTimeMs()).Format(time.DateTime)
	r.writeLine("%s %s %s%s", r.colorize(yellow, text.Escape(call.GetCallId())), r.colorize(dim, timestamp), r.colorize(bold, FormatCallTitle(call)), suffix)
}

// FormatCallTitle returns the call's tool name and truncated summary.
func FormatCallTitle(call *api.CallRecord) string {
	const maxSummaryBytes = 100
	tool, summary := call.GetTool(), call.GetSummary()
	if call.GetRedo() {
		tool = "redo"
	}
	if len(summary) > maxSummaryBytes {
		summary = text.Truncate(summary, maxSummaryBytes) + "..."
	}
	return strings.TrimSpace(tool + " " + text.Escape(summary))
}

func (r historyRenderer) writeCallDetails(reply *api.ListCallsResponse, hasPathFilter bool) {
	for _, call := range reply.GetCalls() {
		r.writeCallHeader(call, false)
		if hasPathFilter {
			r.writeChanges(reply.GetChanged())
		} else {
			r.writeChangeSummary("", call.GetTool(), reply.GetChanged(), int(call.GetTotalChanged()), r.maxDetailLines())
		}
	}
	if r.CLI && reply.GetDiff() != "" {
		r.writeLine("")
	}
	r.writeDiff(reply.GetDiff())
	if len(reply.GetChanged()) == 0 && hasPathFilter {
		r.writeNote("it changed nothing at that path")
	} else if len(reply.GetChanged()) == 0 {
		r.writeNote("it changed no file")
	}
	for _, path := range reply.GetUncovered() {
		r.writeNote("cannot be undone: %s: %s", api.ShowPath(path.GetPath()), text.Escape(path.GetReason()))
	}
	r.writeDiffOmissions(reply.GetCoverage(), "name a path")
}

// writeDiffOmissions reports the files that a history diff omits. hint describes how to request them.
func (r historyRenderer) writeDiffOmissions(coverage *api.Coverage, hint string) {
	for _, omission := range [...]struct{ reason, description string }{
		{"ignored", "ignored or in a git dir; " + hint + " to see one"},
		{"denied", "not readable by this caller; `belay why PATH` gives the rule"},
		{"outside", "outside the workspace; " + hint + " to see one"},
		{"too-large", "too large for a diff"},
		{"not-kept", "whose contents were not stored"},
	} {
		if n := coverage.GetSkipped()[omission.reason]; n > 0 {
			r.writeNote("the diff omits %s %s", pluralize(n, "file"), omission.description)
		}
	}
	if coverage.GetTruncatedBy() != "" {
		r.writeNote("the diff is truncated; %s to see the rest", hint)
	}
}

func (r historyRenderer) writeUndo(request *api.RevertCallRequest, reply *api.UndoReport) {
	const maxListedCalls = 10
	conjugate := func(past, infinitive string) string {
		if reply.GetDryRun() {
			return "would " + infinitive
		}
		return past
	}
	isIneffective, degree := reply.GetPartial() && len(reply.GetChanged()) == 0, ""
	if reply.GetPartial() {
		degree = "partly "
	}
	if checkpoint := reply.GetCheckpoint(); checkpoint != nil && len(reply.GetUndone()) > 0 && !isIneffective {
		r.writeLine("%s to %s", conjugate(degree+"rewound", degree+"rewind"), r.colorize(bold, describeCheckpoint(checkpoint)))
	}
	for _, job := range reply.GetStoppedJobs() {
		r.writeLine("%s job %s (%s)", conjugate("stopped", "stop"), r.colorize(bold, FormatCallTitle(job)), text.Escape(job.GetCallId()))
	}
	for i, call := range reply.GetUndone() {
		if isIneffective {
			break
		}
		if i == maxListedCalls {
			r.writeLine("and %d more", getTotalCount(reply.GetOverflow(), "undone", len(reply.GetUndone()))-maxListedCalls)
			break
		}
		r.writeUndoneCall(call, reply.GetDryRun())
	}
	maxLines := maxReportedPaths
	if reply.GetDryRun() && r.CLI {
		maxLines = unlimitedPaths
	}
	r.writeChangeSummary("", "undo", reply.GetChanged(), getTotalCount(reply.GetOverflow(), "changed", len(reply.GetChanged())), maxLines)
	if merged := reply.GetMerged(); len(merged) > 0 && len(reply.GetConflicts()) == 0 {
		subject := api.ShowPath(merged[0])
		if count := getTotalCount(reply.GetOverflow(), "merged", len(merged)); count > 1 {
			subject += " and " + pluralize(count-1, "other file")
		}
		r.writeLine("%s later edits of %s", conjugate("preserved", "preserve"), subject)
	}
	r.writeDiff(reply.GetDiff())
	if r.CLI {
		r.writeDiffOmissions(reply.GetCoverage(), "run belay show CALL PATH")
	} else {
		r.writeDiffOmissions(reply.GetCoverage(), "call history with call and path")
	}
	for _, conflict := range reply.GetConflicts() {
		subject := cmp.Or(api.ShowPath(conflict.GetPath()), "call "+text.Escape(cmp.Or(conflict.GetCallId(), "selection")))
		r.writeLine("%s %s: %s (%s)", r.colorize(red, "conflict"), subject, text.Escape(conflict.GetDetail()), conflict.GetReason())
	}
	for _, path := range reply.GetSkipped() {
		r.writeLine("%s %s: %s", r.colorize(magenta, "skipped"), api.ShowPath(path.GetPath()), text.Escape(path.GetReason()))
	}
	for _, id := range reply.GetAlreadyUndone() {
		r.writeNote("call %s was undone before", text.Escape(id))
	}
	switch {
	case reply.GetDryRun() && len(reply.GetConflicts()) > 0:
		r.writeNote("dry run: the undo would be rejected")
	case reply.GetDryRun() && reply.GetPartial():
		r.writeNote("dry run: the undo would not restore the skipped paths")
	case reply.GetDryRun():
		r.writeNote("dry run: nothing was written")
	case len(reply.GetConflicts()) > 0, reply.GetPartial() && len(reply.GetChanged()) == 0:
	case len(reply.GetChanged()) == 0 && len(reply.GetUndone()) > 0 && r.CLI:
		r.writeNote("no file was changed, but these calls now count as undone; if their changes are only stashed, run `%s`", text.Escape(formatUndoCommand(reply.GetCallId())))
	case len(reply.GetChanged()) == 0:
		r.writeNote("no file was changed")
	case !r.CLI:
		r.writeNote("call %s; undo that to redo", text.Escape(reply.GetCallId()))
	case request.GetForce(), len(reply.GetSkipped()) > 0, reply.GetCheckpoint() != nil:
		// The command names the call, because belay redo skips an undo of an undo.
		r.writeNote("what this removed or replaced is saved: `%s` restores it", text.Escape(formatUndoCommand(reply.GetCallId())))
	}
}

// formatUndoCommand returns the command line that undoes the call callID, which its caller chose.
func formatUndoCommand(callID string) string {
	if strings.HasPrefix(callID, "-") {
		return "belay undo -- " + text.QuoteShellWord(callID)
	}
	return "belay undo " + text.QuoteShellWord(callID)
}

func (r historyRenderer) writeUndoneCall(call *api.CallRecord, dryRun bool) {
	verb, action, title := "undo", "undid", FormatCallTitle(call)
	if call.GetTool() == "undo" && !call.GetRedo() {
		verb, action, title = "redo", "redid", strings.TrimPrefix(title, "undo of ")
	}
	if dryRun {
		action = "would " + verb
	}
	r.writeLine("%s %s (%s)", action, r.colorize(bold, title), text.Escape(call.GetCallId()))
}

func (r historyRenderer) writePrune(request *api.DeleteCallHistoryRequest, reply *api.DeleteCallHistoryResponse) {
	for _, known := range reply.GetRemovedWorkspaces() {
		r.writeRemovedWorkspace(known, reply.GetDryRun())
	}
	if reply.GetDryRun() {
		r.writeLine("would drop %s; history takes %s", pluralize(reply.GetDeleted(), "call"), formatMegabytes(reply.GetBytes()))
		return
	}
	r.writeLine("dropped %s and freed %s; history takes %s", pluralize(reply.GetDeleted(), "call"), formatMegabytes(reply.GetFreedBytes()), formatMegabytes(reply.GetBytes()))
	if len(request.GetCalls()) == 0 && request.GetOlderThan() == "" && request.Keep == nil && !request.GetAll() {
		r.writeNote("to drop calls too, name them or pass --older-than 30d, --keep N or --all")
	}
}

func formatMegabytes(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }
