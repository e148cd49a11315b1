package policy_test

import (
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
	"belay/internal/schema"
)

func TestDenialRevealsNothingOutsideClientGrants(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t, belaytest.Unprivileged)
	env.RunShell(`mkdir mine other TARGET; touch mine/plain TARGET/f other/file; cd other
		ln -s ../TARGET link; ln -s /etc/passwd system; ln -s ../TARGET/absent dangling; ln -s loop loop; ln -s / top
		mkdir -m 0 locked; cd ../mine; ln -s ../other out; ln -s ../TARGET/f 'a b'; ln -s circle circle`)
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{"mine": belaytest.AllPermissions}))
	server := env.Serve(env.Workspace)
	headers := belaytest.NewAuthHeaders("ci", api.HeaderWorkspace, url.PathEscape(env.Path("mine")))
	rpc := server.GRPC(headers...)
	call := env.NewCaller(rpc)

	responses := func(path string) (all []string) {
		for _, calls := range []map[string]Args{listReadCalls(path), listWriteCalls(path), listEditCalls(path), {
			"stat": {"path": path}, "list": {"path": path}, "glob": {"pattern": "*", "path": path}, "history": {"path": path},
			"run": {"command": "true", "cwd": path}, "batch": belaytest.SetArgs(belaytest.BatchArgs("remove f"), "root", path),
		}, {
			"glob": {"pattern": path + "/*"}, "batch": belaytest.BatchArgs("remove " + path), "patch": belaytest.PatchBlockArgs("*** Delete File: " + path + "\n"),
		}} {
			for _, tool := range slices.Sorted(maps.Keys(calls)) {
				all = append(all, tool+" "+call(tool, calls[tool]).JSON)
			}
		}
		all = append(all, string(schema.Call(t.Context(), rpc, &api.CheckReachRequest{Path: path}).JSON()))
		if filepath.IsAbs(path) {
			all = append(all, env.NewCaller(server.GRPC(append(headers, api.HeaderWorkingDir, url.PathEscape(path))...))("list", nil).JSON)
		}
		return all
	}
	for _, prefix := range []string{"../other/", env.Path("other") + "/", "out/"} {
		expected := responses(prefix + "absent")
		if !strings.Contains(expected[2], "cannot read "+prefix+"absent:") {
			t.Errorf("the denial does not contain the requested path: %s", expected[2])
		}
		for _, name := range []string{"file", "file/below", "link", "link/f", "system", "dangling", "loop", "top", "locked/f"} {
			for i, actual := range responses(prefix + name) {
				actual = strings.ReplaceAll(actual, prefix+name, prefix+"absent")
				if actual != expected[i] {
					t.Errorf("%s%s returned\n%s, expected\n%s", prefix, name, actual, expected[i])
				}
			}
		}
	}
	for _, path := range []string{"..", "../other/absent/../..", "../other/link/../.."} {
		call("list", Args{"path": path}).AssertError("POLICY_DENIED", "cannot read "+path+":")
	}
	if confusable := call("read", Args{"path": "a\u202fb"}).AssertError("POLICY_DENIED"); strings.Contains(confusable.JSON, "TARGET") {
		t.Errorf("the error for a confusable name reveals the symlink target: %s", confusable.JSON)
	}
	call("read", Args{"path": "circle"}).AssertError("INVALID_ARGUMENT", "symbolic links")
	for _, root := range []string{env.Workspace, "../"} {
		call("batch", belaytest.SetArgs(belaytest.BatchArgs("copy mine/plain mine/"+api.NewID()), "root", root)).AssertOK()
	}
}
