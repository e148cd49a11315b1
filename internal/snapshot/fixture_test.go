//go:build unix

package snapshot

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"belay/api"
	"belay/internal/disk/disktest"
	"belay/internal/fstree"
	"belay/internal/history"
	"belay/internal/history/undo"
	"belay/internal/sandbox/broker"
)

// A fixture is a workspace with its history and snapshot.
type fixture struct {
	t                 *testing.T
	workDir, stateDir string
	limits            Limits
	treeOptions       fstree.Options
	writable          []string // for the next command

	tree     *fstree.Tree
	history  *history.History
	snapshot *Snapshot
}

func newFixture(t *testing.T, setup string, options ...func(*fixture)) *fixture {
	t.Helper()
	f := newFixtureIn(t, disktest.TempDir(t), setup)
	for _, option := range options {
		option(f)
	}
	f.open()
	t.Cleanup(f.close)
	return f
}

func newFixtureIn(t *testing.T, dir, setup string) *fixture {
	t.Helper()
	f := &fixture{t: t, workDir: filepath.Join(dir, "work"), stateDir: filepath.Join(dir, "state"), limits: Limits{1 << 30, 1 << 30}}
	f.assertNoError(os.Mkdir(f.workDir, 0o755))
	f.assertNoError(os.Mkdir(f.stateDir, 0o700))
	f.runShell(setup)
	return f
}

func withLimits(total, ignored int64) func(*fixture) {
	return func(f *fixture) { f.limits = Limits{total, ignored} }
}

func withoutWatches(f *fixture) { f.treeOptions.WatchLimit = -1 }

func (f *fixture) assertNoError(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) open() {
	f.t.Helper()
	var err error
	f.history, err = history.Open(history.Options{Dir: f.stateDir, Root: f.workDir})
	f.assertNoError(err)
	f.tree = fstree.New(f.workDir, f.treeOptions)
	f.snapshot = New(Options{Dir: f.stateDir, History: f.history, Roots: []*fstree.Tree{f.tree}, Limits: f.limits})
	f.assertNoError(f.snapshot.Recover(f.history.ListInterrupted()))
	f.history.Start(f.snapshot)
}

// close leaves unfinished calls in the state that a crash would.
func (f *fixture) close() {
	_, _ = f.snapshot.Close(), f.history.Close()
	f.tree.Release()
}

func (f *fixture) restart() {
	f.t.Helper()
	f.close()
	f.open()
}

