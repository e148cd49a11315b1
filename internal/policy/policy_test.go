//go:build unix

package policy

import (
	"slices"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/config"
)

// newTestPolicy returns the owner's policy for paths that do not exist on disk.
func newTestPolicy(modifiers ...func(*Policy, *config.Config, *Machine)) *Policy {
	p := &Policy{
		Tier:        Workspace,
		Roots:       []string{"/m/work"},
		GitDirs:     []string{"/m/main/.git"},
		BoundDirs:   []string{"/m/bound"},
		Home:        "/m/home",
		Toolchains:  Toolchains{Readable: []string{"/m/home/go/pkg/mod"}},
		TempDir:     "/m/state/tmp/1/61",
		CacheDir:    "/m/state/workspaces/1/caches/owner",
		IsCommitted: func(path string) bool { return strings.HasPrefix(path, "/m/work/fixtures/") },
	}
	settings := config.Default()
	settings.ControlPlane = []string{"/m/work/harness"}
	settings.DenyRead = config.ListChange{Add: []string{"private.cfg", "vault/**"}, Except: []string{"~/.aws/config", ".env.test"}}
	settings.AutoExec = config.ListChange{Add: []string{"ci/**/*.yml"}, Except: []string{"/m/work/own/.envrc"}}
	machine := Machine{
		Home: "/m/home", State: "/m/state", ConfigFile: "/m/home/.config/belay/config.toml",
		OS: "linux", Installed: []string{"/m/bin/belay"},
	}
	for _, modifiers := range modifiers {
		modifiers(p, settings, &machine)
	}
	p.Lists = NewLists(machine, settings, p.FoldCase)
	return p
}

func newPolicyWith(modify func(*Policy)) *Policy {
	return newTestPolicy(func(p *Policy, _ *config.Config, _ *Machine) { modify(p) })
}

func newPolicyWithGrants(targets ...Target) *Policy {
	return newPolicyWith(func(p *Policy) {
		for _, target := range targets {
			p.Grants = append(p.Grants, Grant{Target: target})
		}
	})
}

// formatVerdicts encodes Allow as y, NeedsApproval as ? and Deny as n.
func formatVerdicts(decisions ...Decision) string {
	var symbols []byte
	for _, d := range decisions {
		symbols = append(symbols, "n?y"[d.Verdict])
	}
	return string(symbols)
}

// formatFileVerdicts encodes a file tool's read and write verdicts, then a command's.
func formatFileVerdicts(p *Policy, path string) string {
	return formatVerdicts(p.CheckRead(path), p.CheckWrite(path)) + " " + formatVerdicts(p.Sandbox().CheckRead(path), p.Sandbox().CheckWrite(path))
}

// assertFileVerdicts checks each row of table: the expected formatFileVerdicts, then paths.
func assertFileVerdicts(t *testing.T, p *Policy, table string) {
	t.Helper()
	for row := range strings.Lines(strings.TrimSpace(table)) {
		fields := strings.Fields(row)
		for _, path := range fields[2:] {
			if actual, expected := formatFileVerdicts(p, path), fields[0]+" "+fields[1]; actual != expected {
				t.Errorf("verdicts for %s = %s, expected %s", path, actual, expected)
			}
		}
	}
}

func TestBounds(t *testing.T) {
	assertFileVerdicts(t, newTestPolicy(), `
		yy yy  /m/work /m/work/a/b.go /m/work/..notes /m/bound/f /m/state/tmp/1/61/f
		yn yy  /m/state/workspaces/1/caches/owner/go/f /m/main/.git/index /m/work/nested/.git/refs/heads/config
		y? y?  /m/home/go/pkg/mod/x/f.go /usr/include/stdio.h
		?? y?  /proc/1/cmdline /dev/zero
		?? ??  /m/work2/f /m/wor /m/main/f /m /m/WORK/f /m/home/Documents/f /m/home/go/src/f /srv/f /var/log/f`)
	assertFileVerdicts(t, newPolicyWith(func(p *Policy) { p.ReadAnywhere = true }), `
		y? y?  /m/home/Documents/f
		n? y?  /proc/1/environ /proc/1/task/1/mem
		n? n?  /m/home/.aws/credentials`)
	assertFileVerdicts(t, newPolicyWith(func(p *Policy) { p.DisableApprovals = true }), `
		nn nn  /m/home/Documents/f
		yn yn  /m/work/.envrc
		ny ny  /m/work/.env`)
}

