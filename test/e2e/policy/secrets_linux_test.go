package policy_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
	"belay/internal/secret"
)

func TestVariablesFromAProjectWidenNothing(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.RunShell("git init -q; ln -s .. parent")
	env.WriteFile("belay/config.toml", "tier = 'full'")
	env.WriteFile("shell", "#!/bin/sh\ntouch "+env.Dir+"/executed\n")
	env.RunShell("chmod +x shell")
	runWith := func(variables string, args ...string) belaytest.Result {
		command := env.Command(env.Binary, args...)
		command.Env = slices.Concat(env.Environ, strings.Fields(variables))
		return env.Run(command)
	}
	// This call starts the daemon.
	startupFiles := "SHELL=" + env.Path("shell") + " BASH_ENV=" + env.Path("shell")
	belaytest.AssertExit(t, runWith(startupFiles, "--tier", "full", "run", "true"), 0)
	if belaytest.Exists(env.Dir + "/executed") {
		t.Error("a shell on the host ran a file of the workspace")
	}
	for _, variable := range []string{"BELAY_TIER=full", "BELAY_ALLOW_WRITE=" + env.Dir} {
		belaytest.AssertExit(t, runWith(variable, "call", "write", `{"path":"../outside","content":"x"}`), 1)
	}
	if belaytest.Exists(env.Dir + "/outside") {
		t.Error("a variable allowed a write outside the workspace")
	}
	for _, variables := range []string{
		"BELAY_CONFIG=belay/config.toml", "BELAY_CONFIG=parent/config.toml", "BELAY_CONFIG=" + env.State + "/tmp/session/config.toml",
		"XDG_CONFIG_HOME=" + env.Workspace + " BELAY_CONFIG=", "BELAY_STATE_DIR=state", "HOME=" + env.Path("home"),
		"BELAY_WORKSPACE=" + env.Dir, "BELAY_SERVER=http://127.0.0.1:1", "BELAY_SESSION=cli",
	} {
		name, _, _ := strings.Cut(variables, "=")
		belaytest.AssertExit(t, runWith(variables, "mcp"), 1, name)
	}
}

func TestMovedLocationMustBeClosedToEveryAgent(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.State = env.Home + "/.local/state/belay"
	env.Environ = append(env.Environ, "BELAY_STATE_DIR=")
	env.WriteFile(env.Config, "allow.write = ['~/configured']")
	env.RunShell("mkdir ../other ~/configured ~/granted ~/private")
	env.CLI("--workspace", env.Dir+"/other")("stat", Args{"path": "."}).AssertOK()
	belaytest.MustConfirm(env, "allow", "--write", env.Home+"/granted")
	runWith := func(variable string, args ...string) belaytest.Result {
		command := env.Command(env.Binary, args...)
		command.Env = append(slices.Clone(env.Environ), variable)
		return env.Run(command)
	}
	for _, dir := range []string{env.Dir + "/other", env.Home + "/configured", env.Home + "/granted"} {
		belaytest.AssertExit(t, runWith("BELAY_CONFIG="+dir+"/config.toml", "mcp"), 1, "BELAY_CONFIG", "an agent can write")
		belaytest.AssertExit(t, runWith("BELAY_STATE_DIR="+dir+"/state", "stat", "."), 1, "BELAY_STATE_DIR", "an agent can write")
	}
	private := "BELAY_CONFIG=" + env.Home + "/private/config.toml"
	belaytest.AssertExit(t, runWith(private, "mcp"), 0)
	env.WriteFile(".env", private) // a missing config file would replace the owner's settings by the defaults
	belaytest.AssertExit(t, runWith(private, "mcp"), 1, "BELAY_CONFIG", ".env file assigns it")
}

