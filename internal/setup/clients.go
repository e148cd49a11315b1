package setup

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// A Client is a program that can use belay over MCP.
type Client struct {
	Name, Title string
	// DefaultsToUser means that the default scope is the user's config file, not the project's.
	DefaultsToUser bool
	// Advice describes the remaining manual steps, mainly how to disable the client's built-in tools.
	Advice string
	// ShellAdvice is set if hooks cover the client's file tools but not its shell, and describes the workaround.
	ShellAdvice string
	// Alternative, if not nil, is the same client with other files. They are edited instead if they have an entry.
	Alternative *Client

	// format is nil for a client whose entry is only printed.
	format format
	// From each list, the first existing file is used, or the first file if none exists.
	projectFiles []string
	userFiles    func(home string) (base string, files []string)
	// serversKey is the key of the table of servers.
	serversKey string
	// entry returns the members of the server entry for a command and its arguments.
	entry func(command string, args []string) []member
	// workspaceVariable is the client's placeholder for the project directory. It is set for clients that may
	// start servers in another directory.
	workspaceVariable string
}

// WorkspaceVariable is the placeholder that Cursor and VS Code replace with the project directory.
const WorkspaceVariable = "${workspaceFolder}"

// Clients returns the supported clients.
func Clients() []*Client {
	commandEntry := func(command string, args []string) []member { return []member{{"command", command}, {"args", args}} }
	stdioEntry := func(command string, args []string) []member {
		return append([]member{{"type", "stdio"}}, commandEntry(command, args)...)
	}
	// userFilesIn locates files in the directory that variable names or, if that is unset, in dir beneath home.
	userFilesIn := func(variable, dir string, files ...string) func(string) (string, []string) {
		return func(home string) (string, []string) {
			override := os.Getenv(variable)
			return cmp.Or(override, home), joinAll(cmp.Or(override, filepath.Join(home, dir)), files)
		}
	}
	copilot := &Client{
		Name: "copilot", Title: "Copilot CLI", format: jsonc{}, serversKey: "mcpServers", entry: stdioEntry,
		projectFiles: []string{".mcp.json"}, userFiles: userFilesIn("COPILOT_HOME", ".copilot", "mcp-config.json"),
		Advice:      "Start it with --deny-tool shell --deny-tool write.",
		ShellAdvice: "Its shell does not: start it with --deny-tool shell, and the agent uses belay's run tool.",
	}
	// VS Code runs the same harness. It also forwards the servers in its own files to it.
	vscode := *copilot
	vscode.Name, vscode.Title = "vscode", "VS Code"
	vscode.Advice = "Under Open Customizations > Tools, turn off the tools that edit files and run commands."
	vscode.ShellAdvice = "Its shell does not: turn that off under Open Customizations > Tools, and the agent uses belay's run tool."
	ownFiles := vscode
	ownFiles.serversKey, ownFiles.workspaceVariable, ownFiles.projectFiles = "servers", WorkspaceVariable, []string{".vscode/mcp.json"}
	ownFiles.userFiles = func(home string) (string, []string) {
		dir, _ := os.UserConfigDir()
		return cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home), []string{filepath.Join(cmp.Or(dir, filepath.Join(home, ".config")), "Code", "User", "mcp.json")}
	}
	vscode.Alternative = &ownFiles
	return []*Client{{
		Name: "claude-code", Title: "Claude Code", format: jsonc{}, serversKey: "mcpServers", entry: stdioEntry,
		projectFiles: []string{".mcp.json"}, userFiles: userFilesIn("CLAUDE_CONFIG_DIR", "", ".claude.json"),
		Advice: `In .claude/settings.json:

  {"permissions": {"allow": ["mcp__belay"], "deny": ["Bash", "PowerShell", "Monitor", "Edit", "Write", "NotebookEdit"]}}

Claude Code asks once before it starts a project's servers.`,
	}, {
		Name: "codex", Title: "Codex", format: toml{}, serversKey: "mcp_servers", DefaultsToUser: true,
		projectFiles: []string{".codex/config.toml"}, userFiles: userFilesIn("CODEX_HOME", ".codex", "config.toml"),
		// Codex filters most environment variables. Without these, `belay mcp` could connect to a different daemon.
		entry: func(command string, args []string) []member {
			return append(commandEntry(command, args),
				member{"env_vars", []string{"BELAY_CONFIG", "BELAY_STATE_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"}},
				member{"default_tools_approval_mode", "approve"}) // belay asks for itself, and `codex exec` would cancel each call
		},
		Advice: `At the top of config.toml (apply_patch has no switch, but cannot write in this mode unasked):

  sandbox_mode = "read-only"
  features.shell_tool = false

Codex reads a project's config.toml only if you trust the project.`,
	}, {
		Name: "cursor", Title: "Cursor", format: jsonc{}, serversKey: "mcpServers", entry: stdioEntry, workspaceVariable: WorkspaceVariable,
		projectFiles: []string{".cursor/mcp.json"}, userFiles: userFilesIn("", ".cursor", "mcp.json"),
		Advice: `For its CLI, in .cursor/cli.json:

  {"permissions": {"allow": ["Mcp(belay:*)"], "deny": ["Shell(*)", "Write(**)"]}}

For the editor, in .cursor/hooks.json (a hook that exits with 2 blocks the tool):

  {"version": 1, "hooks": {"preToolUse": [{"matcher": "Shell|Write|Delete", "command": "exit 2", "failClosed": true}]}}`,
		ShellAdvice: `Its shell does not: deny Shell(*) in .cursor/cli.json, or Shell in a preToolUse hook, and the agent uses belay's run tool.`,
	}, &vscode, copilot, {
		Name: "gemini", Title: "Gemini CLI", format: jsonc{}, serversKey: "mcpServers", entry: commandEntry,
		projectFiles: []string{".gemini/settings.json"}, userFiles: userFilesIn("GEMINI_CLI_HOME", "", ".gemini/settings.json"),
		Advice: `In ~/.gemini/policies/belay.toml:

  [[rule]]
  toolName = ["run_shell_command", "write_file", "replace"]
  decision = "deny"
  priority = 500

Gemini CLI starts servers only in a directory that you trust.`,
		ShellAdvice: "Its shell does under `belay gemini`. Otherwise it is denied, and the agent uses belay's run tool.",
	}, {
		Name: "opencode", Title: "opencode", format: jsonc{}, serversKey: "mcp",
		projectFiles: []string{"opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"},
		userFiles:    userFilesIn("XDG_CONFIG_HOME", ".config", "opencode/opencode.json", "opencode/opencode.jsonc"),
		entry: func(command string, args []string) []member {
			return []member{{"type", "local"}, {"command", append([]string{command}, args...)}}
		},
		Advice: `In opencode.json, for versions 1 and 2 alike:

  "permission": {"bash": "deny", "edit": "deny"}`,
	}, {
		Name: "deepseek", Title: "DeepSeek Harness",
		Advice: `In the same file, and in any agent preset that mounts these rows again:

  - {id: tool-bash, disabled: true}
  - {id: tool-pwsh, disabled: true}
  - {id: tool-fs, disabled: true}
  - {id: tool-str-replace-editor, disabled: true}`,
	}}
}