func TestControlPlane(t *testing.T) {
	assertFileVerdicts(t, newTestPolicy(), `
		nn nn  /m/state /m/state/token /m/state/tmp/1/62/f /m/state/workspaces/1/history.git/HEAD /m/home/.config/belay/policy.toml
		?n ?n  /m/home/.config/belay/config.toml /m/bin/belay
		yn yn  /m/work/harness/main.js`)
	assertFileVerdicts(t, newPolicyWithGrants(Target{WritePath, "/m"}), `nn nn /m/state/token`)
	assertFileVerdicts(t, newTestPolicy(func(_ *Policy, c *config.Config, _ *Machine) { c.DenyRead.Except = []string{"token"} }), `nn nn /m/state/token`)
}

func TestAutoExecPaths(t *testing.T) {
	assertFileVerdicts(t, newTestPolicy(), `
		y? y?  /m/work/.envrc /m/work/a/.husky/pre-commit /m/work/.pre-commit-config.yaml /m/work/.mcp.json /m/work/x.code-workspace
		y? y?  /m/work/.vscode/tasks.json /m/work/.claude/settings.local.json /m/work/.claude/hooks/a /m/work/.cursor/mcp.json
		y? y?  /m/work/.codex/hooks.json /m/work/.codex/rules/r /m/work/.gemini/settings.json /m/bound/opencode.json
		y? y?  /m/work/.opencode/plugin/a.js /m/work/.opencode/plugins/a/index.ts /m/work/.opencode/tool/a.ts /m/work/.opencode/tools/a.ts
		y? y?  /m/work/.opencode/package.json
		yy yy  /m/work/.opencode/plans/a.md /m/work/plugins/a.js
		y? y?  /m/work/.claude/agents/a.md /m/work/.claude/commands/a.md /m/work/.claude/skills/a/SKILL.md /m/work/.agents/skills/a/run.sh
		y? y?  /m/work/mise.toml /m/work/.mise.local.toml /m/work/.config/mise/conf.d/a.toml /m/work/lefthook.yml /m/work/.lefthook/pre-push/a
		y? y?  /m/work/.github/hooks/a.json /m/work/.github/copilot/settings.json /m/work/.gemini/policies/a.toml /m/work/.cursor/worktrees.json
		y? y?  /m/work/tui.json /m/work/.devcontainer/devcontainer.json /m/work/.zed/settings.json /m/work/.idea/workspace.xml
		yy yy  /m/work/lefthook.go /m/work/.github/workflows/a.yml /m/work/.idea/misc.xml /m/work/.agents/notes.md
		yy yy  /m/work/vendor/p/.vscode/tasks.json /m/work/a/third_party/p/.pre-commit-config.yaml
		y? y?  /m/work/vendor/p/.claude/skills/a/SKILL.md /m/work/.husky/vendor/.envrc /m/work/vendor/ci/a.yml
		yn y?  /m/work/vendor/p/.git /m/work/vendor/p/.git/config
		y? y?  /m/work/ci/a.yml /m/work/ci/deep/er/a.yml /m/work/.husky/node_modules/x
		yy yy  /m/work/.vscode /m/work/.vscode/extensions.json /m/work/.envrc.example /m/work/.claude/notes.md /m/work/own/.envrc
		yy yy  /m/work/node_modules/p/.husky/x /m/work/.venv/.envrc /m/work/e/lib/python3.12/site-packages/p/.mcp.json /m/state/tmp/1/61/.envrc
		yn y?  /m/work/.git /m/main/.git/config /m/main/.git/hooks/pre-commit /m/main/.git/hooks/node_modules/x /m/work/sub/.git/commondir
		yn y?  /m/main/.git/worktrees/w/config.worktree /m/main/.git/modules/lib/a/hooks/post-merge /m/main/.git/modules/a/modules/b/config
		yn yy  /m/main/.git/refs/heads/hooks/a /m/main/.git/refs/heads/.husky /m/main/.git/modules/hooks/index /m/work/node_modules/p/.git/config`)
	assertFileVerdicts(t, newPolicyWith(func(p *Policy) { p.Roots = []string{"/m/node_modules/p"} }), `y? y? /m/node_modules/p/.envrc`)
	assertFileVerdicts(t, newPolicyWithGrants(Target{WritePath, "/m/home"}), `
		yy yy  /m/home/notes /m/home/project/.bashrc
		y? y?  /m/home/.bashrc /m/home/.zshenv /m/home/.config/fish/conf.d/a.fish /m/home/.gitconfig /m/home/.local/bin/ls /m/home/.config/autostart/a
		n? n?  /m/home/.ssh/authorized_keys`)
	assertFileVerdicts(t, newPolicyWithGrants(Target{AutoExecPath, "/m/work/.husky"}), `
		yy yy  /m/work/.husky
		y? y?  /m/work/.husky/pre-commit`)
}

