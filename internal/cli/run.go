package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"belay/api"
	"belay/internal/schema"
)

// exitRunFailed is the exit code when belay itself fails, as in env(1) and timeout(1).
const exitRunFailed exitCode = 125

func (c toolCommands) newRunCommand() *cobra.Command {
	request := new(api.RunCommandRequest)
	b := c.bind("run", request)
	b.Use = "run [flags] {-- PROGRAM [ARGUMENT]... | 'BASH TEXT'}"
	b.Short = "Run a command in the sandbox, so that its changes can be undone"
	b.Long = b.Short + ".\n\nThe command gets this process's input, output, terminal and signals, and has no timeout.\n" +
		"The exit code is the command's, or 125 if belay itself fails."
	for _, name := range []string{"argv", "terminal", "environment"} {
		_ = b.Flags().MarkHidden(name) // set from this process
	}
	b.Flags().Lookup("timeout-ms").Usage = "Timeout of the command, in milliseconds."
	b.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		failure := api.Errorf(api.InvalidArgument, "%v", err).Next("If the flag is the program's, write belay run -- PROGRAM FLAG. See --help for belay's own.")
		return c.finishRun(request, schema.NewOutcome(nil, failure))
	})
	b.RunE = func(command *cobra.Command, args []string) error {
		if err := setProgram(b, request, args); err != nil {
			return c.finishRun(request, schema.NewOutcome(nil, err))
		}
		return c.finishRun(request, c.executeCommand(command.Context(), request))
	}
	return b.Command
}

// setProgram treats a single argument as a bash script, unless it follows "--". Other arguments become argv.
func setProgram(b *binding, request *api.RunCommandRequest, args []string) error {
	switch {
	case len(args) == 0 && request.Command == nil:
		return usagef("there is no command to run")
	case request.Command != nil, len(args) == 1 && b.ArgsLenAtDash() != 0:
		return b.parseArguments(args)
	}
	request.Command = new("")
	for _, arg := range args {
		request.Argv = append(request.Argv, []byte(arg))
	}
	return nil
}

func (c toolCommands) executeCommand(ctx context.Context, request *api.RunCommandRequest) schema.Outcome {
	if c.out.json || request.GetBackground() {
		return c.conn.call(ctx, request)
	}
	daemon, err := c.conn.getClient(ctx)
	if err != nil {
		return schema.NewOutcome(nil, err)
	}
	c.conn.addEnvironment(request)
	return schema.NewOutcome(runAttached(ctx, daemon, request))
}

// addEnvironment appends this process's environment to request, unless the daemon is remote.
func (c *connection) addEnvironment(request *api.RunCommandRequest) {
	request.Environment = append(request.Environment, c.buildEnvironment()...)
}

// finishRun prints outcome and propagates the command's exit status.
func (c toolCommands) finishRun(request *api.RunCommandRequest, outcome schema.Outcome) error {
	if c.out.printOutcome(request, outcome) != nil {
		return exitRunFailed
	}
	report := outcome.Reply.(*api.JobReport)
	if report.GetSignal() == "SIGINT" {
		raiseInterrupt() // a shell breaks out of a loop only if the child was killed by SIGINT
	}
	if report.GetExitCode() != 0 {
		return exitCode(report.GetExitCode())
	}
	return nil
}

// isSameFile reports whether a and b refer to the same file.
func isSameFile(a, b *os.File) bool {
	first, firstErr := a.Stat()
	second, secondErr := b.Stat()
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
