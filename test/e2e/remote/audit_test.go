package remote_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/belaytest"
	"belay/internal/schema"
)

func TestEveryCallIsAuditedWithoutContentOrTokens(t *testing.T) {
	belaytest.ForEachInterface(t, func(t *testing.T, env *belaytest.Env, call belaytest.Caller) {
		write := Args{"path": "f", "content": "MARKER\n", "call_id": "w1"}
		call("write", write).AssertOK()
		call("write", write).AssertOK()
		call("write", Args{"path": filepath.Join(env.State, "f"), "content": "MARKER"}).AssertError("POLICY_DENIED")
		call("read", Args{"path": "f"}).AssertOK()
		call("edit", Args{"path": "f", "old_string": "MARKEQ", "new_string": "x"}).AssertError("EDIT_CONFLICT")
		token := strings.TrimSpace(env.RunCLI("token").Stdout)
		call("stat", Args{"path": token}).AssertOK()

		writes, text := belaytest.ReadAuditRecords(env, "write")
		var actual []string
		for _, r := range writes {
			actual = append(actual, fmt.Sprint(r.GetClient(), " ", r.GetDecision(), " ", r.GetStatus(), r.GetChanged(), r.GetFlags(), r.GetCode()))
			if len(r.GetReplySha256()) != 64 || r.GetReplyBytes() == 0 || r.GetWorkspace() == "" || r.GetCallId() == "" || len(r.GetPaths()) != 1 {
				t.Errorf("the record has an empty or invalid field: %v", r)
			}
		}
		expected := "owner allow completed[f] []|owner allow completed[f] [replayed]|owner deny rejected[] []POLICY_DENIED"
		if strings.Join(actual, "|") != expected {
			t.Errorf("audit records = %q, expected %q", actual, expected)
		}
		if strings.Contains(text, "MARKE") || strings.Contains(text, token) || !strings.Contains(text, `"tool":"read"`) {
			t.Errorf("expected a read record without file content or the token, actual audit log:\n%s", text)
		}
	})
}

func TestAuditVerifyDistinguishesCrashFromTampering(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	verify := func(args ...string) belaytest.Result {
		return env.RunCLI(append([]string{"audit", "verify"}, args...)...)
	}
	env.CLI()("write", Args{"path": "f", "content": "x"}).AssertOK()
	head := regexp.MustCompile(`head (\S+)`).FindStringSubmatch(belaytest.AssertExit(t, verify(), 0, "ok: ").Stdout)[1]
	belaytest.AssertExit(t, env.RunCLI("stop"), 0)
	sealed := belaytest.ListAuditSegments(env)[0]
	stored := env.ReadFile(sealed)

	belaytest.AssertExit(t, verify("--dir", env.Workspace), 1, "no audit segments")
	env.WriteFile(sealed, strings.Replace(stored, `"f"`, `"g"`, 1))
	belaytest.AssertExit(t, verify("--dir", audit.Dir(env.State)), 1, "integrity", filepath.Base(sealed))
	env.WriteFile(sealed, "LENSZLG2")
	belaytest.AssertExit(t, verify("--dir", audit.Dir(env.State)), 0, "ok: 0 records")
	belaytest.AssertExit(t, verify("--dir", audit.Dir(env.State), "--head", head), 1, "truncated")
	env.WriteFile(sealed, stored)

	env.CLI()("stat", Args{"path": "f"}).AssertOK()
	env.KillDaemon()
	active := belaytest.ListAuditSegments(env)[1]
	env.WriteFile(active, env.ReadFile(active)+"\x40\x00\x00")
	belaytest.AssertExit(t, verify("--head", head), 0, "incomplete_tail", filepath.Base(active))
	belaytest.AssertExit(t, env.RunCLI("audit", "decode", active), 1, `"tool":"stat"`, "incomplete")
	belaytest.AssertExit(t, verify("--head", "nonsense"), 2, "SEQUENCE:HASH")
}

