//go:build unix

package remote_test

import (
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

func TestUmaskHeaderIsAppliedOrRejectedOverMCP(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	const write = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"write","arguments":{"path":"f","content":""}}}`
	if _, response := belaytest.SendHTTP(t, env.Server(), "/mcp", write, api.HeaderUmask, "u=rwx"); !strings.Contains(response, "INVALID_ARGUMENT") {
		t.Errorf("a mask that is not octal returned %s, expected INVALID_ARGUMENT", response)
	}
	belaytest.SendHTTP(t, env.Server(), "/mcp", write, api.HeaderUmask, "077")
	env.GRPC()("stat", Args{"path": "f"}).AssertField("data.mode", "0600")
}
