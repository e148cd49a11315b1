package sandbox

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"belay/internal/config"
	"belay/internal/policy"
	"belay/internal/sandbox/broker"
)

func TestMain(m *testing.M) {
	Main()
	if action := os.Getenv(actionVariable); action != "" {
		os.Exit(runAction(action, os.Args[1:]))
	}
	os.Exit(m.Run())
}

// A fixture is a temporary home, workspace and state directory, with one session under one backend.
type fixture struct {
	*testing.T
	dir, home, workspace, outside string
	policy                        *policy.Policy
	sandbox                       *Sandbox
	session                       *Session
	features                      broker.Features
}

// listBackends returns the backends with full confinement. "container" has the features of containerd 1.6 on an older kernel.
func listBackends() map[string]broker.Features {
	version := getLandlockVersion()
	return map[string]broker.Features{
		"namespaces": {Namespaces: true, Landlock: version, Broker: true, PidfdGetfd: true},
		"landlock":   {Landlock: version, Broker: true, PidfdGetfd: true},
		"container":  {Landlock: 1, Broker: true, UseProcMem: true},
	}
}

// forEachBackend runs test under each backend of listBackends.
func forEachBackend(t *testing.T, test func(*fixture)) {
	t.Parallel()
	for name, features := range listBackends() {
		t.Run(name, func(t *testing.T) { test(newFixture(t, features, "/var/tmp")) })
	}
}

func newFixture(t *testing.T, features broker.Features, base string) *fixture {
	f := &fixture{T: t, features: features}
	dir, err := os.MkdirTemp(base, "belay-sandbox-")
	f.assertNoError(err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	f.dir, f.home, f.workspace, f.outside = dir, dir+"/home", dir+"/work", dir+"/outside"
	dirs := config.Dirs{Home: f.home, ConfigFile: f.home + "/.config/belay/config.toml", State: dir + "/state", Data: dir + "/data"}
	f.policy = &policy.Policy{
		Tier: policy.Workspace, Home: f.home, Roots: []string{f.workspace}, TempDir: dirs.State + "/temp", CacheDir: dirs.State + "/caches",
		Lists: policy.NewLists(policy.Machine{Dirs: dirs, OS: "linux"}, &config.Config{}, false),
	}
	self, err := os.Executable()
	f.assertNoError(err)
	f.policy.Toolchains.Readable = []string{self, f.outside}
	for _, dir := range []string{f.home, f.workspace, f.outside, f.policy.TempDir, f.policy.CacheDir} {
		f.assertNoError(os.MkdirAll(dir, 0o755))
	}
	f.restartSandbox()
	return f
}

// restartSandbox simulates a new daemon on the same state directory.
func (f *fixture) restartSandbox() {
	f.sandbox = New(Options{StateDir: f.dir + "/state"})
	b := f.sandbox.newBackend(f.features)
	f.sandbox.getBackend = func() (*backend, error) { return b, nil }
	session := f.sandbox.NewSession()
	f.session = session
	f.Cleanup(func() { _ = session.Close() })
}

func (f *fixture) assertNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) buildEnv() []string {
	self, err := os.Executable()
	f.assertNoError(err)
	return []string{
		// System programs come first, because the fixture's policy allows no other installation.
		"PATH=" + filepath.Dir(self) + ":/usr/bin:/bin:" + os.Getenv("PATH"), "HOME=" + f.home, "OUTSIDE=" + f.outside, "STATE=" + f.dir + "/state", "SELF=" + self,
		"GORACE=atexit_sleep_ms=0",
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com",
		"GIT_CONFIG_COUNT=2", "GIT_CONFIG_KEY_0=init.defaultBranch", "GIT_CONFIG_VALUE_0=main", "GIT_CONFIG_KEY_1=protocol.file.allow", "GIT_CONFIG_VALUE_1=always",
	}
}

// prelude defines the shell functions `run_action`, which makes system calls that no common tool does, and
// `assert_denied`, which fails if its command succeeds.
const prelude = `run_action() { ` + actionVariable + `=$1 "$SELF" "${@:2}"; }
assert_denied() { if (eval "$1") 2>/dev/null; then echo "not denied: $1" >&2; exit 1; fi; }
`

// runOnHost runs script unconfined and returns its output.
func (f *fixture) runOnHost(script string) string {
	f.Helper()
	command := exec.Command("bash", "-ec", prelude+script)
	command.Dir, command.Env = f.workspace, f.buildEnv()
	out, err := command.CombinedOutput()
	if err != nil {
		f.Fatalf("host script failed: %s\n%v\n%s", script, err, out)
	}
	return string(out)
}

