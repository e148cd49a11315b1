package render

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"belay/api"
	"belay/internal/schema"
	"belay/internal/text"
)

// writeRead writes a header and numbered lines for a model, and the plain text for the CLI.
func (r fileRenderer) writeRead(reply *api.ReadFileResponse) {
	r.writeFilePage(reply)
	for _, file := range reply.GetFiles() {
		r.writeLine("")
		r.writeFilePage(file)
		r.writeCommonNotes(schema.Outcome{Reply: file})
	}
}

func (r fileRenderer) writeFilePage(reply *api.ReadFileResponse) {
	defer r.writeNotes(reply.GetNotes())
	switch {
	case r.CLI && r.Terminal:
		r.Body.WriteString(text.Escape(reply.GetText()))
	case r.CLI:
		r.Body.WriteString(reply.GetText())
	case reply.GetView() == "hex":
		r.writeReadHeader(reply, "rows")
		r.Body.WriteString(reply.GetText())
	default:
		r.Body.Grow(len(reply.GetText()) + 8*int(reply.GetLines()) + len(reply.GetPath()) + 100)
		r.writeReadHeader(reply, "lines")
		r.writeNumberedLines(reply)
	}
}

// writeReadHeader writes a line such as: main.go, lines 1-20 of 80, revision 0f3a…, CRLF
func (r fileRenderer) writeReadHeader(reply *api.ReadFileResponse, unit string) {
	r.Body.WriteString(api.ShowPath(reply.GetPath()))
	switch first, last := reply.GetOffset(), reply.GetOffset()+reply.GetLines()-1; {
	case reply.GetLines() == 0 && reply.TotalLines != nil:
		r.Body.WriteString(", " + pluralize(reply.GetTotalLines(), unit[:len(unit)-1]))
	case reply.GetLines() == 0:
	case first < 0:
		fmt.Fprintf(&r.Body, ", %s %d to %d from the end", unit, first, last)
	case reply.TotalLines == nil:
		fmt.Fprintf(&r.Body, ", %s %d-%d", unit, first, last)
	default:
		fmt.Fprintf(&r.Body, ", %s %d-%d of %d", unit, first, last, reply.GetTotalLines())
	}
	writeDetail := func(applies bool, label string) {
		if applies {
			r.Body.WriteString(", " + label)
		}
	}
	content := reply.GetText()
	crlf := strings.Count(content, "\r\n")
	allCRLF := crlf > 0 && crlf == strings.Count(content, "\n")
	writeDetail(reply.Revision != nil, "revision "+reply.GetRevision())
	writeDetail(reply.GetEncoding() != "", reply.GetEncoding())
	writeDetail(reply.GetView() == "cells", "notebook cells, whose source edit (not patch) takes as shown")
	writeDetail(reply.GetBom(), "BOM")
	writeDetail(allCRLF, "CRLF")
	writeDetail(crlf > 0 && !allCRLF, "mixed CRLF and LF")
	writeDetail(content != "" && !strings.HasSuffix(content, "\n"), "no final newline")
	r.Body.WriteByte('\n')
}

// writeNumberedLines writes "N | text" for each line. It uses no tab or padding before the text, because a
// model could mistake that for indentation.
func (r fileRenderer) writeNumberedLines(reply *api.ReadFileResponse) {
	number, truncations := reply.GetOffset(), reply.GetCuts()
	var digits [16]byte
	for line := range strings.Lines(reply.GetText()) {
		content, _ := text.CutEnding(line)
		r.Body.Write(append(strconv.AppendInt(digits[:0], int64(number), 10), " | "...))
		r.Body.WriteString(text.Escape(content))
		if len(truncations) > 0 && truncations[0].GetLine() == number {
			fmt.Fprintf(&r.Body, "… [truncated: the line has %d bytes; for more, read with offset %d, column %d]", truncations[0].GetBytes(), number, truncations[0].GetNextColumn())
			truncations = truncations[1:]
		}
		r.Body.WriteByte('\n')
		number++
	}
}

func (p *Page) writeNotes(notes []string) {
	for _, note := range notes {
		p.writeNote("%s", strings.ReplaceAll(text.Escape(note), "\n", `\n`))
	}
}

func (r fileRenderer) writeImageInfo(reply *api.ViewImageResponse) {
	r.writeLine("%s: %s, %dx%d, %s; sent as %s, %dx%d", api.ShowPath(reply.GetPath()),
		reply.GetOriginalFormat(), reply.GetOriginalWidth(), reply.GetOriginalHeight(), pluralize(reply.GetOriginalBytes(), "byte"),
		reply.GetMimeType(), reply.GetWidth(), reply.GetHeight())
	r.writeNotes(reply.GetNotes())
}

func (r fileRenderer) writeStat(reply *api.StatFileResponse) {
	path := api.ShowPath(reply.GetPath())
	if !reply.GetExists() {
		r.writeLine("%s does not exist", path)
		return
	}
	revision := ""
	if reply.Revision != nil {
		revision = ", revision " + reply.GetRevision()
	}
	r.writeLine("%s: %s, %s, mode %s, modified %s%s", path, reply.GetKind(), pluralize(reply.GetBytes(), "byte"),
		reply.GetMode(), time.UnixMilli(reply.GetModifiedMs()).Format(time.RFC3339), revision)
}
