package policy_test

import (
	"path/filepath"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

func findPreview(f belaytest.Fixture, approvalID string) string {
	f.T.Helper()
	reply, err := f.Client("owner").ListApprovals(f.T.Context(), new(api.ListApprovalsRequest))
	f.Must(err)
	for _, request := range reply.GetApprovals() {
		if request.GetId() == approvalID {
			return request.GetPreview()
		}
	}
	f.T.Fatalf("approval %q is not pending", approvalID)
	return ""
}

func TestEveryWriteApprovalShowsItsDiff(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile(f.Config, "tier = 'confirm'")
	f.WriteFile("f", "old\n")
	for tool, args := range map[string]Args{
		"write":   {"path": "f", "content": "write\n", "overwrite": true},
		"edit":    belaytest.EditArgs("old", "edit"),
		"patch":   {"patch": "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old\n+patch\n"},
		"replace": {"pattern": "old", "replacement": "replace"},
	} {
		id := f.CallAssertUnchanged(tool, args).AssertError("APPROVAL_REQUIRED").Error.ApprovalID
		if preview := findPreview(f, id); !strings.Contains(preview, "-old\n+"+tool) {
			t.Errorf("the approval of %s has the preview %q, expected its diff", tool, preview)
		}
		f.Call(tool, args).AssertField("error.approval_id", id)
	}
	_, err := f.Client("agent").BeginEdit(t.Context(), &api.BeginEditRequest{Files: []*api.FileEdit{{Path: "f", OldText: []byte("old"), NewText: []byte("native")}}})
	if preview := findPreview(f, api.AsError(err).GetApprovalId()); !strings.Contains(preview, "-old\n+native") {
		t.Errorf("the approval of BeginEdit has the preview %q, expected its diff", preview)
	}
	belaytest.AssertExit(t, f.RunCLI("approvals"), 0, "| +edit", "also allows other content")

	id := f.Call("write", Args{"path": ".envrc", "content": "export A=1\n"}).AssertError("APPROVAL_REQUIRED").Error.ApprovalID
	if preview := findPreview(f, id); !strings.HasSuffix(preview, "+export A=1") {
		t.Errorf("the approval of .envrc has the preview %q, expected only the diff, to which it is bound", preview)
	}
}

func TestPreviewDisclosesNothingToTheCaller(t *testing.T) {
	f := belaytest.NewFixture(t)
	outside := filepath.Join(f.Dir, "outside", "notes")
	f.WriteFile(outside, "private\nold\n")
	matching := f.Call("edit", Args{"path": outside, "old_string": "old", "new_string": "new"}).AssertError("APPROVAL_REQUIRED")
	if preview := findPreview(f, matching.Error.ApprovalID); !strings.Contains(preview, " private\n-old\n+new") || strings.Contains(matching.JSON, "private") {
		t.Errorf("the owner gets %q and the caller %s, expected a diff only for the owner", preview, matching.JSON)
	}
	f.Call("edit", Args{"path": outside, "old_string": "absent", "new_string": "new"}).AssertError("APPROVAL_REQUIRED")

	f.WriteFile(".env", "TOKEN=secret\nold\n")
	id := f.Call("edit", Args{"path": ".env", "old_string": "old", "new_string": "new"}).AssertError("APPROVAL_REQUIRED").Error.ApprovalID
	if preview := findPreview(f, id); preview != "" {
		t.Errorf("the approval to edit .env has the preview %q, expected none", preview)
	}
}