func TestDefaultListsOnMacOSAndWindows(t *testing.T) {
	newPolicyFor := func(goos string) *Policy {
		return newTestPolicy(func(p *Policy, _ *config.Config, m *Machine) {
			m.OS, p.Roots, p.FoldCase = goos, []string{"/m/home"}, true
		})
	}
	assertFileVerdicts(t, newPolicyFor("darwin"), `
		y? y?  /m/home/Library/LaunchAgents/a.plist
		ny ny  /m/home/Library/Keychains/login.keychain-db`)
	assertFileVerdicts(t, newPolicyFor("windows"), `
		y? y?  /m/home/Documents/WindowsPowerShell/Microsoft.PowerShell_profile.ps1
		ny ny  /m/home/AppData/Roaming/Mozilla/Firefox/p/logins.json`)
	if d := newPolicyFor("windows").CheckWrite("/m/home/AppData/Roaming/Microsoft/Windows/Start Menu/Programs/Startup/a.bat"); d.Rule != RuleAutoExec {
		t.Error(d)
	}
}

func TestDenyRead(t *testing.T) {
	assertFileVerdicts(t, newTestPolicy(), `
		n? n?  /m/home/.ssh/id_rsa /m/home/.aws/credentials /m/home/.npmrc /m/home/.cargo/credentials.toml /m/home/.bash_history
		n? n?  /m/home/.mozilla/p/key4.db /m/home/snap/firefox/common/f /m/home/.codex/auth.json /m/other/.env
		ny ny  /m/work/private.cfg /m/work/a/vault/b/c /m/work/id_ed25519 /m/work/id_ecdsa_sk /m/work/fixtures/private.cfg
		?y ?y  /m/work/.env /m/work/a/.env.local /m/bound/.env
		yy yy  /m/work/private.cfg.example /m/work/.env.example /m/work/.env.a.sample /m/work/id_rsa.pub /m/work/id_generator.go
		yy yy  /m/work/fixtures/.env /m/work/fixtures/id_rsa /m/work/.env.test /m/work/.env/bin/python /m/state/tmp/1/61/.env
		y? y?  /m/home/.aws/config
		?? ??  /m/home/.cargo/config.toml`)
	assertFileVerdicts(t, newPolicyWithGrants(Target{Kind: CommandEnvFiles}), `
		?y yy  /m/work/.env
		n? n?  /m/other/.env`)
	assertFileVerdicts(t, newPolicyWithGrants(Target{Kind: ToolEnvFiles}, Target{ReadPath, "/m/home"}), `
		yy ?y  /m/work/.env
		y? y?  /m/home/notes
		n? n?  /m/home/.netrc`)
	p := newTestPolicy()
	if actual := formatVerdicts(p.Check(List, "/m/work/.env"), p.Check(List, "/m/work/vault"), p.Check(Read|Write, "/m/work/.env"), p.Check(Read|Write, "/m/work/id_rsa")); actual != "yn?n" {
		t.Errorf("list and edit verdicts for secrets = %s, expected yn?n", actual)
	}
}

func TestFoldCaseMatchesPathsCaseInsensitively(t *testing.T) {
	assertFileVerdicts(t, newTestPolicy(), `yy yy /m/work/.ENV /m/work/.Envrc /m/work/.GIT/config`)
	assertFileVerdicts(t, newPolicyWith(func(p *Policy) { p.FoldCase = true }), `
		yy yy  /m/WORK/f
		?y ?y  /m/work/.ENV
		y? y?  /m/work/.Envrc /m/work/.VSCode/Tasks.json /m/work/.huſKy/x
		yn y?  /m/work/.GIT/Config
		n? n?  /m/HOME/.SSH/key
		nn nn  /m/State/token`)
}

