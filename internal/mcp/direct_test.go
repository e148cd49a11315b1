package mcp

import (
	"encoding/json/jsontext"
	"errors"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"belay/internal/config"
)

func TestOnlyPlainToolCallsBypassTheSDK(t *testing.T) {
	_, handlers := newServer(Options{Settings: config.Default()})
	dispatcher := &directDispatcher{handlers: handlers}
	const prefix = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":`
	const plainCall = prefix + `{"name":"read","arguments":{"path":"f"}}}`
	if _, call := dispatcher.parseCall([]byte(plainCall)); call != nil {
		t.Errorf("parseCall before initialize = %v, expected nil", call)
	}
	dispatcher.session.Store(new(sdk.ServerSession))
	for line, expected := range map[string]bool{
		plainCall: true,
		prefix + `{"name":"read","_meta":{"progressToken":1}}}`:                                 true,
		prefix + `{"name":"read","_meta":{"` + sdk.MetaKeyProtocolVersion + `":"2026-07-28"}}}`: false,
		prefix + `{"name":"read","requestState":"x"}}`:                                          false,
		prefix + `{"name":"unknown"}}`:                                                          false,
		`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"read"}}`:                      false,
		`{"jsonrpc":"2.0","id":1,"method":"prompts/get","params":{"name":"read"}}`:              false,
		"[" + plainCall + "]": false,
	} {
		if _, call := dispatcher.parseCall([]byte(line)); (call != nil) != expected {
			t.Errorf("parseCall(%s) = %v; expected a call: %v", line, call, expected)
		}
	}
}

func TestResultIsEncodedAsByTheSDK(t *testing.T) {
	text := &sdk.TextContent{Text: "<a> \"é\"\n\x00\xff\u2028"}
	for _, result := range []*sdk.CallToolResult{
		{Content: []sdk.Content{text}},
		{Content: []sdk.Content{&sdk.TextContent{}}, IsError: true},
		{Content: []sdk.Content{text}, StructuredContent: map[string]any{"a": 1}},
		{Content: []sdk.Content{text, &sdk.ImageContent{Data: []byte{1}, MIMEType: "image/png"}}},
	} {
		var actual, expected jsontext.Value
		actual, actualErr := encodeResult(result)
		expected, expectedErr := result.MarshalJSON()
		if err := errors.Join(actualErr, expectedErr, actual.Canonicalize(), expected.Canonicalize()); err != nil || string(actual) != string(expected) {
			t.Errorf("encodeResult = %s, %v; expected %s", actual, err, expected)
		}
	}
}
