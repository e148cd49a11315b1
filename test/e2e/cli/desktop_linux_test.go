package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

func TestDesktopCallsFailWithoutDisplay(t *testing.T) {
	t.Parallel()
	daemon := belaytest.New(t).Client("")
	_, openErr := daemon.OpenInFileManager(t.Context(), new(api.OpenInFileManagerRequest))
	_, chooseErr := daemon.ChooseWorkspaceFolder(t.Context(), new(api.ChooseWorkspaceFolderRequest))
	for _, err := range []error{openErr, chooseErr} {
		if api.CodeOf(err) != api.Unsupported || !strings.Contains(err.Error(), "no desktop") {
			t.Error(err)
		}
	}
}

func TestDesktopCallsUseTheDesktopThatOpenedTheConsole(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	bin := belaytest.AddToPath(env)
	installProgram := func(name, script string) {
		env.WriteFile(filepath.Join(bin, name), "#!/bin/sh\n"+script)
		env.Must(os.Chmod(filepath.Join(bin, name), 0o755))
	}
	opened := filepath.Join(env.Home, "opened")
	installProgram("xdg-open", `echo "$DISPLAY|$SECRET|$*" > ~/opened`)
	waitForOpened := func(expected string) {
		t.Helper()
		env.WaitUntil("xdg-open to be given "+expected, func() bool {
			actual, _ := os.ReadFile(opened)
			return string(actual) == expected+"\n"
		})
	}
	env.WriteFile("sub/run.desktop", "")
	daemon := api.NewExecutorClient(env.Serve(env.Workspace).GRPC())

	// The link must not appear in a command line, which other users can read.
	env.Environ = append(env.Environ, "DISPLAY=ours", "SECRET=s")
	link := belaytest.AssertExit(t, env.RunCLI("ui"), 0).Stdout
	redirect := filepath.Join(env.State, "console.html")
	waitForOpened("ours|s|" + redirect)
	if secret, _, _ := strings.Cut(link, "&"); !strings.Contains(env.ReadFile(redirect), secret) {
		t.Errorf("%s does not redirect to %s", env.ReadFile(redirect), link)
	}

	_, err := daemon.OpenInFileManager(t.Context(), &api.OpenInFileManagerRequest{Path: "sub/run.desktop"})
	env.Must(err)
	waitForOpened("ours||" + env.Path("sub") + "/")
	if _, err := daemon.OpenInFileManager(t.Context(), &api.OpenInFileManagerRequest{Path: env.State}); api.CodeOf(err) != api.PolicyDenied {
		t.Errorf("OpenInFileManager error for the state directory = %v, expected POLICY_DENIED", err)
	}

	for dialog, expected := range map[string]string{
		"echo " + env.Path("sub"):              env.Path("sub"),
		"exit 1":                               "canceled",
		"echo " + env.Home:                     "outside the directories",
		"echo cannot open display >&2; exit 1": "zenity failed: cannot open display",
	} {
		installProgram("zenity", dialog)
		response, err := daemon.ChooseWorkspaceFolder(t.Context(), new(api.ChooseWorkspaceFolderRequest))
		if actual := response.String() + api.AsError(err).GetMessage(); !strings.Contains(actual, expected) {
			t.Errorf("with dialog %q: expected the response to contain %q, actual %s", dialog, expected, actual)
		}
	}
}
