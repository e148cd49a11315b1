package render

import (
	"strings"

	"belay/api"
	"belay/internal/text"
)

// An editReply is the reply of write, edit, patch or replace.
type editReply interface {
	GetCallId() string
	GetChanged() []*api.Change
	GetDiff() string
	GetNotes() []string
	GetDryRun() bool
}

// writeEditSummary writes the changed paths, the diff, and a final line with the non-empty details and the
// call ID for undo.
func (r fileRenderer) writeEditSummary(reply editReply, details ...string) {
	if reply.GetDryRun() && len(reply.GetChanged()) > 0 && !r.CLI {
		r.writeLine("This would be done:")
	}
	r.writeChanges(reply.GetChanged())
	r.writeDiff(reply.GetDiff())
	var summary []string
	if len(reply.GetChanged()) == 0 {
		summary = append(summary, "no change")
	}
	for _, detail := range details {
		if detail != "" {
			summary = append(summary, detail)
		}
	}
	if reply.GetDryRun() {
		summary = append(summary, "dry run: nothing was written")
	} else if len(reply.GetChanged()) > 0 {
		summary = append(summary, "call "+text.Escape(reply.GetCallId()))
	}
	r.writeNotes(reply.GetNotes())
	r.writeNote("%s", strings.Join(summary, ", "))
}

func (r fileRenderer) writeFileWrite(reply *api.WriteFileResponse) {
	r.writeEditSummary(reply, pluralize(reply.GetBytes(), "byte"), formatRevision(reply, reply.GetRevision()))
}

func (r fileRenderer) writeEdit(reply *api.EditFileResponse) {
	r.writeEditSummary(reply, pluralize(reply.GetReplacements(), "replacement"), formatRevision(reply, reply.GetRevision()))
}

// formatRevision returns "" in a dry run, because the file never gets that revision.
func formatRevision(reply editReply, revision string) string {
	if revision == "" || reply.GetDryRun() {
		return ""
	}
	return "revision " + revision
}

func (r fileRenderer) writeReplace(reply *api.ReplaceTextResponse) {
	r.NoMatch = reply.GetReplacements() == 0
	r.writeEditSummary(reply, pluralize(reply.GetReplacements(), "replacement")+" in "+pluralize(getTotalCount(reply.GetOverflow(), "changed", len(reply.GetChanged())), "file"))
}

// writeChanges writes one line for each changed path.
func (p *Page) writeChanges(changes []*api.Change) {
	for _, change := range changes {
		p.writeLine("%s %s", p.colorizeChange(change.GetChange()), api.ShowPath(change.GetPath()))
	}
}

// colorizeChange colors a kind of change, such as "created".
func (p *Page) colorizeChange(kind string) string {
	switch kind {
	case "created", "restored":
		return p.colorize(green, kind)
	case "deleted":
		return p.colorize(red, kind)
	}
	return p.colorize(yellow, kind)
}

// writeDiff writes a unified diff. Output to a pipe is not escaped, so that the diff can be applied.
func (p *Page) writeDiff(diff string) {
	if p.CLI && !p.Terminal {
		p.Body.WriteString(diff)
		return
	}
	for line := range strings.Lines(diff) {
		content, ending := text.CutEnding(line)
		content = text.Escape(content)
		switch {
		case strings.HasPrefix(line, "@@"):
			content = p.colorize(cyan, content)
		case isFileHeader(line):
			content = p.colorize(bold, content)
		case line[0] == '+':
			content = p.colorize(green, content)
		case line[0] == '-':
			content = p.colorize(red, content)
		}
		p.Body.WriteString(content + ending)
	}
	if diff != "" && !strings.HasSuffix(diff, "\n") {
		p.Body.WriteByte('\n')
	}
}

func isFileHeader(line string) bool {
	return !strings.ContainsRune(` +-\`, rune(line[0])) || strings.HasPrefix(line, "--- a/") ||
		strings.HasPrefix(line, "+++ b/") || strings.HasSuffix(line, " /dev/null\n")
}
