package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"belay/api"
	"belay/client"
	"belay/internal/config"
	"belay/internal/environ"
	"belay/internal/policy"
	"belay/internal/sandbox"
	"belay/internal/workspace"
)

// versionTimeout limits how long a client may take to print its version.
const versionTimeout = time.Minute

// A Launch is one start of a client.
type Launch struct {
	// Program is the path of the client's executable, and Version is its release.
	Program, Version string
	// Args and Env start as the user's. Args excludes the program's name.
	Args []string
	Env  environ.Vars
	// Dir is the real path of the directory that the client will work in.
	Dir string
	// Roots are the real paths of the workspace's roots.
	Roots []string
	// Sandbox describes how commands will be confined.
	Sandbox *api.Confinement
	Entry   Entry
	// Runtime is for a launcher that serves the client from this process.
	Runtime *Runtime
	// Run, if set, is called instead of replacing this process with the client.
	Run func(ctx context.Context) error
}

// IsSandboxed reports whether belay confines commands. If it does not, the client's own sandbox must stay on.
func (l *Launch) IsSandboxed() bool { return l.Sandbox.GetLevel() != "none" }

// Prepare checks the client's version and belay's sandbox, and returns a launch that is not yet configured.
// daemon must have the workspace selected.
func Prepare(ctx context.Context, c *Client, entry Entry, daemon *client.Client) (*Launch, error) {
	launch := &Launch{Entry: entry, Env: environ.Parse(os.Environ())}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		launch.Program, launch.Version, err = findClient(ctx, c, entry.StateDir)
		return err
	})
	group.Go(func() (err error) {
		launch.Roots, launch.Sandbox, err = checkSandbox(ctx, daemon)
		return err
	})
	return launch, group.Wait()
}

// CheckInstallation checks the sandbox and the client's version for `belay setup`, and reports whether
// commands will be sandboxed. It neither starts the daemon nor modifies the state directory. The client need not
// be in PATH, because IDE extensions bundle their own.
func CheckInstallation(ctx context.Context, c *Client, dirs config.Dirs, tier string) (sandboxed bool, err error) {
	tempDir, err := os.MkdirTemp("", "belay-")
	if err != nil {
		return false, err
	}
	defer os.RemoveAll(tempDir)
	if c.Configure != nil {
		if _, _, err := findClient(ctx, c, tempDir); err != nil && api.CodeOf(err) != api.NotFound {
			return false, err
		}
	}
	settings, err := config.LoadForClient(dirs.ConfigFile)
	if err != nil || cmp.Or(tier, settings.Tier) == policy.Full.String() {
		return false, err
	}
	_, err = sandbox.New(sandbox.Options{StateDir: tempDir, Backend: settings.Sandbox.Backend}).Confinement()
	return err == nil, err
}

// checkSandbox returns the workspace's roots and the confinement of its commands, or an error if the daemon
// cannot run commands.
func checkSandbox(ctx context.Context, daemon *client.Client) (roots []string, confinement *api.Confinement, err error) {
	if !sandbox.Supported {
		return nil, nil, api.Errorf(api.SandboxUnavailable, "%s", sandbox.UnsupportedReason).Next("Run belay and the agent in WSL2.")
	}
	reply, err := daemon.CheckReach(ctx, &api.CheckReachRequest{Sandbox: true})
	if err != nil {
		return nil, nil, err
	}
	if run := reply.GetCommands().GetRun(); run.GetDecision() == "refuse" {
		return nil, nil, api.Errorf(api.PolicyDenied, "the policy denies all commands: %s", run.GetReason()).Next("Run `belay why` to see the policy.")
	}
	return workspace.DecodePaths(reply.GetRoots()), reply.GetSandbox(), nil
}

// findClient returns the path and version of the client in PATH, or an error if it is missing or too old.
func findClient(ctx context.Context, c *Client, stateDir string) (program, version string, err error) {
	program, err = exec.LookPath(c.Name)
	if err != nil {
		return "", "", api.Errorf(api.NotFound, "cannot start %s: %v", c.Title, err).Next("Install it with `%s`.", c.InstallCommand)
	}
	version, err = getVersion(ctx, program, stateDir, c.MinVersion)
	if err != nil {
		return "", "", api.Errorf(api.Unsupported, "cannot determine the version of %s: %v", program, err).Next("Reinstall it with `%s`.", c.InstallCommand)
	}
	if isOlderVersion(version, c.MinVersion) {
		return "", "", api.Errorf(api.Unsupported, "%s is version %s, and belay requires %s or later", c.Title, version, c.MinVersion).
			Next("Upgrade it with `%s`.", c.InstallCommand)
	}
	return program, version, nil
}

// getVersion runs `program --version`, unless the result is cached for that file, size and modification time.
// It ignores a cached version below minVersion, because an upgrade does not modify a version manager's shim.
func getVersion(ctx context.Context, program, stateDir, minVersion string) (string, error) {
	target, err := filepath.EvalSymlinks(program)
	if err != nil {
		return "", err
	}
	if version := readPackageVersion(target, filepath.Base(program)); version != "" {
		return version, nil
	}
	info, err := os.Stat(target)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(stateDir, "agents", "versions")
	key := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, target, info.Size(), info.ModTime().UnixNano())))
	if cached, err := os.ReadFile(filepath.Join(dir, key)); err == nil && !isOlderVersion(string(cached), minVersion) {
		return string(cached), nil
	}
	ctx, cancel := context.WithTimeout(ctx, versionTimeout)
	defer cancel()
	output, err := exec.CommandContext(ctx, program, "--version").Output()
	if err != nil {
		return "", err
	}
	version := regexp.MustCompile(`\d+\.\d+\.\d+`).Find(output)
	if version == nil {
		return "", fmt.Errorf("--version printed %.100q", output)
	}
	_ = WriteStateFile(dir, key, version) // only a cache
	return string(version), nil
}

// readPackageVersion returns the version of the installed npm package that is named after command and has path in
// one of its directories, or "". A client that is written in JavaScript can take seconds to print it.
func readPackageVersion(path, command string) string {
	var manifest struct {
		Name    string `json:"name"`
		Version string `json:"version"`
	}
	content, err := os.ReadFile(filepath.Join(path, "..", "..", "package.json"))
	if err != nil || json.Unmarshal(content, &manifest) != nil {
		return ""
	}
	if !strings.Contains(manifest.Name, command) || !strings.Contains(path, "/node_modules/"+manifest.Name+"/") {
		return ""
	}
	return manifest.Version
}

func isOlderVersion(version, other string) bool {
	return slices.Compare(parseVersion(version), parseVersion(other)) < 0
}

// parseVersion returns the numbers of a version such as "2.1.361".
func parseVersion(version string) (numbers []int) {
	for part := range strings.SplitSeq(version, ".") {
		number, _ := strconv.Atoi(part)
		numbers = append(numbers, number)
	}
	return numbers
}

// Start runs the client. Unless l.Run is set, it returns only on failure.
func (l *Launch) Start(ctx context.Context) error {
	if l.Run != nil {
		return l.Run(ctx)
	}
	return Exec(slices.Concat([]string{l.Program}, l.Args), l.Env.Pairs())
}
