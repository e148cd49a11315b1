package render

import (
	"strings"

	"belay/api"
	"belay/internal/text"
)

func (r adminRenderer) writeWorkspaces(reply *api.ListWorkspacesResponse) {
	if len(reply.GetWorkspaces()) == 0 {
		r.writeNote("no workspace has been used")
	}
	hasGone := false
	for _, known := range reply.GetWorkspaces() {
		size := ""
		if known.GetUsage() != nil {
			size = formatMegabytes(known.GetUsage().GetBytes())
		}
		r.writeLine("%s %10s  %-11s  %s", r.colorize(yellow, text.Escape(known.GetId())), size, text.Escape(known.GetState()), formatRoots(known))
		r.writeQuotaNote(known.GetRoots(), known.GetUsage())
		hasGone = hasGone || known.GetState() == "gone"
	}
	if hasGone {
		r.writeNote("`belay prune`, in any project, removes the state of the workspaces that are gone")
	}
}

func (p *Page) writeQuotaNote(roots []string, usage *api.DiskUsage) {
	if usage.GetOverQuota() && len(roots) > 0 {
		p.writeNote("the history of %s exceeds undo.history_mb; run `belay prune --older-than 30d` or `belay prune --keep N` there", api.ShowPath(roots[0]))
	}
}

func (p *Page) writeRemovedWorkspace(known *api.KnownWorkspace, dryRun bool) {
	verb := "removed"
	if dryRun {
		verb = "would remove"
	}
	p.writeLine("%s the state of %s (%s): %s", verb, formatRoots(known), text.Escape(known.GetState()), formatMegabytes(known.GetUsage().GetBytes()))
}

func formatRoots(known *api.KnownWorkspace) string {
	roots := make([]string, len(known.GetRoots()))
	for i, root := range known.GetRoots() {
		roots[i] = api.ShowPath(root)
	}
	if known.GetMovedTo() != "" && len(roots) > 0 {
		roots[0] += " -> " + api.ShowPath(known.GetMovedTo())
	}
	return strings.Join(roots, ", ")
}
