package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"belay/api"
	"belay/internal/disk/disktest"
	"belay/internal/history/fstx"
	"belay/internal/history/undo"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // injected faults would log thousands of lines
	os.Exit(m.Run())
}

type tester interface {
	Helper()
	Fatal(args ...any)
	Fatalf(format string, args ...any)
	Errorf(format string, args ...any)
}

// A fixture is a workspace with its history. No background goroutine runs, so every
// I/O call belongs to the test.
type fixture struct {
	*History

	t         tester
	dir       string
	options   Options
	callCount int
}

func newFixture(t *testing.T) *fixture {
	f := newFixtureIn(t, disktest.TempDir(t))
	t.Cleanup(func() { _ = f.closeFiles() })
	return f
}

func newFixtureIn(t tester, dir string) *fixture {
	f := &fixture{t: t, dir: dir, options: Options{Dir: filepath.Join(dir, "state"), Root: filepath.Join(dir, "work")}}
	f.assertNoError(os.MkdirAll(f.options.Root, 0o755))
	f.open()
	return f
}

func (f *fixture) assertNoError(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) open() {
	f.t.Helper()
	h, err := Open(f.options)
	f.assertNoError(err)
	f.History = h
	h.endInterrupted()
}

// restart reopens the history without a flush, as after SIGKILL.
func (f *fixture) restart() {
	f.t.Helper()
	_ = f.closeFiles()
	f.open()
}

func (f *fixture) getAbsPath(name string) string {
	return filepath.Join(f.options.Root, filepath.FromSlash(name))
}

func (f *fixture) digestTree() map[string]string { return disktest.DigestTree(f.t, f.options.Root) }

func (f *fixture) assertTree(expected map[string]string) {
	f.t.Helper()
	if diff := gocmp.Diff(expected, f.digestTree()); diff != "" {
		f.t.Fatalf("the tree differs (-expected +actual):\n%s", diff)
	}
}

// writeFile writes a file directly, as another process would.
func (f *fixture) writeFile(name, content string) {
	f.t.Helper()
	f.assertNoError(os.MkdirAll(filepath.Dir(f.getAbsPath(name)), 0o755))
	f.assertNoError(os.WriteFile(f.getAbsPath(name), []byte(content), 0o644))
}

func (f *fixture) assertContent(name, content string) {
	f.t.Helper()
	if data, err := os.ReadFile(f.getAbsPath(name)); err != nil || string(data) != content {
		f.t.Fatalf("%s contains %.40q (%v), expected %.40q", name, data, err, content)
	}
}

func (f *fixture) newID() string {
	f.callCount++
	return fmt.Sprint("call-", f.callCount)
}

func newHeader(id string) Header {
	return Header{ID: id, Client: "owner", Session: "one", Tool: "edit", Digest: "same"}
}

var allClients = Scope{AllClients: true, Client: "owner"}

// execute runs a call as the RPC handlers do, unless its ID was used before.
func (f *fixture) execute(h Header, action func(*Call) error) (replayed bool, err error) {
	call, previous, err := f.Claim(context.Background(), h)
	if err != nil || previous != nil {
		return previous != nil, err
	}
	if err := action(call); err != nil {
		_ = call.SaveReply(context.Background(), api.AsError(err))
		return false, err
	}
	return false, call.SaveReply(context.Background(), &api.Change{Path: h.ID})
}

// newEditAction returns an action that commits operations: "name=content",
// "name->target", "name/" for a directory, "name:755" for a mode and "-name" for a
// removal.
func (f *fixture) newEditAction(operations ...string) func(*Call) error {
	return func(call *Call) error {
		var paths []string
		for _, operation := range operations {
			paths = append(paths, f.getAbsPath(strings.FieldsFunc(operation, func(r rune) bool { return strings.ContainsRune("=-:", r) })[0]))
		}
		tx, err := f.Lock(context.Background(), paths...)
		if err != nil {
			return err
		}
		defer tx.Unlock()
		for i, operation := range operations {
			if err := stageOperation(tx, paths[i], operation); err != nil {
				return err
			}
		}
		return tx.Commit(context.Background(), call, &api.Change{Path: call.Header().ID})
	}
}

func stageOperation(tx *Transaction, path, operation string) error {
	if _, content, ok := strings.Cut(operation, "="); ok {
		return tx.Write(path, []byte(content))
	}
	if _, target, ok := strings.Cut(operation, "->"); ok {
		return tx.Put(path, fstx.Symlink, []byte(target))
	}
	if _, octal, ok := strings.Cut(operation, ":"); ok {
		var mode Mode
		file, err := tx.Read(path)
		if err := errors.Join(err, mode.UnmarshalText([]byte(octal))); err != nil {
			return err
		}
		return tx.Put(path, file.Mode&^file.Mode.Perm()|mode, file.Data)
	}
	if strings.HasSuffix(operation, "/") {
		return tx.Put(path, fstx.Directory|0o755, nil)
	}
	return tx.Remove(path)
}

func (f *fixture) edit(operations ...string) (id string) {
	f.t.Helper()
	return f.editAs(newHeader(f.newID()), operations...)
}

func (f *fixture) editAs(h Header, operations ...string) (id string) {
	f.t.Helper()
	_, err := f.execute(h, f.newEditAction(operations...))
	f.assertNoError(err)
	return h.ID
}

