package opencode

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/agent"
	"belay/internal/pathutil"
)

// The variables that the plugin sets for the shell. pluginVariable shows that it is loaded, and
// conversationVariable contains the JSON of a [conversationFields].
const (
	pluginVariable       = "OPENCODE_BELAY_PLUGIN"
	conversationVariable = "OPENCODE_BELAY_CONVERSATION"
)

// writeShell returns the path of a script that runs the user's shell under belay. It has that shell's name, from
// which opencode derives its arguments and the tool's description.
func writeShell(entry agent.Entry, configured string) (string, error) {
	if pathutil.Within(configured, entry.StateDir) { // another copy of the plugin has replaced the setting
		configured = filepath.Base(configured)
	}
	shell, err := exec.LookPath(cmp.Or(configured, os.Getenv("SHELL")))
	if err != nil || !slices.Contains([]string{"bash", "zsh", "sh", "dash", "ksh"}, filepath.Base(shell)) {
		if shell, err = exec.LookPath("bash"); err != nil {
			return "", err
		}
	}
	script := "#!/bin/sh\nexec " + agent.QuoteCommand(append(entry.Command(shellEntry), shell)) + " \"$@\"\n"
	return entry.WriteFile(filepath.Base(shell), []byte(script))
}

// runShell runs args, which are the user's shell and opencode's arguments for it.
func runShell(ctx context.Context, runtime *agent.Runtime, args []string) error {
	if os.Getenv(pluginVariable) == "" || len(args) == 0 {
		return errors.New("opencode did not load belay's plugin, so its file tools are not checked; run `belay doctor opencode`")
	}
	conversation := runtime.LoadConversation(os.Getppid()) // for the commands in a custom command's template
	var fields conversationFields
	if json.Unmarshal([]byte(os.Getenv(conversationVariable)), &fields) == nil {
		conversation = fields.toConversation()
	}
	session, err := runtime.Open(ctx, conversation)
	if err != nil {
		return err
	}
	command := agent.Command{Text: findCommandText(args), Argv: args, Readable: listReadableDirs(runtime.Dirs.Home)}
	if mayStartBackground(command.Text) {
		return runWithBackground(ctx, session, command, runtime.Environ)
	}
	isTerminal := !slices.Contains(args, "-c")
	report, err := session.Run(ctx, command, isTerminal)
	if err != nil {
		return err
	}
	return agent.ExitCodeOf(report)
}

// listReadableDirs returns those of opencode's directories that exist and that the model reads.
func listReadableDirs(home string) []string {
	dirs := []string{getOutputDir(home), filepath.Join(getConfigDir(home), "skills"), filepath.Join(getConfigDir(home), "skill")}
	return slices.DeleteFunc(dirs, func(dir string) bool {
		_, err := os.Stat(dir)
		return err != nil
	})
}

// findCommandText returns the command in argv. The bash tool passes it after -c. For a ! command, the script
// loads the user's startup file, and its last line evaluates a JSON string.
func findCommandText(argv []string) string {
	if len(argv) == 3 && argv[1] == "-c" {
		return argv[2]
	}
	if len(argv) == 6 && argv[2] == "-c" {
		var command string
		if _, quoted, ok := strings.CutLast(argv[3], "\n        eval "); ok && json.Unmarshal([]byte(quoted), &command) == nil {
			return command
		}
	}
	return agent.QuoteCommand(argv)
}
