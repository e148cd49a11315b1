package render

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"belay/api"
	"belay/internal/text"
)

// maxLabelBytes limits a checkpoint's label in a heading or a table.
const maxLabelBytes = 72

func formatLabel(label string) string {
	if len(label) > maxLabelBytes {
		label = text.Truncate(label, maxLabelBytes) + "..."
	}
	return text.Escape(label)
}

func describeCheckpoint(checkpoint *api.Checkpoint) string {
	description := "checkpoint " + text.Escape(checkpoint.GetId())
	if checkpoint.GetLabel() != "" {
		description += ": " + formatLabel(checkpoint.GetLabel())
	}
	return description
}

// writeCheckpoint writes only the ID to Body, so that a script can capture it.
func (r reviewRenderer) writeCheckpoint(reply *api.CreateCheckpointResponse) {
	r.writeLine("%s", text.Escape(reply.GetCallId()))
	if reverted := reply.GetReverted(); len(reverted) > 0 {
		lines := r.summarizeChanges("undo", reverted, getTotalCount(reply.GetOverflow(), "reverted", len(reverted)), maxReportedPaths)
		r.writeNote("reverted since the previous checkpoint: %s", strings.Join(lines, ", "))
	}
}

func (r reviewRenderer) writeNetDiff(request *api.GetDiffRequest, reply *api.GetDiffResponse) {
	if request.GetStat() {
		r.writeStat(reply.GetFiles())
	}
	r.writeDiff(reply.GetDiff())
	for _, file := range reply.GetFiles() {
		if file.GetMixed() {
			r.writeNote("%s includes an overlapping change from outside the selected calls", api.ShowPath(file.GetPath()))
		} else if file.GetOmitted() == "denied" && !request.GetStat() {
			r.writeNote("not shown: %s %s", file.GetChange(), api.ShowPath(file.GetPath()))
		}
	}
	if reply.GetNextOffset() != 0 {
		return // the last page has the remaining notes
	}
	subject := "changes"
	if len(reply.GetFiles()) == 0 && request.GetOffset() == 0 {
		subject = "no changes"
	}
	switch session := text.Escape(reply.GetSession()); {
	case reply.GetCheckpoint() != nil:
		r.writeNote("%s by session %s since %s", subject, session, describeCheckpoint(reply.GetCheckpoint()))
	case session != "":
		r.writeNote("%s by session %s", subject, session)
	case len(reply.GetFiles()) == 0:
		r.writeNote("%s", subject)
	}
	for _, path := range reply.GetUncovered() {
		r.writeNote("not recorded: %s: %s", api.ShowPath(path.GetPath()), text.Escape(path.GetReason()))
	}
	r.writeIgnored(reply.GetIgnored())
	coverage := &api.Coverage{Skipped: maps.Clone(reply.GetCoverage().GetSkipped()), TruncatedBy: reply.GetCoverage().GetTruncatedBy()}
	if len(reply.GetIgnored()) > 0 {
		delete(coverage.Skipped, "ignored")
	}
	historyRenderer(r).writeDiffOmissions(coverage, "name a path")
}

func (r reviewRenderer) writeIgnored(groups []*api.IgnoredChanges) {
	var descriptions []string
	for i, group := range groups {
		if i == maxReportedPaths {
			descriptions = append(descriptions, fmt.Sprintf("and %d more", len(groups)-i))
			break
		}
		description := api.ShowPath(group.GetPath())
		if group.GetCount() > 1 {
			description = fmt.Sprintf("%s in %s/", pluralize(group.GetCount(), "file"), description)
		}
		descriptions = append(descriptions, description)
	}
	if len(descriptions) > 0 {
		r.writeNote("also changed, but ignored or in a git dir: %s; name a path to see its diff", strings.Join(descriptions, ", "))
	}
}

// writeStat writes a line for each file, and the totals.
func (r reviewRenderer) writeStat(files []*api.FileDiff) {
	if len(files) == 0 {
		return
	}
	table := tabwriter.NewWriter(&r.Body, 0, 0, 1, ' ', 0)
	var added, removed int32
	for _, file := range files {
		name, counts := api.ShowPath(file.GetPath()), r.formatLineCounts(file.GetAdded(), file.GetRemoved())
		if file.GetOldPath() != "" {
			name = api.ShowPath(file.GetOldPath()) + " => " + name
		}
		if file.GetBinary() {
			counts = "binary"
		} else if file.GetOmitted() != "" {
			counts = file.GetOmitted()
		}
		fmt.Fprintf(table, "%s\t%s\t| %s\n", file.GetChange(), name, counts)
		added, removed = added+file.GetAdded(), removed+file.GetRemoved()
	}
	_ = table.Flush() // a strings.Builder cannot fail
	r.writeLine("%s changed, %s", pluralize(len(files), "file"), r.formatLineCounts(added, removed))
}

func (r reviewRenderer) formatLineCounts(added, removed int32) string {
	return r.colorize(green, fmt.Sprint("+", added)) + " " + r.colorize(red, fmt.Sprint("-", removed))
}

func (r reviewRenderer) writeSessions(reply *api.ListSessionsResponse) {
	if len(reply.GetSessions()) == 0 {
		r.writeNote("no calls are recorded in this workspace")
		return
	}
	formatTime := func(ms int64) string { return time.UnixMilli(ms).Format("2006-01-02 15:04") }
	var aligned strings.Builder
	table := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SESSION\tCLIENT\tSTARTED\tLAST CALL\tPROMPTS\tCALLS\tFILES\tFIRST PROMPT")
	for _, session := range reply.GetSessions() {
		fileCount := strconv.Itoa(int(session.GetChangedFiles()))
		if session.GetChangedFilesTruncated() {
			fileCount += "+"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%d\t%s\t%s\n", text.Escape(cmp.Or(session.GetName(), "-")), text.Escape(session.GetClient()),
			formatTime(session.GetStartTimeMs()), formatTime(session.GetEndTimeMs()), session.GetCheckpoints(), session.GetCalls(), fileCount, formatLabel(session.GetTitle()))
	}
	_ = table.Flush() // a strings.Builder cannot fail
	for line := range strings.Lines(aligned.String()) {
		r.writeLine("%s", strings.TrimRight(line, " \n"))
	}
	if reply.GetMore() {
		r.writeNote("there are older sessions; raise --limit to list them")
	}
}
