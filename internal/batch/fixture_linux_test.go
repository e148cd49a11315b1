package batch

import (
	"context"
	"iter"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/disk/disktest"
	"belay/internal/history"
	"belay/internal/history/undo"
)

// A fixture is a workspace with its history and batch engine.
type fixture struct {
	isLossApproved bool
	t              *testing.T
	root, state    string
	history        *history.History
	engine         *Engine
}

func newFixture(t *testing.T, setup string) *fixture {
	t.Helper()
	f := newFixtureIn(t, disktest.TempDir(t))
	f.runShell(setup)
	t.Cleanup(f.close)
	return f
}

func newFixtureIn(t *testing.T, dir string) *fixture {
	t.Helper()
	f := &fixture{t: t, root: filepath.Join(dir, "work"), state: filepath.Join(dir, "state")}
	f.assertNoError(os.Mkdir(f.root, 0o755))
	f.assertNoError(os.Mkdir(f.state, 0o700))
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
	var err error
	f.history, err = history.Open(history.Options{Dir: f.state, Root: f.root})
	f.assertNoError(err)
	f.engine = New(f.state, f.history, func([]string) func() { return func() {} })
	f.assertNoError(f.engine.Recover(f.history.ListInterrupted()))
	f.history.Start(history.NopRecorder{})
}

func (f *fixture) close() { _ = f.history.Close() }

func (f *fixture) runShell(script string) string {
	f.t.Helper()
	cmd := exec.Command("sh", "-ec", "umask 022\n"+script)
	cmd.Dir = f.root
	out, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("script %s failed: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (f *fixture) getAbsPath(name string) Path { return Path(filepath.Join(f.root, name)) }

// parseRequest parses lines such as "copy a b" and "protect a".
func (f *fixture) parseRequest(lines ...string) Request {
	request := Request{ID: "first", Root: Path(f.root)}
	for _, line := range lines {
		switch words := strings.Fields(line); {
		case words[0] == "protect":
			request.Protect = append(request.Protect, f.getAbsPath(words[1]))
		case len(words) == 2:
			request.Items = append(request.Items, Item{Op: Op(words[0]), Path: f.getAbsPath(words[1])})
		default:
			request.Items = append(request.Items, Item{Op: Op(words[0]), Path: f.getAbsPath(words[1]), To: f.getAbsPath(words[2])})
		}
	}
	return request
}

func allowAll(iter.Seq[Access]) error { return nil }

func (f *fixture) authorizeUnrestorable(paths []string) error {
	if !f.isLossApproved {
		return api.Errorf(api.ApprovalRequired, "undo cannot restore %q", paths)
	}
	return nil
}

type opener func(context.Context, Request, Options) (*Batch, error)

// execute runs a batch as the RPC handler does, and returns its error or its
// IncompleteError.
func (f *fixture) execute(ctx context.Context, open opener, request Request, progress func(string)) (err error) {
	call, _, err := f.history.Claim(ctx, history.Header{ID: api.NewID(), Tool: "batch"})
	if err != nil {
		return err
	}
	defer func() { _, _ = call.End(), call.SaveReply(ctx, &api.JobReport{}) }()
	if err := call.Begin(ctx); err != nil {
		return err
	}
	b, err := open(ctx, request, Options{Authorize: allowAll, AuthorizeUnrestorable: f.authorizeUnrestorable, Call: call, Umask: 0o022, Progress: progress})
	if err != nil {
		return err
	}
	defer b.Close()
	if _, err := b.Run(ctx); err != nil {
		return err
	} else if incompleteErr := b.IncompleteError(); incompleteErr != nil {
		return incompleteErr
	}
	return nil
}

func (f *fixture) run(lines ...string) error {
	return f.execute(f.t.Context(), f.engine.Prepare, f.parseRequest(lines...), nil)
}

// runWithHook runs a batch, and calls hook at the start of phase.
func (f *fixture) runWithHook(phase string, hook func(cancel func()), lines ...string) error {
	ctx, cancel := context.WithCancel(f.t.Context())
	defer cancel()
	return f.execute(ctx, f.engine.Prepare, f.parseRequest(lines...), func(now string) {
		if now == phase {
			hook(cancel)
		}
	})
}

func (f *fixture) prepareBatch(lines ...string) {
	f.t.Helper()
	b, err := f.engine.Prepare(f.t.Context(), f.parseRequest(lines...), Options{Authorize: allowAll})
	f.assertNoError(err)
	defer b.Close()
	f.assertNoError(b.Save())
}

func (f *fixture) resume() error {
	return f.execute(f.t.Context(), f.engine.Reopen, f.parseRequest(), nil)
}

// undoAll undoes calls until there is none left.
func (f *fixture) undoAll() {
	f.t.Helper()
	for f.undo() {
	}
}

func (f *fixture) undo() (found bool) {
	f.t.Helper()
	pending, err := f.history.BeginUndo(f.t.Context(), history.Selection{})
	if api.CodeOf(err) == api.NoHistory {
		return false
	}
	f.assertNoError(err)
	defer pending.Close()
	f.assertNoError(pending.BuildPlan(f.t.Context(), undo.Options{Umask: 0o022}))
	if len(pending.Conflicts) > 0 {
		f.t.Fatalf("undo has conflicts: %v", pending.Conflicts)
	}
	call, _, err := f.history.Claim(f.t.Context(), history.Header{ID: api.NewID(), Tool: "undo"})
	f.assertNoError(err)
	f.assertNoError(pending.Commit(f.t.Context(), call, &api.UndoReport{}))
	f.assertNoError(call.SaveReply(f.t.Context(), &api.UndoReport{}))
	return len(pending.Calls) > 0
}

// simulateMount makes renames to name fail with EXDEV, unless a copy is staged in the
// same directory.
func (f *fixture) simulateMount(name string) {
	stop := disk.Intercept(string(f.getAbsPath(name)), func(op disk.Op, path string) error {
		staged, _ := filepath.Glob(filepath.Join(filepath.Dir(path), disk.FormatTemporaryName("*")))
		if op == disk.OpRename && len(staged) == 0 {
			return syscall.EXDEV
		}
		return nil
	})
	f.t.Cleanup(stop)
}

func (f *fixture) digestTree() map[string]string { return disktest.DigestTree(f.t, f.root) }

func (f *fixture) assertTree(expected map[string]string) {
	f.t.Helper()
	if diff := cmp.Diff(expected, f.digestTree()); diff != "" {
		f.t.Fatalf("the tree differs (-expected +actual):\n%s", diff)
	}
}

func (f *fixture) assertOutput(script, output string) {
	f.t.Helper()
	if actual := f.runShell(script); actual != output {
		f.t.Fatalf("%s prints %q, expected %q", script, actual, output)
	}
}

func (f *fixture) assertCode(err error, code api.Code) {
	f.t.Helper()
	if api.CodeOf(err) != code {
		f.t.Fatalf("error = %s: %v, expected %s", api.CodeOf(err), err, code)
	}
}

func (f *fixture) listStates() string {
	f.t.Helper()
	manifest, err := f.engine.Load("", "first")
	f.assertNoError(err)
	var states []string
	for _, item := range manifest.Items {
		states = append(states, string(item.State))
	}
	return strings.Join(states, " ")
}

func (f *fixture) assertStates(expected string) {
	f.t.Helper()
	if actual := f.listStates(); actual != expected {
		f.t.Fatalf("the states are %q, expected %q", actual, expected)
	}
}
