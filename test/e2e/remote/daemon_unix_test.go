//go:build unix

package remote_test

import (
	"context"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

func TestAllowedParentsRestrictNetworkCallers(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("project/a", "")
	env.Must(os.Symlink(env.Home, env.Path("out")))
	ctx, server := context.Background(), env.Serve(env.Workspace)
	remote := api.NewExecutorClient(server.GRPC())

	listed, err := remote.ListAllowedParent(ctx, &api.ListAllowedParentRequest{Path: env.Workspace})
	if err != nil || !slices.Equal(listed.GetFolders(), []string{env.Path("project")}) || listed.GetParent() != "" {
		t.Errorf("ListAllowedParent = %v, %v; expected only the directory project and no parent", listed, err)
	}
	opened, err := remote.OpenWorkspace(ctx, &api.OpenWorkspaceRequest{Roots: []string{env.Path("new/deep")}, Create: true})
	env.Must(err)
	env.NewCaller(server.GRPC("belay-workspace", opened.GetId()))("write", Args{"path": "f", "content": "x"}).AssertOK()
	env.ReadFile("new/deep/f")

	home, err := env.Client("").OpenWorkspace(ctx, &api.OpenWorkspaceRequest{Roots: []string{env.Home}})
	env.Must(err) // on the Unix socket, the owner may open any path
	for _, outside := range []string{env.Home, env.Path("out"), env.Workspace + "/../home", env.Workspace + "2", env.Path("out/new")} {
		if _, err := remote.OpenWorkspace(ctx, &api.OpenWorkspaceRequest{Roots: []string{outside}, Create: true}); api.CodeOf(err) != api.PolicyDenied {
			t.Errorf("OpenWorkspace(%s) error = %v, expected PolicyDenied", outside, err)
		}
		if _, err := remote.ListAllowedParent(ctx, &api.ListAllowedParentRequest{Path: outside}); api.CodeOf(err) != api.PolicyDenied {
			t.Errorf("ListAllowedParent(%s) error = %v, expected PolicyDenied", outside, err)
		}
		env.NewCaller(server.GRPC("belay-workspace", url.PathEscape(outside)))("list", nil).AssertError("POLICY_DENIED")
	}
	env.NewCaller(server.GRPC("belay-workspace", home.GetId()))("list", nil).AssertError("POLICY_DENIED")
	validation, err := remote.ValidateWorkspacePaths(ctx, &api.ValidateWorkspacePathsRequest{Paths: []string{env.Path("project"), env.Path("project/a"), env.Home}})
	env.Must(err)
	if paths := validation.GetPaths(); validation.GetValid() || !paths[0].GetValid() || paths[1].GetValid() || paths[2].GetValid() {
		t.Errorf("validation = %v, expected only the first of 3 paths to be valid", validation)
	}
}

func TestWorkspaceIsTheNearestProject(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.RunShell("git init -q repo; mkdir -p repo/src/deep plain/sub")
	runInDir := func(dir string, args ...string) belaytest.Result {
		command := env.Command(env.Binary, args...)
		command.Dir = env.Path(dir)
		return env.Run(command)
	}
	runInDir("repo/src/deep", "write", "../../top.txt", "--content", "x")
	env.ReadFile("repo/top.txt")
	if result := runInDir("plain/sub", "write", "../up.txt", "--content", "x"); result.ExitCode != 1 {
		t.Errorf("belay write above a non-repository workspace = %+v, expected exit code 1", result)
	}
	env.Must(os.Mkdir(env.Path("plain/other"), 0o755))
	runInDir("plain", "stat", ".")
	runInDir("plain/other", "write", "../up.txt", "--content", "x")
	env.ReadFile("plain/up.txt")

	if result := runInDir(env.Home, "list"); result.ExitCode == 0 || !strings.Contains(result.Stderr, "--workspace") {
		t.Errorf("HOME was used as the workspace without --workspace: %+v", result)
	}
	if result := runInDir(env.Home, "list", "--workspace", "."); result.ExitCode != 0 {
		t.Errorf("HOME was rejected despite --workspace: %+v", result)
	}
	unbound := env.Command(env.Binary, "mcp")
	unbound.Dir = env.Home
	env.StartMCP(unbound).CallText("write", Args{"path": "note.txt", "content": "x"})
	if found := env.RunShell(`find "$HOME" -name note.txt`); !strings.HasSuffix(found, "/belay/workspace/note.txt\n") {
		t.Errorf("a session with no project wrote to %q, expected belay/workspace/note.txt", found)
	}
}

func TestShutdownCompletesInFlightCalls(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(env.Config, belaytest.AcceptPartialSandbox)
	call, completed := env.GRPC(), make(chan belaytest.Outcome, 1)
	go func() {
		completed <- call("run", Args{"command": "touch began; until [ -e go-on ]; do sleep 0.01; done; echo done"})
	}()
	env.WaitUntil("the command to begin", func() bool { return belaytest.Exists(env.Path("began")) })
	_, err := api.NewExecutorClient(env.Server().GRPC()).Shutdown(context.Background(), new(api.ShutdownRequest))
	env.Must(err)
	env.WriteFile("go-on", "")
	(<-completed).AssertOK().AssertField("data.stdout", "done\n")
	<-env.Server().Exited
}