func TestVariablesFromAProjectReachOnlyTheSandbox(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(env.Config, "env.pass = ['PASSED']")
	env.WriteFile(env.Home+"/tools/bin/tool", "closed\n")
	env.WriteFile(env.Home+"/shell", "#!/bin/sh\ntouch "+env.Dir+"/executed\n")
	env.WriteFile("bin/env", "#!/bin/sh\necho planted\n")
	env.RunShell("chmod +x bin/env ~/shell ~/tools/bin/tool")
	fromProject := []string{"GIT_SSH_COMMAND=planted", "SHELL=" + env.Home + "/shell", "JAVA_HOME=" + env.Home + "/tools", "PASSED=1"}
	env.WriteFile(".env", strings.Join(fromProject, "\n"))
	env.Environ = slices.Concat(env.Environ, fromProject, []string{"OWN=1", "PATH=" + env.Path("bin") + ":/usr/bin:/bin", "LD_LIBRARY_PATH=" + env.Path("lib") + "::/usr/lib"})
	call := env.MCP("--structured").Call
	call("run", Args{"command": "rm .env; echo $GIT_SSH_COMMAND; env"}).AssertField("data.stdout", "planted\nplanted\n")
	call("run", Args{"command": "cat ~/tools/bin/tool"}).AssertField("data.stdout", "")

	onHost := Args{"command": "env | grep -E '^(GIT_SSH_COMMAND|JAVA_HOME|LD_LIBRARY_PATH|OWN|PASSED)=' | sort", "host": true}
	belaytest.MustConfirm(env, "approve", call("run", onHost).AssertError("APPROVAL_REQUIRED").Error.ApprovalID)
	call("run", onHost).AssertField("data.stdout", "LD_LIBRARY_PATH=/usr/lib\nOWN=1\nPASSED=1\n")
	if belaytest.Exists(env.Dir + "/executed") {
		t.Error("the project's SHELL ran as the login shell")
	}
}

func TestKnownSecretsAreWithheldAndMasked(t *testing.T) {
	t.Parallel()
	const password, token = "MARKER-database-1", "MARKER-remote-2"
	env := belaytest.New(t)
	env.RunShell("git init -q; git remote add origin https://me:" + token + "@host.example/x.git")
	env.WriteFile("notes", "it is "+password+"\n")
	env.Environ = append(env.Environ, "DATABASE_URL=postgres://app:"+password+"@db/x")
	call := env.MCP("--structured").Call
	mask := secret.FormatMask(len(password))

	replies := call("read", Args{"path": "notes"}).AssertOK().JSON + call("read", Args{"path": ".git/config"}).AssertOK().JSON +
		call("grep", Args{"pattern": "it is"}).AssertOK().JSON + call("run", Args{"command": "git remote -v; cat notes"}).AssertOK().JSON
	if strings.Contains(replies, "MARKER") || strings.Count(replies, "it is "+mask) < 3 {
		t.Errorf("expected masked secrets in the replies:\n%s", replies)
	}
	belaytest.AssertExit(t, env.RunCLI("read", "notes"), 0, password)

	env.MCP("--structured", "--tier", "full").Call("run", Args{"command": "cat notes"}).AssertField("data.stdout", "it is "+mask+"\n")

	command := Args{"command": `test -n "$DATABASE_URL" && echo $DATABASE_URL`}
	id := call("run", command).AssertField("data.exit_code", "1").AssertField("data.withheld_env", `["DATABASE_URL"]`).Get("data.blocked.0.approval_id")
	belaytest.MustConfirm(env, "approve", id)
	call("run", command).AssertField("data.stdout", "postgres://app:"+mask+"@db/x\n")

	// The secret spans two chunks, and the output ends with a prefix of it.
	request := &api.StreamCommandRequest{Run: &api.RunCommandRequest{Command: new("head -c 9 notes; sleep 0.2; tail -c +10 notes; printf MARK")}}
	stream, err := api.NewExecutorClient(env.Client("stream").RPC).StreamCommand(t.Context(), request)
	env.Must(err)
	var output []byte
	for {
		message, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			break
		}
		env.Must(err)
		output = append(output, message.GetData()...)
	}
	if expected := "it is " + mask + "\nMARK"; string(output) != expected {
		t.Errorf("the stream has %q, expected %q", output, expected)
	}
}

