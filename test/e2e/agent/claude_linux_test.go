package agent_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

// installFakeClaude puts on PATH a claude that reports version, and otherwise prints its arguments and exits with 7.
func installFakeClaude(env *belaytest.Env, version string) {
	path := filepath.Join(env.Dir, "fake", "claude")
	env.WriteFile(path, "#!/bin/sh\n[ \"$1\" = --version ] && exec echo '"+version+" (Claude Code)'\nprintf '<%s>' \"$@\"\nexit 7\n")
	env.Must(os.Chmod(path, 0o755))
	env.Environ = append(env.Environ, "PATH="+filepath.Dir(path)+":/usr/bin:/bin")
}

func TestLauncherChecksBeforeStarting(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t, belaytest.Unprivileged)
	installFakeClaude(env, "2.1.99")
	belaytest.AssertExit(t, env.RunCLI("claude"), 1, "version 2.1.99", "npm install")
	belaytest.AssertExit(t, env.RunCLI("doctor", "claude"), 1, "FAILED belay claude: Claude Code is version 2.1.99")

	installFakeClaude(env, "2.10.0")
	belaytest.AssertExit(t, env.RunCLI("--tier", "confirm", "claude", "--tier", "a b", "--help"), 7, "--tier=confirm", "<--tier><a b><--help>")
	belaytest.AssertExit(t, env.RunCLI("claude", "--bare"), 2, "disables the hooks")
	belaytest.AssertExit(t, env.RunCLI("claude", "--settings", "{"), 2, "--settings")
	belaytest.AssertExit(t, env.RunCLI("claude", "--settings", `{"hooks": []}`), 2, "hooks is not an object")
	belaytest.AssertExit(t, env.RunCLI("claude", "--settings", `{"disableAllHooks": true}`), 1, "belay needs hooks")
	belaytest.AssertExit(t, env.RunCLI("--server", "http://127.0.0.1:1", "claude"), 2, "remote daemon")
	env.WriteFile(env.Config, "read_only = true\n")
	belaytest.AssertExit(t, env.RunCLI("claude"), 1, "the policy denies all commands")

	env.Must(os.Remove(env.Config))
	env.Environ = append(env.Environ, "PATH="+env.Home)
	belaytest.AssertExit(t, env.RunCLI("claude"), 1, "cannot start Claude Code")
}

func TestSetupRestoresTheSettingsThatItReplaced(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t, belaytest.Unprivileged)
	installFakeClaude(env, "3.0.0")
	const file = ".claude/settings.local.json"
	const original = `{
  "sandbox": {"enabled": true},
  "env": {"CLAUDE_CODE_SHELL_PREFIX": "/own/prefix"},
  "hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "own"}]}]}
}
`
	env.WriteFile(file, original)
	belaytest.AssertExit(t, env.RunCLI("setup", "claude-code"), 0, "now go through belay")
	belaytest.AssertExit(t, env.RunCLI("setup", "claude-code", "--tier", "confirm"), 0)
	var settings struct{ Hooks map[string][]any }
	env.Must(json.Unmarshal([]byte(env.ReadFile(file)), &settings))
	if groups := settings.Hooks["PreToolUse"]; len(groups) != 2 {
		t.Errorf("PreToolUse is %v, expected the user's hook and one of belay's", groups)
	}
	removal := belaytest.AssertExit(t, env.RunCLI("setup", "claude-code", "--remove"), 0)
	if count := strings.Count(removal.Stdout, "If you turned off the tools"); count != 1 {
		t.Errorf("setup --remove printed its reminder %d times, expected once:\n%s", count, removal.Stdout)
	}
	if actual := env.ReadFile(file); actual != original {
		t.Errorf("after --remove, the settings are %s, expected %s", actual, original)
	}
}

