package mcp_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"belay/internal/belaytest"
)

func TestCancellingOverHTTPStopsTheCommand(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	for _, revision := range []string{"2025-03-26", "2025-11-25", "2026-07-28"} {
		client := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil)
		session, err := client.Connect(t.Context(), newHTTPTransport(env, env.Server().Address, env.Server().Token), &sdk.ClientSessionOptions{ProtocolVersion: revision})
		env.Must(err)
		sleep := belaytest.NewSleepCommand()
		ctx, cancel := context.WithCancel(t.Context())
		var pendingCall sync.WaitGroup
		pendingCall.Go(func() {
			_, _ = session.CallTool(ctx, &sdk.CallToolParams{Name: "run", Arguments: Args{"command": sleep, "timeout_ms": 600_000}})
		})
		env.WaitUntil("the command to start", func() bool { return sleep.CountProcesses() == 1 })
		cancel()
		env.WaitUntil("the command to end in "+revision, func() bool { return sleep.CountProcesses() == 0 })
		pendingCall.Wait()
		env.Must(session.Close())
	}
}

func TestElicitationResponseResumesMatchingCallWithProgress(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	var tokens sync.Map // progress tokens that were notified after the approval request
	client := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, &sdk.ClientOptions{
		MultiRoundTrip: &sdk.MultiRoundTripOptions{Disabled: true},
		Capabilities:   &sdk.ClientCapabilities{Elicitation: &sdk.ElicitationCapabilities{}},
		ProgressNotificationHandler: func(_ context.Context, notice *sdk.ProgressNotificationClientRequest) {
			if strings.Contains(notice.Params.Message, "served") {
				tokens.Store(notice.Params.ProgressToken, true)
				env.WriteFile("heard", "")
			}
		},
	})
	session, err := client.Connect(t.Context(), &sdk.CommandTransport{Command: env.Command(env.Binary, "mcp")}, &sdk.ClientSessionOptions{ProtocolVersion: "2026-07-28"})
	env.Must(err)
	defer session.Close()
	var state string
	run := func(token, command string) *sdk.CallToolResult {
		params := &sdk.CallToolParams{Name: "run", Arguments: Args{"command": command}, RequestState: state}
		params.SetProgressToken(token)
		if state != "" {
			params.InputResponses = sdk.InputResponseMap{"approval": &sdk.ElicitResult{Action: "accept"}}
		}
		result, err := session.CallTool(t.Context(), params)
		env.Must(err)
		return result
	}
	fetch, _ := belaytest.StartSite(t)
	command := fetch + "; echo; until [ -e heard ]; do sleep 0.02; done"
	state = run("asking", command).RequestState
	if state == "" {
		t.Fatal("the result has no RequestState")
	}
	for _, call := range [][2]string{{"echo other", "belongs to another call"}, {command, "served"}, {command, "expired"}} {
		if text := run("answering", call[0]).Content[0].(*sdk.TextContent).Text; !strings.Contains(text, call[1]) {
			t.Errorf("%s returned %q, expected %q", call[0], text, call[1])
		}
	}
	if _, late := tokens.Load("asking"); late {
		t.Error("the first request received progress after its result")
	}
	if _, notified := tokens.Load("answering"); !notified {
		t.Error("the resumed request received no progress")
	}
}
