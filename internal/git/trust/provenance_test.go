//go:build unix

package trust

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// A fixture is a repository in which each commit contains one version of the file f.
type fixture struct {
	*testing.T
	top, gitDir, logPath string
}

func newFixture(t *testing.T) *fixture {
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{t, top, top + "/.git", top + "/commits"}
	f.runShell("git init -q")
	return f
}

func (f *fixture) runShell(script string) {
	f.Helper()
	command := exec.Command("bash", "-ec", `commit() { printf $1 > f; git add f; git -c user.name=t -c user.email=t@example.com commit -qm $1; }; `+script)
	command.Dir, command.Env = f.top, []string{"HOME=" + f.top, "PATH=" + os.Getenv("PATH")}
	if out, err := command.CombinedOutput(); err != nil {
		f.Fatalf("script %s failed: %v\n%s", script, err, out)
	}
}

// runConfined runs script between Begin and End, and returns the function that calls End.
func (f *fixture) runConfined(script string) (end func()) {
	f.Helper()
	l := NewProvenanceLog(f.logPath)
	if err := l.Begin(f.gitDir); err != nil {
		f.Fatal(err)
	}
	f.runShell(script)
	return func() { l.End(f.gitDir) }
}

func (f *fixture) assertTrusted(versions map[string]bool) {
	f.Helper()
	history := NewProvenanceLog(f.logPath).OpenHistory(f.gitDir, []string{f.gitDir})
	for content, expected := range versions {
		if actual := history.ContainsFile("f", 0o644, []byte(content)); actual != expected {
			f.Errorf("ContainsFile(%q) = %v, expected %v", content, actual, !actual)
		}
	}
}

func TestTrustedCommitDoesNotTrustConfinedAncestors(t *testing.T) {
	f := newFixture(t)
	f.runShell("commit oldest; commit old")
	f.runConfined("git branch pinned HEAD~; commit hidden; commit made; git tag light")()
	f.runShell("commit new; git gc -q")
	f.assertTrusted(map[string]bool{"oldest": true, "old": true, "hidden": false, "made": false, "new": true, "never": false})
}

func TestCommitsOfInterruptedCommandAreNotTrusted(t *testing.T) {
	f := newFixture(t)
	f.runShell("commit old")
	f.runConfined("commit made")
	f.assertTrusted(map[string]bool{"old": true, "made": false})
	f.runShell("commit new")
	f.assertTrusted(map[string]bool{"made": false, "new": true})
}

func TestRefIsParsedInEveryFormatThatGitAccepts(t *testing.T) {
	for _, filter := range []string{"tr a-f A-F", `sed 's/$/\tmore/'`} {
		f := newFixture(t)
		f.runShell("commit old")
		f.runConfined("commit made; git rev-parse HEAD | " + filter + " > .git/refs/heads/odd; git reset -q --hard HEAD~")()
		f.runShell("git gc -q")
		f.assertTrusted(map[string]bool{"old": true, "made": false})
	}
}

func TestForgedObjectIsNotTrusted(t *testing.T) {
	f := newFixture(t)
	f.runShell("commit old")
	f.runConfined(`loose() { git rev-parse $1 | sed 's|..|.git/objects/&/|'; }; commit forged; cp -f $(loose HEAD^{tree}) $(loose HEAD~^{tree})`)()
	f.assertTrusted(map[string]bool{"forged": false})
}

func TestBeginFailsOnUnsupportedLogVersion(t *testing.T) {
	f := newFixture(t)
	f.runShell("echo belay commit ledger 2 > commits")
	if err := NewProvenanceLog(f.logPath).Begin(f.gitDir); err == nil {
		t.Error("Begin succeeded with an unsupported log version")
	}
}
