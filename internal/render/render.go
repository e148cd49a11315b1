// Package render formats an outcome as compact text, for a model or for the CLI. A response type with no
// renderer is written field by field.
//
// File contents, names and command output are escaped, so that they cannot inject terminal control sequences
// or imitate belay's own lines.
package render

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/schema"
	"belay/internal/text"
)

// A Style selects the output format.
type Style struct {
	// CLI selects the command-line formats, which follow the equivalent Unix tools.
	CLI bool
	// Terminal is unset when CLI output goes to a pipe or file, where file contents must not be escaped.
	Terminal bool
	Color    bool
	// CodeMode is set for a model that can call tools such as job and result only from scripts.
	CodeMode bool
}

// A Page is the text of one outcome.
type Page struct {
	Style

	// Body is the result, and Notes are hints and warnings about it. The CLI prints Notes to standard error; a
	// model receives them after Body.
	Body, Notes strings.Builder
	// NoMatch is set by a search that found nothing.
	NoMatch bool

	// statusLine is a note that is written after those of the response.
	statusLine string
	// summarizedChanges is set if the changed paths were counted instead of listed.
	summarizedChanges bool
}

// Outcome returns the text of the outcome of a request.
func Outcome(style Style, request proto.Message, outcome schema.Outcome) *Page {
	p := &Page{Style: style}
	if outcome.Reply != nil {
		p.writeReply(request, outcome.Reply)
		p.writeCommonNotes(outcome)
	}
	if p.statusLine != "" {
		p.writeNote("%s", p.statusLine)
	}
	if outcome.Error != nil {
		p.writeError(outcome.Error)
	}
	withEvidence, _ := outcome.Reply.(interface{ GetEvidenceId() string })
	if outcome.Error != nil {
		withEvidence = outcome.Error
	}
	if withEvidence != nil && withEvidence.GetEvidenceId() != "" {
		p.writeNote("evidence_id %s", text.Escape(withEvidence.GetEvidenceId()))
	}
	return p
}

// String returns Body followed by Notes, which is the text that a model receives.
func (p *Page) String() string {
	return strings.TrimSuffix(p.Body.String()+p.Notes.String(), "\n")
}

// writeCommonNotes writes the notes that apply to any response type: replay, overflow and continuation.
func (p *Page) writeCommonNotes(outcome schema.Outcome) {
	if reply, ok := outcome.Reply.(interface{ GetReplayed() bool }); ok && reply.GetReplayed() {
		p.writeNote("replayed: this call id has already completed, so it was not executed again")
	}
	if reply, ok := outcome.Reply.(interface{ GetOverflow() []*api.Overflow }); ok {
		for _, truncated := range reply.GetOverflow() {
			if p.summarizedChanges && truncated.GetField() == "changed" {
				continue // the summary has the total, and shows no rows to continue from
			}
			if truncated.GetRef() == "" {
				p.writeNote("%s shows %d of %d rows; there was no space to store the rest", truncated.GetField(), truncated.GetShown(), truncated.GetTotal())
				continue
			}
			rest := p.formatInvocation("result", `{"action":"page","id":%q,"offset":%d}`, truncated.GetRef(), truncated.GetShown())
			if p.CLI {
				rest = fmt.Sprintf("belay result page %s --offset %d", text.Escape(truncated.GetRef()), truncated.GetShown())
			}
			p.writeNote("%s shows %d of %d rows; the rest: %s", truncated.GetField(), truncated.GetShown(), truncated.GetTotal(), rest)
		}
	}
	if reply, ok := outcome.Reply.(*api.RunCodeResponse); ok && outcome.Error == nil && isNoOp(reply) {
		p.writeNote("it logged and returned nothing: the code is the body of a function, so await any that it defines, and return the result")
	}
	if next := outcome.Continuation(); next != nil && !p.CLI {
		p.writeNote("more: %s %s", next.GetTool(), schema.Encode(next.GetArgs()))
	}
}

func (p *Page) writeError(failure *api.Error) {
	fmt.Fprintf(&p.Notes, "%s: %s\n", p.colorize(red, failure.GetCode()), escapeLines(failure.GetMessage()))
	if failure.GetEffect() != api.EffectNone {
		fmt.Fprintf(&p.Notes, "Effect: %s\n", failure.GetEffect())
	}
	fmt.Fprintf(&p.Notes, "Next: %s\n", escapeLines(failure.GetNextAction()))
}

// formatInvocation formats a tool call in the syntax that is available to the reader.
func (p *Page) formatInvocation(tool, format string, args ...any) string {
	arguments := fmt.Sprintf(format, args...)
	if p.CodeMode {
		return fmt.Sprintf("in run_code, return tools.%s(%s)", tool, arguments)
	}
	return tool + " " + arguments
}

// writeLine appends a formatted line to Body.
func (p *Page) writeLine(format string, args ...any) {
	fmt.Fprintf(&p.Body, format, args...)
	p.Body.WriteByte('\n')
}

// writeNote appends a formatted, bracketed line to Notes.
func (p *Page) writeNote(format string, args ...any) {
	fmt.Fprintf(&p.Notes, "["+format+"]\n", args...)
}

// escapeLines escapes each line of s, and removes the final newline.
func escapeLines(s string) string {
	all := strings.Split(strings.TrimSuffix(s, "\n"), "\n")
	for i, line := range all {
		all[i] = text.Escape(line)
	}
	return strings.Join(all, "\n")
}

// pluralize returns n followed by noun, with an "s" appended unless n is 1.
func pluralize[N int | int32 | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// A color is the parameter of an SGR escape sequence.
type color string

const (
	bold    color = "1"
	dim     color = "2"
	red     color = "31"
	green   color = "32"
	yellow  color = "33"
	magenta color = "35"
	cyan    color = "36"
)

// colorize wraps s in an SGR sequence if p.Color is set.
func (p *Page) colorize(c color, s string) string {
	if !p.Color {
		return s
	}
	return "\x1b[" + string(c) + "m" + s + "\x1b[0m"
}
