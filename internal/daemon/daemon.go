// Package daemon constructs belay's components, starts the server, and drains it on shutdown or when idle.
//
// There is one daemon for each state directory. It holds the directory's lock
// until the last call has returned and its audit record is written.
package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"belay/internal/audit"
	"belay/internal/auth"
	"belay/internal/config"
	"belay/internal/cores"
	"belay/internal/lifecycle"
	"belay/internal/policy"
	"belay/internal/script"
	"belay/internal/server"
	"belay/internal/session"
	"belay/internal/state"
	"belay/internal/supervisor"
	"belay/internal/workspace"
)

const (
	// idleTimeout is how long an on-demand daemon runs without any call or job.
	idleTimeout       = 30 * time.Minute
	idleCheckInterval = 30 * time.Second
	// drainTimeout is how long shutdown waits for calls. It exceeds the longest time that a unary call blocks.
	drainTimeout = 55 * time.Second
	// streamDrainTimeout is how long shutdown waits for a streamed command, such as that of `belay run`.
	streamDrainTimeout = 2 * time.Second
)

// Options configure a daemon.
type Options struct {
	Dirs config.Dirs
	// Listen is a TCP address to serve in addition to the socket, or "".
	Listen string
	// AllowedParents bound the directories that network callers can browse, open or create.
	AllowedParents []string
	// OnDemand makes an idle daemon exit after idleTimeout, or when a newer binary calls it.
	OnDemand bool
}

// A Daemon serves the Executor service.
type Daemon struct {
	options   Options
	stateDir  *state.Dir
	startTime time.Time
	tracker   *lifecycle.Tracker

	// loadSecurity sets these fields.
	endpoint      *server.Endpoint // nil without Options.Listen
	authenticator *auth.Authenticator
	audit         *audit.Log

	// buildServer sets these fields.
	server     *server.Server
	supervisor *supervisor.Supervisor
	sessions   *session.Registry
	workspaces *workspace.Registry
	scripts    *script.Runner
}

// Start locks the state directory and begins to serve. It returns state.ErrLocked if another daemon has the lock.
func Start(options Options) (*Daemon, error) {
	stateDir, err := state.Lock(options.Dirs.State)
	if err != nil {
		return nil, err
	}
	d := &Daemon{options: options, stateDir: stateDir, startTime: time.Now(), tracker: lifecycle.NewTracker()}
	lifecycle.TuneGC()
	cores.Oversubscribe()

	dirs := options.Dirs
	dirs.State = stateDir.Path
	if home, err := policy.RealPath(dirs.Home); err == nil {
		dirs.Home = home
	}
	if err := d.loadSecurity(dirs); err != nil {
		return nil, errors.Join(err, stateDir.Unlock())
	}
	d.buildServer(dirs)
	if err := d.server.Listen(); err != nil {
		return nil, errors.Join(err, d.closeComponents(), stateDir.Unlock())
	}
	return d, nil
}

// loadSecurity sets up TLS, authentication and the audit log from the settings at startup.
// If the config file is invalid it uses the defaults, so that Identity still responds.
func (d *Daemon) loadSecurity(dirs config.Dirs) (err error) {
	settings, configErr := config.Load(dirs.ConfigFile)
	if configErr != nil {
		settings = config.Default()
	}
	if d.options.Listen != "" {
		if d.endpoint, err = server.NewEndpoint(d.options.Listen, dirs, settings, configErr); err != nil {
			return err
		}
	}
	d.authenticator = auth.NewAuthenticator(auth.Options{
		StateDir: dirs.State, OwnerToken: d.stateDir.Token, PolicyPath: dirs.PolicyFile(settings), AllowedParents: d.options.AllowedParents,
		ProtectedPaths: []string{dirs.ConfigFile, dirs.Expand(settings.TLS.Key), dirs.Expand(settings.TLS.Cert), dirs.Expand(settings.TLS.ClientCA)},
		Pin:            d.endpoint.Pin(),
	})
	if d.options.Listen != "" {
		if err := d.authenticator.CheckPolicy(); err != nil {
			return err
		}
	}
	d.audit, err = audit.Open(dirs.State, settings.Audit.CompressAfter.Value())
	return err
}

// Address returns the TCP address being served, or nil.
func (d *Daemon) Address() net.Addr { return d.server.Address() }

// Pin returns the pin of the daemon's self-signed certificate, or "".
func (d *Daemon) Pin() string { return d.endpoint.Pin() }

// Wait serves until ctx is done, a client calls Shutdown, or idleTimeout elapses.
// It then finishes the calls in flight and unlocks the state directory.
func (d *Daemon) Wait(ctx context.Context) error {
	d.waitForStop(ctx)
	d.tracker.Stop()
	slog.Info("stopping")
	d.supervisor.StopDetachedJobs()
	timer := time.AfterFunc(streamDrainTimeout, d.supervisor.StopStreamedJobs)
	defer timer.Stop()

	d.server.Shutdown(drainTimeout)
	d.tracker.WaitForCalls()

	err := d.closeComponents()
	if !d.stateDir.IsReplaced() {
		err = errors.Join(err, d.stateDir.RemoveSocket())
	}
	return errors.Join(err, d.stateDir.Unlock())
}

func (d *Daemon) waitForStop(ctx context.Context) {
	ticker := time.NewTicker(idleCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.tracker.Stopping().Done():
			return
		case <-ticker.C:
		}
		if d.stateDir.IsReplaced() {
			slog.Error("the state directory was removed or replaced", "path", d.stateDir.Path)
			return
		}
		if _, lastActive := d.tracker.Activity(); d.options.OnDemand && time.Since(lastActive) > idleTimeout {
			d.tracker.StopIfIdle(0)
		}
	}
}

// closeComponents closes each component before those that it depends on.
func (d *Daemon) closeComponents() error {
	d.supervisor.Close()
	d.sessions.Close()
	d.scripts.Close()
	return errors.Join(d.workspaces.Close(), d.audit.Close())
}
