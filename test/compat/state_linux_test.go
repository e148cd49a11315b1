// Package compat tests that this build opens the state that released builds stored.
// testdata/record.sh writes the archives.
package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"belay/internal/belaytest"
)

// root is where record.sh wrote the state. A workspace's id derives from its path.
const root = "/var/tmp/belay-compat"

type release struct{ *belaytest.Env }

// restoreRelease extracts an archive to root, and returns an environment that uses it.
func restoreRelease(t *testing.T, archive string) release {
	env := belaytest.New(t)
	// Other checkouts on this machine use the same root.
	parent, err := os.Open(filepath.Dir(root))
	env.Must(err)
	env.Must(syscall.Flock(int(parent.Fd()), syscall.LOCK_EX))
	t.Cleanup(func() {
		env.KillDaemon()
		env.Must(os.RemoveAll(root))
		env.Must(parent.Close())
	})
	env.Must(os.RemoveAll(root))
	env.Must(os.Mkdir(root, 0o755))
	if output, err := exec.Command("tar", "-C", root, "--no-same-owner", "-xpzf", archive).CombinedOutput(); err != nil {
		t.Fatalf("extract %s: %v\n%s", archive, err, output)
	}
	env.Home, env.State, env.Workspace = root+"/home", root+"/state", root+"/work"
	env.Config = env.Home + "/.config/belay/config.toml"
	env.Environ = append(env.Environ, "HOME="+env.Home, "BELAY_STATE_DIR="+env.State, "BELAY_CONFIG="+env.Config)
	return release{env}
}

func (r release) readRecordedFile(name string) string {
	return strings.TrimSpace(r.ReadFile(root + "/recorded/" + name))
}

func (r release) readRecordedOutcome(name string) belaytest.Outcome {
	return r.ParseOutcome([]byte(r.readRecordedFile(name)))
}

func assertOutput(t *testing.T, result belaytest.Result, expected string) {
	t.Helper()
	if result.ExitCode != 0 || !strings.Contains(result.Stdout, expected) {
		t.Errorf("expected exit code 0 and %q in stdout, actual result %+v", expected, result)
	}
}

func TestVersion1CallsAreListedShownAndReplayed(t *testing.T) {
	r := restoreRelease(t, "testdata/v1.tar.gz")
	before := r.Digest(".")

	expected, actual := r.readRecordedOutcome("history"), r.CLI()("history", nil).AssertOK()
	for index := range strings.FieldsSeq("0 1 2 3 4 5 6 7 8 9 10 11") {
		for field := range strings.FieldsSeq("call_id tool summary state total_changed changed.0.path sequence time_ms client session") {
			path := "data.calls." + index + "." + field
			actual.AssertField(path, expected.Get(path))
		}
	}
	assertOutput(t, r.RunCLI("show", "edit"), "-edited\n+changed\n")
	assertOutput(t, r.RunCLI("show", "command"), "-src/a\n")

	requests, err := filepath.Glob(root + "/recorded/*.request")
	if err != nil || len(requests) != 10 {
		t.Fatalf("Glob returned %q, %v; expected 10 recorded requests", requests, err)
	}
	for _, path := range requests {
		id, tool, _ := strings.Cut(strings.TrimSuffix(filepath.Base(path), ".request"), ".")
		expected := r.readRecordedOutcome(id + ".response")
		actual := r.ParseOutcome([]byte(r.RunCLI("call", tool, r.ReadFile(path)).Stdout)).AssertOK().AssertField("data.replayed", "true")
		for field := range strings.FieldsSeq("call_id changed.0.path revision stdout exit_code value") {
			actual.AssertField("data."+field, expected.Get("data."+field))
		}
	}
	if diff := cmp.Diff(before, r.Digest(".")); diff != "" {
		t.Errorf("a replay changed the workspace:\n%s", diff)
	}
}

func TestVersion1CallsAreUndone(t *testing.T) {
	r := restoreRelease(t, "testdata/v1.tar.gz")
	call := r.CLI()
	call("run", belaytest.Args{"command": "rm edited"}).AssertOK().AssertField("data.exit_code", "0")
	call("undo", belaytest.Args{"since": "write"}).AssertOK()

	r.RunShell("diff -r --no-dereference -x .git . ../recorded/original; test -x src/b")
	if actual := r.RunShell("git log --format=%s"); actual != "initial\n" {
		t.Errorf("after the undo, git log is %q, expected only the commit initial", actual)
	}
	assertOutput(t, r.RunCLI("stop"), "")
	r.RunShell("git --git-dir ../state/workspaces/*/history.git fsck --strict")
}

func TestVersion1GrantsPairingsAndAuditAreValid(t *testing.T) {
	r := restoreRelease(t, "testdata/v1.tar.gz")
	assertOutput(t, r.RunCLI("read", "../granted/file"), "../granted/file")
	assertOutput(t, r.RunCLI("audit", "verify", "--head", r.readRecordedFile("audit-head")), "ok: ")
	assertOutput(t, r.RunCLI("audit", "query", "--call", "batch"), "batch")
	assertOutput(t, r.RunCLI("audit", "evidence", r.readRecordedFile("evidence-id")), r.readRecordedFile("evidence"))
	assertOutput(t, r.RunCLI("stop"), "")

	// The token pins the stored TLS key.
	server := r.Serve("--tls-self-signed", r.Workspace)
	read := r.Command(r.Binary, "read", "edited")
	read.Env = append(read.Env, "BELAY_SERVER=https://"+server.Address, "BELAY_TOKEN="+r.readRecordedFile("token"))
	assertOutput(t, r.Run(read), "changed")
}
