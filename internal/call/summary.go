package call

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/schema"
	"belay/internal/text"
)

const maxSummaryBytes = 400

// Summarize returns a one-line description of request, for history and job lists.
func Summarize(request proto.Message) string {
	summary := schema.GetStringField(request, schema.Of(request).GetSummaryField())
	switch r := request.(type) {
	case *api.StreamCommandRequest:
		return Summarize(r.GetRun())
	case *api.RunCommandRequest:
		summary = cmp.Or(summary, formatArgv(r.GetArgv()))
		// The description is unverified text from the caller, so it never replaces the command.
		if r.GetDescription() != "" {
			summary = text.Truncate(summary, maxSummaryBytes/2) + " # " + text.Truncate(r.GetDescription(), maxSummaryBytes/4)
		}
	case *api.CreateCheckpointRequest:
		firstLine, _, _ := strings.Cut(strings.TrimSpace(r.GetLabel()), "\n")
		summary = audit.Text(firstLine)
	case *api.ControlJobRequest:
		summary += " " + r.GetJobId()
	case *api.RunBatchRequest:
		if operations := r.GetOperations(); len(operations) > 0 {
			summary = fmt.Sprint(strings.TrimPrefix(summary, "run"), " ", operations[0].GetOp(), " ", operations[0].GetPath(), " ", operations[0].GetTo())
		}
		if remaining := len(r.GetOperations()) - 1; remaining > 0 {
			summary += fmt.Sprintf(" and %d more", remaining)
		}
	}
	return strings.Join(strings.Fields(text.Truncate(summary, maxSummaryBytes)), " ")
}

// formatArgv joins argv with spaces, and quotes the arguments that are empty or contain whitespace.
func formatArgv(argv [][]byte) string {
	words := make([]string, len(argv))
	for i, argument := range argv {
		words[i] = text.EscapeInvalid(string(argument))
		if words[i] == "" || strings.ContainsFunc(words[i], unicode.IsSpace) {
			words[i] = "'" + words[i] + "'"
		}
	}
	return strings.Join(words, " ")
}

// DecodeStrings converts a repeated bytes field, such as argv or an environment,
// whose values need not be UTF-8. It returns nil for an empty field.
func DecodeStrings(values [][]byte) (decoded []string) {
	for _, value := range values {
		decoded = append(decoded, string(value))
	}
	return decoded
}