// initRepository makes the workspace a Git repository, runs script and commits the result.
func (f *fixture) initRepository(script string) {
	f.Helper()
	f.runOnHost("git init -q; echo one > file\n" + script + "\ngit add -A; git commit -qm first")
	f.policy.GitDirs = []string{f.workspace + "/.git"}
}

// A runningCommand is a started script with pipes to its stdin and output.
type runningCommand struct {
	*Process
	f      *fixture
	script string
	input  *os.File
	output *os.File
}

func (f *fixture) startScript(script string) *runningCommand {
	return f.startCommand(script, Command{})
}

func (f *fixture) startCommand(script string, c Command) *runningCommand {
	f.Helper()
	stdin, input, err := os.Pipe()
	f.assertNoError(err)
	output, stdout, err := os.Pipe()
	f.assertNoError(err)
	c.Argv, c.Dir, c.Env, c.Umask = []string{"bash", "-ec", prelude + script}, f.workspace, f.buildEnv(), 0o022
	c.Files, c.Policy = []*os.File{stdin, stdout, stdout}, f.policy
	p, err := f.session.Start(c)
	f.assertNoError(err)
	f.assertNoError(stdin.Close())
	f.assertNoError(stdout.Close())
	return &runningCommand{p, f, script, input, output}
}

// readLine returns the next line of output.
func (r *runningCommand) readLine() string {
	r.f.Helper()
	var line []byte
	for c := make([]byte, 1); !bytes.HasSuffix(line, []byte("\n")); line = append(line, c...) {
		if _, err := r.output.Read(c); err != nil {
			r.f.Fatalf("script %s\noutput ended after %q, expected a complete line", r.script, line)
		}
	}
	return strings.TrimSpace(string(line))
}

// waitForOutput closes stdin, waits for all processes to exit and returns the remaining output.
func (r *runningCommand) waitForOutput() string {
	_ = r.input.Close()
	out, _ := io.ReadAll(r.output)
	<-r.Done()
	_ = r.output.Close()
	return string(out)
}

// waitForSuccess is waitForOutput for a script that must exit with code 0.
func (r *runningCommand) waitForSuccess() string {
	r.f.Helper()
	out := r.waitForOutput()
	if code := r.Wait().Code; code != 0 {
		r.f.Fatalf("script %s\nexit code = %d, expected 0\n%s\ndenials: %v", r.script, code, out, r.Denials())
	}
	return out
}

// runConfined runs a confined script that must succeed with no denials, and returns its output.
func (f *fixture) runConfined(script string) string {
	f.Helper()
	r := f.startScript(script)
	out := r.waitForSuccess()
	if denials := r.Denials(); len(denials) > 0 {
		f.Errorf("script %s\n%s\ndenials = %v, expected none", script, out, denials)
	}
	return out
}

// assertDenials runs a confined script that must succeed, and asserts that its denials include subjects. Paths in
// subjects are relative to the workspace.
func (f *fixture) assertDenials(script string, subjects ...string) []broker.Denial {
	f.Helper()
	r := f.startScript(script)
	out := r.waitForSuccess()
	for _, subject := range subjects {
		if !slices.ContainsFunc(r.Denials(), func(b broker.Denial) bool {
			return b.Subject == subject || b.Subject == filepath.Join(f.workspace, subject)
		}) {
			f.Errorf("%s\n%s\n%s is missing from the denials: %v", script, out, subject, r.Denials())
		}
	}
	return r.Denials()
}

func (f *fixture) assertEqual(actual, expected string) {
	f.Helper()
	if actual != expected {
		f.Errorf("actual:\n%s\nexpected:\n%s", actual, expected)
	}
}

func (f *fixture) addGrant(kind policy.Kind, name string) {
	widened := *f.policy
	widened.Grants = append(slices.Clone(widened.Grants), policy.Grant{Kind: kind, Name: name})
	f.policy = &widened
}

// TestAllAsUnprivilegedUser repeats the package's tests as a non-root user.
func TestAllAsUnprivilegedUser(t *testing.T) {
	if os.Getuid() != 0 {
		return // this run is already unprivileged
	}
	t.Parallel()
	f := newFixture(t, broker.Features{}, "/var/tmp")
	f.runOnHost(`chmod 755 ..; cp "$SELF" sandbox.test`)
	rerun := exec.Command(f.workspace+"/sandbox.test", "-test.timeout=2m")
	rerun.Dir, rerun.SysProcAttr = f.workspace, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if out, err := rerun.CombinedOutput(); err != nil {
		t.Fatalf("rerun of the test failed: %v\n%s", err, out)
	}
}