// captureStates returns the state of every path, and stores the blobs.
func (f *fixture) captureStates() map[string]State {
	states := map[string]State{}
	f.assertNoError(filepath.WalkDir(f.options.Root, func(path string, _ fs.DirEntry, err error) error {
		found, data, observeErr := fstx.ReadPathState(path, fstx.WithData)
		states[path] = found.State
		if found.HasBlob() {
			_, err = f.store.Put(data)
		}
		return cmp.Or(err, observeErr)
	}))
	return states
}

// captureStep returns the changes that fn makes outside a transaction, as a command
// does.
func (f *fixture) captureStep(fn func()) (step Step) {
	before := f.captureStates()
	fn()
	after := f.captureStates()
	for path, state := range before {
		if after[path] != state {
			step.Changes = append(step.Changes, Change{Path: path, Before: state, After: after[path], Ignored: strings.Contains(path, "ignored")})
		}
	}
	for path, state := range after {
		if !before[path].Exists() {
			step.Changes = append(step.Changes, Change{Path: path, After: state, Ignored: strings.Contains(path, "ignored")})
		}
	}
	return step
}

// recordSteps records a long-running call with steps that are already applied.
func (f *fixture) recordSteps(steps ...Step) (id string) {
	f.t.Helper()
	id = f.newID()
	_, err := f.execute(newHeader(id), func(call *Call) error {
		errs := []error{call.Begin(context.Background())}
		for _, step := range steps {
			errs = append(errs, call.AddStep(step))
		}
		return errors.Join(append(errs, call.End())...)
	})
	f.assertNoError(err)
	return id
}

// beginJob starts a job and leaves it running.
func (f *fixture) beginJob() *Call {
	f.t.Helper()
	var job *Call
	_, err := f.execute(newHeader(f.newID()), func(call *Call) error {
		job = call
		return call.Begin(context.Background())
	})
	f.assertNoError(err)
	return job
}

func (f *fixture) move(from, to string) (id string) {
	f.t.Helper()
	found, _, err := fstx.ReadPathState(f.getAbsPath(from), fstx.StatOnly)
	f.assertNoError(err)
	step := f.captureStep(func() { f.assertNoError(os.MkdirAll(filepath.Dir(f.getAbsPath(to)), 0o755)) })
	f.assertNoError(os.Rename(f.getAbsPath(from), f.getAbsPath(to)))
	step.Changes = append(step.Changes, Change{Path: f.getAbsPath(to), From: f.getAbsPath(from), After: found.State})
	return f.recordSteps(step)
}

// newUndoAction returns an action that undoes a selection, and sets *result.
func (f *fixture) newUndoAction(s Selection, options undo.Options, result *PendingUndo) func(*Call) error {
	return func(call *Call) error {
		s.Scope = cmp.Or(s.Scope, allClients)
		r, err := f.BeginUndo(context.Background(), s)
		if err != nil {
			return err
		}
		defer r.Close()
		options.Umask = 0o022
		err = r.BuildPlan(context.Background(), options)
		*result = *r
		if err != nil {
			return err
		}
		if len(r.Conflicts) > 0 || s.DryRun {
			return api.Errorf(api.UndoConflict, "%+v", r.Conflicts)
		}
		return r.Commit(context.Background(), call, &api.Change{Path: call.Header().ID})
	}
}

func (f *fixture) tryUndo(s Selection, options undo.Options) (*PendingUndo, error) {
	result := new(PendingUndo)
	h := newHeader(f.newID())
	h.Tool, h.Parent = "undo", s.Script
	_, err := f.execute(h, f.newUndoAction(s, options, result))
	return result, err
}

func (f *fixture) undo(s Selection) *PendingUndo {
	f.t.Helper()
	result, err := f.tryUndo(s, undo.Options{})
	f.assertNoError(err)
	return result
}

// assertConflicts asserts that an undo has exactly the expected conflicts, each "name
// reason", and changes nothing.
func (f *fixture) assertConflicts(s Selection, options undo.Options, expected ...string) {
	f.t.Helper()
	before := f.digestTree()
	result, _ := f.tryUndo(s, options)
	var actual []string
	for _, conflict := range result.Conflicts {
		actual = append(actual, strings.TrimSpace(strings.TrimPrefix(filepath.ToSlash(conflict.Path), filepath.ToSlash(f.options.Root)+"/")+" "+conflict.Reason))
	}
	if diff := gocmp.Diff(expected, actual); diff != "" {
		f.t.Fatalf("conflicts (-expected +actual):\n%s", diff)
	}
	f.assertTree(before)
}

// listCalls returns "id state" for each call that q selects.
func (f *fixture) listCalls(q Query) string {
	f.t.Helper()
	q.Scope, q.Limit = cmp.Or(q.Scope, allClients), cmp.Or(q.Limit, 1000)
	records, _, err := f.List(q)
	f.assertNoError(err)
	var calls []string
	for _, record := range records {
		calls = append(calls, record.ID+" "+record.State)
	}
	return strings.Join(calls, ", ")
}

func (f *fixture) assertListed(q Query, expected string) {
	f.t.Helper()
	if actual := f.listCalls(q); actual != expected {
		f.t.Fatalf("history is %q, expected %q", actual, expected)
	}
}

func (f *fixture) runGit(args ...string) string {
	f.t.Helper()
	command := exec.Command("git", append([]string{"--git-dir", filepath.Join(f.options.Dir, "history.git")}, args...)...)
	command.Env = []string{"HOME=" + f.dir, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := command.CombinedOutput()
	if err != nil {
		f.t.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return string(out)
}

func assertCode(t tester, err error, code api.Code) {
	t.Helper()
	if api.CodeOf(err) != code {
		t.Fatalf("error = %v (%s), expected %s", err, api.CodeOf(err), code)
	}
}
