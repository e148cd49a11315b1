package render

import (
	"fmt"
	"strings"

	"belay/api"
	"belay/internal/text"
)

// writeBatch writes the failed items. It writes the others only for the CLI, or if there are at most
// maxListedItems.
func (r jobRenderer) writeBatch(reply *api.RunBatchResponse) {
	const maxListedItems = 20
	if id := reply.GetJobId(); id != "" {
		r.writeNote("still running: %s", r.formatWait(id))
		return
	}
	colors := map[string]color{"completed": green, "pending": dim, "failed": red, "unknown": yellow}
	for _, item := range reply.GetItems() {
		if item.Error == nil && len(reply.GetItems()) > maxListedItems && !r.CLI {
			continue
		}
		line := fmt.Sprintf("%s %s %s", r.colorize(colors[item.GetState()], item.GetState()), item.GetOp(), api.ShowPath(item.GetPath()))
		if item.GetTo() != "" {
			line += " -> " + api.ShowPath(item.GetTo())
		}
		if item.GetEntries() > 1 {
			line += fmt.Sprintf(" (%d entries, %s)", item.GetEntries(), pluralize(item.GetBytes(), "byte"))
		}
		if item.Error != nil {
			line += ": " + text.Escape(item.GetError())
		}
		r.writeLine("%s", line)
	}
	r.writeUnrestorable(reply.GetUncovered())
	r.writeNote("%s", r.formatBatchSummary(reply))
}

func (r jobRenderer) formatBatchSummary(reply *api.RunBatchResponse) string {
	var details []string
	for _, state := range [...]string{"completed", "pending", "failed", "unknown"} {
		if n := reply.GetCounts()[state]; n > 0 {
			details = append(details, fmt.Sprint(n, " ", state))
		}
	}
	switch resumable := reply.GetCounts()["pending"]+reply.GetCounts()["failed"] > 0; {
	case reply.GetDryRun():
		details = append(details, "dry run: nothing was written")
	case resumable && r.CLI:
		details = append(details, "to resume: belay batch resume "+text.Escape(reply.GetId()))
	case resumable:
		details = append(details, fmt.Sprintf(`to resume: batch {"action":"resume","id":%q}`, reply.GetId()))
	}
	if len(reply.GetChanged()) > 0 && !reply.GetDryRun() {
		details = append(details, "call "+text.Escape(reply.GetCallId()))
	}
	return strings.Join(details, ", ")
}

// writeUnrestorable lists the changed paths that undo cannot restore.
func (p *Page) writeUnrestorable(paths []*api.UncoveredPath) {
	for _, path := range paths {
		p.writeNote("cannot be undone: %s (%s)", api.ShowPath(path.GetPath()), text.Escape(path.GetReason()))
	}
}
