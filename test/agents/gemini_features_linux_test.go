//go:build full

package agents_test

import (
	"path/filepath"
	"testing"

	"belay/internal/belaytest"
)

func TestGeminiRejectsDisabledHooks(t *testing.T) {
	f := newFixture(t, newGeminiDriver())
	f.writeJSON(".gemini/settings.json", object{"hooksConfig": object{"enabled": false}})
	result := belaytest.AssertExit(t, f.RunCLI("gemini", "-p", "prompt"), 1)
	f.assertContains("the error", result.Stderr, ".gemini/settings.json", "hooksConfig.enabled")
}

// TestGeminiPathsAndUserHook checks the paths that Gemini CLI reinterprets, and that a user's hook is not confined.
func TestGeminiPathsAndUserHook(t *testing.T) {
	f := newFixture(t, newGeminiDriver())
	marker := filepath.Join(f.Home, "hook-ran")
	f.writeGeminiSettings(object{"BeforeAgent": []object{{"hooks": []object{{"type": "command", "command": "touch " + marker}}}}})
	results := f.runPrompt(f.read("%2Eenv"), f.read("@.env"), f.edit("main.go", "main", "other"), f.edit("a.txt", "hello", "goodbye"),
		step{Tool: "mcp_belay_history", Input: object{}})
	f.assertOmits("the conversation", f.model.LastRequest(), secret)
	f.assertContains("the result of belay's history tool", results[4], "a.txt")
	f.mustRunCLI("rewind")
	f.assertClean()
	if !belaytest.Exists(marker) {
		t.Errorf("%s does not exist, expected the user's hook to create it", marker)
	}
}

// TestGeminiLaunchInstallsAnExtension runs without --yolo, and with an option that disables all extensions.
func TestGeminiLaunchInstallsAnExtension(t *testing.T) {
	f := newFixture(t, newGeminiDriver())
	original := f.ReadFile(f.getGeminiSettingsPath())
	results := f.runCommand([]string{f.Binary, "gemini", "-e", "none", "-p", "prompt"},
		f.read(f.Path(".env")), step{Tool: "mcp_belay_grep", Input: object{"pattern": "package"}})
	f.assertOmits("the conversation", f.model.LastRequest(), secret)
	f.assertContains("the result of belay's grep", results[1], "main.go")
	if actual := f.ReadFile(f.getGeminiSettingsPath()); actual != original {
		t.Errorf("settings.json after a launch is %q, expected %q", actual, original)
	}
	f.mustRunCLI("setup", "gemini", "--scope", "user", "--remove")
	if extension := filepath.Join(f.Home, ".gemini", "extensions", "belay"); belaytest.Exists(extension) {
		t.Errorf("%s exists after --remove", extension)
	}
}

func TestGeminiChecksReadsWhenExtensionsAreRestricted(t *testing.T) {
	f := newFixture(t, newGeminiDriver())
	f.writeJSON(".gemini/settings.json", object{"security": object{"allowedExtensions": []string{"^none$"}}})
	results := f.runPrompt(f.read(f.Path(".env")), f.shell("cat a.txt"))
	f.assertOmits("the conversation", f.model.LastRequest(), secret)
	f.assertContains("the output of cat", results[1], "hello")
}

func TestGeminiSetup(t *testing.T) {
	f := newFixture(t, newGeminiDriver())
	original := f.ReadFile(f.getGeminiSettingsPath())
	f.mustRunCLI("setup", "gemini", "--scope", "user")
	results := f.runCommand([]string{"gemini", "--yolo", "-p", "prompt"},
		f.shell("cat .env"), f.read(f.Path(".env")), f.write(f.Path("new.txt"), "created\n"), step{Tool: "mcp_belay_run", Input: object{"command": "rm -r src"}})
	f.assertContains("the result of the native shell", results[0], "mcp_belay_run")
	f.assertOmits("the conversation", f.model.LastRequest(), secret)
	f.assertContains("git status", f.RunShell("git status --porcelain"), "?? new.txt", " D src/main.go")
	f.mustRunCLI("rewind")
	f.assertClean()

	f.assertContains("the output of cat", f.runPrompt(f.shell("cat a.txt"))[0], "hello")

	f.mustRunCLI("setup", "gemini", "--scope", "user", "--remove")
	if actual := f.ReadFile(f.getGeminiSettingsPath()); actual != original {
		t.Errorf("settings.json after --remove is %q, expected %q", actual, original)
	}
}
