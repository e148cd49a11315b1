package mcp

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// readFirstMessage feeds line and then a ping to a transport. It returns the first message read and the error
// responses written before it.
func readFirstMessage(t *testing.T, line string) (first jsonrpc.Message, written []byte) {
	var out bytes.Buffer
	in := strings.NewReader(line + "\n" + `{"jsonrpc":"2.0","id":1,"method":"ping"}`)
	first, err := newStdioTransport(io.NopCloser(in), &out).Read(t.Context())
	if err != nil {
		t.Fatalf("Read of line %s failed: %v", line, err)
	}
	return first, out.Bytes()
}

func TestInvalidMessageGetsErrorResponseAndIsSkipped(t *testing.T) {
	for line, id := range map[string]string{
		`{"id":7,"method":"ping"}`: "7", `{"jsonrpc":"2.0","id":"a","method":1}`: `"a"`,
		`{}`: "null", `42`: "null", `null`: "null", `[]`: "null", `[1]`: "null",
	} {
		first, written := readFirstMessage(t, line)
		if first.(*jsonrpc.Request).Method != "ping" || !bytes.Contains(written, []byte(`"id":`+id+`,"error":{"code":-32600`)) {
			t.Errorf("%s: read %v and wrote %s; expected the ping and error -32600", line, first, written)
		}
	}
}

func TestCancelledCallGetsNoResponse(t *testing.T) {
	ping := func(id string) string { return `{"jsonrpc":"2.0","method":"ping","id":` + id + `}` }
	cancel := func(id string) string {
		return `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + id + `}}`
	}
	const response = `{"jsonrpc":"2.0","id":1,"result":{}}`
	for _, c := range []struct {
		lines    []string
		expected string
	}{
		{[]string{ping("1"), ping(`"1"`), cancel(`"1"`)}, response + "\n"},
		{[]string{cancel("1"), ping("1"), cancel("{}")}, response + "\n"},
		{[]string{"[" + ping("1") + "," + ping("2") + "]", cancel("2")}, "[" + response + "]\n"},
		{[]string{"[" + ping("1") + "]", cancel("1")}, ""},
	} {
		var out strings.Builder
		var calls []jsonrpc.ID
		s := newStdioTransport(io.NopCloser(strings.NewReader(strings.Join(c.lines, "\n"))), &out)
		for message, err := s.Read(t.Context()); err == nil; message, err = s.Read(t.Context()) {
			if request := message.(*jsonrpc.Request); request.IsCall() {
				calls = append(calls, request.ID)
			}
		}
		for _, id := range calls {
			if err := s.Write(t.Context(), &jsonrpc.Response{ID: id, Result: []byte("{}")}); err != nil {
				t.Fatal(err)
			}
		}
		if out.String() != c.expected || len(s.calls) > 0 {
			t.Errorf("%s: wrote %q with %d calls pending; expected %q with none", c.lines, out.String(), len(s.calls), c.expected)
		}
	}
}

func FuzzInvalidLineKeepsSessionOpen(f *testing.F) {
	f.Add(`[{"jsonrpc":"2.0","id":"a","result":{}},{"jsonrpc":"2.0","method":"x"}]`)
	f.Add("{\"id\":\"\\\"\",\n]")
	f.Fuzz(func(t *testing.T, line string) {
		_, written := readFirstMessage(t, line)
		for response := range bytes.Lines(written) {
			if !json.Valid(response) {
				t.Errorf("response to %q is not valid JSON: %q", line, response)
			}
		}
	})
}
