package policy

import (
	"slices"
	"strings"
)

// A programFiles entry lists the files of a project from which one program, running outside the
// sandbox, takes commands to execute or permissions to grant.
type programFiles struct {
	// documentation, if not empty, is a page that describes the main file or what the program runs. The patterns
	// also cover the files of other versions and features.
	documentation string
	// patterns are separated by whitespace.
	patterns string
	// searchesSubdirs is set if the program also loads the files from beneath the directory that the
	// user opened. Otherwise it never loads those of a vendored dependency or a nested checkout.
	searchesSubdirs bool
}

// listProgramFiles returns the auto-executed files that can be in any project directory.
func listProgramFiles() []programFiles {
	return []programFiles{
		// Shells.
		{documentation: "direnv(1)", patterns: ".envrc"},
		{documentation: "https://mise.jdx.dev/configuration.html", patterns: `mise.toml mise.*.toml .mise.toml .mise.*.toml .rtx.toml .rtx.*.toml
			mise/config*.toml mise/conf.d .mise/config*.toml .mise/conf.d .config/mise*.toml .config/mise/*.toml .config/mise/conf.d`},

		// Version control.
		{documentation: "https://typicode.github.io/husky/how-to.html", patterns: ".husky"},
		{patterns: ".pre-commit-config.yaml"},
		{documentation: "https://lefthook.dev/configuration/index", patterns: `.lefthook .lefthook-local .lefthook.* .lefthook-local.* .config/lefthook*
			lefthook.y*ml lefthook.toml lefthook.json* lefthook-local.y*ml lefthook-local.toml lefthook-local.json*`},
		{patterns: ".jj/repo/config.toml .jj/workspace-config.toml"}, // newer versions of jj store these outside the repository

		// Editors.
		{documentation: "https://code.visualstudio.com/docs/editing/workspaces/workspace-trust", patterns: `*.code-workspace
			.vscode/tasks.json .vscode/settings.json .vscode/launch.json .vscode/mcp.json`},
		{documentation: "https://containers.dev/glossary", patterns: ".devcontainer .devcontainer.json"},
		{documentation: "https://zed.dev/docs/worktree-trust", patterns: ".zed/settings.json .zed/tasks.json .zed/debug.json"},
		{documentation: "https://www.jetbrains.com/help/idea/project-security.html", patterns: `.idea/workspace.xml .idea/runConfigurations
			.idea/startup.xml .idea/watcherTasks.xml .idea/tools .idea/gradle.xml`},

		// Agent clients. A skill, command or agent definition can contain hooks, shell commands and MCP servers.
		{patterns: ".mcp.json .claude/settings*.json .claude/hooks .claude/agents .claude/commands"},
		{patterns: ".claude/skills", searchesSubdirs: true},
		{documentation: "https://developers.openai.com/codex/config-basic", patterns: `.codex/config.toml .codex/hooks* .codex/rules
			.codex/agents .codex/skills .codex/environments .agents/skills .agents/plugins`},
		{documentation: "https://docs.github.com/en/copilot/reference/hooks-reference", patterns: `.github/hooks .github/copilot
			.github/agents .github/skills .github/extensions .github/mcp.json .github/lsp.json`},
		{documentation: "https://geminicli.com/docs/reference/configuration", patterns: `.gemini/settings.json .gemini/.env .gemini/policies
			.gemini/commands .gemini/agents .gemini/skills .gemini/hooks .gemini/extensions .gemini/sandbox*`},
		{documentation: "https://cursor.com/docs/configuration/worktrees", patterns: `.cursor/worktrees.json .cursor/hooks.json .cursor/hooks
			.cursor/mcp.json .cursor/cli.json .cursor/sandbox.json`},
		{documentation: "https://opencode.ai/docs/config", patterns: `opencode.json opencode.jsonc tui.json tui.jsonc .opencode/*.json .opencode/*.jsonc
			.opencode/plugin* .opencode/tool* .opencode/agent* .opencode/command* .opencode/mode* .opencode/skill*`},
	}
}

// markProjectConfig sets isProjectConfig in the patterns that listProgramFiles defines without
// searchesSubdirs, unless the config file has added the same pattern.
func markProjectConfig(list Patterns, added []string) {
	isProjectConfig := map[string]bool{}
	for _, program := range listProgramFiles() {
		for text := range strings.FieldsSeq(program.patterns) {
			isProjectConfig[text] = !program.searchesSubdirs && !slices.Contains(added, text)
		}
	}
	for i := range list {
		list[i].isProjectConfig = isProjectConfig[list[i].Text]
	}
}

// listDefaultAutoExecPatterns lists the files that a program outside the sandbox runs later.
func listDefaultAutoExecPatterns(goos string) []string {
	var anywhere []string
	for _, program := range listProgramFiles() {
		anywhere = append(anywhere, strings.Fields(program.patterns)...)
	}
	home := addHomePrefix(
		".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases",
		".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout", ".kshrc", ".mkshrc",
		".cshrc", ".tcshrc", ".login", ".logout", ".config/fish",
		".ssh", ".gitconfig", ".config/git", ".local/bin", ".config/direnv", ".config/jj", ".jjconfig.toml", ".config/husky", ".huskyrc",
	)
	switch goos {
	case "darwin":
		return slices.Concat(anywhere, home, addHomePrefix("Library/LaunchAgents"))
	case "windows":
		return slices.Concat(anywhere, home, addHomePrefix(
			"AppData/Roaming/Microsoft/Windows/Start Menu/Programs/Startup",
			"Documents/*PowerShell/*[Pp]rofile.ps1", "OneDrive/Documents/*PowerShell/*[Pp]rofile.ps1",
		))
	}
	return slices.Concat(anywhere, home, addHomePrefix(".config/systemd/user", ".config/autostart"))
}
