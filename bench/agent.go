package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"belay/internal/agent/agenttest"
	"belay/internal/belaytest"
)

// benchAgent measures what belay adds to Claude Code's commands, edits and start-up.
func benchAgent(b *B) {
	binDir, err := agenttest.Install("claude", agenttest.ClaudeExecutable())
	if err == nil && !agenttest.IsIsolated() {
		err = agenttest.RunIsolated("agent")
	}
	if err != nil {
		b.Fatalf("setting up the isolated agent client failed: %v", err)
	}
	if !agenttest.IsIsolated() {
		return
	}
	env := belaytest.New(b, belaytest.Unprivileged)
	env.Environ = append(env.Environ, "PATH="+binDir+string(filepath.ListSeparator)+os.Getenv("PATH"), "SHELL=/bin/bash")
	env.WriteFile("file.txt", "0\n")
	env.RunShell("git init -q")
	model := agenttest.StartModel(b, agenttest.Anthropic{})
	agenttest.ConfigureClaude(env, model)
	benchAgentStart(b, env, model)
	benchAgentTools(b, env)
}

// benchAgentStart measures the time until the first request to the model, with the daemon running.
func benchAgentStart(b *B, env *belaytest.Env, model *agenttest.Model) {
	measureStart := func(argv ...string) time.Duration {
		requested := make(chan time.Time, 1)
		model.SetScript(agenttest.Step{Before: func(*agenttest.Step, []string) { requested <- time.Now() }})
		start := time.Now()
		if result := env.Run(env.Command("env", append(argv, "-p", "prompt")...)); result.ExitCode != 0 || len(requested) == 0 {
			b.Fatalf("run %s: result = %+v, expected exit code 0 and a model request", argv, result)
		}
		return (<-requested).Sub(start)
	}
	var plain, launched []time.Duration
	for range 9 {
		plain = append(plain, measureStart("claude"))
		launched = append(launched, measureStart(env.Binary, "claude"))
	}
	reportOverhead("belay claude, to the first request", computeMedian(launched), "claude", computeMedian(plain), 1.1)
}

// benchAgentTools runs the shell prefix and the hooks that `belay claude` configured, as Claude Code does.
func benchAgentTools(b *B, env *belaytest.Env) {
	var settings struct {
		Env   map[string]string
		Hooks map[string][]struct {
			Hooks []struct{ Args []string }
		}
	}
	files, _ := filepath.Glob(filepath.Join(env.State, "agents", "*", "settings.json")) // the pattern is valid
	env.Must(json.Unmarshal([]byte(env.ReadFile(files[0])), &settings))
	env.Environ = append(env.Environ, "CLAUDE_CODE_SESSION_ID=bench")
	run := func(input, program string, args ...string) {
		command := env.Command(program, args...)
		command.Stdin = strings.NewReader(input)
		if result := env.Run(command); result.ExitCode != 0 || strings.Contains(result.Stdout, "deny") {
			b.Fatalf("run %s: result = %+v, expected exit code 0 and no denial", program, result)
		}
	}
	editCount := 0
	runHook := func(event string) {
		input := fmt.Sprintf(`{"hook_event_name":%q,"session_id":"bench","tool_name":"Write","tool_use_id":"%d","tool_input":{"file_path":%q,"content":"%[2]d"}}`,
			event, editCount, env.Path("file.txt"))
		run(input, env.Binary, settings.Hooks[event][0].Hooks[0].Args...)
	}
	const script = "true && eval 'true' < /dev/null && pwd -P >| /tmp/claude-bench-cwd"
	medians := measureMedians(100,
		func() { run("", "bwrap", bubblewrapArgs...) },
		func() { run("", "/bin/bash", "-c", script) },
		func() { run("", settings.Env["CLAUDE_CODE_SHELL_PREFIX"], script) },
		func() {
			editCount++
			runHook("PreToolUse")
			env.WriteFile("file.txt", fmt.Sprint(editCount))
			runHook("PostToolUse")
		},
	)
	reportOverhead("added to a native command", medians[2]-medians[1], "bubblewrap's start", medians[0], 3)
	reportOverhead("added to a native edit, by both hooks", medians[3], "bubblewrap's start", medians[0], 3)
}
