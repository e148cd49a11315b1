package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"belay/api"
	"belay/internal/auth"
	"belay/internal/config"
	"belay/internal/daemon"
	"belay/internal/state"
)

func (c daemonCommands) newServeCommand() *cobra.Command {
	var options daemon.Options
	var logFormat string
	command := &cobra.Command{
		Use:   "serve [DIR]...",
		Short: "Run the daemon in the foreground, for gRPC, HTTP/JSON and MCP clients",
		Long: "Run the daemon in the foreground, for gRPC, HTTP/JSON and MCP clients.\n" +
			"They can browse, open and create workspaces only beneath each DIR, the working directory by default.",
		RunE: func(command *cobra.Command, args []string) (err error) {
			if err := errors.Join(setLogFormat(logFormat), overrideSettings(command.Flags())); err != nil {
				return err
			}
			if options.Listen == "" {
				return usagef("--listen needs an address")
			}
			if options.Dirs, err = config.LocateDirs(); err != nil {
				return err
			}
			if options.AllowedParents, err = resolveDirs(args); err != nil {
				return err
			}
			d, err := c.replaceIdleDaemon(command.Context(), options)
			if err != nil {
				return err
			}
			slog.Info("serving", "address", d.Address().String(), "directories", options.AllowedParents)
			if d.Pin() != "" {
				slog.Info("using a self-signed certificate", "authority", auth.CertificateFile(options.Dirs.State), "pin", d.Pin())
			}
			return waitForShutdown(command.Context(), d)
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Listen, "listen", "127.0.0.1:50051", "TCP `address` to serve; beyond loopback it needs TLS")
	flags.StringVar(&logFormat, "log-format", "text", "text or json")
	bindSetting := func(name, variable string) { _ = flags.SetAnnotation(name, settingKey, []string{variable}) }
	for _, file := range [][3]string{
		{"policy", "BELAY_POLICY", "the `file` that grants paired clients access to directories"},
		{"tls-cert", "BELAY_TLS_CERT", "PEM `file` with the certificate"},
		{"tls-key", "BELAY_TLS_KEY", "PEM `file` with its key"},
		{"tls-client-ca", "BELAY_TLS_CLIENT_CA", "also require a client certificate signed by an authority in this PEM `file`"},
	} {
		flags.String(file[0], "", file[2])
		bindSetting(file[0], file[1])
	}
	flags.Bool("tls-self-signed", false, "generate a self-signed certificate, which the tokens of paired clients pin")
	bindSetting("tls-self-signed", "BELAY_TLS_SELF_SIGNED")
	flags.Bool("read-only", false, "deny every change and command, and store evidence of what paired clients read")
	bindSetting("read-only", "BELAY_READ_ONLY")
	flags.StringSlice("host", nil, "an additional `name` to accept in the Host header")
	bindSetting("host", "BELAY_SERVE_HOSTS")
	flags.StringSlice("origin", nil, "an `origin` whose web pages may call the daemon")
	bindSetting("origin", "BELAY_SERVE_ORIGINS")
	return command
}

// settingKey is the flag annotation that names the environment variable which the flag overrides.
const settingKey = "setting"

// overrideSettings copies flags into this process's environment, so that they take precedence over the config
// file on every reload.
func overrideSettings(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		variable, value := flag.Annotations[settingKey], flag.Value.String()
		if variable == nil || err != nil {
			return
		}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			value = strings.Join(list.GetSlice(), ",")
		} else if flag.Value.Type() == "string" && value != "" {
			value, err = filepath.Abs(value)
		}
		err = errors.Join(err, os.Setenv(variable[0], value))
	})
	return err
}

func setLogFormat(format string) error {
	// The daemon must survive SIGPIPE when its log reader exits. With signal.Ignore, commands would inherit
	// SIG_IGN.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	switch format {
	case "text":
		slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	case "json":
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	default:
		return usagef("--log-format is %q, not text or json", format)
	}
	return nil
}

func resolveDirs(names []string) ([]string, error) {
	if len(names) == 0 {
		names = []string{"."}
	}
	dirs := make([]string, len(names))
	for i, name := range names {
		dir, err := filepath.Abs(name)
		if err == nil {
			dir, err = filepath.EvalSymlinks(dir)
		}
		if info, statErr := os.Stat(dir); err != nil || statErr != nil || !info.IsDir() {
			return nil, usagef("%s is not a directory", name)
		}
		dirs[i] = dir
	}
	return dirs, nil
}

// replaceIdleDaemon starts a daemon, first stopping an idle one that was started on demand.
func (c daemonCommands) replaceIdleDaemon(ctx context.Context, options daemon.Options) (*daemon.Daemon, error) {
	for range 3 {
		if d, err := daemon.Start(options); !errors.Is(err, state.ErrLocked) {
			return d, err
		}
		if _, err := c.stopLocal(ctx, options.Dirs.State, &api.ShutdownRequest{IfIdle: true}); err != nil {
			return nil, err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil, api.Errorf(api.Busy, "%v", state.ErrLocked).Next("Run `belay stop` first.")
}

// newDaemonCommand is the hidden command that a client runs to start the daemon on demand. It reports a startup
// error on standard output, and success by closing standard output.
func (c daemonCommands) newDaemonCommand() *cobra.Command {
	var isDetached bool
	command := &cobra.Command{
		Use:    "daemon",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			resetInheritedState()
			if !isDetached {
				return startDetached()
			}
			d, err := startOnDemand()
			if errors.Is(err, state.ErrLocked) {
				return nil
			} else if err != nil {
				fmt.Println(err)
				return exitFailure
			}
			return waitForShutdown(command.Context(), d)
		},
	}
	command.Flags().BoolVar(&isDetached, "detached", false, "serve in this process")
	return command
}

// startDetached starts the daemon as a child, which this process orphans by exiting. Otherwise it would
// be a descendant of the client, and some clients terminate all their descendants when they exit.
func startDetached() error {
	executable, err := os.Executable()
	if err == nil {
		child := exec.Command(executable, "daemon", "--detached")
		child.Stdout, child.Stderr = os.Stdout, os.Stderr
		child.SysProcAttr = newDetachedAttributes()
		err = child.Start()
	}
	if err != nil {
		fmt.Println(err)
		return exitFailure
	}
	return nil
}

func startOnDemand() (*daemon.Daemon, error) {
	configDirs, err := config.LocateDirs()
	if err != nil {
		return nil, err
	}
	d, err := daemon.Start(daemon.Options{Dirs: configDirs, OnDemand: true})
	if err != nil {
		return nil, err
	}
	log, err := openLog(filepath.Join(configDirs.State, state.LogFile))
	if err != nil {
		return nil, err
	}
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	return d, notifyReady(log)
}

// openLog opens path for appending, and truncates it if it exceeds 4 MiB.
func openLog(path string) (*os.File, error) {
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if info, err := os.Stat(path); err == nil && info.Size() > 4<<20 {
		flags |= os.O_TRUNC
	}
	return os.OpenFile(path, flags, 0o600)
}

// waitForShutdown blocks until d stops. The first signal drains it, and a second terminates the process.
func waitForShutdown(ctx context.Context, d *daemon.Daemon) error {
	ctx, stopSignals := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stopSignals()
	context.AfterFunc(ctx, stopSignals)
	return d.Wait(ctx)
}
