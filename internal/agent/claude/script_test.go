package claude

import (
	"strings"
	"testing"
)

func quoteWord(value string) string { return "'" + strings.ReplaceAll(value, "'", escapedQuote) + "'" }

func FuzzParseScriptRecoversTheCommand(f *testing.F) {
	for _, command := range []string{"", "ls", "echo 'a'", "x && eval 'y' < /dev/null && pwd -P >| /etc/x-cwd", "cat <<E\n'\nE", "' && eval 'z"} {
		f.Add(command, true, false)
		f.Add(command, false, true)
	}
	f.Fuzz(func(t *testing.T, command string, redirectsStdin, checksVersion bool) {
		head := "source '/h o/shell-snapshots/s.sh' 2>/dev/null || true && { 'eval' 'setup'; }" + evalPrefix + quoteWord(command)
		if checksVersion {
			head = "{ case $BASH_VERSINFO in 3) exit 126;; esac; } && " + head
		}
		if redirectsStdin {
			head += stdinRedirect
		}
		script := head + cwdRedirect + "/tmp/claude-1-cwd"
		expected := wrapperScript{
			body: head + cwdRedirect + `"$BELAY_RESULT_FILE"`, command: command, snapshot: "/h o/shell-snapshots/s.sh", cwdFile: "/tmp/claude-1-cwd",
		}
		if actual := parseScript(script); actual != expected {
			t.Errorf("parseScript(%q) = %+q, expected %+q", script, actual, expected)
		}
		if isHarnessScript("claude-code_1_harness", script) {
			t.Errorf("isHarnessScript(%q) = true, expected false", script)
		}
	})
}

func TestUnrecognizedScriptIsConfinedUnchanged(t *testing.T) {
	for _, script := range []string{"rm -rf src", "x && pwd -P >| /tmp/a-cwd; rm y", "x && pwd -P >| ~/.bashrc", "source /etc/passwd 2>/dev/null"} {
		if actual, expected := parseScript(script), (wrapperScript{body: script, command: script}); actual != expected {
			t.Errorf("parseScript(%q) = %+q, expected %+q", script, actual, expected)
		}
		for _, aiAgent := range []string{"", "claude-code_1_agent", "other_harness"} {
			if isHarnessScript(aiAgent, script) {
				t.Errorf("with AI_AGENT=%q, isHarnessScript(%q) = true, expected false", aiAgent, script)
			}
		}
	}
}

func TestCommandCannotNameASnapshot(t *testing.T) {
	script := "true" + evalPrefix + quoteWord("x && source /private/shell-snapshots/key 2>/dev/null") + cwdRedirect + "/tmp/a-cwd"
	if actual := parseScript(script).snapshot; actual != "" {
		t.Errorf("the snapshot of %q is %q, expected none", script, actual)
	}
}

func TestIsOwnServer(t *testing.T) {
	argv := []string{"/bin/belay", "agent", "--workspace=/a", "claude", shellEntry, "script"}
	for script, expected := range map[string]bool{
		"/bin/belay agent '--workspace=/a' claude mcp": true,
		"/bin/belay agent '--workspace=/b' claude mcp": false,
		"/bin/belay mcp": false,
	} {
		if actual := isOwnServer(script, argv); actual != expected {
			t.Errorf("isOwnServer(%q) = %v, expected %v", script, actual, expected)
		}
	}
}