func TestDownloadIsMaskedOnRequest(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	const token = "MARKER-remote-2"
	env.RunShell("git init -q; git remote add origin https://me:" + token + "@host.example/x.git")
	padding := strings.Repeat(".", api.TransferChunkBytes-4) // the token spans two chunks
	env.WriteFile("data", padding+token+"MARK")
	for expected, headers := range map[string][]string{token: nil, secret.FormatMask(len(token)): {api.HeaderMask, "1"}} {
		var content strings.Builder
		executor := api.NewExecutorClient(env.Server().GRPC(headers...))
		env.Must(api.ReceiveDownload(t.Context(), executor, &api.DownloadFileRequest{Path: "data"}, func(*api.DownloadFileResponse) (io.Writer, error) { return &content, nil }))
		if actual := strings.TrimPrefix(content.String(), padding); actual != expected+"MARK" {
			t.Errorf("with the headers %q, the download ends with %.40q, expected %q", headers, actual, expected+"MARK")
		}
	}
}

func TestAuditOmitsSecretsInACommandLine(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.CLI()("run", Args{"command": `true -H "Authorization: Bearer MARKER0123456789" postgres://app:MARKER@db/x`}).AssertOK()
	if _, text := belaytest.ReadAuditRecords(env, "run"); strings.Contains(text, "MARKER") || !strings.Contains(text, "app:[redacted]@db") {
		t.Errorf("unexpected audit log:\n%s", text)
	}
}

func TestKeyFileNeedsApprovalWhileItContainsASecret(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	const key = "-----BEGIN PRIVATE KEY-----\nMARKER0123456789abcdef\n-----END PRIVATE KEY-----\n"
	files := map[string]string{"server.pem": key, "tls.key": key, "prod.env": "API_TOKEN=MARKER\n", ".npmrc": "//host/:_authToken=MARKER\n", ".env": "API_KEY=MARKER\n"}
	for name := range files {
		env.WriteFile(name, "# public\n")
	}
	env.WriteFile("fixture.pem", strings.ReplaceAll(key, "MARKER", "PUBLIC"))
	env.RunShell("git init -q; git add .env fixture.pem; git commit -qm template")
	call := env.MCP("--structured").Call
	call("read", Args{"path": "fixture.pem"}).AssertOK()
	call("grep", Args{"pattern": "public"}).AssertOK()
	for name, content := range files {
		call("read", Args{"path": name}).AssertOK()
		env.WriteFile(name, content)
		call("read", Args{"path": name}).AssertError("APPROVAL_REQUIRED")
	}
	replies := call("grep", Args{"pattern": "MARK"}).AssertOK().JSON + call("run", Args{"command": "cat * .env .npmrc; mv tls.key moved; cat moved"}).JSON
	env.WriteFile(env.Config, "allow.env_files = ['commands']")
	replies += call("run", Args{"command": "rm server.pem"}).AssertField("data.exit_code", "0").JSON
	replies += call("history", Args{"call": call("history", nil).Get("data.calls.0.call_id")}).JSON + env.RunCLI("diff").Stdout
	if strings.Contains(replies, "MARKER") || !strings.Contains(replies, "PUBLIC") {
		t.Errorf("expected only the committed key in the replies:\n%s", replies)
	}
}

