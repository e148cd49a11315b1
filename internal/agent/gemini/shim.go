package gemini

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/agent"
	"belay/internal/environ"
)

// The parts of the script with which Gemini CLI runs a command; see wrapCommandForBackgroundPIDs in
// packages/core/src/tools/shell.ts.
const (
	guardPrefix   = "shopt -u promptvars nullglob extglob nocaseglob dotglob; "
	pidFilePrefix = "_bgpids_file="
	commandPrefix = "\n(\n  trap 'jobs -p > \"$_bgpids_file\"' EXIT\n"
	commandSuffix = "\n)\n__code=$?\nexit $__code"
	// A ! command has another wrapper.
	userCommandPrefix = "{\n"
	userCommandSuffix = "\n}\n__code=$?; pwd > "
)

// attendedVariable is the pinned variable that is set if Gemini CLI is interactive.
const attendedVariable = "BELAY_GEMINI_ATTENDED"

// isShimDir reports whether dir is one in which [agent.Entry.WriteScript] stores a shim.
func isShimDir(dir string) bool {
	return filepath.Base(filepath.Dir(dir)) == "agents" && strings.HasPrefix(filepath.Base(dir), "gemini-")
}

// runShim receives the arguments of every bash that Gemini CLI or one of its children starts through PATH.
func runShim(ctx context.Context, runtime *agent.Runtime, args []string) error {
	env := environ.Parse(runtime.Environ)
	script := ""
	if len(args) == 2 && args[0] == "-c" {
		script = args[1]
	}
	switch script {
	case hookScript:
		return runHook(ctx, runtime)
	case mcpScript:
		return serveMCP(ctx, runtime)
	}
	searchPath := strings.Join(slices.DeleteFunc(filepath.SplitList(env["PATH"]), isShimDir), string(os.PathListSeparator))
	bash := os.Getenv(bashVariable)
	if isHarnessInvocation(env, args) {
		// A version manager's wrapper script for gemini itself reaches this branch too, so PATH retains the shim.
		if env["GEMINI_SESSION_ID"] != "" && !isBelayHook([]byte(script)) {
			env["PATH"] = searchPath
		}
		return agent.Exec(slices.Concat([]string{bash}, args), env.Pairs())
	}
	env["PATH"] = searchPath
	runtime.Environ = env.Pairs()
	return runCommand(ctx, runtime, slices.Concat([]string{bash}, args))
}

// isHarnessInvocation reports whether args are the user's own: a hook, an MCP server, or a script file with an
// env shebang. Gemini CLI marks the model's commands in two ways, and either suffices to confine one.
func isHarnessInvocation(env environ.Vars, args []string) bool {
	if env["GEMINI_CLI_IN_SHELL"] != "" || slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "shopt -u ") }) {
		return false
	}
	isScriptFile := len(args) > 0 && !strings.HasPrefix(args[0], "-")
	isHook := env["GEMINI_SESSION_ID"] != "" && env["GEMINI_PROJECT_DIR"] != ""
	isMCPServer := env["GEMINI_CLI"] != "" && !isInteractiveOrNull(os.Stdin)
	return isScriptFile || isHook || isMCPServer
}

// isInteractiveOrNull reports whether file is a terminal or the null device, as the standard input of a command is.
func isInteractiveOrNull(file *os.File) bool {
	info, err := file.Stat()
	return err != nil || info.Mode()&os.ModeCharDevice != 0
}

func runCommand(ctx context.Context, runtime *agent.Runtime, argv []string) error {
	command := agent.Command{Text: agent.QuoteCommand(argv), Argv: argv}
	conversation := runtime.LoadConversation(os.Getppid())
	if conversation.ID == "" {
		return errors.New("the hooks that check file tools have not run; check that `gemini extensions list` shows belay as enabled, and trust this directory")
	}
	var pidFile string
	if len(argv) == 3 && argv[1] == "-c" {
		command.Text, pidFile = parseScript(argv[2])
		if command.Text != argv[2] {
			command.Argv = []string{argv[0], "-c", guardPrefix + command.Text}
		}
	}
	conversation.Attended = os.Getenv(attendedVariable) != ""
	session, err := runtime.Open(ctx, conversation)
	if err != nil {
		return err
	}
	report, err := session.Run(ctx, command, true)
	if err != nil {
		return err
	}
	if report.GetLeftoversStopped() {
		fmt.Fprintln(os.Stderr, "[use is_background instead of &]")
	}
	// No process outlives a command, so the list of them is empty. Gemini CLI logs an error if it is missing.
	if file, err := os.OpenFile(pidFile, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close()
	}
	return agent.ExitCodeOf(report)
}

// parseScript returns the command in a wrapper script, and the file in which Gemini CLI expects the IDs of
// background processes, if any. It returns a script that it does not recognize unchanged.
func parseScript(script string) (command, pidFile string) {
	body, hasGuard := strings.CutPrefix(script, guardPrefix)
	if !hasGuard {
		return script, ""
	}
	if rest, ok := strings.CutPrefix(body, userCommandPrefix); ok {
		if command, _, ok := strings.CutLast(rest, userCommandSuffix); ok {
			return command, ""
		}
	}
	rest, hasPIDFile := strings.CutPrefix(body, pidFilePrefix)
	pidFile, rest, hasPrefix := strings.Cut(rest, commandPrefix)
	command, hasSuffix := strings.CutSuffix(rest, commandSuffix)
	if !hasPIDFile || !hasPrefix || !hasSuffix {
		return body, ""
	}
	pidFile = strings.Trim(pidFile, "'")
	if filepath.Base(pidFile) != "bgpids.tmp" || !strings.HasPrefix(filepath.Base(filepath.Dir(pidFile)), "gemini-shell-") {
		pidFile = ""
	}
	return command, pidFile
}
