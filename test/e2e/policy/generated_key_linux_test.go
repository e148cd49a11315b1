//go:build tools

package policy_test

import (
	"testing"

	"belay/internal/belaytest"
)

func TestSessionUsesTheKeyThatItGenerated(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	call := env.MCP("--structured").Call
	call("run", Args{"command": "openssl genpkey -algorithm ed25519 -out test.key"}).AssertField("data.exit_code", "0")
	env.MCP("--structured").Call("read", Args{"path": "test.key"}).AssertError("APPROVAL_REQUIRED")
	call("run", Args{"command": "openssl pkey -in test.key -noout && rm test.key"}).AssertField("data.exit_code", "0")
}
