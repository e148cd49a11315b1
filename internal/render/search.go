package render

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"belay/api"
	"belay/internal/match"
	"belay/internal/text"
)

func (r searchRenderer) writeList(request *api.BrowseProjectRequest, reply *api.BrowseProjectResponse) {
	defer r.writeNotes(reply.GetNotes())
	if !r.CLI {
		entries := strings.Replace(pluralize(reply.GetTotal(), "entry"), "entrys", "entries", 1)
		r.writeLine("%s%s", entries, formatRowRange(request.GetOffset(), len(reply.GetEntries()), reply.GetContinuation()))
	}
	for _, entry := range reply.GetEntries() {
		name, details := api.ShowPath(entry.GetPath()), []string{}
		switch entry.GetKind() {
		case "directory":
			name = r.colorize(cyan, name+"/")
		case "file":
			details = append(details, pluralize(entry.GetBytes(), "byte"))
		default:
			details = append(details, entry.GetKind())
		}
		if entry.GetIgnored() {
			details = append(details, "ignored")
		}
		if len(details) > 0 && (!r.CLI || r.Terminal) {
			name += r.colorize(dim, "  ("+strings.Join(details, ", ")+")")
		}
		r.writeLine("%s", name)
	}
}

func (r searchRenderer) writeGlob(request *api.GlobRequest, reply *api.GlobResponse) {
	defer r.writeNotes(reply.GetNotes())
	r.NoMatch = reply.GetTotal() == 0
	switch {
	case r.CLI:
	case r.NoMatch:
		r.writeLine("No file matches, of %d.", reply.GetCoverage().GetScannedFiles())
	default:
		r.writeLine("%s%s", pluralize(reply.GetTotal(), "file"), formatRowRange(request.GetOffset(), len(reply.GetPaths()), reply.GetContinuation()))
	}
	for i, path := range reply.GetPaths() {
		if i < len(reply.GetEntries()) {
			entry := reply.GetEntries()[i]
			fmt.Fprintf(&r.Body, "%s %9d ", time.UnixMilli(entry.GetModifiedMs()).Format(time.DateTime), entry.GetBytes())
		}
		r.Body.WriteString(api.ShowPath(path))
		r.Body.WriteByte('\n')
	}
}

// formatRowRange returns the range of rows in a page, or "" if the page has all rows.
func formatRowRange(offset int32, rows int, next *api.Continuation) string {
	if rows == 0 || offset == 0 && next == nil {
		return ""
	}
	return fmt.Sprintf("; rows %d-%d", offset+1, int(offset)+rows)
}

func (r searchRenderer) writeGrep(request *api.GrepRequest, reply *api.GrepResponse) {
	defer r.writeNotes(reply.GetNotes())
	r.NoMatch = reply.GetTotalMatches() == 0
	mode := request.GetOutputMode()
	switch {
	case r.CLI && (mode != "summary" || request.GetOffset() > 0):
	case r.NoMatch:
		r.writeLine("No match in %s.", pluralize(reply.GetCoverage().GetScannedFiles(), "file"))
	default:
		r.writeLine("%s in %s%s", pluralize(reply.GetTotalMatches(), "matching line"), pluralize(reply.GetTotalFiles(), "file"),
			formatRowRange(request.GetOffset(), len(reply.GetMatches()), reply.GetContinuation()))
	}
	if mode != "files" && mode != "count" && mode != "summary" {
		r.writeMatches(request, reply.GetMatches())
		return
	}
	for _, m := range reply.GetMatches() {
		switch path := api.ShowPath(m.GetPath()); mode {
		case "files":
			r.writeLine("%s", r.colorize(magenta, path))
		case "count":
			r.writeLine("%s:%d", r.colorize(magenta, path), m.GetCount())
		default:
			r.writeLine("%7d %s", m.GetCount(), r.colorize(magenta, path+"/"))
		}
	}
}