func TestTiers(t *testing.T) {
	paths := []string{"/m/state/tmp/1/61/f", "/m/work/f", "/m/work/.envrc", "/m/other/f", "/m/main/.git/index", "/m/state/token"}
	for tier, expected := range map[Tier]string{ // a write to each of paths; then a sandboxed command, a host command and a connection
		ReadOnly:  "ynnnnn yn?",
		Confirm:   "????nn ???",
		Workspace: "yy??nn y??",
		Full:      "yyyynn yyy",
	} {
		p := newPolicyWith(func(p *Policy) { p.Tier = tier })
		var writes []Decision
		for _, path := range paths {
			writes = append(writes, p.CheckWrite(path))
		}
		if actual := formatVerdicts(writes...) + " " + formatVerdicts(p.CheckRun("ls", "/m/work", false), p.CheckRun("ls", "/m/work", true), p.Network().CheckHost("a.example", 443)); actual != expected {
			t.Errorf("verdicts in tier %s = %s, expected %s", tier, actual, expected)
		}
		if flagged := p.CheckWrite("/m/work/.envrc").IsFlagged(); flagged != (tier == Full) || p.CheckRead("/m/home/.netrc").Verdict != Deny {
			t.Errorf("tier %s: Flagged for .envrc = %v; expected true only in tier full, and a read of .netrc to be denied", tier, flagged)
		}
	}
}

func TestNoEffectsAndReadOnlyServerOverrideTheTier(t *testing.T) {
	noEffects := newPolicyWith(func(p *Policy) { p.Tier, p.NoEffectsReason = Full, "test reason" })
	assertFileVerdicts(t, noEffects, `nn nn /m/work/f /m/state/tmp/1/61/f`)
	readOnly := newPolicyWith(func(p *Policy) { p.Tier, p.ReadOnlyServer = Full, true })
	assertFileVerdicts(t, readOnly, `yn yn /m/work/f /m/state/tmp/1/61/f`)
	if actual := formatVerdicts(noEffects.CheckRun("", "/m/work", false), noEffects.Network().CheckPort(80), noEffects.CheckApproval(Target{Kind: Packages}), readOnly.CheckRun("", "/m/work", false)); actual != "nnnn" {
		t.Error(actual)
	}
}

func TestPairedClientIsLimitedToItsDirs(t *testing.T) {
	p := newPolicyWith(func(p *Policy) {
		p.Client = &Client{Dirs: []ClientDir{{"/m/work", List | Read}, {"/m/work/src", Write | Delete | Exec}, {"/m/drop", Write}}}
	})
	assertFileVerdicts(t, p, `
		yn yn  /m/work/f
		yy yy  /m/work/src/f /m/state/tmp/1/61/f
		ny nn  /m/drop/f
		nn yn  /usr/bin/ls
		nn nn  /m/home/notes /m/bound/f /m/home/go/pkg/mod/f /m/main/.git/index
		y? y?  /m/work/src/.envrc`)
	if actual := formatVerdicts(p.CheckRun("", "/m/work/src", false), p.CheckRun("", "/m/work", false), p.CheckRun("", "/m/work/src", true), p.Check(Search|Read, "/m/work/f")); actual != "ynnn" {
		t.Error(actual)
	}
	if rule := p.CheckRead("/m/drop/id_rsa").Rule; rule != RuleDenyRead {
		t.Errorf("rule for a write-only client = %s, expected deny-read", rule)
	}
}

func TestUndoRestoresAGitDirButNoHook(t *testing.T) {
	p := newTestPolicy()
	for path, expected := range map[string]string{
		"/m/main/.git/index": "y", "/m/main/.git/config": "y", "/m/work/n/.git": "y", "/m/work/n/.git/hooks": "y", "/m/work/n/.git/hooks/update.sample": "y",
		"/m/main/.git/hooks/pre-push": "?", "/m/work/.envrc": "?", "/m/state/token": "n",
	} {
		if actual := formatVerdicts(p.Check(Undo, path)); actual != expected {
			t.Errorf("Check(Undo, %s) = %s, expected %s", path, actual, expected)
		}
	}
}

func TestFileToolsCannotCreateOrConfigureABareRepository(t *testing.T) {
	p := newPolicyWith(func(p *Policy) {
		p.Exists = func(path string) bool {
			return slices.Contains([]string{"/m/work/a/objects", "/m/work/b/HEAD", "/m/work/bare/HEAD", "/m/work/bare/objects"}, path)
		}
	})
	assertFileVerdicts(t, p, `
		y? yy  /m/work/a/HEAD /m/work/b/objects/x /m/work/b/commondir
		yn yy  /m/work/bare/config /m/work/bare/hooks/update
		yy yy  /m/work/c/HEAD /m/work/c/objects/x /m/work/a/objects/x /m/work/a/config`)
	if d := p.WithPendingWrites(slices.Values([]string{"/m/work/c/HEAD"})).CheckWrite("/m/work/c/objects/x"); d.Verdict != NeedsApproval {
		t.Error(d)
	}
}

