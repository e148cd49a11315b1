package exec_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

// installTool creates the executable ~/dir/which-tool, which prints dir, and returns its directory.
func installTool(env *belaytest.Env, dir string) string {
	env.WriteFile(env.Home+"/"+dir+"/which-tool", "#!/bin/sh\necho "+dir+"\n")
	env.RunShell("chmod +x ~/" + dir + "/which-tool")
	return env.Home + "/" + dir
}

func TestEnvironmentPrefersClientPath(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t, belaytest.Unprivileged)
	env.WriteFile(env.Home+"/.profile", "export PATH="+installTool(env, "toolbin")+":/usr/bin:/bin WHO=profile")
	env.CLI()("stat", Args{"path": "."}).AssertOK() // starts the daemon without the next client's environment
	env.Environ = append(env.Environ, "PATH="+installTool(env, "envbin")+":/usr/bin:/bin", "WHO=client")
	const command = "which-tool; echo $WHO"
	env.MCP("--structured").Call("run", Args{"command": command}).AssertField("data.stdout", "envbin\nclient\n")
	env.CLI()("run", Args{"command": command}).AssertField("data.stdout", "envbin\nclient\n")
	if result := env.RunCLI("run", "--", "which-tool"); result.Stdout != "envbin\n" {
		t.Error(result)
	}
	env.NewCaller(env.Client("bare").RPC)("run", Args{"command": command}).AssertField("data.stdout", "toolbin\nprofile\n")
}

func TestEnvironmentRunsLoginShellOnce(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(env.Home+"/.bash_profile", fmt.Sprintf("echo Welcome; echo >>~/logins; export PATH=$PATH:%s LINES_OF_TEXT=$'a\\nb'", installTool(env, "toolbin")))
	env.Environ = append(env.Environ, "SHELL=/bin/bash", "PATH=/usr/bin:/bin")
	call := env.MCP("--structured").Call
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			call("run", Args{"command": `which-tool; echo "$LINES_OF_TEXT"`}).AssertField("data.stdout", "toolbin\na\nb\n").AssertField("data.stderr", "")
		})
	}
	callers.Wait()
	if logins := env.ReadFile(env.Home + "/logins"); logins != "\n" {
		t.Errorf("the login shell ran %d times, expected 1", len(logins))
	}
}

func TestEnvironmentToleratesLoginShellFailure(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(env.Home+"/.profile", "echo >>~/logins; exit 1")
	for range 2 {
		env.CLI()("run", Args{"command": "echo $HOME"}).AssertField("data.stdout", env.Home+"\n")
	}
	if logins := env.ReadFile(env.Home + "/logins"); logins != "\n" {
		t.Errorf("the login shell was tried %d times, expected 1", len(logins))
	}
}

func TestEnvironmentForcesNoLocale(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	localeArgs := Args{"command": `locale >/dev/null; locale charmap; printf 'caf\303\251'`}
	env.MCP("--structured").Call("run", localeArgs).AssertField("data.stdout", "UTF-8\ncafé").AssertField("data.stderr", "")
	env.Environ = append(env.Environ, "LANG=POSIX")
	env.MCP("--structured").Call("run", localeArgs).AssertField("data.stdout", "ANSI_X3.4-1968\ncafé").AssertField("data.stderr", "")
}

func TestEnvironmentFiltersSecretsOnlyInSandbox(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(env.Config, "[env]\npass = ['CI_*']")
	env.WriteFile(env.Home+"/.profile", "export DB_PASSWORD="+belaytest.SecretMarker)
	env.WriteFile(env.Home+"/.npmrc", "registry=https://mirror.example/\n//mirror.example/:_authToken="+belaytest.SecretMarker+"\n")
	env.Environ = append(env.Environ, "GITHUB_TOKEN="+belaytest.SecretMarker, "SSH_AUTH_SOCK="+belaytest.SecretMarker, "CI_TOKEN=passed",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=user.name", "GIT_CONFIG_VALUE_0=own")
	call := env.MCP("--structured").Call

	dump := call("run", Args{"command": `env; cat ~/.npmrc /proc/*/environ; false`}).
		AssertField("data.withheld_env", `["DB_PASSWORD","GITHUB_TOKEN","SSH_AUTH_SOCK"]`).Get("data.stdout")
	if strings.Contains(dump, belaytest.SecretMarker) || strings.Contains(dump, "~masked~") || strings.Contains(dump, "BELAY_STATE_DIR") || !strings.Contains(dump, "CI_TOKEN=passed") || !strings.Contains(dump, "registry=https://mirror.example/") {
		t.Errorf("expected CI_TOKEN and the npm registry, without secrets or BELAY_STATE_DIR, in the sandbox's environment:\n%s", dump)
	}
	call("run", Args{"command": `git init -q; git remote add o git@github.com:a/b; git remote get-url o; git remote get-url --push o; git config user.name`}).
		AssertField("data.stdout", "https://github.com/a/b\ngit@github.com:a/b\nown\n")
	// The output is lower-cased, because the reply masks the values themselves.
	env.MCP("--structured", "--tier", "full").Call("run", Args{"command": "echo ${GITHUB_TOKEN,,} ${DB_PASSWORD,,}"}).
		AssertField("data.stdout", strings.ToLower(belaytest.SecretMarker+" "+belaytest.SecretMarker+"\n"))

	// A command cannot replace .npmrc by a symlink to a denied file.
	env.WriteFile("../target", "closed")
	call("run", Args{"command": fmt.Sprintf(`ln -sf %s/target ~/.npmrc`, env.Dir)}).AssertField("data.exit_code", "1")
	call("run", Args{"command": `cat ~/.npmrc`}).AssertField("data.stdout", "registry=https://mirror.example/\n")
}

func TestEnvironmentOfAPairedClientIsMinimal(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(env.Home+"/.profile", "export FROM_PROFILE="+belaytest.SecretMarker)
	env.Environ = append(env.Environ, "FROM_DAEMON="+belaytest.SecretMarker)
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": belaytest.AllPermissions}))
	server := env.Serve(env.Workspace)
	env.NewCaller(server.GRPC())("run", Args{"command": `mkdir -p $GOCACHE; echo $FROM_DAEMON | tee $GOCACHE/f`}).AssertField("data.stdout", belaytest.SecretMarker+"\n")
	paired := server.GRPC(belaytest.NewAuthHeaders("ci")...)
	_, err := api.NewExecutorClient(paired).OpenSession(t.Context(), &api.OpenSessionRequest{Id: "grpc", Environment: [][]byte{[]byte("SENT=" + belaytest.SecretMarker)}})
	env.Must(err)
	if dump := env.NewCaller(paired)("run", Args{"command": "env; cat $GOCACHE/f"}).AssertOK().JSON; strings.Contains(dump, belaytest.SecretMarker) || strings.Contains(dump, env.Home) {
		t.Error(dump)
	}
}

func TestGoToolsAreNotBlocked(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		s.assertStdout("go mod init example.com/m 2>/dev/null && go list -m", "example.com/m\n").AssertField("data.blocked", "[]")
	})
}
