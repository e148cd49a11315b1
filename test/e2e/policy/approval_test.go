//go:build unix

package policy_test

import (
	"bytes"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func TestApprovalWithScopeOnceAllowsOneCall(t *testing.T) {
	t.Parallel()
	belaytest.ForEachInterface(t, func(t *testing.T, env *belaytest.Env, call belaytest.Caller) {
		path := env.Dir + "/outside"
		write := Args{"path": path, "content": "x", "overwrite": true, "call_id": "first"}
		id := call("write", write).AssertError("APPROVAL_REQUIRED").Error.ApprovalID
		call("write", write).AssertField("error.approval_id", id)
		if listed := env.RunCLI("approvals").Stdout; strings.Count(listed, id) != 1 || !strings.Contains(listed, "write "+path) {
			t.Errorf("expected belay approvals to list the write request once, actual:\n%s", listed)
		}
		piped := env.Command(env.Binary, "approve", id)
		piped.Stdin = bytes.NewReader([]byte("y\n"))
		if env.Run(piped).ExitCode != 1 || belaytest.RunInTerminal(env, "", "approve", id).ExitCode != 1 {
			t.Error("the request was approved without confirmation on a terminal")
		}
		call("write", write).AssertError("APPROVAL_REQUIRED")

		if output := belaytest.MustConfirm(env, "approve", id).Stderr; !strings.Contains(output, path) {
			t.Errorf("the approval prompt %q does not contain the path", output)
		}
		call("write", Args{"path": path + "2", "content": "x"}).AssertError("APPROVAL_REQUIRED")
		call("write", Args{"path": path, "content": "x", "dry_run": true}).AssertOK()
		call("write", write).AssertOK()
		call("write", write).AssertOK().AssertField("data.replayed", "true")
		call("write", Args{"path": path, "content": "y", "overwrite": true}).AssertError("APPROVAL_REQUIRED")
	})
}

func TestApprovalScopeCoversSessionOrWorkspace(t *testing.T) {
	f := belaytest.NewFixture(t)
	other := f.MCP("--structured").Call
	for _, name := range []string{"a", "b", "c"} {
		f.WriteFile("../"+name, name)
	}
	requestApproval := func(name string) string {
		return f.Call("read", Args{"path": name}).AssertError("APPROVAL_REQUIRED").Error.ApprovalID
	}
	belaytest.MustConfirm(f.Env, "approve", requestApproval("../a"), "--scope", "session")
	belaytest.MustConfirm(f.Env, "approve", requestApproval("../b"), "--scope", "workspace")
	f.KillDaemon()
	for range 2 {
		f.Call("read", Args{"path": "../a"}).AssertOK()
		other("read", Args{"path": "../b"}).AssertOK()
	}
	other("read", Args{"path": "../a"}).AssertError("APPROVAL_REQUIRED")
	f.Call("write", Args{"path": "../a", "content": "x"}).AssertError("APPROVAL_REQUIRED")
	f.CLI("--workspace", f.Home)("read", Args{"path": "../b"}).AssertError("APPROVAL_REQUIRED")

	f.RunCLI("deny", requestApproval("../c"))
	f.Call("read", Args{"path": "../c"}).AssertError("POLICY_DENIED", "declined")
	f.RunCLI("deny", requestApproval("../c"), "--scope", "session")
	for range 2 {
		f.Call("read", Args{"path": "../c"}).AssertError("POLICY_DENIED", "declined")
	}
}

func TestApprovalDoesNotCoverRetargetedSymlink(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("../shown", "x")
	f.WriteFile("../hidden", belaytest.SecretMarker)
	f.RunShell("ln -s ../shown link")
	belaytest.MustConfirm(f.Env, "approve", f.Call("read", Args{"path": "link"}).AssertError("APPROVAL_REQUIRED").Error.ApprovalID, "--scope", "session")
	f.RunShell("ln -sf ../hidden link")
	f.Call("read", Args{"path": "link"}).AssertError("APPROVAL_REQUIRED")
}

func TestApprovalExpires(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile(f.Config, "approval_ttl = '1ms'")
	id := f.Call("read", Args{"path": "../f"}).AssertError("APPROVAL_REQUIRED").Error.ApprovalID
	f.WaitUntil("the approval request to expire", func() bool { return !strings.Contains(f.RunCLI("approvals").Stdout, id) })
	if result := belaytest.RunInTerminal(f.Env, "y", "approve", id); result.ExitCode != 1 || !strings.Contains(result.Stderr, "expired") {
		t.Errorf("belay approve = %v, expected exit code 1 and an error that contains \"expired\"", result)
	}
}

func TestSetupOffersPackagesOnATerminal(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	belaytest.AssertExit(t, belaytest.RunInTerminal(env, "n", "setup", "gemini"), 0, "Grant this?", "grants it later")
	belaytest.AssertExit(t, belaytest.RunInTerminal(env, "y", "setup", "gemini"), 0, "Grant this?")
	if again := belaytest.RunInTerminal(env, "y", "setup", "gemini"); strings.Contains(again.Stderr, "Grant this?") {
		t.Errorf("setup prompted for an existing grant: %+v", again)
	}
}
