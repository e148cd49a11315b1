package exec_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

// forBothBackends runs test on each backend, on one of them unprivileged.
func forBothBackends(t *testing.T, test func(*commandFixture)) {
	t.Parallel()
	t.Run("namespaces", func(t *testing.T) { test(newCommandFixture(t, "namespaces", belaytest.Unprivileged)) })
	t.Run("landlock", func(t *testing.T) { test(newCommandFixture(t, "landlock")) })
}

// cloneUpstream makes the workspace a clone of ../upstream, whose first commit has the files that setup creates.
func (s *commandFixture) cloneUpstream(setup string) {
	s.RunShell(`git config --global user.name test; git config --global user.email test@example.com; git config --global protocol.file.allow always
		git init -q -b main ../upstream; (cd ../upstream; echo one > file; ` + setup + `; git add -A; git commit -qm first); git clone -q ../upstream .`)
	s.baseConfig += "allow.read = ['" + s.Dir + "/upstream']\n"
	s.writeConfig("")
}

func (s *commandFixture) commitUpstream(script string) {
	s.RunShell("cd ../upstream; " + script + "; git add -A; git commit -qm teammate")
}

func (s *commandFixture) listApprovals() []*api.Approval {
	pending, err := s.Client("owner").ListApprovals(s.t.Context(), new(api.ListApprovalsRequest))
	s.Must(err)
	return pending.GetApprovals()
}

// getOnlyApproval fails the test unless exactly one request is pending and has targetCount targets.
func (s *commandFixture) getOnlyApproval(targetCount int) *api.Approval {
	s.t.Helper()
	pending := s.listApprovals()
	if len(pending) != 1 || len(pending[0].GetTargets()) != targetCount {
		s.t.Fatalf("pending requests = %v, expected one with %d targets", pending, targetCount)
	}
	return pending[0]
}

func (s *commandFixture) assertHostOutput(script, expected string) {
	s.t.Helper()
	if actual := s.RunShell(script); actual != expected {
		s.t.Errorf("%s printed %q, expected %q", script, actual, expected)
	}
}

// runWithPrompt runs command for a client that can prompt the owner, and resolves its one request.
func (s *commandFixture) runWithPrompt(command, answer string, beforeAnswer func()) (outcome belaytest.Outcome) {
	call := s.GRPC(api.HeaderCanAsk, "1")
	var running sync.WaitGroup
	var hasEnded atomic.Bool
	running.Go(func() {
		outcome = call("run", Args{"command": command})
		hasEnded.Store(true)
	})
	var pending []*api.Approval
	s.WaitUntil("a command waits for approval", func() bool {
		if hasEnded.Load() {
			s.t.Fatalf("%s ended without a prompt: %s", command, outcome.Get("data"))
		}
		pending = s.listApprovals()
		if len(pending) > 1 {
			s.t.Fatalf("%s: approvals = %v, expected one", command, pending)
		}
		return len(pending) == 1 && pending[0].GetHeld()
	})
	beforeAnswer()
	s.resolveApproval(pending[0].GetId(), answer, "once")
	running.Wait()
	return outcome
}

func TestPullThatChangesAHookIsAllOrNothing(t *testing.T) {
	forBothBackends(t, func(s *commandFixture) {
		s.cloneUpstream(`mkdir .vscode; echo '{"editor.tabSize": 2}' > .vscode/settings.json; echo old > .pre-commit-config.yaml`)
		s.commitUpstream(`echo '{"editor.tabSize": 4}' > .vscode/settings.json`)
		s.assertStdout("git pull -q --rebase; git status --short", "")

		s.commitUpstream("echo two > file; echo new > .pre-commit-config.yaml; echo added > lefthook.yml")
		const pull, state = "git pull -q --rebase", "git status --short; cat file .pre-commit-config.yaml; git rev-list --count HEAD"
		s.runCommand(pull).AssertField("data.exit_code", "1").AssertField("data.rolled_back", "true")
		s.assertHostOutput(state, "one\nold\n2\n")
		request := s.getOnlyApproval(2)
		if !strings.Contains(request.GetPreview(), "-old\n+new") || !strings.Contains(request.GetPreview(), "+added") {
			s.t.Errorf("preview = %q, expected the diff of both files", request.GetPreview())
		}
		s.resolveApproval(request.GetId(), "approve", "once")
		s.assertStdout(pull, "")
		s.assertHostOutput(state, "two\nnew\n3\n")
	})
}

