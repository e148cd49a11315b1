package render

import (
	"strings"

	"belay/api"
	"belay/internal/page"
	"belay/internal/schema"
	"belay/internal/text"
)

func (r jobRenderer) writeResult(request *api.ManageResultRequest, reply *api.ManageResultResponse) {
	switch request.GetAction() {
	case "put":
		r.writeLine("stored %s as %s", pluralize(reply.GetTotal(), "row"), reply.GetId())
		return
	case "release":
		r.writeLine("released %s", text.Escape(reply.GetId()))
		return
	}
	// The rows of spilled output are chunks of text, so they are concatenated.
	var joined strings.Builder
	for _, item := range reply.GetItems() {
		if chunk := item.GetFields()["text"].GetStringValue(); chunk != "" && len(item.GetFields()) == 1 && page.IsSpilled(reply.GetId()) {
			joined.WriteString(chunk)
		} else {
			joined.Write(append(schema.Encode(item), '\n'))
		}
	}
	if joined.Len() > 0 {
		r.writeLine("%s", escapeLines(joined.String()))
	}
	if !r.CLI || joined.Len() == 0 {
		r.writeNote("%s from offset %d, of %d", pluralize(len(reply.GetItems()), "row"), request.GetOffset(), reply.GetTotal())
	}
}
