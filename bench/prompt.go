package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/belaytest"
)

// A promptStep is one operation on a prompt, in the form of each interface that offers it.
type promptStep struct {
	label   string
	request proto.Message
	cliArgs []string
	tool    string // "" if MCP does not offer it
}

// benchPromptSizes times the operations on a prompt through each interface, for three numbers of
// changed files. It has no targets: each time should grow no faster than that number.
func benchPromptSizes(b *B) {
	const row = "%-12s %6v %9s %9s %9s %9s\n"
	fmt.Printf(row, "", "files", "gRPC", "Go client", "CLI", "MCP")
	for _, fileCount := range []int{50, 500, 5000} {
		env := belaytest.New(b)
		for n := range fileCount {
			env.WriteFile(getTinyFilePath(n), generateSource(4<<10, n))
		}
		const command = "sed -i '2a /* more */' */*/*.txt"
		steps := []promptStep{
			{"checkpoint", new(api.CreateCheckpointRequest), []string{"checkpoint"}, ""},
			{"command", &api.RunCommandRequest{Command: new(command)}, []string{"run", command}, "run"},
			{"diff", new(api.GetDiffRequest), []string{"diff"}, ""},
			{"diff --stat", &api.GetDiffRequest{Stat: true}, []string{"diff", "--stat"}, ""},
			{"sessions", new(api.ListSessionsRequest), []string{"sessions"}, ""},
			{"dry run", &api.RevertCallRequest{Rewind: true, DryRun: true}, []string{"rewind", "--dry-run"}, "undo"},
			{"rewind", &api.RevertCallRequest{Rewind: true}, []string{"rewind"}, "undo"},
			{"redo", &api.RevertCallRequest{Redo: true}, []string{"redo"}, ""},
			{"reset", &api.RevertCallRequest{Rewind: true}, []string{"rewind"}, ""}, // not reported
		}
		interfaces, before := b.newPromptRunners(env), env.Digest(".")
		samples := make([][4][]time.Duration, len(steps))
		for range max(1, min(5, 1500/fileCount)) {
			for column, runStep := range interfaces {
				for i, step := range steps {
					samples[i][column] = append(samples[i][column], measureDuration(func() { runStep(step) }))
					if step.label == "redo" && !strings.Contains(env.ReadFile(getTinyFilePath(fileCount-1)), "/* more */") {
						b.Fatalf("redo did not reapply the command's change")
					}
				}
				if !maps.Equal(before, env.Digest(".")) {
					b.Fatalf("the rewind did not restore all %d files", fileCount)
				}
			}
		}
		for i, step := range steps[:len(steps)-1] {
			cells := []any{step.label, fileCount}
			for _, times := range samples[i] {
				cells = append(cells, formatMillis(computeMedian(times)))
			}
			if step.tool == "" {
				cells[len(cells)-1] = ""
			}
			fmt.Printf(row, cells...)
		}
	}
}

// newPromptRunners returns functions that run a step in the session "bench", through gRPC, the Go
// client, the CLI and MCP. The last uses the Go client for a step that MCP does not offer.
func (b *B) newPromptRunners(env *belaytest.Env) []func(promptStep) {
	grpc, goClient := b.newGRPCInvoker(env, env.Server()), b.newConnectInvoker(env.Client("bench").RPC)
	mcpServer := env.MCP("--session", "bench")
	return []func(promptStep){
		func(step promptStep) { grpc(proto.Clone(step.request)) },
		func(step promptStep) { goClient(proto.Clone(step.request)) },
		func(step promptStep) {
			if result := env.RunCLI(slices.Concat([]string{"--session", "bench"}, step.cliArgs)...); result.ExitCode != 0 {
				b.Fatalf("belay %v failed: %s", step.cliArgs, result.Stderr)
			}
		},
		func(step promptStep) {
			if step.tool == "" {
				goClient(proto.Clone(step.request))
				return
			}
			var arguments args
			encoded, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(step.request)
			env.Must(err)
			env.Must(json.Unmarshal(encoded, &arguments))
			if result := mcpServer.CallTool(step.tool, arguments); result.IsError {
				b.Fatalf("tool %s failed: %.500s", step.tool, result.Content[0].Text)
			}
		},
	}
}