func TestApprovalShowsTheReplacedContentOfAnUntrustedCommit(t *testing.T) {
	s := newCommandFixture(t, "namespaces")
	s.cloneUpstream("true")
	s.commitUpstream(`mkdir .vscode; echo '{"editor.tabSize": 2}' > .vscode/settings.json`)
	s.assertStdout("git pull -q --rebase", "")
	s.commitUpstream(`echo '{"typescript.tsdk": "x"}' > .vscode/settings.json`)
	s.runCommand("git pull -q --rebase").AssertField("data.rolled_back", "true")
	request := s.getOnlyApproval(1)
	if !strings.Contains(request.GetPreview(), `-{"editor.tabSize": 2}`) {
		t.Errorf("preview = %q, expected the removed line", request.GetPreview())
	}
	s.resolveApproval(request.GetId(), "approve", "once")
	s.assertStdout("git pull -q --rebase", "")
	s.assertHostOutput("git status --short", "")
}

func TestCommandWaitsForApprovalOfFiles(t *testing.T) {
	forBothBackends(t, func(s *commandFixture) {
		s.cloneUpstream("echo old > .pre-commit-config.yaml")
		s.RunShell("mkdir ../output; echo mine > mine; git add mine; git commit -qm mine")
		s.commitUpstream("echo new > .pre-commit-config.yaml; echo added > lefthook.yml")
		assertUnchanged := func() { s.assertHostOutput("cat .pre-commit-config.yaml lefthook.yml 2>/dev/null || true", "old\n") }
		s.runWithPrompt("git pull -q --rebase", "deny", assertUnchanged).AssertField("data.rolled_back", "true")
		s.assertHostOutput("git status --short; git log --format=%s", "mine\nfirst\n")
		s.runWithPrompt("git pull -q --rebase", "approve", assertUnchanged).AssertField("data.exit_code", "0").AssertField("data.blocked", "[]")
		s.assertHostOutput("git status --short; git log --format=%s; cat lefthook.yml", "mine\nteammate\nfirst\nadded\n")

		s.runWithPrompt("cd ../output && echo a > $(mktemp -p .) && mv tmp.* a && mkdir b", "approve", func() {}).AssertField("data.exit_code", "0")
		s.assertHostOutput("ls ../output", "a\nb\n")

		// An edit that is made during the prompt is not overwritten.
		s.runWithPrompt("echo command > .envrc", "approve", func() { s.RunShell("echo owner > .envrc") }).AssertField("data.exit_code", "1")
		s.assertHostOutput("cat .envrc", "owner\n")
	})
}

func TestOneApprovalCoversEverythingThatACommandNeeds(t *testing.T) {
	forBothBackends(t, func(s *commandFixture) {
		s.cloneUpstream("echo reviewed > payload")
		s.RunShell("git init -q --bare ../remote.git")
		const install = `git config core.hooksPath .husky/_ && mkdir -p .husky/_ && cp payload .husky/_/h && cat .husky/_/h > .husky/_/pre-commit &&
			chmod +x .husky/_/pre-commit && echo ran >> log && git push -q ../remote.git main`
		s.runCommand(install).AssertField("data.rolled_back", "true")
		s.assertHostOutput("ls -A | xargs; git config core.hooksPath || true", ".git file payload\n")
		s.resolveApproval(s.getOnlyApproval(4).GetId(), "approve", "session")

		s.WriteFile("payload", "other\n")
		s.runCommand("mkdir -p .husky/_; cp payload .husky/_/h").AssertField("data.rolled_back", "true")
		s.WriteFile("payload", "reviewed\n")
		s.assertStdout(install, "")
		s.assertHostOutput("cat log .husky/_/pre-commit; git -C ../remote.git log --format=%s main", "ran\nreviewed\nfirst\n")
	})
}

func TestRequestIncludesWhatTheCommandLineNamesLater(t *testing.T) {
	forBothBackends(t, func(s *commandFixture) {
		s.RunShell("mkdir ../first ../second; echo input > ../input; git init -q ../library")
		s.runWithPrompt("touch ../first/b && touch ../second/b", "approve", func() {}).AssertField("data.exit_code", "0")

		const command = "echo a > ../first/a && cp ../input ../second && git -C ../library commit -q --allow-empty -m change && cat ../second/input"
		s.runCommand(command).AssertField("data.exit_code", "1")
		s.resolveApproval(s.getOnlyApproval(4).GetId(), "approve", "once")
		s.assertStdout(command, "input\n")
	})
}

