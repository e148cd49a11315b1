package policy_test

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect/v2"

	"belay/api"
	"belay/internal/belaytest"
	"belay/internal/schema"
)

// A permissionCase is a request and the permissions that it requires.
type permissionCase struct {
	required string
	request  string
	// allowedCodes lists the possible result codes of a permitted call; OK means success.
	allowedCodes string
}

// Special values of permissionCase.required.
const (
	noToken   = "no token"
	anyClient = ""
	ownerOnly = "owner"
)

// listPermissionCases returns the cases of every RPC. The workspace contains the text file f, and WORK
// is a placeholder for the workspace path.
func listPermissionCases() map[string][]permissionCase {
	ownerCases := []permissionCase{{required: ownerOnly, request: `{}`}}
	return map[string][]permissionCase{
		"OpenConsole":           ownerCases,
		"WatchActivity":         ownerCases,
		"OpenInFileManager":     ownerCases,
		"ChooseWorkspaceFolder": ownerCases,

		"ReadFile":       {{"read", `{"path":"f"}`, ""}},
		"DownloadFile":   {{"read", `{"path":"f"}`, ""}},
		"UploadFile":     {{"write", `{"path":"g"}`, ""}},
		"ViewImage":      {{"read", `{"path":"f"}`, "INVALID_IMAGE"}},
		"StatFile":       {{"list", `{"path":"f"}`, ""}},
		"BrowseProject":  {{"list", `{}`, ""}},
		"Glob":           {{"search list", `{"pattern":"*"}`, ""}},
		"Grep":           {{"search read", `{"pattern":"old"}`, ""}},
		"StreamSearch":   {{ownerOnly, `{"list":{}}`, ""}},
		"IndexWorkspace": {{ownerOnly, `{}`, ""}},
		"BeginEdit":      {{ownerOnly, `{"files":[{"path":"f"}]}`, ""}},
		"EndEdit":        ownerCases,
		"WriteFile":      {{"write", `{"path":"g","content":"new"}`, ""}, {"write", `{"path":"f","content":"new","overwrite":true}`, ""}},
		"EditFile":       {{"write", `{"path":"f","old_string":"old","new_string":"new"}`, ""}},
		"PatchFile": {
			{"write", `{"patch":"--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old\n+new\n"}`, ""},
			{"delete", `{"patch":"*** Begin Patch\n*** Delete File: f\n*** End Patch\n"}`, ""},
			{"read write delete", `{"patch":"diff --git a/f b/g\nrename from f\nrename to g\n"}`, ""},
		},
		"ReplaceText": {{"search read write", `{"pattern":"old","replacement":"new"}`, ""}},
		"RunBatch": {
			{"read write", `{"operations":[{"op":"copy","path":"f","to":"g"}]}`, ""},
			{"read write delete", `{"operations":[{"op":"move","path":"f","to":"g"}]}`, ""},
			{"delete", `{"operations":[{"op":"remove","path":"f"}]}`, ""},
		},
		"RunCommand":    {{"exec", `{"command":"true"}`, ""}, {ownerOnly, `{"command":"true","host":true}`, ""}},
		"StreamCommand": {{"exec", `{"run":{"command":"true"}}`, ""}},
		"ControlJob":    {{anyClient, `{"action":"list"}`, ""}},
		"RunCode":       {{anyClient, `{"code":"return 1"}`, ""}},
		"LoadSdk":       {{anyClient, `{"tools":["read"]}`, ""}},
		"ManageResult":  {{anyClient, `{"action":"put","items":[{"a":1}]}`, ""}},

		"CreateCheckpoint":    {{anyClient, `{}`, ""}},
		"GetDiff":             {{anyClient, `{}`, "OK NO_HISTORY"}},
		"ListSessions":        {{anyClient, `{}`, ""}},
		"ListWorkspaces":      ownerCases,
		"DeleteWorkspace":     ownerCases,
		"ListCalls":           {{anyClient, `{}`, ""}},
		"RevertCall":          {{"undo", `{"calls":["absent"]}`, "NO_HISTORY UNDO_CONFLICT"}},
		"DescribeCallHistory": {{"undo", `{"calls":["absent"]}`, "NO_HISTORY OK"}},
		"DeleteCallHistory":   {{ownerOnly, `{"all":true}`, ""}},

		"OpenWorkspace":          {{anyClient, `{"roots":["WORK"]}`, ""}, {ownerOnly, `{"roots":["WORK/new"],"create":true}`, ""}},
		"ValidateWorkspacePaths": {{anyClient, `{"paths":["WORK"]}`, ""}},
		"ListAllowedParent":      {{anyClient, `{}`, ""}, {"list", `{"path":"WORK"}`, ""}},
		"OpenSession":            {{anyClient, `{"id":"other"}`, ""}},
		"HoldSession":            {{anyClient, `{"keep":true}`, ""}},
		"DeleteSession":          {{anyClient, `{"id":"other"}`, ""}},
		"CheckReach":             {{anyClient, `{"path":"f"}`, ""}},
		"ListApprovals":          ownerCases,
		"WatchApprovals":         ownerCases,
		"AnswerApproval":         ownerCases,
		"AddGrant":               ownerCases,
		"ListGrants":             ownerCases,
		"RemoveGrant":            ownerCases,

		"ListPairings":   ownerCases,
		"ApprovePairing": ownerCases,
		"RevokePairing":  ownerCases,
		"QueryAudit":     {{anyClient, `{"limit":1}`, ""}},
		"RecordRefusal":  {{anyClient, `{"tool":"read"}`, "INVALID_ARGUMENT"}},
		"VerifyAudit":    ownerCases,
		"DecodeAudit":    ownerCases,
		"GetEvidence":    {{anyClient, `{"evidence_id":"absent"}`, "NOT_FOUND"}},

		"Identity": {{noToken, `{}`, ""}},
		"Health":   {{anyClient, `{}`, ""}},
		"Shutdown": ownerCases,
	}
}