// runShell runs script without recording it, like a user's terminal.
func (f *fixture) runShell(script string) string {
	f.t.Helper()
	cmd := exec.Command("bash", "-ec", "umask 022\n"+script)
	cmd.Dir = f.workDir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + f.stateDir, "GIT_CONFIG_NOSYSTEM=1", "GIT_TEMPLATE_DIR=",
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com",
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("script %s failed: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (f *fixture) claimCall(tool string) (*history.Call, error) {
	call, _, err := f.history.Claim(f.t.Context(), history.Header{ID: api.NewID(), Tool: tool, Writable: f.writable})
	return call, err
}

// A command is a recording in progress, with its call ID.
type command struct {
	*Recording
	fixture *fixture
	id      string
}

func (f *fixture) tryBeginCommand() (command, error) {
	call, err := f.claimCall(commandTool)
	if err == nil {
		err = call.Begin(f.t.Context())
	}
	if err != nil {
		return command{}, err
	}
	recording, err := f.snapshot.BeginInferred(f.t.Context(), call, nil)
	if err != nil {
		_, _ = call.End(), call.SaveReply(f.t.Context(), api.AsError(err))
	}
	return command{recording, f, call.Header().ID}, err
}

func (f *fixture) beginCommand() command {
	f.t.Helper()
	c, err := f.tryBeginCommand()
	f.assertNoError(err)
	return c
}

func (c command) end() Result {
	c.fixture.t.Helper()
	result, err := c.End()
	c.fixture.assertNoError(err)
	c.fixture.assertNoError(c.call.End())
	c.fixture.assertNoError(c.call.SaveReply(c.fixture.t.Context(), &api.JobReport{}))
	c.snapshot.WaitForRecords()
	return result
}

// beginBrokered begins a command whose changes the test reports with [command.change].
func (f *fixture) beginBrokered() command {
	f.t.Helper()
	call, err := f.claimCall(commandTool)
	f.assertNoError(err)
	f.assertNoError(call.Begin(f.t.Context()))
	denyLoss := func(string, string) error { return errors.New("the loss was not approved") }
	return command{f.snapshot.BeginBrokered(call, denyLoss), f, call.Header().ID}
}

func (f *fixture) toAbsPaths(names []string) (paths []string) {
	for _, name := range names {
		paths = append(paths, filepath.Join(f.workDir, name))
	}
	return paths
}

// change runs script as the broker would one system call that has effect on the paths names.
func (c command) change(effect broker.Effect, script string, names ...string) {
	c.fixture.t.Helper()
	var mutations []broker.Mutation
	for _, path := range c.fixture.toAbsPaths(names) {
		mutations = append(mutations, broker.Mutation{Path: path, Effect: effect})
	}
	for {
		c.BeginChange()
		unprepared := slices.DeleteFunc(slices.Clone(mutations), c.TryPrepare)
		if len(unprepared) == 0 {
			break
		}
		c.EndChange()
		c.fixture.assertNoError(c.Prepare(unprepared))
	}
	defer c.EndChange()
	c.fixture.runShell(script)
}

// write simulates that the command wrote and closed names, followed by a background refresh.
func (c command) write(script string, names ...string) {
	c.fixture.t.Helper()
	c.change(broker.Writes, script, names...)
	c.snapshot.refreshInBackground()
}

func (f *fixture) runCommand(script string) Result {
	f.t.Helper()
	c := f.beginCommand()
	f.runShell(script)
	return c.end()
}

// writeFile edits a file through a separate call.
func (f *fixture) writeFile(name, content string) {
	f.t.Helper()
	call, err := f.claimCall("write")
	f.assertNoError(err)
	tx, err := f.history.Lock(f.t.Context(), filepath.Join(f.workDir, name))
	f.assertNoError(err)
	defer tx.Unlock()
	f.assertNoError(tx.Write(filepath.Join(f.workDir, name), []byte(content)))
	f.assertNoError(tx.Commit(f.t.Context(), call, &api.WriteFileResponse{}))
	f.assertNoError(call.SaveReply(f.t.Context(), &api.WriteFileResponse{}))
}

// attemptUndo performs an undo, unless it has conflicts or is a dry run.
func (f *fixture) attemptUndo(selection history.Selection, options undo.Options) *history.PendingUndo {
	f.t.Helper()
	plan, err := f.history.BeginUndo(f.t.Context(), selection)
	f.assertNoError(err)
	defer plan.Close()
	options.Umask = 0o022
	f.assertNoError(plan.BuildPlan(f.t.Context(), options))
	if len(plan.Conflicts) == 0 && !selection.DryRun {
		call, err := f.claimCall("undo")
		f.assertNoError(err)
		f.assertNoError(plan.Commit(f.t.Context(), call, &api.UndoReport{}))
		f.assertNoError(call.SaveReply(f.t.Context(), &api.UndoReport{}))
	}
	return plan
}

func (f *fixture) mustUndo(selection history.Selection) *history.PendingUndo {
	f.t.Helper()
	plan := f.attemptUndo(selection, undo.Options{})
	if len(plan.Conflicts) > 0 {
		f.t.Fatalf("undo has conflicts: %v", plan.Conflicts)
	}
	return plan
}

func (f *fixture) undo(ids ...string) *history.PendingUndo {
	f.t.Helper()
	return f.mustUndo(history.Selection{Calls: ids})
}

func (f *fixture) redo() {
	f.t.Helper()
	f.mustUndo(history.Selection{Redo: true})
}

// assertUndoConflict asserts that undo reports a conflict with reason and changes nothing.
func (f *fixture) assertUndoConflict(reason string, options undo.Options) {
	f.t.Helper()
	before := f.digestTree()
	conflicts := f.attemptUndo(history.Selection{}, options).Conflicts
	if !slices.ContainsFunc(conflicts, func(c undo.Conflict) bool { return c.Reason == reason }) {
		f.t.Fatalf("conflicts are %v, expected %s", conflicts, reason)
	}
	f.assertTree(before)
}

func (f *fixture) digestTree() map[string]string {
	f.t.Helper()
	return disktest.DigestTree(f.t, f.workDir)
}

func (f *fixture) assertTree(expected map[string]string) {
	f.t.Helper()
	if diff := cmp.Diff(expected, f.digestTree()); diff != "" {
		f.t.Fatalf("the tree differs (-expected +actual):\n%s", diff)
	}
}

func (f *fixture) assertOutput(script, expected string) {
	f.t.Helper()
	if actual := f.runShell(script); actual != expected {
		f.t.Fatalf("%s printed %q, expected %q", script, actual, expected)
	}
}

func (f *fixture) toRelPath(path string) string { return strings.TrimPrefix(path, f.workDir+"/") }

func (f *fixture) assertChanges(result Result, expected ...string) {
	f.t.Helper()
	var actual []string
	for _, change := range result.Changes {
		actual = append(actual, fmt.Sprint(change.Verb(), " ", f.toRelPath(change.Path)))
	}
	if !slices.Equal(actual, expected) {
		f.t.Fatalf("changes are %q, expected %q", actual, expected)
	}
}

func (f *fixture) assertSkippedPaths(skipped []undo.SkippedPath, expected ...string) {
	f.t.Helper()
	var actual []string
	for _, skippedPath := range skipped {
		actual = append(actual, f.toRelPath(skippedPath.Path))
	}
	if !slices.Equal(actual, expected) {
		f.t.Fatalf("skipped paths are %q, expected paths %q", actual, expected)
	}
}
