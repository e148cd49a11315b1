//go:build unix

package policy

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func newChange(before, after string) ContentChange {
	return ContentChange{FileState{Mode: 0o644, Content: []byte(before), Removed: before == ""}, FileState{Mode: 0o644, Content: []byte(after)}}
}

func TestOnlyExecutableEditorSettingsNeedApproval(t *testing.T) {
	const tool = `"go.alternateTools": {"go": "a"}`
	for after, expected := range map[string]bool{
		`{` + tool + `}`: true,
		"// comment\n{\"editor.tabSize\": 4, /* c */ \"go.alternateTools\":{\"go\":\"a\"},}": true,
		`{"[go]": {"editor.formatOnSave": true}, ` + tool + `}`:                              true,
		`{"[go]": {"go.buildFlags": ["-toolexec=a"]}, ` + tool + `}`:                         false,
		`{"go.alternateTools": {"go": "b"}}`:                                                 false,
		`{` + tool + `, "go.alternateTools": {"go": "b"}}`:                                   false,
		`{` + tool + `, "task.allowAutomaticTasks": "on"}`:                                   false,
		`{` + tool + `, "unknown.enable": true}`:                                             false,
		"{" + tool + " // \r, \"eslint.nodePath\": \"a\"\n}":                                 false,
		`{` + tool: false,
		`{}`:       false,
		`[]`:       false,
	} {
		if actual := isInertChange("/w/.vscode/settings.json", newChange(`{"editor.tabSize": 2, `+tool+`}`, after)); actual != expected {
			t.Errorf("isInertChange(%q) = %v, expected %v", after, actual, expected)
		}
	}
}

func TestOnlyTheStandardLFSHookIsInert(t *testing.T) {
	const hook = "#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { printf >&2 \"\\n%s\\n\\n\" \"No 'git-lfs' (see PATH).\"; exit 2; }\ngit lfs pre-push \"$@\"\n"
	if !isInertChange("/w/.git/hooks/pre-push", newChange("", hook)) {
		t.Error("expected the standard hook to be inert")
	}
	for _, change := range []ContentChange{
		newChange("#!/bin/sh\nmake check\n", hook), newChange("", hook+"id\n"),
		newChange("", strings.Replace(hook, "PATH", "$(id)", 1)), newChange("", strings.Replace(hook, "PATH", `"; id; : "`, 1)),
	} {
		if isInertChange("/w/.git/hooks/pre-push", change) {
			t.Errorf("expected %q to %q to need approval", change.Before.Content, change.After.Content)
		}
	}
}

func TestGrantForAChangeCoversNoOtherChange(t *testing.T) {
	const path = "/m/work/.envrc"
	byPath := newPolicyWithGrants().CheckWrite(path)
	p := newPolicyWithGrants(newPolicyWithGrants().CheckContent(byPath, newChange("a", "b")).Target)
	if !p.CheckContent(byPath, newChange("a", "b")).Allowed() || p.CheckWrite(path).Allowed() {
		t.Error("expected the grant to allow the change but not the path")
	}
	executable, symlink := newChange("a", "b"), newChange("a", "b")
	executable.After.Mode, symlink.After.Mode = 0o755, fs.ModeSymlink|0o644
	for _, change := range []ContentChange{newChange("a", "c"), newChange("c", "b"), newChange("", "b"), executable, symlink} {
		if p.CheckContent(byPath, change).Allowed() {
			t.Errorf("the grant covers %+v, expected no match", change)
		}
	}
}

func TestBlockedWriteRequestsADirectory(t *testing.T) {
	bounds := Bounds{Home: "/home/u", Roots: []string{"/home/u/code/app"}, Exists: func(path string) bool {
		return slices.Contains([]string{"/srv/git/r.git/HEAD", "/srv/git/r.git/objects", "/home/u/code/lib/.git"}, path)
	}}
	for path, expected := range map[string]string{
		"/srv/git/r.git/objects/tmp_x":     "/srv/git/r.git",
		"/home/u/code/lib/src/a.go":        "/home/u/code/lib",
		"/home/u/.local/share/tool/a/b":    "/home/u/.local/share/tool",
		"/home/u/.tool/cache/tmp1":         "/home/u/.tool",
		"/home/u/Documents/reports/a.tmp1": "/home/u/Documents/reports",
		"/home/u/note":                     "/home/u/note",
		"/home/u/.config/tool":             "/home/u/.config/tool",
		"/home/u/code/note":                "/home/u/code/note",
		"/etc/hosts":                       "/etc/hosts",
	} {
		if actual := bounds.GetRequestTarget(Decision{Target: Target{WritePath, path}}).Name; actual != expected {
			t.Errorf("GetRequestTarget(%s) = %s, expected %s", path, actual, expected)
		}
	}
}

func TestGitConfigTargetsAreAutoExecuted(t *testing.T) {
	root, err := RealPath(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		".git/HEAD": "", ".git/objects/info": "",
		".git/config": "[include]\npath = ../team.gitconfig\n[includeIf \"onbranch:x\"]\npath = ../missing\n", "team.gitconfig": "[core]\nhooksPath = tools/hooks\n",
	} {
		path := filepath.Join(root, name)
		if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(content), 0o644) != nil {
			t.Fatal("cannot create", path)
		}
	}
	p := Policy{Tier: Workspace, Roots: []string{root}, Lists: Lists{}.WithGitTargets([]string{root}, root, false)}
	for name, expected := range map[string]Verdict{"team.gitconfig": NeedsApproval, "missing": NeedsApproval, "tools/hooks/pre-commit": NeedsApproval, "tools/build": Allow} {
		if actual := p.Sandbox().CheckWrite(filepath.Join(root, name)).Verdict; actual != expected {
			t.Errorf("%s: verdict = %v, expected %v", name, actual, expected)
		}
	}
}