// newEntryPoint returns a command that invokes an entry point as Claude Code does when a user is present.
func newEntryPoint(env *belaytest.Env, args ...string) *exec.Cmd {
	command := env.Command(env.Binary, append([]string{"agent", "--pin=HOME=" + env.Home, "--pin=BELAY_STATE_DIR=" + env.State}, args...)...)
	command.Env = append(command.Env, "CLAUDE_CODE_SESSION_ID=test", "CLAUDE_CODE_SESSION_ATTENDED=1", "BELAY_TIER=full")
	return command
}

func TestHookFailsClosed(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t, belaytest.Unprivileged)
	runHook := func(input string) belaytest.Result {
		command := newEntryPoint(env, "claude", "hook")
		command.Stdin = strings.NewReader(input)
		return env.Run(command)
	}
	checkTool := func(tool, input string) belaytest.Result {
		return runHook(`{"hook_event_name":"PreToolUse","cwd":"` + env.Workspace + `","tool_name":"` + tool + `","tool_input":` + input + `}`)
	}
	belaytest.AssertExit(t, runHook("not JSON"), 2)
	belaytest.AssertExit(t, checkTool("Read", `{"file_path":1}`), 2)
	belaytest.AssertExit(t, checkTool("Read", `{"file_path":"~/.ssh/id_rsa"}`), 0, `"deny"`)
	belaytest.AssertExit(t, checkTool("Grep", `{"pattern":"KEY"}`), 0, `"deny"`, "belay's grep")
	belaytest.AssertExit(t, checkTool("Write", `{"file_path":"~/.claude/plans/../settings.json","content":""}`), 0, `"ask"`)
	env.WriteFile(filepath.Join(env.Home, ".config", "belay", "config.toml"), "invalid")
	belaytest.AssertExit(t, checkTool("Write", `{"file_path":"f","content":""}`), 0, `"deny"`)
}

func TestTaskNotificationContinuesThePrompt(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t, belaytest.Unprivileged)
	submitPrompt := func(id, prompt string) {
		command := newEntryPoint(env, "claude", "hook")
		command.Env = append(command.Env, "CLAUDE_CODE_SHELL_PREFIX="+env.State+"/belay-shell")
		command.Stdin = strings.NewReader(`{"hook_event_name":"UserPromptSubmit","session_id":"test","cwd":"` + env.Workspace + `","prompt_id":"` + id + `","prompt":"` + prompt + `"}`)
		belaytest.AssertExit(t, env.Run(command), 0)
	}
	submitPrompt("first", "edit")
	belaytest.AssertExit(t, env.Run(newEntryPoint(env, "claude", "shell", "echo a >edited")), 0)
	submitPrompt("second", "<task-notification>done</task-notification>")
	belaytest.AssertExit(t, env.RunCLI("diff", "--stat"), 0, "edited")
}

func TestNativeCommandWaitsForApproval(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t, belaytest.Unprivileged)
	daemon := env.Client("claude-test")
	results := make(chan belaytest.Result)
	go func() {
		results <- env.Run(newEntryPoint(env, "--tier=confirm", "claude", "shell", "echo approved; exit 3"))
	}()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stream, err := daemon.WatchApprovals(ctx, new(api.WatchApprovalsRequest))
	env.Must(err)
	update, err := stream.Receive()
	env.Must(err)
	if actual := update.GetApproval().GetCommand(); actual != "echo approved; exit 3" {
		t.Errorf("the request shows %q, expected the model's command", actual)
	}
	_, err = daemon.AnswerApproval(ctx, &api.AnswerApprovalRequest{Id: update.GetApproval().GetId(), Answer: "approve"})
	env.Must(err)
	belaytest.AssertExit(t, <-results, 3, "approved\n")
}

func TestModelCannotSendAWrapper(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	wrapper := belaytest.Args{"argv": []string{"dHJ1ZQ=="}, "writable": []string{env.Home}}
	env.MCP("--structured").Call("run", belaytest.Args{"command": "ls", "wrapper": wrapper}).AssertField("error.code", "POLICY_DENIED")
}
