//go:build unix

package remote_test

import (
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func TestSearchAuthorizesEveryFile(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.RunShell("mkdir open closed; echo needle | tee open/f closed/f; ln -s ../closed/f open/link")
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": "search", "open": "list read"}))
	server := env.Serve(env.Workspace)
	call := env.NewCaller(server.GRPC(belaytest.NewAuthHeaders("ci")...))
	call("grep", Args{"pattern": "needle"}).AssertError("POLICY_DENIED")
	call("glob", Args{"pattern": "*"}).AssertError("POLICY_DENIED")
	call("grep", Args{"pattern": "needle", "path": "open/link"}).AssertError("POLICY_DENIED")
	call("grep", Args{"pattern": "needle", "path": "open"}).AssertOK().AssertField("data.total_files", "1")
	if found := call("glob", Args{"pattern": []string{"f", "../closed/*", env.Path("closed/*")}, "path": "open"}); strings.Contains(found.Get("data"), "closed/f") {
		t.Errorf("glob returned %s, expected it not to list closed/f", found.JSON)
	}
	belaytest.AssertExit(t, belaytest.RunRemoteCLI(env, []string{"BELAY_TOKEN=" + belaytest.Token("ci")}, "--server", "http://"+server.Address, "grep", "needle", "open"), 0, "open/f")
}
