package exec_test

import (
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func TestNamedShellRetainsItsState(t *testing.T) {
	for _, backend := range []string{"namespaces", "landlock"} {
		t.Run(backend, func(t *testing.T) {
			f := belaytest.NewFixture(t, belaytest.Unprivileged)
			f.WriteFile(f.Config, "sandbox.backend = '"+backend+"'\n")
			f.RunCLI("stop")
			f.WriteFile("it's/activate", "export MODE=$'a\\nb'\ngreet() { echo \"hello $1\"; }\nunset GIT_AUTHOR_NAME\n")
			run := func(shell, command, stdout, exitCode string) belaytest.Outcome {
				t.Helper()
				return f.Call("run", Args{"shell": shell, "command": command}).AssertOK().AssertField("data.stdout", stdout).AssertField("data.exit_code", exitCode)
			}
			const show = `echo "${PWD##*/} $MODE ${GIT_AUTHOR_NAME-unset}"; greet x 2>/dev/null`
			run("a", `cd "it's"; source activate; set -e; false; echo unreachable`, "", "1")
			run("a", show, "it's a\nb unset\nhello x\n", "0")
			run("b", show, "work  test\n", "127")
			run("", show, "work  test\n", "127")

			// The script's own trap and descriptors, and a variable for one call, do not affect the state.
			f.Call("run", Args{"shell": "a", "command": "trap 'echo $0' EXIT; exec 5>/dev/null; export MODE=c; (exit 3)", "env": Args{"ONCE": "1"}}).
				AssertField("data.stdout", "/dev/fd/3\n").AssertField("data.exit_code", "3")
			run("a", "echo $MODE$ONCE; touch made", "c\n", "0").AssertField("data.changed.0.path", "it's/made")
			f.Call("undo", nil).AssertOK().AssertField("data.changed.0.path", "it's/made")
			if note := run("a", "cd ..; exec true", "", "0").Get("data.shell_error"); !strings.Contains(note, "replaced the shell") {
				t.Errorf("shell_error is %q, expected it to contain \"replaced the shell\"", note)
			}

			f.RunShell(`rm -r "it's"`)
			run("a", "echo unreachable", "", "1")
			run("a", "echo ${PWD##*/} $MODE", "work c\n", "0")
			f.Call("run", Args{"shell": "a", "command": "true", "host": true}).AssertError("INVALID_ARGUMENT")
		})
	}
}

func TestLoginShellFunctionsAreAvailable(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.Environ = append(env.Environ, "SHELL=/bin/bash")
	env.WriteFile(env.Home+"/.bash_profile", "use-node() { select_version \"$@\"; }\nselect_version() { export VERSION=$1; }\ndeploy() { curl -H 'Authorization: Bearer marker0123456789'; }\n")
	call := env.CLI()
	call("run", Args{"command": "use-node 20; echo $VERSION; declare -f deploy"}).AssertField("data.stdout", "20\n")
	call("run", Args{"command": "use-node 22", "shell": "a"}).AssertField("data.exit_code", "0")
	if result := env.RunCLI("run", "--shell", "a", "--", "printenv", "VERSION"); result.Stdout != "22\n" {
		t.Errorf("printenv VERSION in shell a = %+v, expected stdout \"22\\n\"", result)
	}
}

func TestNamedShellRetainsThePrivateVariablesOfFunctions(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("activate", "_OLD_MODE=$'it\\'s\\nold'; export MODE=new\ndeactivate() { MODE=$_OLD_MODE; unset _OLD_MODE; }\n")
	for _, step := range [][2]string{{"source ./activate", ""}, {"echo $MODE", "new\n"}, {"deactivate", ""}, {`echo "$MODE ${_OLD_MODE-unset}"`, "it's\nold unset\n"}} {
		f.Call("run", Args{"shell": "a", "command": step[0]}).AssertField("data.stdout", step[1])
	}
}
