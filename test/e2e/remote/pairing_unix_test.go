//go:build unix

package remote_test

import (
	"slices"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
	"belay/internal/schema"
)

func TestClientListsOnlyGrantedDirectories(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.RunShell("mkdir -p a/sub b/private c; echo secret >b/f; ln -s ../b a/link")
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{"a": belaytest.AllPermissions, "c": "write", env.Home: "read"}))
	server := env.Serve(env.Workspace)
	rpc := server.GRPC(belaytest.NewAuthHeaders("ci")...)
	list := func(path string) schema.Outcome {
		return schema.Call(t.Context(), rpc, &api.ListAllowedParentRequest{Path: path})
	}
	for path, expected := range map[string][]string{"": {env.Path("a"), env.Path("c")}, env.Path("a"): {env.Path("a/sub")}} {
		if actual, _ := list(path).Reply.(*api.ListAllowedParentResponse); !slices.Equal(actual.GetFolders(), expected) || actual.GetParent() != "" {
			t.Errorf("ListAllowedParent(%q) = %v, expected the test case's directories and no parent", path, actual)
		}
	}
	for _, path := range []string{env.Workspace, env.Path("b"), env.Path("a/link"), env.Path("absent"), env.Path("c"), env.Home} {
		if actual := list(path); actual.Error.GetCode() != "POLICY_DENIED" {
			t.Errorf("ListAllowedParent(%s) = %s, expected POLICY_DENIED", path, actual.JSON())
		}
	}
	for _, request := range []*api.OpenWorkspaceRequest{
		{Roots: []string{env.Workspace}}, {Roots: []string{env.Path("a"), env.Path("b")}}, {Roots: []string{env.Path("a/new")}, Create: true},
	} {
		if actual := schema.Call(t.Context(), rpc, request); actual.Error.GetCode() != "POLICY_DENIED" {
			t.Errorf("request %v returned %s, expected POLICY_DENIED", request, actual.JSON())
		}
	}
	call := env.NewCaller(server.GRPC(belaytest.NewAuthHeaders("ci", api.HeaderWorkspace, env.Path("a"), api.HeaderTier, "full")...))
	for _, path := range []string{"link/f", "../b/f", "../b/absent", env.PolicyFile()} {
		call("read", Args{"path": path}).AssertError("POLICY_DENIED")
	}
}
