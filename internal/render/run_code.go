package render

import (
	"fmt"

	"belay/api"
	"belay/internal/schema"
	"belay/internal/text"
)

func (r jobRenderer) writeScriptResult(reply *api.RunCodeResponse) {
	if reply.JobId != nil {
		r.writeNote("the script is still running; wait for it: %s", r.formatWait(reply.GetJobId()))
		return
	}
	if reply.GetOutput() != "" {
		r.writeLine("%s", escapeLines(reply.GetOutput()))
	}
	if returned := reply.GetValue().GetStringValue(); returned != "" {
		r.writeLine("%s", escapeLines(returned))
	} else if reply.GetValue() != nil {
		r.writeLine("%s", text.Escape(string(schema.Encode(reply.GetValue()))))
	}
	r.writeFailedCalls(reply.GetCalls())
	r.writeUnrestorable(reply.GetUncovered())
	summary := pluralize(reply.GetTotalCalls(), "call")
	switch changed := getTotalCount(reply.GetOverflow(), "changed", len(reply.GetChanged())); {
	case reply.GetRolledBack():
		r.writeNote("%s; every change was rolled back", summary)
	case changed > 0:
		r.writeNote("%s changed %s; call %s", summary, pluralize(changed, "path"), reply.GetCallId())
	case len(reply.GetUncovered()) > 0:
		r.writeNote("%s; no other change remains", summary)
	default:
		r.writeNote("%s, nothing changed", summary)
	}
}

// writeFailedCalls reports a script's failed calls, at most maxRepeats for each line, tool and error code.
func (r jobRenderer) writeFailedCalls(calls []*api.RunCodeResponse_Call) {
	const maxRepeats = 5
	var kinds []string
	counts := map[string]int{}
	for _, call := range calls {
		if call.Code == nil {
			continue
		}
		kind := fmt.Sprintf("line %d: %s failed with %s", call.GetLine(), call.GetTool(), call.GetCode())
		counts[kind]++
		if counts[kind] <= maxRepeats {
			r.writeNote("%s: %s", kind, text.Escape(call.GetMessage()))
		} else if counts[kind] == maxRepeats+1 {
			kinds = append(kinds, kind)
		}
	}
	for _, kind := range kinds {
		r.writeNote("%s %s", kind, pluralize(counts[kind]-maxRepeats, "more time"))
	}
}

// isNoOp reports whether a script ended with no call, output or value, as when it only defines a function.
func isNoOp(reply *api.RunCodeResponse) bool {
	return reply.JobId == nil && reply.GetTotalCalls() == 0 && reply.GetOutput() == "" && reply.GetValue() == nil
}

// getTotalCount returns the length of field before it was truncated to shown rows.
func getTotalCount(overflow []*api.Overflow, field string, shown int) int {
	for _, truncated := range overflow {
		if truncated.GetField() == field {
			return int(truncated.GetTotal())
		}
	}
	return shown
}
