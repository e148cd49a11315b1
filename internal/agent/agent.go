// Package agent runs agent clients, such as Claude Code, with their native tools under belay.
//
// A [Client] describes one of them. [Prepare] checks the machine and builds a [Launch], which the client's
// package configures so that the client calls back into this binary through an [Entry]: as its shell, as its
// hooks and as an MCP server. Each entry point translates the client's protocol into calls of a [Session].
//
// Invariant: an entry point that fails denies the tool call. It never falls back to the host.
package agent

import (
	"context"
	"strconv"

	"belay/internal/config"
	"belay/internal/doctor"
	"belay/internal/setup"
)

// A Client is an agent program that belay can launch.
type Client struct {
	// Name is the belay subcommand, the prefix of session names, and the executable's name in PATH.
	Name string
	// Title is the product's name.
	Title string
	// MinVersion is the oldest release that has every mechanism that the package uses, such as "2.1.361".
	MinVersion string
	// InstallCommand installs or upgrades the client.
	InstallCommand string
	// Covered and NotCovered list what does and does not go through belay, for `belay doctor`.
	Covered, NotCovered []string

	// FindWorkingDir, which may be nil, returns the directory that the client's arguments make it work in, or "".
	FindWorkingDir func(args []string) string
	// FindRoots, which may be nil, returns the additional workspace roots that the client's arguments name.
	FindRoots func(args []string) []string
	// Configure modifies launch so that the client uses launch.Entry. It returns an error, with a hint, if
	// an argument or setting would bypass belay. It is nil for a client that only `belay setup` supports.
	Configure func(ctx context.Context, launch *Launch) error
	// Diagnose, which may be nil, adds the client's own checks to report.
	Diagnose func(launch *Launch, report *doctor.Report)
	// SetupName is the client's name in `belay setup`, and Setup, which may be nil, returns the file changes that
	// make the configuration permanent or remove it. The MCP entry is not among them; package setup edits that.
	SetupName string
	Setup     func(installation *Installation) ([]*setup.Plan, error)
	// EntryPoints are the functions that [Entry.Command] can name.
	EntryPoints map[string]EntryPoint
}

// An Installation is one run of `belay setup`.
type Installation struct {
	// Project is the project's directory, or empty for the user's scope.
	Project string
	// Remove selects uninstallation, for which Entry and Sandboxed are not set.
	Remove bool
	Entry  Entry
	// Sandboxed is as [Launch.IsSandboxed].
	Sandboxed bool
	Dirs      config.Dirs
	// ServerPlan is the change to the file that has the MCP entry. Setup may extend it.
	ServerPlan *setup.Plan
	// SharedEntry is Entry for a file that the project may commit: in the project's scope it has no pins, and no
	// path but those that the user specified.
	SharedEntry Entry
}

// ClientVariable names the client whose "mcp" entry point serves instead of `belay mcp`.
// That lets a project share one MCP entry among users with and without the rest of the setup.
const ClientVariable = "BELAY_AGENT"

// An EntryPoint handles one invocation of belay by a client. If it returns an error other than an [ExitCode],
// the process prints it and exits with [ExitBlocked].
type EntryPoint func(ctx context.Context, runtime *Runtime, args []string) error

// An ExitCode is an error that exits the process with that code, without a message.
type ExitCode int

// ExitBlocked is the exit code with which a hook blocks a tool call, in every supported client.
const ExitBlocked ExitCode = 2

func (c ExitCode) Error() string { return "exit status " + strconv.Itoa(int(c)) }
