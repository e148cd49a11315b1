package setup

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"belay/api"
)

func findClient(name string) *Client {
	clients := Clients()
	return clients[slices.IndexFunc(clients, func(c *Client) bool { return c.Name == name })]
}

// editConfig returns source with belay's entry added or, if launch is nil, removed.
func editConfig(t *testing.T, client, source string, launch *Launch) (string, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(file, []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	plan, err := findClient(client).Remove(file)
	if launch != nil {
		plan, err = findClient(client).Add(file, *launch)
	}
	if err != nil {
		return "", err
	}
	return string(plan.After), nil
}

func assertEdit(t *testing.T, client, source string, launch *Launch, expected string) {
	t.Helper()
	actual, err := editConfig(t, client, source, launch)
	if diff := cmp.Diff(expected, actual); err != nil || diff != "" {
		t.Errorf("error %v editing %q (-expected +actual):\n%s", err, source, diff)
	}
}

const (
	oneLine   = `"belay": {"command": "belay", "args": ["mcp"]}`
	tomlEntry = "[mcp_servers.belay]\ncommand = \"belay\"\nargs = [\"mcp\"]\n" +
		`env_vars = ["BELAY_CONFIG", "BELAY_STATE_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"]` + "\ndefault_tools_approval_mode = \"approve\""
)

var addCases = []struct{ name, client, before, after string }{
	{"nothing", "gemini", "", "{\n  \"mcpServers\": {\n    \"belay\": {\n      \"command\": \"belay\",\n      \"args\": [\"mcp\"]\n    }\n  }\n}\n"},
	{
		"tabs and comments", "gemini",
		"// mine\n{\n\t\"mcpServers\": {\n\t\t\"a\": {} // first\n\t\t/* \"b\": {} */\n\t}\n} // end",
		"// mine\n{\n\t\"mcpServers\": {\n\t\t\"a\": {}, // first\n\t\t/* \"b\": {} */\n\t\t\"belay\": {\n\t\t\t\"command\": \"belay\",\n\t\t\t\"args\": [\"mcp\"]\n\t\t}\n\t}\n} // end",
	},
	{
		"trailing comma", "gemini", "{\n \"n\": 1.50,\n}\n",
		"{\n \"n\": 1.50,\n \"mcpServers\": {\n  \"belay\": {\n   \"command\": \"belay\",\n   \"args\": [\"mcp\"]\n  }\n },\n}\n",
	},
	{"no servers", "gemini", "{\n  \"mcpServers\": {}\n}\n", "{\n  \"mcpServers\": {" + oneLine + "}\n}\n"},
	{"one line", "gemini", `{"mcpServers":{"a":{"url":"http://x//y"}}}`, `{"mcpServers":{"a":{"url":"http://x//y"}, ` + oneLine + `}}`},
	{"opencode 1", "opencode", `{"mcp": {"servers": {"type": "local"}}}`, `{"mcp": {"servers": {"type": "local"}, "belay": {"type": "local", "command": ["belay", "mcp"]}}}`},
	{"opencode 2", "opencode", `{"mcp": {"servers": {}}}`, `{"mcp": {"servers": {"belay": {"type": "local", "command": ["belay", "mcp"]}}}}`},
	{"no TOML", "codex", "", tomlEntry + "\n"},
	{"TOML", "codex", "# mine\n[mcp_servers.a]\nurl = 'x' # a\n\n", "# mine\n[mcp_servers.a]\nurl = 'x' # a\n\n\n" + tomlEntry + "\n"},
	{"header in a string", "codex", "s = '''\n[mcp_servers.belay]\n'''", "s = '''\n[mcp_servers.belay]\n'''\n\n" + tomlEntry},
}

func TestAddPreservesFormattingAndRemoveRestoresFile(t *testing.T) {
	launch := &Launch{Command: "belay"}
	toWindowsText := func(s string) string { return "\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n") }
	for _, c := range addCases {
		t.Run(c.name, func(t *testing.T) {
			assertEdit(t, c.client, c.before, launch, c.after)
			assertEdit(t, c.client, c.after, launch, c.after)
			assertEdit(t, c.client, c.after, nil, c.before)
			assertEdit(t, c.client, c.before, nil, c.before)
			if c.before != "" {
				assertEdit(t, c.client, toWindowsText(c.before), launch, toWindowsText(c.after))
				assertEdit(t, c.client, toWindowsText(c.after), nil, toWindowsText(c.before))
			}
		})
	}
}

