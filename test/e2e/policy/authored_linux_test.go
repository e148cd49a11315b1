package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

func TestSessionUsesTheDotenvFileThatItWrote(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"namespaces", "landlock"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			env := belaytest.New(t)
			env.WriteFile(env.Config, fmt.Sprintf("sandbox.backend = %q\nsandbox.accept_partial = true", backend))
			env.WriteFile(".env.example", "API_KEY=placeholder-1\nPORT=1\n")
			env.RunShell("git init -q")
			call := env.MCP("--structured").Call

			call("run", Args{"command": "cp .env.example .env && sed -i s/PORT=1/PORT=2/ .env && echo A=1 >>.env && tail -2 .env"}).AssertField("data.stdout", "PORT=2\nA=1\n")
			call("edit", Args{"path": ".env", "old_string": "A=1", "new_string": "A=2"}).AssertOK()
			call("write", Args{"path": ".env.test", "content": "JWT_SECRET=invented\n"}).AssertOK()
			call("run", Args{"command": "echo B=1 >>.env.test && git add -A"}).AssertField("data.exit_code", "0")
			call("run", Args{"command": "grep -h B= .env.test"}).AssertField("data.stdout", "B=1\n")
			call("undo", nil).AssertOK()
			call("run", Args{"command": "mkdir c; echo D=1 >c/.env; mv c d; cat d/.env"}).AssertField("data.stdout", "D=1\n")
			call("batch", belaytest.BatchArgs("move d e")).AssertOK()
			call("read", Args{"path": "e/.env"}).AssertOK()
			call("read", Args{"path": ".env.test"}).AssertOK()
			env.MCP("--structured").Call("read", Args{"path": ".env"}).AssertError("APPROVAL_REQUIRED")

			// The owner's value is protected even if it is not recognizable as a secret.
			env.WriteFile(".env.test", "PIN=MARKER\n")
			call("read", Args{"path": ".env.test"}).AssertError("APPROVAL_REQUIRED")
			for _, script := range []string{
				"echo C=1 >>.env.test; cat .env.test",
				"touch .env.a; rm .env.a; ln .env.test .env.a; cat .env.a",
				"mkdir a b; touch a/.env; rm -r a; mv .env.test b/.env; mv b a; cat a/.env",
				"touch .env.b; rm .env.b; mv .env.test a/.env b/.env .; mv .env.test .env.b; cat .env.b",
			} {
				env.WriteFile(".env.test", "PIN=MARKER\n")
				reply := call("run", Args{"command": script}).JSON + call("grep", Args{"pattern": "PIN"}).JSON
				if strings.Contains(reply, "MARKER") {
					t.Errorf("%q disclosed the owner's value:\n%s", script, reply)
				}
			}
		})
	}
}

func TestOwnersSaveDuringACommandIsNotAuthoredByIt(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	call := env.MCP("--structured").Call
	job := call("run", Args{"command": "echo PIN= >.env; sleep 1.1; touch ready; until test -e saved; do sleep 0.05; done; cat .env", "background": true}).Get("data.job_id")
	env.WaitUntil("the command has written .env", func() bool { return belaytest.Exists(env.Path("ready")) })
	env.RunShell("echo PIN=MARKER >.env; touch saved")
	call("job", Args{"job_id": job, "action": "wait"}).AssertField("data.exit_code", "1")
	call("read", Args{"path": ".env"}).AssertError("APPROVAL_REQUIRED")
}

func TestRestoredOrProvisionedSecretIsNotAuthored(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.RunShell("git init -q; git commit -q --allow-empty -m init; echo PIN=MARKER >.env; git stash -uq")
	call := env.MCP("--structured").Call
	call("run", Args{"command": "git stash pop -q && cat .env"}).AssertField("data.blocked.0.target", ".env")
	call("read", Args{"path": ".env"}).AssertError("APPROVAL_REQUIRED")

	_, err := env.Client("shared").WriteFile(t.Context(), &api.WriteFileRequest{Path: ".env.local", Content: new("PIN=MARKER\n")})
	env.Must(err)
	env.MCP("--structured", "--session", "shared").Call("read", Args{"path": ".env.local"}).AssertError("APPROVAL_REQUIRED")
}