func TestChangeThatDiffersOnEachRunIsRequestedByPath(t *testing.T) {
	s := newCommandFixture(t, "auto")
	const command = "date +%N > .envrc"
	for _, expected := range []string{"one reviewed change", "write the auto-executed path"} {
		s.runCommand(command).AssertField("data.rolled_back", "true")
		request := s.getOnlyApproval(1)
		if actual := request.GetTargets()[0].GetDescription(); !strings.Contains(actual, expected) {
			t.Fatalf("target = %q, expected %q", actual, expected)
		}
		s.resolveApproval(request.GetId(), "approve", "once")
	}
	s.assertStdout(command, "")
}

func TestNestedCheckoutsNeedNoApproval(t *testing.T) {
	forBothBackends(t, func(s *commandFixture) {
		s.cloneUpstream("mkdir app; echo > app/file")
		s.commitUpstream("mkdir .vscode; echo tasks > .vscode/tasks.json; echo hooks > .pre-commit-config.yaml")
		s.assertStdout("git clone -q ../upstream reference && git submodule -q add $PWD/../upstream module && git -C reference status --short", "")
		s.assertStdout("git submodule -q deinit -f module && git submodule -q update --init && cat module/.vscode/tasks.json", "tasks\n")
		// The exemption does not extend to a directory of the project.
		for _, command := range []string{"rm -r app; mv reference app", "rm -rf app; git clone -q ../upstream app"} {
			s.runCommand(command).AssertField("data.exit_code", "1")
			s.assertHostOutput("ls app/.vscode 2>/dev/null || true", "")
		}
	})
}

func TestSuccessfulCommandRaisesNoRequest(t *testing.T) {
	s := newCommandFixture(t, "auto")
	s.WriteFile(".env", "KEY=1\n")
	output := s.getSession().CallText("run", Args{"command": "cat .env; echo > ../outside; true"})
	if pending := s.listApprovals(); len(pending) != 0 || strings.Contains(output, "owner") {
		t.Errorf("pending requests = %v, output = %q; expected no request and no advice", pending, output)
	}
}

func TestHiddenNamesAreListedOnceUnlessTheyExplainTheFailure(t *testing.T) {
	s := newCommandFixture(t, "auto")
	s.WriteFile(".env", "KEY=1\n")
	s.runCommand("false").AssertField("data.withheld_env", "[]").AssertField("data.masked_files", "[]")
	s.runCommand("echo failed; false").AssertField("data.withheld_env", `["DEPLOY_TOKEN"]`).AssertField("data.masked_files", "[]")
	s.runCommand("echo no .env; false").AssertField("data.masked_files", `[".env"]`)
	s.runCommand("echo process.env; false").AssertField("data.withheld_env", "[]").AssertField("data.masked_files", "[]")
	s.runCommand("echo DEPLOY_''TOKEN is not set >&2; false").AssertField("data.withheld_env", `["DEPLOY_TOKEN"]`).AssertField("data.masked_files", "[]")
}

func TestDenialOmitsUnrelatedHiddenNames(t *testing.T) {
	s := newCommandFixture(t, "auto")
	s.WriteFile(".env", "KEY=1\n")
	s.runCommand("cat .env").AssertField("data.blocked.0.target", ".env").AssertField("data.withheld_env", "[]")
	s.runCommand("echo failed; false").AssertField("data.withheld_env", `["DEPLOY_TOKEN"]`)
	s.runCommand("echo $DEPLOY_TOKEN; cat .env").AssertField("data.withheld_env", `["DEPLOY_TOKEN"]`)
}

func TestApproveWithoutAnIDReviewsEachRequest(t *testing.T) {
	s := newCommandFixture(t, "auto")
	write := func(name, content string) belaytest.Outcome {
		return s.call("write", Args{"path": name, "content": content})
	}
	for _, name := range []string{".envrc", "mise.toml", "lefthook.yml"} {
		write(name, "reviewed\n").AssertError("APPROVAL_REQUIRED")
	}
	if result := belaytest.RunInTerminal(s.Env, "y\nd\n", "approve"); result.ExitCode != 0 || !strings.Contains(result.Stderr, "+reviewed") {
		t.Errorf("belay approve: %v; expected it to show the diff", result)
	}
	s.getOnlyApproval(1)
	write(".envrc", "other\n").AssertError("APPROVAL_REQUIRED")
	write(".envrc", "reviewed\n").AssertOK()
	write("mise.toml", "reviewed\n").AssertError("POLICY_DENIED", "declined")
	write(".vscode/settings.json", `{"editor.tabSize": 4}`).AssertOK()
}
