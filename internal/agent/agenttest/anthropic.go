package agenttest

import (
	"encoding/json"
	"io"
	"strings"
)

// Anthropic is the streaming Messages API: https://platform.claude.com/docs/en/build-with-claude/streaming.
type Anthropic struct{}

type object = map[string]any

// Parse implements [Protocol].
func (Anthropic) Parse(path string, body []byte) (Request, bool) {
	var decoded struct {
		Tools    []struct{ Name string }
		Messages []struct{ Content json.RawMessage }
	}
	if !strings.HasSuffix(path, "/messages") || json.Unmarshal(body, &decoded) != nil {
		return Request{}, false
	}
	request := Request{Results: map[string]string{}}
	for _, tool := range decoded.Tools {
		request.Tools = append(request.Tools, tool.Name)
	}
	for _, message := range decoded.Messages {
		var blocks []struct {
			ToolUseID string `json:"tool_use_id"`
			Content   any
		}
		_ = json.Unmarshal(message.Content, &blocks) // content may also be a string
		for _, block := range blocks {
			if block.ToolUseID != "" {
				request.Results[block.ToolUseID] = FlattenText(block.Content)
			}
		}
	}
	return request, true
}

// Respond implements [Protocol].
func (Anthropic) Respond(w io.Writer, step Step, callID string) {
	block, delta, stopReason := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": "End of script."}, "end_turn"
	if step.Tool != "" {
		block = object{"type": "tool_use", "id": callID, "name": step.Tool, "input": object{}}
		delta, stopReason = object{"type": "input_json_delta", "partial_json": encodeJSON(step.Input)}, "tool_use"
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	send := func(name string, event object) {
		event["type"] = name
		WriteEvent(w, name, event)
	}
	send("message_start", object{"message": object{"id": "msg_" + callID, "type": "message", "role": "assistant", "model": "scripted", "content": []any{}, "usage": usage}})
	send("content_block_start", object{"index": 0, "content_block": block})
	send("content_block_delta", object{"index": 0, "delta": delta})
	send("content_block_stop", object{"index": 0})
	send("message_delta", object{"delta": object{"stop_reason": stopReason}, "usage": usage})
	send("message_stop", object{})
}
