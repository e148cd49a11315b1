package files_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"belay/api"
	"belay/internal/belaytest"
)

func TestBatchMovesATreeBetweenRealFileSystems(t *testing.T) {
	f := belaytest.NewFixture(t)
	// At least one of the two is on a different device from the workspace.
	var other string
	for _, base := range []string{"/dev/shm", "/var/tmp"} {
		if devices := strings.Fields(f.RunShell("stat -c %d . " + base)); devices[0] != devices[1] {
			other = base
		}
	}
	if other == "" {
		t.Fatal("no second file system is available for the test")
	}
	other, err := os.MkdirTemp(other, "belay-")
	f.Must(err)
	t.Cleanup(func() { _ = os.RemoveAll(other) })
	f.WriteFile(f.Config, "[allow]\nwrite = ['"+other+"']")
	f.RunShell("mkdir -p tree/empty; echo run >tree/tool; chmod 755 tree/tool; ln -s tool tree/link")
	tree := f.Digest("tree")
	f.Call("batch", belaytest.BatchArgs("move tree "+other+"/tree")).AssertOK()
	f.AssertDigest(other+"/tree", tree)
	f.Call("stat", Args{"path": "tree"}).AssertField("data.exists", "false")
	f.Call("undo", Args{}).AssertOK()
	f.AssertDigest("tree", tree)

	f.RunShell("touch first; chmod 555 tree")
	f.CallAssertUnchanged("batch", belaytest.BatchArgs("remove first", "move tree "+other+"/tree")).AssertError("ACCESS_DENIED")
}

func TestSlowBatchIsPromotedToJob(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("f", "1")
	openFile, err := os.Open(f.Path("f")) // simulates another daemon's lock during an edit
	f.Must(err)
	f.Must(syscall.Flock(int(openFile.Fd()), syscall.LOCK_EX))
	rpc := f.Client("harness")
	_, err = rpc.ListCalls(t.Context(), &api.ListCallsRequest{})
	f.Must(err)
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	response, err := rpc.RunBatch(ctx, &api.RunBatchRequest{Operations: []*api.BatchOperation{{Op: "move", Path: "f", To: "g"}}})
	f.Must(errors.Join(err, openFile.Close()))
	report, err := rpc.ControlJob(t.Context(), &api.ControlJobRequest{Action: "wait", JobId: response.GetJobId()})
	f.Must(err)
	f.Must(report.GetResult().UnmarshalTo(response))
	if response.GetCounts()["completed"] != 1 {
		t.Errorf("the job's result is %v, expected 1 completed item", response)
	}
	f.AssertFileContent("g", "1")
}

func TestBatchRejectsMistypedProtectPath(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("sub/src/f", "1")
	remove := belaytest.SetArgs(belaytest.BatchArgs("remove src"), "root", "sub")
	for _, name := range []string{"src/*", "sub/src"} {
		f.CallAssertUnchanged("batch", belaytest.SetArgs(remove, "protect", []string{name})).AssertError("INVALID_ARGUMENT", "does not exist")
	}
	f.Call("batch", belaytest.SetArgs(remove, "protect", []string{"yet-to-be"})).AssertOK()
}

func TestBatchResumeResolvesProtectedSymlinkAgain(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("mkdir old kept; touch old/f")
	id := f.CallAssertUnchanged("batch", belaytest.SetArgs(belaytest.SetArgs(belaytest.BatchArgs("remove old"), "action", "plan"), "protect", []string{"kept"})).AssertOK().Get("data.id")
	f.RunShell("rmdir kept; ln -s old kept")
	f.CallAssertUnchanged("batch", Args{"action": "resume", "id": id}).AssertError("POLICY_DENIED", "protected")
}
