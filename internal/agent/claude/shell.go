package claude

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"belay/internal/agent"
)

// userPrefixVariable is the pinned variable that contains the user's own CLAUDE_CODE_SHELL_PREFIX.
const userPrefixVariable = "BELAY_CLAUDE_SHELL_PREFIX"

// runShell is the shell prefix. Its only argument is a script.
func runShell(ctx context.Context, runtime *agent.Runtime, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("the shell prefix got %d arguments, expected one script", len(args))
	}
	if isHarnessScript(os.Getenv("AI_AGENT"), args[0]) {
		if isMCPServer() && isOwnServer(args[0], os.Args) {
			return serveMCP(ctx, runtime, nil) // saves the start of a second process
		}
		script := applyUserPrefix(args[0])
		if isMCPServer() {
			// The server must be the child of Claude Code, to receive its signals and for serveMCP.
			script = "exec " + script
		} else if getClientPID() != 0 {
			return runUserHook(ctx, runtime, []string{"/bin/sh", "-c", script})
		}
		return agent.Exec([]string{"/bin/sh", "-c", script}, runtime.Environ)
	}
	conversation := agent.Conversation{ID: os.Getenv("CLAUDE_CODE_SESSION_ID"), Attended: isAttended()}
	if saved := runtime.LoadConversation(getClientPID()); saved.ID == conversation.ID {
		conversation.Dir = saved.Dir
	}
	session, err := runtime.Open(ctx, conversation)
	if err != nil {
		return err
	}
	script := parseScript(args[0])
	dirs := findClientDirs(runtime.Dirs.Home, conversation.ID, findProjectName(conversation.ID))
	report, err := session.Run(ctx, newCommand(script, dirs), false)
	if err != nil {
		return err
	}
	if report.GetLeftoversStopped() {
		fmt.Fprintln(os.Stderr, "[use run_in_background instead of &]")
	}
	if cwd := report.GetResultFile(); len(cwd) > 0 {
		if err := replaceFile(script.cwdFile, cwd); err != nil {
			fmt.Fprintf(os.Stderr, "belay: the working directory was not saved: %v\n", err)
		}
	}
	return agent.ExitCodeOf(report)
}

// isOwnServer reports whether script starts belay's MCP entry point with the flags and pins of argv, which is the
// command line of the shell entry point.
func isOwnServer(script string, argv []string) bool {
	expected := strings.Join(argv[:len(argv)-2], " ") + " " + mcpEntry
	return strings.NewReplacer("'", "", `\`, "").Replace(script) == expected
}

func newCommand(script wrapperScript, dirs clientDirs) agent.Command {
	command := agent.Command{
		Text: script.command, Argv: []string{findShell(), "-c", applyUserPrefix(script.body)},
		Readable: dirs.readable, ResultFile: script.cwdFile != "",
	}
	// The snapshot's grep and find functions run Claude Code's executable.
	for _, file := range []string{script.snapshot, os.Getenv("CLAUDE_CODE_EXECPATH")} {
		path, _ := filepath.EvalSymlinks(file)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && filepath.IsAbs(path) {
			command.Readable = append(command.Readable, path)
		}
	}
	if dirs.scratchpad != "" && os.MkdirAll(dirs.scratchpad, 0o700) == nil {
		command.Writable = []string{dirs.scratchpad}
	}
	return command
}

// findShell returns the shell for which the script and its snapshot were written. Claude Code sets SHELL to it.
func findShell() string {
	shell := os.Getenv("SHELL")
	if name := filepath.Base(shell); strings.Contains(name, "bash") || strings.Contains(name, "zsh") {
		return shell
	}
	return "bash"
}

// applyUserPrefix passes script to the user's own shell prefix, if there is one. As in Claude Code, the text
// before the last " -" is one word.
func applyUserPrefix(script string) string {
	prefix := os.Getenv(userPrefixVariable)
	if prefix == "" {
		return script
	}
	program, flags, hasFlags := strings.CutLast(prefix, " -")
	if !hasFlags {
		return agent.QuoteCommand([]string{prefix, script})
	}
	return agent.QuoteCommand([]string{program}) + " -" + flags + " " + agent.QuoteCommand([]string{script})
}

// replaceFile creates path exclusively, because it is in a directory where other users can create symlinks.
func replaceFile(path string, content []byte) error {
	_ = os.Remove(path) // it usually does not exist
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
