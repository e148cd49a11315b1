package agenttest

import (
	"encoding/json"
	"io"
	"regexp"
	"strings"
)

// Gemini is the streamGenerateContent API: https://ai.google.dev/api/generate-content.
type Gemini struct{}

// Parse implements [Protocol].
func (Gemini) Parse(path string, body []byte) (Request, bool) {
	var decoded struct {
		Tools    []struct{ FunctionDeclarations []struct{ Name string } }
		Contents []struct {
			Parts []struct {
				FunctionResponse *struct {
					ID       string
					Response any
				}
			}
		}
	}
	if !strings.HasSuffix(path, ":streamGenerateContent") || json.Unmarshal(body, &decoded) != nil {
		return Request{}, false
	}
	request := Request{Results: map[string]string{}}
	for _, tool := range decoded.Tools {
		for _, declaration := range tool.FunctionDeclarations {
			request.Tools = append(request.Tools, declaration.Name)
		}
	}
	callID := regexp.MustCompile(`call_\d+`) // Gemini CLI can add the tool's name to it
	for _, content := range decoded.Contents {
		for _, part := range content.Parts {
			if result := part.FunctionResponse; result != nil {
				request.Results[callID.FindString(result.ID)] = encodeJSON(result.Response)
			}
		}
	}
	return request, true
}

// Respond implements [Protocol].
func (Gemini) Respond(w io.Writer, step Step, callID string) {
	part := object{"text": "End of script."}
	if step.Tool != "" {
		part = object{"functionCall": object{"id": callID, "name": step.Tool, "args": step.Input}}
	}
	WriteEvent(w, "", object{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}}})
}