// listPermissionSets returns the full set, each single permission, each complement of one, and each set
// that a case requires.
func listPermissionSets() []string {
	all := strings.Fields(belaytest.AllPermissions)
	sets := []string{belaytest.AllPermissions}
	for i, permission := range all {
		sets = append(sets, permission, strings.Join(slices.Delete(slices.Clone(all), i, i+1), " "))
	}
	for _, testCase := range slices.Concat(slices.Collect(maps.Values(listPermissionCases()))...) {
		if strings.Contains(testCase.required, " ") && testCase.required != noToken && !slices.Contains(sets, testCase.required) {
			sets = append(sets, testCase.required)
		}
	}
	return sets
}

// listExpectedCodes returns the valid result codes for a client whose permissions are granted, which
// may be noToken.
func (testCase permissionCase) listExpectedCodes(granted string) []string {
	lacks := func(permission string) bool { return !slices.Contains(strings.Fields(granted), permission) }
	switch {
	case testCase.required == noToken:
	case granted == noToken:
		return []string{"UNAUTHENTICATED"}
	case slices.ContainsFunc(strings.Fields(testCase.required), lacks):
		return []string{"POLICY_DENIED"}
	}
	return strings.Fields(cmp.Or(testCase.allowedCodes, "OK"))
}

// invokeRPC calls operation. It reads a command's stream to EOF, and only the first message of any
// other stream.
func invokeRPC(ctx context.Context, rpc *connect.Client, operation *schema.Operation, arguments string) error {
	request := operation.NewRequest()
	if err := schema.Decode([]byte(arguments), request); err != nil {
		return err
	}
	if upload, ok := request.(*api.UploadFileRequest); ok {
		_, err := api.SendUpload(ctx, api.NewExecutorClient(rpc), upload, nil)
		return err
	}
	if operation.IsUnary() {
		return rpc.CallUnary(ctx, operation.Spec, request, operation.NewResponse())
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := rpc.CallServerStream(ctx, operation.Spec, request)
	for err == nil {
		err = stream.Receive(operation.NewResponse())
		if operation.GetEffect() != api.Effect_EFFECT_EXEC {
			break
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func TestEveryPermissionAgainstEveryRPC(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	idOf := strings.NewReplacer(" ", "-").Replace
	var entries []string
	for _, granted := range listPermissionSets() {
		entries = append(entries, env.PolicyEntry(idOf(granted), belaytest.Grants{".": granted}))
	}
	env.WritePolicy(entries...)
	env.WriteFile(env.Config, belaytest.AcceptPartialSandbox)
	server := env.Serve(env.Workspace)
	clients := map[string]*connect.Client{noToken: server.GRPC(api.HeaderAuthorization, "")}
	for _, granted := range listPermissionSets() {
		clients[granted] = server.GRPC(belaytest.NewAuthHeaders(idOf(granted))...)
	}
	env.WriteFile("f", "old\n")
	initialDigest := env.Digest(".")

	rows := listPermissionCases()
	for _, operation := range schema.Operations() {
		name := string(operation.Method.Name())
		if rows[name] == nil {
			t.Errorf("%s has no entry in permissionCases; add the permissions that a paired client needs to call it", name)
		}
		for _, testCase := range rows[name] {
			for granted, rpc := range clients {
				err := invokeRPC(t.Context(), rpc, operation, strings.ReplaceAll(testCase.request, "WORK", env.Workspace))
				expected := testCase.listExpectedCodes(granted)
				if !slices.Contains(expected, cmp.Or(string(api.CodeOf(err)), "OK")) {
					t.Errorf("%s %s, with permissions %q: error = %v, expected %s", name, testCase.request, granted, err, expected)
				}
				if !maps.Equal(env.Digest("."), initialDigest) {
					if expected[0] != "OK" {
						t.Errorf("%s %s, with permissions %q, changed the workspace", name, testCase.request, granted)
					}
					env.Must(errors.Join(os.RemoveAll(env.Path("f")), os.RemoveAll(env.Path("g"))))
					env.WriteFile("f", "old\n")
				}
			}
		}
		delete(rows, name)
	}
	for name := range rows {
		t.Errorf("permissionCases has an entry for unknown RPC %s", name)
	}
}
