// Package cli implements the belay command. Each tool gets a subcommand derived from its descriptor; the files
// here define those that need different arguments or output.
//
// Commands are thin clients of the daemon, and startup time adds to every call, so all initialization is lazy.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"belay/api"
	"belay/internal/policy"
	"belay/internal/render"
	"belay/internal/schema"
)

// An exitCode is an error that exits the program with that code. The cause has already been printed.
type exitCode int

const (
	exitFailure exitCode = 1 // the call failed, or a search matched nothing
	exitUsage   exitCode = 2
)

func (c exitCode) Error() string { return "exit status " + strconv.Itoa(int(c)) }

// An app holds the state that all commands share. The types that embed it each build one group of commands.
type app struct {
	conn *connection
	out  *printer
	help lazyHelp
	// args is the command line, without the program's name.
	args []string
	// parsed is set once cobra has accepted the command line.
	parsed bool
}

func newApp() *app {
	conn := new(connection)
	return &app{conn: conn, out: &printer{conn: conn}}
}

// Main runs a command line and returns the exit code.
func Main(args []string) int {
	a := newApp()
	if len(args) > 0 && args[0] == "--version" {
		args = slices.Concat([]string{"version"}, args[1:])
	}
	root := a.newRootCommand(args)
	if len(args) > 0 && slices.Contains([]string{"help", cobra.ShellCompRequestCmd, cobra.ShellCompNoDescRequestCmd}, args[0]) {
		a.help.initialize()
	}
	a.args = args
	root.SetArgs(args)
	command, err := root.ExecuteContextC(context.Background())
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	if !a.parsed {
		fmt.Fprintf(os.Stderr, "belay: %v\nRun `%s --help` for usage.\n", err, command.CommandPath())
		return int(exitUsage)
	}
	code, _ := errors.AsType[exitCode](a.out.printOutcome(nil, schema.NewOutcome(nil, err)))
	return int(code)
}

// newRootCommand returns the root command, with the subcommands that args need.
func (a *app) newRootCommand(args []string) *cobra.Command {
	root := &cobra.Command{
		Use:           "belay",
		Short:         "Read, search, edit and run commands for an agent: sandboxed, audited and undoable",
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			a.parsed, a.conn.maskSecrets = true, command.Name() == "call"
			return a.conn.checkVariables(command)
		},
	}
	a.addGlobalFlags(root.PersistentFlags())
	help := root.HelpFunc()
	root.SetHelpFunc(func(command *cobra.Command, args []string) {
		a.help.initialize()
		help(command, args)
	})
	a.help.completeChoices(root, "tier", policy.ListTierNames()...)
	a.addCommands(root, args)
	return root
}

func (a *app) addGlobalFlags(flags *pflag.FlagSet) {
	a.conn.addFlags(flags)
	flags.BoolVar(&a.out.json, "json", false, "print the outcome as JSON")
}

// detectStdoutStyle returns the render style for standard output.
func detectStdoutStyle() render.Style {
	terminal := isTerminal(os.Stdout)
	return render.Style{CLI: true, Terminal: terminal, Color: terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// usagef returns an INVALID_ARGUMENT error, which exits with exitUsage.
func usagef(format string, args ...any) error {
	return api.Errorf(api.InvalidArgument, format, args...).Next("Run the command with --help.")
}
