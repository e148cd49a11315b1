package agenttest

import (
	"path/filepath"
	"runtime"
	"strings"

	"belay/internal/belaytest"
)

// ClaudeExecutable returns the path of Claude Code in node_modules, for [Install].
func ClaudeExecutable() string {
	return "@anthropic-ai/claude-code-linux-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1) + "/claude"
}

// ConfigureClaude makes Claude Code in env use model with an invented key, and trust the workspace.
func ConfigureClaude(env *belaytest.Env, model *Model) {
	const key = "invented-key"
	env.Environ = append(env.Environ, "ANTHROPIC_BASE_URL="+model.URL, "ANTHROPIC_API_KEY="+key, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
	env.WriteFile(filepath.Join(env.Home, ".claude.json"), encodeJSON(object{
		"hasCompletedOnboarding": true,
		"customApiKeyResponses":  object{"approved": []string{key}},
		"projects":               object{env.Workspace: object{"hasTrustDialogAccepted": true}},
	}))
}