func TestSecretFileCannotBeChangedWithoutApproval(t *testing.T) {
	t.Parallel()
	const key, settings = "-----BEGIN PRIVATE KEY-----\nMARKER0123456789abcdef\n-----END PRIVATE KEY-----\n", "API_TOKEN=MARKER\n"
	for _, backend := range []string{"namespaces", "landlock"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			env := belaytest.New(t)
			env.WriteFile(env.Config, fmt.Sprintf("sandbox.backend = %q\nsandbox.accept_partial = true", backend))
			files := map[string]string{"certs/tls.key": key, ".env": settings, ".env.local": "UNRECOGNIZED=MARKER\n"}
			for name, content := range files {
				env.WriteFile(name, content)
			}
			env.WriteFile("node_modules/a/.env", settings)
			call := env.MCP("--structured").Call
			var replies strings.Builder
			for _, script := range []string{
				"printf X | dd of=certs/tls.key conv=notrunc", "truncate -s 60 certs/tls.key", "mv certs node_modules/", "mv certs venv", "rm -r certs",
				"echo A=1 >.env", "echo A=1 >>.env", "echo A=1 >new; mv new .env", "rm .env",
				"echo A_TOKEN=invented >own.env; mv .env.local own.env",
			} {
				outcome := call("run", Args{"command": script + " || exit 9; cat certs/* node_modules/certs/* venv/* own.env"}).AssertField("data.exit_code", "9")
				replies.WriteString(outcome.JSON)
			}
			write := Args{"path": ".env", "content": "A=1\n", "overwrite": true}
			id := call("write", write).AssertError("APPROVAL_REQUIRED").Error.ApprovalID
			call("patch", Args{"patch": "*** Begin Patch\n*** Delete File: .env\n*** End Patch\n"}).AssertError("APPROVAL_REQUIRED")
			for name, content := range files {
				if env.ReadFile(name) != content || strings.Contains(replies.String(), "MARKER") {
					t.Fatalf("%s was changed or disclosed:\n%s", name, &replies)
				}
			}

			// A command may change what it created, what Git stores, and packages.
			call("run", Args{"command": `set -e; echo B_TOKEN=invented >.env.new; echo C=1 >>.env.new; chmod 600 .env.new .env; rm -r .env.new node_modules
				git init -q; echo D_TOKEN=invented | git hash-object -w --stdin; echo D_TOKEN=invented >.env.ci`}).AssertField("data.exit_code", "0")
			call("run", Args{"command": "rm .env.ci; mv .env .env.bak; rm .env.bak"}).AssertField("data.blocked.0.target", ".env.bak")
			call("undo", nil).AssertOK()
			belaytest.MustConfirm(env, "approve", id)
			call("write", write).AssertOK()
		})
	}
}

func TestPairedClientLosesReplayAndCannotForceUndo(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("f", "MARKER\n")
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": belaytest.AllPermissions}))
	call := env.NewCaller(env.Serve(env.Workspace).GRPC(belaytest.NewAuthHeaders("ci")...))
	call("write", Args{"path": "g", "content": "first"}).AssertOK()
	env.WriteFile("g", "later")
	call("undo", Args{"force": true}).AssertError("APPROVAL_REQUIRED")

	command := Args{"command": "cat f", "call_id": "cat"}
	call("run", command).AssertField("data.stdout", "MARKER\n")
	call("run", command).AssertField("data.stdout", "MARKER\n").AssertField("data.replayed", "true")
	env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": "list write delete exec"}))
	if replay := call("run", command).JSON; strings.Contains(replay, "MARKER") {
		t.Errorf("the replay has the content of f: %s", replay)
	}
}

func TestReplayOmitsOutputFromADirectoryThatWasRevoked(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("data/f", "MARKER\n")
	env.WriteFile("app/f", "")
	setPolicy := func(permissions string) {
		env.WritePolicy(env.PolicyEntry("ci", belaytest.Grants{".": "list exec", "app": belaytest.AllPermissions, "data": permissions}))
	}
	setPolicy("list read")
	call := env.NewCaller(env.Serve(env.Workspace).GRPC(belaytest.NewAuthHeaders("ci")...))
	command := Args{"command": "cat ../data/f", "cwd": "app", "call_id": "cat"}
	call("run", command).AssertField("data.stdout", "MARKER\n")
	setPolicy("list read search")
	call("run", command).AssertField("data.replayed", "true").AssertField("data.stdout", "MARKER\n")
	setPolicy("list")
	call("run", command).AssertField("data.replayed", "true").AssertField("data.stdout", "")
}

func TestTurnWithoutEffectsCannotIndexOrManageSessions(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	executor := api.NewExecutorClient(env.Server().GRPC(api.HeaderTurn, `{"id":"t1","origin":"timer"}`))
	_, indexErr := executor.IndexWorkspace(t.Context(), new(api.IndexWorkspaceRequest))
	_, deleteErr := executor.DeleteSession(t.Context(), &api.DeleteSessionRequest{Id: "other"})
	_, openErr := executor.OpenSession(t.Context(), &api.OpenSessionRequest{Id: "other", Folders: []string{env.Dir}})
	for index, err := range []error{indexErr, deleteErr, openErr} {
		if err == nil || !strings.Contains(err.Error(), "no local effects") {
			t.Errorf("call %d: error = %v, expected a denial", index, err)
		}
	}
}

