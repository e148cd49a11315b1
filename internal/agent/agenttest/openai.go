package agenttest

import (
	"encoding/json"
	"io"
	"strings"
)

// OpenAI is the streaming Responses API: https://platform.openai.com/docs/api-reference/responses-streaming.
// A step whose Input is a string calls a free-form tool.
type OpenAI struct{}

// An openAITool is a tool, or a namespace of tools.
type openAITool struct {
	Name  string
	Tools []openAITool
}

func listToolNames(tools []openAITool) (names []string) {
	for _, tool := range tools {
		names = append(append(names, tool.Name), listToolNames(tool.Tools)...)
	}
	return names
}

// Parse implements [Protocol].
func (OpenAI) Parse(path string, body []byte) (Request, bool) {
	var decoded struct {
		Tools []openAITool
		Input []struct {
			Type   string
			CallID string `json:"call_id"`
			Output any
			Tools  []openAITool
		}
		// Text.Format is set in a request for a title.
		Text struct{ Format any }
	}
	if !strings.HasSuffix(path, "/responses") || json.Unmarshal(body, &decoded) != nil {
		return Request{}, false
	}
	if decoded.Text.Format != nil {
		return Request{}, true
	}
	request := Request{Tools: listToolNames(decoded.Tools), Results: map[string]string{}}
	for _, item := range decoded.Input {
		request.Tools = append(request.Tools, listToolNames(item.Tools)...)
		if strings.HasSuffix(item.Type, "_output") {
			request.Results[item.CallID] = FlattenText(item.Output)
		}
	}
	return request, true
}

// Respond implements [Protocol].
func (OpenAI) Respond(w io.Writer, step Step, callID string) {
	item := object{"type": "function_call", "call_id": callID, "name": step.Tool, "arguments": encodeJSON(step.Input)}
	if input, isFreeForm := step.Input.(string); isFreeForm {
		item = object{"type": "custom_tool_call", "call_id": callID, "name": step.Tool, "input": input}
	} else if step.Tool == "" {
		item = object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": "End of script."}}}
	}
	send := func(name string, event object) {
		event["type"] = name
		WriteEvent(w, name, event)
	}
	send("response.created", object{"response": object{"id": "resp_" + callID}})
	send("response.output_item.done", object{"item": item})
	send("response.completed", object{"response": object{"id": "resp_" + callID}})
}
