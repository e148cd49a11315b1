package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"

	"github.com/spf13/pflag"

	"belay/api"
	"belay/client"
	"belay/internal/config"
	"belay/internal/text"
	"belay/internal/version"
	"belay/internal/workspace"
)

// A connection creates the daemon client from the global flags and the environment.
type connection struct {
	server     string
	workspaces []string
	session    string
	tier       string
	// maskSecrets is set if the output is for a program, which may pass it to a model.
	maskSecrets bool

	cachedClient *client.Client
}

func (c *connection) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.server, "server", "", "`URL` of a remote daemon, whose token is in BELAY_TOKEN (BELAY_SERVER)")
	flags.StringArrayVar(&c.workspaces, "workspace", nil, "root `directory` of the workspace; repeat for several (BELAY_WORKSPACE)")
	flags.StringVar(&c.session, "session", "", "`name` of the session; it also limits history, diff, undo and rewind (BELAY_SESSION)")
	flags.StringVar(&c.tier, "tier", "", "the `tier`: readonly, confirm, workspace or full (BELAY_TIER can only lower it)")
}

// explicitSession returns the session that --session or BELAY_SESSION names, or "".
func (c *connection) explicitSession() string { return cmp.Or(c.session, os.Getenv("BELAY_SESSION")) }

// buildClientOptions returns the client options, with no workspace selected.
func (c *connection) buildClientOptions(via, session string) client.Options {
	options := client.Options{
		Server:  cmp.Or(c.server, os.Getenv("BELAY_SERVER")),
		Session: cmp.Or(c.explicitSession(), session),
		Header:  http.Header{},
	}
	options.Header.Set(api.HeaderVia, via)
	if c.maskSecrets {
		options.Header.Set(api.HeaderMask, "1")
	}
	tier := c.tier
	if options.Server != "" { // the header can raise the tier only for the local daemon, which gets the variable as a setting
		tier = cmp.Or(tier, os.Getenv("BELAY_TIER"))
	}
	if tier != "" {
		options.Header.Set(api.HeaderTier, tier)
	}
	if options.Server != "" {
		options.Token, options.CACert = os.Getenv("BELAY_TOKEN"), os.Getenv("BELAY_CA_CERT")
		options.ClientCert, options.ClientKey = os.Getenv("BELAY_CLIENT_CERT"), os.Getenv("BELAY_CLIENT_KEY")
		if options.Token == "" {
			addClientLabels(options.Header)
		}
	} else {
		options.Binary, _ = os.Executable()
		options.Header.Set(api.HeaderBuild, strconv.FormatInt(version.Built(), 10))
		if variables := config.EncodeVariables(); variables != "" {
			options.Header.Set(api.HeaderSettings, variables)
		}
		options.Header.Set(api.HeaderUmask, fmt.Sprintf("%o", readUmask()))
	}
	return options
}

// listRoots returns the roots from --workspace or BELAY_WORKSPACE, as absolute paths.
func (c *connection) listRoots() []string {
	paths := c.workspaces
	if paths == nil {
		paths = filepath.SplitList(os.Getenv("BELAY_WORKSPACE"))
	}
	roots := make([]string, len(paths))
	for i, root := range paths {
		absolute, _ := filepath.Abs(root)
		roots[i] = cmp.Or(absolute, root)
	}
	return roots
}

// getClient returns the cached client for the CLI's persistent session.
func (c *connection) getClient(ctx context.Context) (*client.Client, error) {
	if c.cachedClient != nil {
		return c.cachedClient, nil
	}
	daemon, err := client.New(c.buildClientOptions(api.ViaCLI, api.CLISession))
	if err != nil {
		return nil, err
	}
	// With at most one root, the call itself opens the workspace, which saves a round trip.
	if len(c.listRoots()) > 1 {
		daemon, err = c.openWorkspace(ctx, daemon)
	} else {
		daemon, err = c.selectWorkspace(daemon)
	}
	c.cachedClient = daemon
	return daemon, err
}

// selectWorkspace returns a client whose calls name the first root or, with no roots, the working directory.
func (c *connection) selectWorkspace(daemon *client.Client) (*client.Client, error) {
	if roots := c.listRoots(); len(roots) > 0 {
		return daemon.At(roots[0], findWorkingDir(roots[:1])), nil
	}
	dir, err := getWorkingDir()
	if err != nil {
		return nil, err
	}
	return daemon.At("", dir), nil
}

// openWorkspace opens the workspace and returns a client bound to its ID.
func (c *connection) openWorkspace(ctx context.Context, daemon *client.Client) (*client.Client, error) {
	daemon, err := c.selectWorkspace(daemon) // even if the request names roots: a reverse proxy routes on the header
	if err != nil {
		return nil, err
	}
	opened, err := daemon.OpenWorkspace(ctx, &api.OpenWorkspaceRequest{Roots: workspace.EncodePaths(c.listRoots())})
	if err != nil {
		return nil, err
	}
	for _, warning := range opened.GetWarnings() {
		fmt.Fprintf(os.Stderr, "belay: warning: %s\n", text.Escape(warning))
	}
	return daemon.At(opened.GetId(), findWorkingDir(workspace.DecodePaths(opened.GetRoots()))), nil
}