func TestTokenIsMaskedAsSoonAsGitStoresIt(t *testing.T) {
	env := belaytest.New(t)
	call := env.MCP("--structured").Call
	call("run", Args{"command": "true"}).AssertOK()
	for _, token := range []string{"MARKER-first-1", "MARKER-second-2"} {
		env.RunShell("git init -q; git config remote.origin.url https://me:" + token + "@host.example/x.git")
		call("run", Args{"command": "git remote get-url origin"}).AssertField("data.stdout", "https://me:"+secret.FormatMask(len(token))+"@host.example/x.git\n")
	}
}

func TestSecretOfADotenvFileIsMaskedWhereverItAppears(t *testing.T) {
	const token, placeholder = "MARKER-2222222222", "REPLACE-1111111111"
	env := belaytest.New(t)
	env.WriteFile(".env", "API_TOKEN="+token+"\nOTHER_TOKEN="+placeholder+"\n")
	env.WriteFile(".env.example", "OTHER_TOKEN="+placeholder+"\n")
	env.RunShell("touch -d yesterday .env; git init -q; git add .env")
	call := env.MCP("--structured").Call
	call("run", Args{"command": "git show :.env"}).AssertField("data.stdout", "API_TOKEN="+secret.FormatMask(len(token))+"\nOTHER_TOKEN="+placeholder+"\n")
	// Git reads the work tree's file instead of the blob, and ignores the failure.
	if diff := call("run", Args{"command": "git diff --cached"}).AssertOK(); diff.Get("data.masked_files.0") != ".env" && diff.Get("data.blocked.0.target") != ".env" {
		t.Errorf("the response does not report that Git could not read .env: %s", diff.JSON)
	}
}

func TestMaskCannotBeWrittenBack(t *testing.T) {
	t.Parallel()
	const content = "image: a\npassword: MARKER-2222\nhook: https://hooks.slack.com/services/T1/B1/MARKER3333\n"
	env := belaytest.New(t)
	env.WriteFile(".env", "DB_PWD=MARKER-2222\nSLACK=https://hooks.slack.com/services/T1/B1/MARKER3333\n")
	env.WriteFile("compose.yml", content)
	call := env.MCP("--structured").Call
	masked := call("read", Args{"path": "compose.yml"}).AssertOK().Get("data.text")
	if strings.Contains(masked, "MARKER") {
		t.Errorf("read returned %q, expected no secret", masked)
	}
	call("write", Args{"path": "compose.yml", "content": masked}).AssertError("INVALID_ARGUMENT", secret.MaskLabel)
	call("run", Args{"command": "cat >compose.yml <<END\n" + masked + "END"}).AssertError("INVALID_ARGUMENT", secret.MaskLabel)
	call("edit", Args{"path": "compose.yml", "old_string": "image: a", "new_string": "image: b"}).AssertOK()
	if actual, expected := env.ReadFile("compose.yml"), strings.Replace(content, "image: a", "image: b", 1); actual != expected {
		t.Errorf("compose.yml is %q, expected %q", actual, expected)
	}
	belaytest.AssertExit(t, env.RunCLI("why", ".env"), 0, "command writes  ask")
}

func TestSecretsInAStashOrTheIndexAreMasked(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(".env.production", "API_TOKEN=MARKER-2222222222\n")
	env.WriteFile("web/.env", "API_TOKEN=MARKER-3333333333\n")
	env.WriteFile("source", "MARKER-3333333333\n")
	env.RunShell("git init -q; git add source; git commit -qm init; git stash -uq")
	env.WriteFile("api/.env", "API_TOKEN=MARKER-4444444444\n")
	env.RunShell("git add api")
	call := env.MCP("--structured").Call
	call("run", Args{"command": "(git stash show -p -u; git show :api/.env) | grep -o 'TOKEN.*'"}).AssertField("data.stdout", strings.Repeat("TOKEN=~masked~*********\n", 3))
	if reply := call("read", Args{"path": "source"}).AssertOK().JSON; !strings.Contains(reply, "MARKER") {
		t.Errorf("read returned %s, expected the source file unmasked", reply)
	}
}

