package schema_test

import (
	"encoding/json"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/schema"
)

func TestEveryOperationStatesItsEffectAndPurpose(t *testing.T) {
	for _, operation := range schema.Operations() {
		if operation.GetEffect() == api.Effect_EFFECT_UNSPECIFIED || schema.GetComment(operation.Method) == "" {
			t.Errorf("%s lacks an effect or a comment", operation.Name())
		}
		output := operation.Method.Output()
		for _, field := range schema.ListFields(output) {
			if field.Rules.GetSpill() && output.Fields().ByName("overflow") == nil {
				t.Errorf("%s can be truncated, but its message has no overflow field", field.FullName())
			}
		}
	}
}

func TestInvalidArgumentsAreNamed(t *testing.T) {
	for _, c := range []struct{ tool, arguments, expected string }{
		{"stat", `{}`, "path is required"},
		{"stat", `{"path": "a", "file_path": "b"}`, "path is given twice, once as file_path"},
		{"run", `{"command": "x", "timeout": 60}`, "could be seconds or milliseconds; pass timeout_ms"},
		{"stat", `[]`, "must be a JSON object"},
		{"stat", `"a.txt"`, `by name, and are "a.txt"`},
		{"undo", `{"dry_run": true, "dry_run": false}`, `"dry_run" is given twice`},
		{"stat", `{"path": 1}`, "path must be a string"},
		{"stat", `{"path": "a\ud800"}`, "valid Unicode"},
		{"stat", `{"path": "a\u0000"}`, "NUL"},
		{"result", `{"action": "pgae"}`, "one of put, page, release"},
		{"result", `{"action": "page", "limit": 513}`, "must be 1 to 512"},
		{"result", `{"action": "page", "limit": 1.5}`, "limit must be a 32-bit integer"},
		{"result", `{"action": "page", "max_bytes": 600, "maxBytes": 700}`, "given twice"},
		{"result", `{"action": "put", "items": [1]}`, "items[0] must be a JSON object"},
		{"run_code", `{"code": "1", "atomic": "yes"}`, "atomic must be true or false"},
	} {
		request, err := schema.Request(c.tool, []byte(c.arguments))
		if err == nil {
			err = schema.Validate(request)
		}
		if api.CodeOf(err) != api.InvalidArgument || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%s %s: error = %v, expected InvalidArgument containing %q", c.tool, c.arguments, err, c.expected)
		}
	}
}

func TestUnknownFieldIsRejected(t *testing.T) {
	request := &api.StatFileRequest{Path: "a"}
	request.ProtoReflect().SetUnknown([]byte{0xf8, 0x06, 0x01})
	if err := schema.Validate(request); err == nil || !strings.Contains(err.Error(), "111") {
		t.Errorf("Validate error = %v, expected it to name field 111", err)
	}
}

func TestListOfStringsIsDistinguishedFromOneString(t *testing.T) {
	for arguments, expected := range map[string]string{`"a"`: "a", `"[\"a\",\"b\"]"`: "a|b", `"[12]"`: "[12]", `"[ab]*"`: "[ab]*", `["[\"a\"]"]`: `["a"]`} {
		request := new(api.LoadSdkRequest)
		if err := schema.Decode([]byte(`{"tools":`+arguments+`}`), request); err != nil || strings.Join(request.GetTools(), "|") != expected {
			t.Errorf("Decode(%s): tools = %q, error = %v; expected the test case's tool list", arguments, request.GetTools(), err)
		}
	}
}

// FuzzJSONRoundTrip checks Decode and Encode against protojson.
func FuzzJSONRoundTrip(f *testing.F) {
	f.Add(`{"action":"put","items":[{"a":[1e30,null,{"b":"\u0001\n<é>"}],"n":0.5}],"limit":"7","fields":"x","equals":"{\"k\":true}"}`)
	f.Fuzz(func(t *testing.T, arguments string) {
		request, decoded, reference := new(api.ManageResultRequest), new(api.ManageResultRequest), new(api.ManageResultRequest)
		if schema.Decode([]byte(arguments), request) != nil {
			return
		}
		encoded := schema.Encode(request)
		if !json.Valid(encoded) || schema.Decode(encoded, decoded) != nil || protojson.Unmarshal(encoded, reference) != nil ||
			!proto.Equal(request, decoded) || !proto.Equal(request, reference) {
			t.Errorf("arguments %s were encoded as %s, expected JSON that Decode and protojson parse to the same request", arguments, encoded)
		}
	})
}

func TestAliasesAreAcceptedButNotListed(t *testing.T) {
	for arguments, expected := range map[string]proto.Message{
		`{"file_path": "a"}`: &api.ReadFileRequest{Path: "a"},
		`{"command": "x", "timeout": 5000, "run_in_background": true}`: &api.RunCommandRequest{Command: new("x"), TimeoutMs: 5000, Background: true},
		`{"pattern": "x", "context": 2}`:                               &api.GrepRequest{Pattern: "x", Before: 2, After: 2},
	} {
		operation := schema.Of(expected)
		if actual, err := schema.Request(operation.Name(), []byte(arguments)); err != nil || !proto.Equal(actual, expected) {
			t.Errorf("Request(%s) = %v, %v; expected the request with canonical field names", arguments, actual, err)
		}
		for _, alias := range []string{`"file_path"`, `"timeout"`, `"context"`} {
			if strings.Contains(string(operation.InputSchema()), alias) {
				t.Errorf("the input schema of %s lists the alias %s", operation.Name(), alias)
			}
		}
	}
}
