//go:build unix

package agent_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"belay/api"
	"belay/client"
	"belay/internal/belaytest"
)

// An editor is another program that edits files between BeginEdit and EndEdit.
type editor struct {
	*belaytest.Env

	t      *testing.T
	daemon *client.Client
}

func newEditor(t *testing.T, content string) editor {
	t.Parallel()
	env := belaytest.New(t, belaytest.Unprivileged)
	env.WriteFile("f", content)
	return editor{env, t, env.Client("editor")}
}

// beginReplace begins the edit id, which will replace "old" with "new" in f.
func (e editor) beginReplace(id string) {
	e.t.Helper()
	_, err := e.daemon.BeginEdit(e.t.Context(), &api.BeginEditRequest{CallId: id, Files: []*api.FileEdit{{Path: "f", OldText: []byte("old"), NewText: []byte("new")}}})
	e.Must(err)
}

func (e editor) endEdit(request *api.EndEditRequest) {
	e.t.Helper()
	_, err := e.daemon.EndEdit(e.t.Context(), request)
	e.Must(err)
}

// assertUndoes undoes once for each element of expected, which is the content of f afterwards. Nothing must remain.
func (e editor) assertUndoes(expected ...string) {
	e.t.Helper()
	for _, content := range expected {
		belaytest.AssertExit(e.t, e.RunCLI("undo"), 0)
		if actual := e.ReadFile("f"); actual != content {
			e.t.Errorf("after undo, f is %q, expected %q", actual, content)
		}
	}
	if result := e.RunCLI("undo"); result.ExitCode == 0 {
		e.t.Errorf("undo %d reverted %s, expected nothing to undo", len(expected)+1, result.Stdout)
	}
}

func TestExternalEditSurvivesAKilledDaemon(t *testing.T) {
	e := newEditor(t, "old\n")
	e.beginReplace("1")
	e.KillDaemon()
	e.WriteFile("f", "unpredicted\n")
	e.daemon = e.Client("editor")
	e.endEdit(&api.EndEditRequest{EditId: "1", Applied: true})
	e.endEdit(&api.EndEditRequest{EditId: "1", Applied: true})
	e.KillDaemon()
	e.assertUndoes("old\n")
}

func TestInterruptedExternalEditIsRecordedByItsResult(t *testing.T) {
	e := newEditor(t, "old\r\nold\r\n")
	e.beginReplace("1")
	e.WriteFile("f", "new\r\nold\r\n")
	e.assertUndoes("old\r\nold\r\n")
}

func TestSaveAfterADeniedEditIsNotRecorded(t *testing.T) {
	e := newEditor(t, "old\n")
	e.beginReplace("1")
	e.WriteFile("f", "saved by the user\n")
	e.assertUndoes()
	e.endEdit(new(api.EndEditRequest))
	e.WriteFile("f", "new\n")
	e.assertUndoes()
}

func TestCommandAfterADeniedEditIsRecordedOnce(t *testing.T) {
	e := newEditor(t, "old\n")
	e.beginReplace("1")
	belaytest.AssertExit(t, e.RunCLI("run", "echo new > f"), 0)
	e.assertUndoes("old\n")
}

func TestSaveBeforeAnApprovedEditIsNotRecorded(t *testing.T) {
	e := newEditor(t, "old\r\n")
	e.beginReplace("1")
	e.WriteFile("f", "new\r\nsaved by the user\r\n")
	e.endEdit(&api.EndEditRequest{EditId: "1", Applied: true, PreviousContent: []byte("old\nsaved by the user\n")})
	e.assertUndoes("old\r\nsaved by the user\r\n")
}

func TestOverlappingExternalEditsRecordEachChangeOnce(t *testing.T) {
	e := newEditor(t, "old\n")
	e.beginReplace("1")
	e.beginReplace("2")
	e.WriteFile("f", "first\n")
	e.endEdit(&api.EndEditRequest{EditId: "1", Applied: true})
	e.WriteFile("f", "second\n")
	e.endEdit(&api.EndEditRequest{EditId: "2", Applied: true})
	e.assertUndoes("first\n", "old\n")
}

func TestExternalEditOfALargeFile(t *testing.T) {
	large := strings.Repeat("a line of a large file\n", 1<<18)
	e := newEditor(t, large)
	e.beginReplace("1")
	e.WriteFile("f", large[1:])
	e.endEdit(&api.EndEditRequest{EditId: "1", Applied: true})
	e.KillDaemon()
	e.assertUndoes(large)
}

func TestBeginEditAppliesThePolicy(t *testing.T) {
	e := newEditor(t, "old\n")
	outside := filepath.Join(e.Home, "outside")
	e.Must(os.Symlink(outside, e.Path("link")))
	e.WriteFile(".env", "KEY=value\n")
	e.WriteFile("dir/file", "")
	for path, expected := range map[string]api.Code{
		outside: api.ApprovalRequired, "link": api.ApprovalRequired, ".env": api.ApprovalRequired, e.Config: api.PolicyDenied, "dir": api.SpecialFile,
	} {
		request := &api.BeginEditRequest{Files: []*api.FileEdit{{Path: path}}}
		if _, err := e.daemon.BeginEdit(t.Context(), request); api.CodeOf(err) != expected {
			t.Errorf("BeginEdit(%s) error = %v, expected %s", path, err, expected)
		}
		request.CallerPrompts = true
		if reply, err := e.daemon.BeginEdit(t.Context(), request); (reply.GetPrompt() != "") != (expected == api.ApprovalRequired) || (err == nil) != (reply.GetPrompt() != "") {
			t.Errorf("BeginEdit(%s) with caller_prompts = %v, %v; expected a prompt only in place of an approval", path, reply, err)
		}
	}
}