func TestJournalRecoversUnsyncedAuditRecord(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	// The crash must precede the journal flush, so these calls avoid starting a process.
	daemon := env.Client("cut")
	call := env.NewCaller(daemon.RPC)
	call("write", Args{"path": "kept", "content": "x", "call_id": "kept"}).AssertOK()
	synced := env.ReadFile(belaytest.ListAuditSegments(env)[0])
	env.NewCaller(daemon.At(env.Workspace, env.Path("docs")).RPC)("write", Args{"path": "lost", "content": "x", "call_id": "lost"}).AssertOK()
	before, _ := belaytest.ReadAuditRecords(env, "write")
	env.KillDaemon()
	env.WriteFile(belaytest.ListAuditSegments(env)[0], synced)

	env.CLI()("history", Args{}).AssertOK()
	after, text := belaytest.ReadAuditRecords(env, "write")
	if len(after) != 2 || after[1].GetId() != before[1].GetId() || after[1].GetReplySha256() != before[1].GetReplySha256() ||
		after[1].GetStatus() != "completed" || fmt.Sprint(after[1].GetFlags(), after[1].GetPaths(), after[1].GetChanged()) != "[recovered] [docs/lost] [docs/lost]" {
		t.Errorf("records before the crash: %v\nexpected the second to be restored with the flag recovered, actual audit log:\n%s", before, text)
	}
	belaytest.AssertExit(t, env.RunCLI("audit", "verify"), 0, "ok: ")
}

func TestMutationFailsWhileAuditLogIsUnwritable(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("f", "hello\n")
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": belaytest.AllPermissions}))
	server := env.Serve(env.Workspace)
	owner, client := env.NewCaller(server.GRPC()), env.NewCaller(server.GRPC(belaytest.NewAuthHeaders("ci")...))
	owner("read", Args{"path": "f"}).AssertOK()
	dir := audit.Dir(env.State)
	env.Must(os.Rename(dir, dir+".away"))
	env.WriteFile(dir, "in the way")

	owner("write", Args{"path": "g", "content": "x"}).AssertError("IO_ERROR", "audit").AssertField("error.effect", "none")
	owner("run", Args{"command": "touch g"}).AssertError("IO_ERROR", "audit")
	client("read", Args{"path": "f"}).AssertError("IO_ERROR", "audit")
	owner("stat", Args{"path": "g"}).AssertOK().AssertField("data.exists", "false")

	env.Must(os.Remove(dir))
	env.Must(os.Rename(dir+".away", dir))
	owner("write", Args{"path": "g", "content": "x"}).AssertOK()
	belaytest.AssertExit(t, env.RunCLI("audit", "query", "--client", "ci"), 0, "read IO_ERROR f")
	belaytest.AssertExit(t, env.RunCLI("audit", "query", "--decision", "deny"), 0, "write IO_ERROR g", `command="touch g"`)
	belaytest.AssertExit(t, env.RunCLI("audit", "verify"), 0, "ok: ")
}

func TestEvidenceMatchesResponseBytesBeforeAndAfterCompression(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("f", "caf\u00e9\n")
	env.WriteFile(env.Config, "[audit]\ncool_after = '20ms'\n")
	server := env.Serve(env.Workspace)
	response, sent := belaytest.SendHTTP(t, server, api.ExecutorReadFileProcedure, `{"path":"f"}`, api.HeaderEvidence, "true")
	id := response.Header.Get(api.HeaderEvidenceID)
	if id == "" || !strings.Contains(sent, `"evidence_id":"`+id+`"`) {
		t.Fatalf("the response does not contain evidence id %q: %s", id, sent)
	}
	records, _ := belaytest.ReadAuditRecords(env, "read")
	if expected := fmt.Sprintf("%x", sha256.Sum256([]byte(sent))); records[0].GetReplySha256() != expected || records[0].GetEvidenceId() != id {
		t.Errorf("the record of %s is %v, expected the response's SHA-256 and evidence ID", sent, records[0])
	}
	payload := filepath.Join(env.State, "evidence", id+".blob")
	for range 2 {
		if stored, decoded := env.RunCLI("audit", "evidence", id), env.RunCLI("audit", "decode", payload); stored.Stdout != sent || decoded.Stdout != sent {
			t.Errorf("response = %q, audit evidence = %+v, audit decode = %+v; expected both to print the response", sent, stored, decoded)
		}
		env.WaitUntil("the evidence object to be compressed", func() bool { return strings.HasPrefix(env.ReadFile(payload), "LENSOBJ2\x01") })
	}
	belaytest.AssertExit(t, env.RunCLI("audit", "evidence", "--decode", id), 0, `"status":"completed"`, "caf\u00e9")
	belaytest.AssertExit(t, env.RunCLI("audit", "verify"), 0, "ok: ")
}