func TestAncestorsOfListedPaths(t *testing.T) {
	p := newTestPolicy()
	for path, expected := range map[string][2]bool{
		"/m/work/.vscode": {true, false}, "/m/work/a/.claude": {true, false}, "/m/work/.vscode/snippets": {}, "/m/work/src": {},
		"/m/work/node_modules/p/.vscode": {}, "/m/home/.config": {true, true}, "/m/home/.config/belay": {true, true},
		"/m/home/.docker": {false, true}, "/m/home/.local": {true, true}, "/m/home/.conf": {}, "/m/state/tmp/1/61/.vscode": {},
	} {
		if actual := [2]bool{p.IsAutoExecParent(path), p.ContainsProtected(path)}; actual != expected {
			t.Errorf("IsAutoExecParent and ContainsProtected of %s = %v, expected %v", path, actual, expected)
		}
	}
}

func TestWritablePaths(t *testing.T) {
	p := newPolicyWithGrants(Target{WritePath, "/m/extra"}, Target{ReadPath, "/m/docs"}, Target{WritePath, "/m/state"})
	if actual, expected := p.Sandbox().WritablePaths(), []string{p.TempDir, p.CacheDir, "/m/work", "/m/main/.git", "/m/bound", "/m/extra"}; !slices.Equal(actual, expected) {
		t.Errorf("WritablePaths = %q, expected %q", actual, expected)
	}
	p.Tier = ReadOnly
	if !slices.Equal(p.Sandbox().WritablePaths(), []string{p.TempDir, p.CacheDir}) {
		t.Errorf("writable paths at the readonly tier = %q, expected TempDir and CacheDir", p.Sandbox().WritablePaths())
	}
}

func TestHostGrants(t *testing.T) {
	p := newPolicyWithGrants(Target{Host, "Example.com"}, Target{Host, "*.cdn.test"}, Target{Host, "db.test:5432"}, Target{Host, "*.0.1"}, Target{Port, "8080"})
	actual := formatVerdicts(
		p.Network().CheckHost("EXAMPLE.com.", 22), p.Network().CheckHost("a.b.cdn.test", 443), p.Network().CheckHost("db.test", 5432), p.Network().CheckPort(8080),
		p.Network().CheckHost("sub.example.com", 443), p.Network().CheckHost("cdn.test", 443), p.Network().CheckHost("evilcdn.test", 443),
		p.Network().CheckHost("db.test", 22), p.Network().CheckHost("10.0.0.1", 80), p.Network().CheckPort(80),
	)
	if actual != "yyyy??????" || !slices.Equal(p.Network().HostPorts(), []int{8080}) {
		t.Error(actual, p.Network().HostPorts())
	}
}

func TestGrantsApplyOnlyToTheirTarget(t *testing.T) {
	p := newPolicyWith(func(p *Policy) {
		p.Grants = []Grant{{Target: Target{WritePath, "/m/x/no"}, Declined: true}, {Target: Target{WritePath, "/m/x"}}, {Target: Target{HostCommand, "git push"}}}
	})
	actual := formatVerdicts(p.CheckWrite("/m/x/no"), p.CheckWrite("/m/x/yes"), p.CheckWrite("/m/xy"), p.CheckRun("git push", "", true), p.CheckRun("git push -f", "", true))
	if actual != "ny?y?" {
		t.Error(actual)
	}
}

func TestDescribeRevocation(t *testing.T) {
	host := Target{Host, "a.test"}
	for expected, pair := range map[string][2]*Policy{
		"lowered to readonly": {newTestPolicy(), newPolicyWith(func(p *Policy) { p.Tier = ReadOnly })},
		"was revoked":         {newPolicyWithGrants(host), newTestPolicy()},
		"no longer bound":     {newTestPolicy(), newPolicyWith(func(p *Policy) { p.BoundDirs = nil })},
		"no local effects":    {newTestPolicy(), newPolicyWith(func(p *Policy) { p.NoEffectsReason = "test reason" })},
		"lost write":          {{Client: &Client{[]ClientDir{{"/a", Read | Write}}}}, {Client: &Client{[]ClientDir{{"/", Read}}}}},
	} {
		if actual := pair[0].DescribeRevocation(pair[1]); !strings.Contains(actual, expected) {
			t.Errorf("DescribeRevocation = %q, expected it to contain %q", actual, expected)
		}
		if actual := pair[1].DescribeRevocation(pair[1]); actual != "" && pair[1].NoEffectsReason == "" {
			t.Errorf("revocation for an unchanged policy = %q, expected none", actual)
		}
	}
	if actual := newPolicyWithGrants(Target{Kind: ToolEnvFiles}, Target{ReadPath, "/a/c"}, Target{WritePath, "/a/b"}).DescribeRevocation(newPolicyWithGrants(Target{WritePath, "/a"}, host)); actual != "" {
		t.Errorf("revocation = %q, expected none for grants that do not affect commands", actual)
	}
}

