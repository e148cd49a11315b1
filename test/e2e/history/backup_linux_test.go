package history_test

import (
	"regexp"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func TestStateDirectoryBackupRestoresAllData(t *testing.T) {
	t.Parallel()
	for name, method := range map[string]struct{ script, restored string }{
		"cp to the same path": {"cp -a state backup; rm -rf state; cp -a backup state", "state"},
		"tar to another path": {"tar cf backup.tar -C state .; rm -rf state; mkdir moved; tar xf backup.tar -C moved", "moved"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := belaytest.New(t, belaytest.Unprivileged)
			env.RunShell("git init -q; echo out >.gitignore; mkdir src out ../lib; echo one | tee f g src/a out/built ../lib/f")
			before, call := env.Digest("."), env.CLI()
			edit := belaytest.EditArgs("one", "two", "call_id", "edit")
			call("edit", edit).AssertOK()
			call("run", Args{"command": "rm -r src out", "call_id": "command"}).AssertOK().AssertField("data.exit_code", "0")
			call("batch", belaytest.SetArgs(belaytest.BatchArgs("remove g"), "call_id", "batch")).AssertOK()
			call("read", Args{"path": "../lib/f"}).AssertError("APPROVAL_REQUIRED")
			belaytest.MustConfirm(env, "allow", "--read", "../lib")
			token := pairLaptop(t, env)
			history := call("history", nil).AssertOK().Get("data.calls")
			head := regexp.MustCompile(`head (\S+)`).FindStringSubmatch(belaytest.AssertExit(t, env.RunCLI("audit", "verify"), 0).Stdout)[1]

			belaytest.AssertExit(t, env.RunCLI("stop"), 0)
			env.RunShell("cd ..; " + method.script)
			env.State = env.Dir + "/" + method.restored
			env.Environ = append(env.Environ, "BELAY_STATE_DIR="+env.State)

			call("history", nil).AssertOK().AssertField("data.calls", history)
			call("edit", edit).AssertOK().AssertField("data.replayed", "true")
			call("read", Args{"path": "../lib/f"}).AssertOK()
			call("undo", Args{"calls": []string{"edit", "command", "batch"}}).AssertOK()
			belaytest.AssertSameTree(t, before, env.Digest("."))
			call("run", Args{"command": "rm -r src f"}).AssertOK().AssertField("data.exit_code", "0")
			call("undo", nil).AssertOK()
			belaytest.AssertSameTree(t, before, env.Digest("."))
			belaytest.AssertExit(t, env.RunCLI("audit", "verify", "--head", head), 0, "ok: ")

			// The token pins the certificate, so this also checks that the certificate was restored.
			server := env.Serve("--tls-self-signed", env.Workspace)
			belaytest.AssertExit(t, belaytest.RunRemoteCLI(env, []string{"BELAY_SERVER=https://" + server.Address, "BELAY_TOKEN=" + token}, "read", "f"), 0, "one")
		})
	}
}

// pairLaptop pairs a client that may read the workspace, and returns its token.
func pairLaptop(t *testing.T, env *belaytest.Env) string {
	server := "BELAY_SERVER=https://" + env.Serve("--tls-self-signed", env.Workspace).Address
	pending := belaytest.AssertExit(t, belaytest.RunRemoteCLI(env, []string{server}, "pair", "request", "--name", "laptop"), 0)
	id := regexp.MustCompile(`approve (\w+)`).FindStringSubmatch(pending.Stdout)[1]
	token := belaytest.AssertExit(t, env.RunCLI("pair", "approve", id, "--client", "laptop"), 0).Stdout
	env.WritePolicy("[[client]]\nid = 'laptop'\nfolder = [{path = '" + env.Workspace + "', permissions = ['read']}]\n")
	return strings.TrimSpace(token)
}