func TestEvidenceHeaderIsTrueOrFalse(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.GRPC(api.HeaderEvidence, "false")("list", Args{}).AssertOK().AssertField("data.evidence_id", "")
	for _, value := range []string{"1", "True", "yes"} {
		env.GRPC(api.HeaderEvidence, value)("list", Args{}).AssertError("INVALID_ARGUMENT", api.HeaderEvidence)
	}
}

func TestReadOnlyServerStoresEvidencePerClient(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("f", "hello\n")
	env.WritePolicy(env.PolicyEntry("a", belaytest.Grants{".": "read"}), env.PolicyEntry("b", belaytest.Grants{".": "read"}))
	server := env.Serve("--read-only", env.Workspace)
	a, b := server.GRPC(belaytest.NewAuthHeaders("a")...), server.GRPC(belaytest.NewAuthHeaders("b")...)
	env.NewCaller(server.GRPC())("read", Args{"path": "f"}).AssertOK().AssertField("data.evidence_id", "")
	failed := env.NewCaller(a)("read", Args{"path": "absent"}).AssertError("NOT_FOUND").Get("error.evidence_id")
	belaytest.AssertExit(t, env.RunCLI("audit", "evidence", "--decode", failed), 0, "NOT_FOUND")

	request := &api.GetEvidenceRequest{EvidenceId: env.NewCaller(a)("read", Args{"path": "f"}).AssertOK().Get("data.evidence_id")}
	if ownResponse, _ := schema.Call(t.Context(), a, request).Reply.(*api.GetEvidenceResponse); !bytes.Contains(ownResponse.GetData(), []byte("hello\n")) {
		t.Errorf("GetEvidence by the owning client = %v, expected data that contains hello", ownResponse)
	}
	if other := schema.Call(t.Context(), b, request); other.Error.GetCode() != "NOT_FOUND" {
		t.Errorf("GetEvidence by another client = %s, expected NOT_FOUND", other.JSON())
	}
	page, _ := schema.Call(t.Context(), b, new(api.QueryAuditRequest)).Reply.(*api.QueryAuditResponse)
	if len(page.GetRecords()) != 1 || page.GetRecords()[0].GetRpc() != "GetEvidence" {
		t.Errorf("QueryAudit by the other client = %v, expected only its GetEvidence record", page)
	}
	if other := schema.Call(t.Context(), b, &api.QueryAuditRequest{Client: "a"}); other.Error.GetCode() != "POLICY_DENIED" {
		t.Errorf("querying another client's records returned %s, expected POLICY_DENIED", other.JSON())
	}
}

func TestEveryToolResponseHasEvidenceIDField(t *testing.T) {
	for _, tool := range schema.ListTools() {
		if !tool.GetGlobal() && tool.Method.Output().Fields().ByName("evidence_id") == nil {
			t.Errorf("%s lacks the field `optional string evidence_id = 100 [(field).hidden = true]`", tool.Method.Output().Name())
		}
	}
}

func TestMalformedCallsAreAudited(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	mcpServer := env.MCP("--structured")
	mcpServer.Call("write", Args{"path": "f", "content": "MARKER", "dry_rum": true}).AssertError("INVALID_ARGUMENT", "dry_rum")
	env.ScriptCaller(mcpServer.Call)("undo", Args{"force": "MARKER"}).AssertError("INVALID_ARGUMENT", "force")
	mcpServer.Request("tools/call", Args{"name": "bash", "arguments": Args{"command": "MARKER"}})
	for tool, via := range map[string]string{"write": "mcp", "undo": "script", "bash": "mcp"} {
		records, text := belaytest.ReadAuditRecords(env, tool)
		if len(records) != 1 || strings.Contains(text, "MARKER") {
			t.Fatalf("expected one %s record without MARKER, actual audit log:\n%s", tool, text)
		}
		r := records[0]
		if actual := fmt.Sprintln(r.GetClient(), r.GetVia(), r.GetDecision(), r.GetCode(), r.GetWorkspace() != ""); actual != "owner "+via+" deny INVALID_ARGUMENT true\n" {
			t.Errorf("the record of %s is %v, expected the owner's call denied with INVALID_ARGUMENT, with its transport and workspace", tool, r)
		}
	}
}