// writeMatches writes the format of grep -n for the CLI. For a model it writes each path once, and a space
// after the line number, because a tab could be mistaken for indentation.
func (r searchRenderer) writeMatches(request *api.GrepRequest, matches []*api.GrepResponse_Match) {
	highlight, hasContext := r.newHighlighter(request), request.GetBefore()+request.GetAfter() > 0
	var path, shownPath string
	var digits [12]byte
	writeRow := func(number int, separator, content string) {
		if r.CLI {
			r.Body.WriteString(shownPath)
			r.Body.WriteString(separator)
		}
		r.Body.WriteString(r.colorize(green, string(strconv.AppendInt(digits[:0], int64(number), 10))))
		r.Body.WriteString(separator)
		if !r.CLI {
			r.Body.WriteByte(' ')
		}
		r.Body.WriteString(content)
		r.Body.WriteByte('\n')
	}
	for i, m := range matches {
		newFile := m.GetPath() != path
		if newFile {
			path, shownPath = m.GetPath(), r.colorize(magenta, api.ShowPath(m.GetPath()))
		}
		if newFile && !r.CLI {
			r.writeLine("\n%s", shownPath)
		} else if hasContext && !m.GetAdjoins() && i+int(request.GetOffset()) > 0 {
			r.writeLine("--")
		}
		line := int(m.GetLine())
		for n, content := range m.GetBefore() {
			writeRow(line-len(m.GetBefore())+n, "-", r.escapeContent(content))
		}
		content := highlight(m.GetText())
		if m.Kind != nil {
			content = r.colorize(dim, "["+m.GetKind()+"] ") + content
		}
		if m.Column != nil && !r.CLI {
			content += fmt.Sprintf(" [a long line, from column %d]", m.GetColumn())
		}
		writeRow(line, ":", content)
		for n, content := range m.GetAfter() {
			writeRow(line+1+n, "-", r.escapeContent(content))
		}
	}
}

// escapeContent escapes file content, unless the output is a pipe.
func (r searchRenderer) escapeContent(s string) string {
	if r.CLI && !r.Terminal {
		return s
	}
	return text.Escape(s)
}

// newHighlighter returns a function like escapeContent that also colors the matches, if color is enabled.
func (r searchRenderer) newHighlighter(request *api.GrepRequest) func(line string) string {
	if !r.Color {
		return r.escapeContent
	}
	pattern, err := match.Compile(request.GetPattern(), match.Options{
		Literal: request.GetLiteral(), IgnoreCase: request.GetIgnoreCase(), Word: request.GetWord(),
	})
	if err != nil {
		return r.escapeContent
	}
	return func(line string) string {
		var highlighted strings.Builder
		offset := 0
		for _, span := range pattern.FindSpans([]byte(line)) {
			highlighted.WriteString(r.escapeContent(line[offset:span[0]]) + r.colorize(red, r.escapeContent(line[span[0]:span[1]])))
			offset = span[1]
		}
		return highlighted.String() + r.escapeContent(line[offset:])
	}
}

// formatIndexStatus describes the state of a search index in one line.
func formatIndexStatus(index *api.IndexStatus) string {
	switch index.GetState() {
	case "off":
		return "index off: searches scan"
	case "idle":
		return "index idle: it starts with the next search"
	}
	summary := fmt.Sprintf("index %s: %d of %s, %d MB", index.GetState(), index.GetIndexedFiles(), pluralize(index.GetFiles(), "file"), (index.GetMemoryBytes()+5e5)/1e6)
	if index.GetState() == "full" {
		summary += "; searches scan the rest, and index_memory_mb raises the limit"
	} else if index.GetState() == "ready" && index.GetIndexedFiles() < index.GetFiles() {
		summary += "; the rest changed recently, and searches scan them until the next index update"
	}
	if !index.GetWatched() {
		summary += "; not watched, so each search first rescans the tree"
	}
	return summary
}

func (r searchRenderer) writeIndexStatus(reply *api.IndexWorkspaceResponse) {
	r.writeLine("%s", formatIndexStatus(reply.GetIndex()))
	if reply.GetBaselineReady() {
		r.writeLine("undo baseline ready")
	} else {
		r.writeLine("undo baseline: %d of %s", reply.GetBaselineFiles(), pluralize(reply.GetBaselineTotalFiles(), "file"))
	}
}