func TestUpdatePreservesUserSettingsInEntry(t *testing.T) {
	moved, flagged := &Launch{Command: `C:\new\belay`}, &Launch{Command: "old", Flags: []string{"--code"}}
	for client, source := range map[string]string{
		"gemini": `{"mcpServers": {"belay": {"env": {"A": "1"}, "command": "old" /* here */, "args": ["mcp", "--tier=readonly"]}}}`,
		"codex":  "[mcp_servers.\"belay\"]\ncommand = \"old\" # here\nargs = [\"mcp\", \"--tier=readonly\"]\ndefault_tools_approval_mode = 'prompt'\nenv_vars = [\n'A']\n[x]\n",
	} {
		assertEdit(t, client, source, moved, strings.Replace(source, "old", `C:\\new\\belay`, 1))
		assertEdit(t, client, source, flagged, strings.Replace(source, "--tier=readonly", "--code", 1))
	}
	source := `{"mcp": {"belay": {"type": "local", "command": ["old", "mcp", "--tier=readonly"]}}}`
	assertEdit(t, "opencode", source, &Launch{Command: "new"}, strings.Replace(source, "old", "new", 1))
	wrapped := `{"mcpServers": {"belay": {"command": "ssh", "args": ["box", "belay", "mcp"]}}}`
	assertEdit(t, "gemini", wrapped, moved, wrapped)
}

func TestAddAppendsEntryToCommentOnlyFile(t *testing.T) {
	launch := &Launch{Command: "belay"}
	entryOnly, _ := editConfig(t, "vscode", "", launch)
	assertEdit(t, "vscode", "// servers", launch, "// servers\n"+entryOnly)
}

func TestRemovePreservesOtherEntriesAndComments(t *testing.T) {
	assertEdit(t, "gemini", "{\"mcpServers\": {\n  // ours\n  \"belay\": {}, \"b\": {}\n}}", nil, "{\"mcpServers\": {\n  // ours\n \"b\": {}\n}}")
	assertEdit(t, "codex", "a = 1\n\n[mcp_servers.belay]\nargs = [\n 'mcp',\n]\n\n[mcp_servers.belay.env]\nA = '1'\n\n# next\n[b]\n", nil, "a = 1\n\n# next\n[b]\n")
	assertEdit(t, "codex", "[mcp_servers]\nbelay = {command = 'x'}\nb.command = 'y'\n", nil, "[mcp_servers]\nb.command = 'y'\n")
}

func TestUnsafeEditIsRejected(t *testing.T) {
	for _, c := range [][3]string{
		{"gemini", "{\n  \"a\": 1\n  \"b\": 2}", "line 3, column 3"},
		{"gemini", "[]", "is not a JSON object"},
		{"gemini", `{"mcpServers": []}`, "mcpServers is not an object"},
		{"gemini", "\xff\xfe{\x00}\x00", "not UTF-8"},
		{"codex", "[mcp_servers.belay]\nurl = 'https://build.example/mcp'\n", "at a URL"},
		{"codex", "a = 1\nb =\n", "line 2"},
		{"codex", "mcp_servers = {a = {command = 'x'}}\n", "cannot be edited safely"},
	} {
		if _, err := editConfig(t, c[0], c[1], &Launch{Command: "belay"}); api.CodeOf(err) != api.InvalidConfig || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q: expected an error containing %q, actual %v", c[1], c[2], err)
		}
	}
}

// For every accepted file, adding the entry is idempotent, and removing it leaves no entry.
func FuzzAddThenRemove(f *testing.F) {
	for _, c := range addCases {
		f.Add(c.client == "codex", c.before)
		f.Add(c.client == "codex", c.after)
	}
	f.Fuzz(func(t *testing.T, isTOML bool, source string) {
		c := findClient(map[bool]string{false: "gemini", true: "codex"}[isTOML])
		add := func(source string, path []string, old table) (string, error) {
			return c.format.set(source, path, c.diffMembers(Launch{Command: "belay"}, old))
		}
		added, err := c.applyEdit(source, add)
		if err != nil {
			return
		}
		if readded, err := c.applyEdit(added, add); err != nil || readded != added {
			t.Fatalf("second add changed %q to %q, error %v", added, readded, err)
		}
		removed, err := c.applyEdit(added, func(source string, path []string, _ table) (string, error) { return c.format.remove(source, path) })
		config, _ := c.format.decode(removed)
		if entry, _ := findTable(config, c.entryPath(config)); entry != nil || err != nil && !strings.Contains(source, serverName) {
			t.Fatalf("removing the entry from %q returned %q, error %v", added, removed, err)
		}
	})
}