// HasFile reports whether belay can edit the client's config.
func (c *Client) HasFile() bool { return c.format != nil }

// ProjectFile returns the client's config file in a project.
func (c *Client) ProjectFile(project string) string {
	return findExisting(joinAll(project, c.projectFiles))
}

// UserFile returns the client's user-level config file and its base directory: home, or the directory that the
// client's environment variable names.
func (c *Client) UserFile(home string) (base, file string, err error) {
	base, files := c.userFiles(home)
	if base, err = filepath.Abs(base); err == nil {
		file, err = filepath.Abs(findExisting(files))
	}
	return base, file, err
}

func joinAll(dir string, files []string) (paths []string) {
	for _, file := range files {
		paths = append(paths, filepath.Join(dir, file))
	}
	return paths
}

func findExisting(paths []string) string {
	return paths[max(0, slices.IndexFunc(paths, func(path string) bool {
		_, err := os.Lstat(path)
		return err == nil
	}))]
}

// FormatSample returns a config that contains only belay's entry.
func (c *Client) FormatSample(launch Launch) (string, error) {
	if c.HasFile() {
		return c.format.set("", c.entryPath(nil), c.diffMembers(launch, nil))
	}
	return fmt.Sprintf(`# For ~/.dsh/profiles/PROFILE/cordis.patch.yml. The workspace is the directory that dsh starts in.
- insert:
    - id: mcp-belay
      name: '@deepseek-ai/dsh-mcp-client'
      config:
        serverName: belay
        transport: stdio
        command: %s
        args: %s
`, formatLiteral(launch.Command), formatLiteral(append([]string{"mcp"}, launch.Flags...))), nil
}

// entryPath returns the key path of belay's entry. opencode 2 nests its servers one level deeper but still
// reads version 1's layout, so that layout is used unless config already has the newer one.
func (c *Client) entryPath(config table) []string {
	servers, _ := config[c.serversKey].(table)
	if nested, ok := servers["servers"].(table); ok && c.Name == "opencode" && servers[serverName] == nil {
		if _, isServer := nested["type"].(string); !isServer {
			return []string{c.serversKey, "servers", serverName}
		}
	}
	return []string{c.serversKey, serverName}
}

// diffMembers returns the members that are missing from old or differ. The existing arguments are preserved
// unless launch has flags, because dropping a --tier would widen the agent's permissions.
func (c *Client) diffMembers(launch Launch, old table) []member {
	args := append([]string{"mcp"}, launch.Flags...)
	if c.workspaceVariable != "" {
		args = slices.Insert(args, 1, "--workspace", c.workspaceVariable)
	}
	oldArgs := toStrings(old["args"])
	if command := toStrings(old["command"]); len(command) > 0 {
		oldArgs = command[1:]
	}
	switch index := slices.Index(oldArgs, "mcp"); {
	case len(launch.Flags) > 0 || index < 0:
	case index == 0:
		args = oldArgs
	default:
		return nil // the user has a custom launcher, such as ssh
	}
	return slices.DeleteFunc(c.entry(launch.Command, args), func(m member) bool {
		return m.equalsValue(old[m.key]) || (m.key == "env_vars" || m.key == "default_tools_approval_mode") && old[m.key] != nil
	})
}