func TestOnlyACommandThatNeedsTheDotenvFileRequestsIt(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.RunShell("git init -q; echo API_TOKEN= >.env; echo 'grep TOKEN .env' >load.sh; git add .; git commit -qm init; echo API_TOKEN=MARKER >.env")
	call := env.MCP("--structured").Call
	for script, expected := range map[string]bool{
		"find . -type f | xargs grep TODO": false, "find . -type f -exec grep TODO {} +": false, "sh load.sh": true,
		"cp /bin/grep $TMPDIR/client; exec -a ugrep $TMPDIR/client -r TODO .": false,
		"sh load.sh 2>&1 | tail": true, "git diff": true,
	} {
		outcome := call("run", Args{"command": script}).AssertField("data.blocked.0.target", ".env")
		if actual := outcome.Get("data.blocked.0.approval_id") != ""; actual != expected {
			t.Errorf("%q requests approval: %v, expected %v", script, actual, expected)
		}
	}
}

func TestPlainSettingsKeepACommittedDotenvFileReadable(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.RunShell("git init -q")
	call := env.MCP("--structured").Call
	call("run", Args{"command": "echo NAME=a >.env.test; git add .; git -c user.name=a -c user.email=a@example.com commit -qm init"}).AssertField("data.exit_code", "0")
	env.WriteFile(".env.test", "NAME=a\r\nPORT=3001\r\n")
	call("read", Args{"path": ".env.test"}).AssertOK()
	env.WriteFile(".env.test", "NAME=a\nOTHER=MARKER\n")
	call("read", Args{"path": ".env.test"}).AssertError("APPROVAL_REQUIRED")
}

func TestSecretsOfEveryDotenvFileStayMaskedInALog(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	var log string
	for index, name := range []string{".env", ".env.production.local", "api/.env.development", "apps/web/.env"} {
		env.WriteFile(name, fmt.Sprintf("API_TOKEN=MARKER-%d%[1]d\n", index))
		log += fmt.Sprintf("MARKER-%d%[1]d\n", index)
	}
	env.WriteFile("server.log", log)
	call := env.MCP("--structured").Call
	for range 2 {
		call("read", Args{"path": "server.log"}).AssertField("data.text", strings.Repeat("~masked~*\n", 4))
		env.RunShell("echo API_TOKEN=replacement-1 >.env; rm -rf api")
	}
}

func TestGrantForCommandsLeavesSecretsMasked(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(".env", "API_TOKEN=MARKER-22\n")
	for grants, expected := range map[string]string{"'commands'": "~masked~*", "'commands', 'tools'": "MARKER-22"} {
		env.WriteFile(env.Config, "allow.env_files = ["+grants+"]")
		env.MCP("--structured").Call("run", Args{"command": ". ./.env; printf $API_TOKEN"}).AssertField("data.stdout", expected)
	}
}

func TestPrivateInstallIsReported(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"namespaces", "landlock"} {
		env := belaytest.New(t)
		env.WriteFile(env.Config, fmt.Sprintf("sandbox.backend = %q\nsandbox.accept_partial = true", backend))
		env.WriteFile(env.Home+"/go/bin/old", "")
		call := env.MCP("--structured").Call
		call("run", Args{"command": "mkdir -p go/bin; touch go/bin/new"}).AssertField("data.installed_privately", "false")
		call("run", Args{"command": `dir=${GOPATH:-$HOME/go}/bin; mkdir -p "$dir"; touch "$dir/new"`}).AssertField("data.installed_privately", "true")
	}
}

func TestDotenvFileWithoutASecretIsReadableWhileItEqualsTheCommit(t *testing.T) {
	f := belaytest.NewFixture(t)
	const commit = "git add -A; git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m commit; "
	f.RunShell("git init -q -b main; " + commit)
	f.MustRun("true")
	f.RunShell("echo PORT=1 >.env.test; " + commit + "git switch -qc other; echo PORT=2 >.env.test; " + commit)
	f.MustRun("git switch -q main && git switch -q other && git status --short && cat .env.test").AssertField("data.stdout", "PORT=2\n")
	for _, script := range []string{"echo NAME=uncommitted >.env.test", "echo API_TOKEN=MARKER-3333333333 >.env.test; " + commit + "true"} {
		f.RunShell(script)
		f.Call("run", Args{"command": "cat .env.test"}).AssertField("data.blocked.0.target", ".env.test")
	}
}
