package cli

import (
	"context"
	"os"
	"runtime"
	"slices"
	"sync"

	"connectrpc.com/connect/v2"
	"github.com/spf13/cobra"

	"belay/api"
	"belay/client"
	"belay/internal/agent"
	"belay/internal/config"
	"belay/internal/mcp"
	"belay/internal/setup"
)

func (c agentCommands) newMCPCommand() *cobra.Command {
	var options mcp.Options
	command := &cobra.Command{
		Use:   "mcp",
		Short: "Serve the tools to an MCP client on standard input and output",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			// This process only proxies. With one thread, a message passes between goroutines without waking another CPU.
			runtime.GOMAXPROCS(1)
			// Cursor's CLI is reported not to expand the variable. Fall back to the working directory.
			if slices.Equal(c.conn.workspaces, []string{setup.WorkspaceVariable}) {
				c.conn.workspaces = nil
			}
			if name := os.Getenv(agent.ClientVariable); name != "" && c.conn.isLocal() && !options.CodeMode && !options.Structured {
				return c.runEntryPoint(command.Context(), name, "mcp", nil, os.Environ())
			}
			daemon, err := client.New(c.conn.buildClientOptions(api.ViaMCP, "mcp-"+api.NewID()))
			if err != nil {
				return err
			}
			options.Daemon = c.conn.attachSession(c.conn.cacheWorkspace(daemon))
			// Start the daemon concurrently with the MCP handshake.
			go func() { _, _ = options.Daemon(command.Context()) }()
			if configDirs, err := config.LocateDirs(); err == nil {
				options.Settings, _ = config.LoadForClient(configDirs.ConfigFile) // each call reports an invalid config file
			}
			return mcp.Serve(command.Context(), openPollableStdin(), os.Stdout, options)
		},
	}
	command.Flags().BoolVar(&options.CodeMode, "code", false, "offer only run_code, read and load_sdk")
	command.Flags().BoolVar(&options.Structured, "structured", false, "add the outcome to each result as structuredContent")
	return command
}

// cacheWorkspace returns a daemonSource that opens the workspace on first use and retries after a failure, so
// a session stays in one workspace and survives a failed daemon start.
func (c *connection) cacheWorkspace(daemon *client.Client) daemonSource {
	var mu sync.Mutex // guards opened
	var opened *client.Client
	return func(ctx context.Context) (_ *connect.Client, err error) {
		mu.Lock()
		defer mu.Unlock()
		if opened == nil {
			if opened, err = c.openWorkspace(ctx, daemon); err != nil {
				return nil, err
			}
		}
		return opened.RPC, nil
	}
}

// A daemonSource returns the client for an MCP server's next call.
type daemonSource = func(context.Context) (*connect.Client, error)

// attachSession wraps open so that the session receives this process's environment and ends when the process
// exits, even by a crash. After a daemon restart, the next call attaches again.
func (c *connection) attachSession(open daemonSource) daemonSource {
	var mu sync.Mutex // guards attached
	attached := false
	// A named session may be shared with other processes, so it must outlive this one.
	request := &api.HoldSessionRequest{Environment: c.buildEnvironment(), Keep: c.session != "" || os.Getenv("BELAY_SESSION") != ""}
	return func(ctx context.Context) (*connect.Client, error) {
		daemon, err := open(ctx)
		mu.Lock()
		defer mu.Unlock()
		if err != nil || attached {
			return daemon, err
		}
		stream, err := api.NewExecutorClient(daemon).HoldSession(context.WithoutCancel(ctx), request)
		if err != nil {
			return nil, err
		}
		if _, err := stream.Receive(); err != nil {
			_ = stream.Close()
			return nil, err
		}
		attached = true
		go func() {
			_, _ = stream.Receive() // returns when the session or the daemon ends
			_ = stream.Close()
			mu.Lock()
			defer mu.Unlock()
			attached = false
		}()
		return daemon, nil
	}
}

func (c *connection) isLocal() bool { return c.server == "" && os.Getenv("BELAY_SERVER") == "" }

// buildEnvironment returns this process's environment for the commands that it runs, or nil for a remote daemon.
func (c *connection) buildEnvironment() (pairs [][]byte) {
	if c.isLocal() {
		for _, pair := range os.Environ() {
			pairs = append(pairs, []byte(pair))
		}
	}
	return pairs
}
