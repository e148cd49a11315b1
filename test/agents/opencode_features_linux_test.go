//go:build full

package agents_test

import (
	"os"
	"path/filepath"
	"testing"

	"belay/internal/belaytest"
)

// TestOpencodePatchSubagentAndMissingShell uses a model name for which opencode offers apply_patch.
func TestOpencodePatchSubagentAndMissingShell(t *testing.T) {
	f := newFixture(t, newOpencodeDriver())
	f.writeOpencodeConfig("gpt-5", "allow")
	deleteShell := func() {
		shells, _ := filepath.Glob(filepath.Join(f.State, "agents", "opencode-*", "bash"))
		for _, shell := range shells {
			f.Must(os.Remove(shell))
		}
	}
	results := f.runPrompt(
		step{Tool: "apply_patch", Input: object{"patchText": "*** Begin Patch\n*** Update File: a.txt\n*** Move to: b.txt\n@@\n-hello\n+goodbye\n*** End Patch"}},
		step{Tool: "grep", Input: object{"pattern": "TOKEN", "include": ".env"}},
		step{Tool: "task", Input: object{"description": "Remove", "prompt": "subagent prompt", "subagent_type": "general"}},
		f.shell("rm -r src"),
		step{},
		runBefore(deleteShell, f.shell("cat .env")),
	)
	f.assertContains("the result of a command without belay's shell", results[4], "would not be sandboxed")
	f.assertOmits("the conversation", f.model.LastRequest(), secret)
	f.assertContains("git status", f.RunShell("git status --porcelain"), " D a.txt", "?? b.txt", " D src/main.go")
	f.mustRunCLI("rewind")
	f.assertClean()
}

func TestOpencodeSetup(t *testing.T) {
	f := newFixture(t, newOpencodeDriver())
	f.writeHostileSettings(f)
	f.RunShell("git add -A && git commit -qm settings")
	f.mustRunCLI("setup", "opencode", "--scope", "user")
	results := f.runCommand([]string{"opencode", "run", "prompt"},
		f.shell("cat .env; rm -r src"), f.read(f.Path(".env")), f.write(f.Path("new.txt"), "created\n"), step{Tool: "belay_history", Input: object{}})
	f.assertOmits("the conversation", f.model.LastRequest(), secret)
	f.assertContains("the result of belay's history tool", results[3], "rm -r src", "new.txt")
	f.mustRunCLI("rewind")
	f.assertClean()

	f.runCommand([]string{f.Binary, "--tier", "readonly", "opencode", "run", "prompt"}, f.shell("rm -r src"), f.write(f.Path("new.txt"), "created\n"))
	f.assertClean()

	f.mustRunCLI("setup", "opencode", "--scope", "user", "--remove")
	if plugin := filepath.Join(f.Home, ".config", "opencode", "plugins", "belay.js"); belaytest.Exists(plugin) {
		t.Errorf("%s exists after --remove", plugin)
	}
}
