package claude

import (
	"strings"
)

// The fixed parts of the script that Claude Code wraps around a command:
//
//	[CHECK && ]source SNAPSHOT 2>/dev/null || true && SETUP && eval 'COMMAND' < /dev/null && pwd -P >| CWD_FILE
const (
	sourcePrefix   = " && source "
	sourceSuffix   = " 2>/dev/null"
	evalPrefix     = " && eval "
	stdinRedirect  = " < /dev/null"
	cwdRedirect    = " && pwd -P >| "
	escapedQuote   = `'"'"'`
	snapshotSubdir = "/shell-snapshots/"
)

// A wrapperScript is the parsed script of a command.
type wrapperScript struct {
	// body is the script, with CWD_FILE replaced by $BELAY_RESULT_FILE.
	body string
	// command is the model's command, or the whole script if it has another format.
	command string
	// snapshot and cwdFile are empty if the script has none.
	snapshot, cwdFile string
}

// isHarnessScript reports whether script is a hook or an MCP server, which Claude Code also passes to the shell
// prefix. A project's settings can set AI_AGENT, so the script must also have no part of a command's wrapper.
func isHarnessScript(aiAgent, script string) bool {
	return strings.HasPrefix(aiAgent, "claude-code") && strings.HasSuffix(aiAgent, "_harness") &&
		!strings.Contains(script, cwdRedirect) && !strings.Contains(script, snapshotSubdir)
}

func parseScript(script string) wrapperScript {
	parsed := wrapperScript{body: script, command: script}
	// The snapshot becomes readable, so its path must not come from the model's command.
	preamble, _, _ := strings.Cut(script, evalPrefix)
	if _, rest, ok := strings.Cut(" && "+preamble, sourcePrefix); ok {
		word, _, _ := strings.Cut(rest, sourceSuffix)
		if path, ok := unquoteWord(word); ok && strings.Contains(path, snapshotSubdir) {
			parsed.snapshot = path
		}
	}
	head, word, found := strings.CutLast(script, cwdRedirect)
	cwdFile, ok := unquoteWord(word)
	if !found || !ok || !strings.HasSuffix(cwdFile, "-cwd") {
		return parsed
	}
	parsed.body, parsed.cwdFile = head+cwdRedirect+`"$BELAY_RESULT_FILE"`, cwdFile
	// The command can contain evalPrefix too, so the first match that extends to the end is the wrapper's.
	for rest := strings.TrimSuffix(head, stdinRedirect); found; {
		_, rest, found = strings.Cut(rest, evalPrefix)
		if command, ok := unquoteWord(rest); ok {
			parsed.command = command
			break
		}
	}
	return parsed
}

// unquoteWord returns the value of a shell word that is either plain or single-quoted as Claude Code quotes.
func unquoteWord(word string) (value string, ok bool) {
	if !strings.HasPrefix(word, "'") {
		return word, word != "" && !strings.ContainsAny(word, " \t\n'\"\\$`;&|<>()")
	}
	var unquoted strings.Builder
	for rest := word[1:]; ; {
		literal, after, closed := strings.Cut(rest, "'")
		unquoted.WriteString(literal)
		if closed && after == "" {
			return unquoted.String(), true
		}
		if rest, ok = strings.CutPrefix(after, escapedQuote[1:]); !ok {
			return "", false
		}
		unquoted.WriteByte('\'')
	}
}
