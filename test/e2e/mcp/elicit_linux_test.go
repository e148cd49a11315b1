package mcp_test

import (
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"belay/internal/belaytest"
)

func TestElicitationWorksOnEveryRevision(t *testing.T) {
	t.Parallel()
	for _, revision := range []string{"2025-06-18", "2025-11-25", "2026-07-28"} {
		for _, transport := range []string{"stdio", "http"} {
			t.Run(revision+"/"+transport, func(t *testing.T) {
				t.Parallel()
				env := belaytest.New(t)
				var link sdk.Transport = &sdk.CommandTransport{Command: env.Command(env.Binary, "mcp")}
				if transport == "http" {
					link = newHTTPTransport(env, env.Server().Address, env.Server().Token)
				}
				c := connectInteractiveClient(t, link, revision)
				assertCallElicitations(env, c)
				assertNetworkElicitations(t, env, c)
			})
		}
	}
}

func assertCallElicitations(env *belaytest.Env, c interactiveClient) {
	env.WriteFile("../f", "content")
	read := Args{"path": "../f"}
	c.assertCall("read", read, "belay approve", env.Dir+"/f")
	c.results <- &sdk.ElicitResult{Action: "decline"}
	c.assertCall("read", read, "the owner declined", env.Dir+"/f")
	c.queueAccept("")
	c.assertCall("read", read, "content", env.Dir+"/f")
	c.queueAccept("session")
	c.assertCall("read", read, "content", env.Dir+"/f")
	c.assertCall("read", read, "content")

	c.queueAccept("once")
	c.assertCall("run", Args{"command": "echo on the host", "host": true}, "on the host", "outside the sandbox")
	c.queueAccept("once")
	c.assertCall("run_code", Args{"code": `return (await tools.write({path: ".envrc", content: "x"})).status`}, "completed", ".envrc")
}

func assertNetworkElicitations(t *testing.T, env *belaytest.Env, c interactiveClient) {
	t.Helper()
	first, firstPort := belaytest.StartSite(t)
	second, secondPort := belaytest.StartSite(t)
	c.queueAccept("once")
	c.results <- &sdk.ElicitResult{Action: "decline"}
	c.assertCall("run", Args{"command": "echo x >>runs; " + first + "; " + first + "; " + second + " || echo -refused"}, "servedserved-refused", firstPort, secondPort)
	if runs := env.ReadFile("runs"); runs != "x\n" {
		t.Errorf("the file runs contains %q, expected \"x\\n\" from one execution", runs)
	}
}