func TestDenialNamesActionRuleAndNextStep(t *testing.T) {
	p := newTestPolicy()
	for apiErr, phrases := range map[*api.Error][]string{
		api.AsError(p.Err(p.CheckRead("/m/work/private.cfg"))):               {"read /m/work/private.cfg", "deny-read", "(private.cfg)", "roots: /m/work", "cannot be requested", "Do not work around"},
		p.NewApprovalError("a1", []Decision{p.CheckWrite("/m/a\x1b[2Jb\n")}): {`write "/m/a\x1b[2Jb\n"`, "out-of-bounds", "roots: /m/work", "`belay approve a1`"},
	} {
		for _, phrase := range phrases {
			if !strings.Contains(apiErr.GetMessage()+apiErr.GetNextAction(), phrase) {
				t.Errorf("expected the phrase %q in the error %v", phrase, apiErr)
			}
		}
	}
}

func TestNoEffectsReason(t *testing.T) {
	interactive, timer := Lineage{true, []string{"ann"}}, Lineage{false, []string{"ann"}}
	for name, c := range map[string]struct {
		turn     Turn
		parent   Lineage
		expected bool
	}{
		"the owner":                            {Turn{Origin: "person", Participants: []string{"ann"}}, Lineage{}, true},
		"two owners":                           {Turn{Origin: "person", Participants: []string{"ann", "bo"}}, Lineage{}, true},
		"an owner and a guest":                 {Turn{Origin: "person", Participants: []string{"ann", "guest"}}, Lineage{}, false},
		"no participants":                      {Turn{Origin: "person"}, Lineage{}, false},
		"a timer":                              {Turn{Origin: "autonomous", Participants: []string{"ann"}}, Lineage{}, false},
		"a guest, approved by an owner":        {Turn{Origin: "person", Participants: []string{"guest"}, ApprovedBy: "ann"}, Lineage{}, true},
		"an owner, approved by a guest":        {Turn{Origin: "person", Participants: []string{"ann"}, ApprovedBy: "guest"}, Lineage{}, false},
		"a timer, approved by an owner":        {Turn{Origin: "timer", ApprovedBy: "ann"}, Lineage{}, false},
		"the owner's continuation":             {Turn{Origin: "autonomous", FromTurn: "t"}, interactive, true},
		"a timer's subtask with origin person": {Turn{Origin: "person", Participants: []string{"ann"}, FromTurn: "t"}, timer, false},
		"a subtask that drops a guest":         {Turn{Participants: []string{"ann"}, FromTurn: "t"}, Lineage{true, []string{"ann", "guest"}}, false},
	} {
		caller := Caller{Turn: &c.turn, Lineage: new(c.turn.DeriveLineage(c.parent))}
		if reason := caller.NoEffectsReason([]string{"ann", "bo"}); (reason == "") != c.expected || caller.NoEffectsReason(nil) == "" {
			t.Errorf("%s: NoEffectsReason = %q, expected the opposite verdict, or it is empty without owners", name, reason)
		}
	}
	if (Caller{}).NoEffectsReason(nil) != "" || (Caller{NeedsTurn: true}).NoEffectsReason([]string{"ann"}) == "" {
		t.Error("expected a call without a turn to have local effects only if NeedsTurn is false")
	}
}

func BenchmarkCheckRead(b *testing.B) {
	p := newTestPolicy()
	for b.Loop() {
		p.Sandbox().CheckRead("/m/work/drivers/net/ethernet/intel/main.c")
	}
}

func BenchmarkCheckWrite(b *testing.B) {
	p := newTestPolicy()
	for b.Loop() {
		p.Sandbox().CheckWrite("/m/work/drivers/net/ethernet/intel/main.o")
	}
}
