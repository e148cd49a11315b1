package exec_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func TestRunReturnsOutputExitCodeAndChanges(t *testing.T) {
	t.Parallel()
	belaytest.ForEachInterface(t, func(_ *testing.T, env *belaytest.Env, call belaytest.Caller) {
		env.WriteFile(env.Config, "sandbox.accept_partial = true\n")
		env.WriteFile("sub/keep", "")
		call("run", Args{"command": `cat; echo "$WORD" >&2; echo > new; exit 3`, "cwd": "sub", "stdin": "in\n", "env": Args{"WORD": "err"}}).
			AssertField("status", "completed").AssertField("data.exit_code", "3").AssertField("data.stdout", "in\n").AssertField("data.stderr", "err\n").
			AssertField("data.timed_out", "false").AssertField("data.job_id", "").AssertField("data.changed", `[{"path":"sub/new","change":"created"}]`)
	})
}

func TestCommandMatchesBashScriptSemantics(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		for _, script := range []string{
			"shopt -s expand_aliases extglob\nalias hi='echo hello'\nhi\ncase ab in @(ab|cd)) echo $LINENO;; esac",
			`[[ ${BASH_SOURCE[0]} == "$0" ]] && echo "$# $-"`,
			"read -r line\necho \"next line ran, and read got '$line'\"",
			"cat <<'END'\n$HOME `x` \\\n!!\nEND\necho 'it'\\''s' \\\n done # comment",
			"trap 'echo bye' EXIT; exec 3>&1; echo three >&3; : ${UNSET?}; echo unreached",
			"echo before\nif then\necho after",
			"yes | head -n 1; echo ${PIPESTATUS[0]}",
			"v=" + strings.Repeat("x", 3<<20) + "\necho ${#v}",
		} {
			s.WriteFile(s.Home+"/script", script)
			expected := s.Run(s.Command("bash", s.Home+"/script"))
			s.runCommand(script).AssertField("data.stdout", expected.Stdout).AssertField("data.exit_code", strconv.Itoa(expected.ExitCode))
		}
	})
}

func TestNoCommandBreaksTheSession(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		for command, code := range map[string]string{"set -euo pipefail; false": "1", "exit 7": "7", "exec true": "0", `echo "open`: "2"} {
			s.runCommand(command).AssertField("data.exit_code", code)
		}
		s.runCommand("kill -SEGV $$").AssertField("data.exit_code", "139").AssertField("data.signal", "SIGSEGV")
		s.assertStdout("false; echo fine", "fine\n")

		s.assertStdout("mkdir w; cd w; rmdir ../w", "")
		s.assertStdout("pwd", s.Workspace+"\n")
		s.runCommand("touch ran", "cwd", "w").AssertError("NOT_FOUND", s.Path("w"))
		s.assertStdout("ls; touch file", "")
		s.runCommand("true", "cwd", "file").AssertError("NOT_DIRECTORY", "file")
	})
}

func TestBackgroundProcessesDoNotBlockCall(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		sleep := belaytest.NewSleepCommand()
		s.assertStdout(fmt.Sprintf("%s & setsid %[1]s & echo up", sleep), "up\n").AssertField("data.leftovers_stopped", "true")
		if sleep.CountProcesses() > 0 {
			s.t.Error("background processes are still running")
		}
		s.assertStdout("exec > >(tee run.log); echo up", "up\n")
		s.assertStdout("cat run.log", "up\n").AssertField("data.leftovers_stopped", "false")
	})
}

func TestCommandsNeverBlockOnInteractiveInput(t *testing.T) {
	const script = `git init -q . && git commit -q --allow-empty -m first && git --paginate log --format=%s
		git commit -q --allow-empty --amend; git rebase -q -i --root; git rebase --continue; cat; read -r x </dev/tty; rm -rf .git; echo end`
	forEachBackend(t, func(s *commandFixture) {
		s.assertStdout(script, "first\nend\n")
		s.controlJob("wait", s.startJob(script)).AssertField("data.stdout", "first\nend\n")
		s.writeConfig(`tier = "full"`)
		s.assertStdout(script, "first\nend\n").AssertField("data.sandbox.backend", "host")
	})
}

func TestTimeoutKillsProcessTree(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		sleep, unrelatedJob := belaytest.NewSleepCommand(), s.startJob("read -r; echo unharmed", "open_stdin", true)
		s.runCommand(fmt.Sprintf("echo began; (trap '' TERM; %s) & setsid %[1]s & wait", sleep), "timeout_ms", 1000).
			AssertField("data.timed_out", "true").AssertField("data.stdout", "began\n")
		if sleep.CountProcesses() > 0 {
			s.t.Error("child processes are still running")
		}
		s.controlJob("input", unrelatedJob, "eof", true)
		s.controlJob("wait", unrelatedJob).AssertField("data.stdout", "unharmed\n")
	})
}

func TestLongOutputRetainsTailAndIsPaginated(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		for shift := range 4 {
			all := strings.Repeat("x", shift) + strings.Repeat("🚀", 100_000) + "\nFAILED\n"
			s.WriteFile("out", all)
			outcome := s.runCommand("cat out; exit 3").AssertField("data.exit_code", "3").AssertField("status", "partial")
			head, tail, _ := strings.Cut(outcome.Get("data.stdout"), "\n[... "+outcome.Get("data.omitted.0.bytes")+" bytes omitted ...]\n")
			if !strings.HasPrefix(all, head) || !strings.HasSuffix(all, tail) || !strings.HasSuffix(tail, "🚀\nFAILED\n") {
				s.t.Fatalf("the excerpt differs from the head and tail of the output: %.200s", outcome.JSON)
			}
			for outcome.Continuation != nil {
				outcome = s.call(outcome.Continuation.Tool, outcome.Continuation.Args).AssertOK()
				head += outcome.Get("data.stdout")
			}
			if head != all {
				s.t.Fatalf("the pages contain %d of %d bytes, expected the whole output", len(head), len(all))
			}
		}
	})
}

func TestRunTextIsSanitizedAndEndsWithExitCode(t *testing.T) {
	s := newCommandFixture(t, "auto")
	s.assertStdout(`printf 'a\0b\377\n\033[31mbad\033[0m\n10%%\r55%%\r100%%\nok\r\n'`, "a\\x00b\\xff\nbad\n100%\nok\n")
	s.assertRunText(Args{"command": "echo out; echo err >&2; touch made; exit 3"}, "out\n[stderr]\nerr\n", "created made", "sandbox; failed: exit code 3]")

	output := s.getSession().CallText("run", Args{"command": `mkdir many; cd many; touch {1..3000}; yes '"\	' | head -n 99999 | tee /dev/stderr`})
	if len(output) > 32<<10 || !strings.Contains(output, "+ paths in many/, 3000 paths in all]") || !strings.HasSuffix(output, "exit code 0]") {
		t.Errorf("run returned %d bytes that end in %q, expected at most 32 KiB with a summary of 3000 paths and exit code 0", len(output), output[max(0, len(output)-1000):])
	}
}

func TestRunTextGroupsIgnoredFilesByDirectory(t *testing.T) {
	s := newCommandFixture(t, "auto")
	s.WriteFile(".gitignore", "cache\n")
	s.assertRunText(Args{"command": "mkdir cache; touch made cache/{1..9}"}, ": created made, created 9 ignored paths in cache/]")
}

func TestOutputLimitBoundsLogSize(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		const outputCommand, limit = "yes | head -c 40000000", 1 << 20
		s.writeConfig("output_limit_mb = 1")
		s.runCommand(outputCommand).AssertField("data.omitted.0.dropped", strconv.Itoa(40_000_000-limit))
		s.controlJob("wait", s.startJob(outputCommand)).AssertField("data.omitted.0.dropped", strconv.Itoa(40_000_000-limit))

		var storedBytes int64
		descriptors := fmt.Sprintf("/proc/%d/fd/", s.DaemonPID())
		entries, _ := os.ReadDir(descriptors)
		for _, entry := range entries {
			if target, _ := os.Readlink(descriptors + entry.Name()); strings.Contains(target, "/anonymous-") {
				info, err := os.Stat(descriptors + entry.Name())
				s.Must(err)
				storedBytes += info.Size()
			}
		}
		if storedBytes != 2*limit {
			s.t.Errorf("the two logs occupy %d bytes, expected twice the output limit", storedBytes)
		}
	})
}

func TestInvalidArgumentsRunNothing(t *testing.T) {
	s := newCommandFixture(t, "auto")
	s.runCommand("").AssertError("INVALID_ARGUMENT", "command")
	s.runCommand("touch ran", "env", Args{"A=B": "c"}).AssertError("INVALID_ARGUMENT", "A=B")
	s.runCommand("touch ran", "env", Args{"A": "\x00"}).AssertError("INVALID_ARGUMENT", "NUL")
	s.runCommand("touch ran", "ports", []int{70000}).AssertError("INVALID_ARGUMENT", "70000")
	s.runCommand("touch ran", "timeout_ms", -1).AssertError("INVALID_ARGUMENT", "timeout_ms")
	s.runCommand("touch ran", "dry_run", true).AssertError("INVALID_ARGUMENT", "dry_run")
	s.assertStdout("ls", "")
}

func TestHostRunApprovalCoversOneExactCall(t *testing.T) {
	s := newCommandFixture(t, "auto")
	const command = "echo $DEPLOY_TOKEN"
	s.assertStdout(command, "\n")
	s.resolveApproval(s.runCommand(command, "host", true).AssertError("APPROVAL_REQUIRED", command).Error.ApprovalID, "approve", "once")
	s.runCommand(command, "host", true, "env", Args{"BASH_ENV": "other"}).AssertError("APPROVAL_REQUIRED", "BASH_ENV=other")
	s.assertStdout(command, "hush\n", "host", true).AssertField("data.sandbox.level", "none")
	s.runCommand(command, "host", true).AssertError("APPROVAL_REQUIRED")

	s.writeConfig(`tier = "readonly"`)
	s.runCommand(command, "host", true).AssertError("POLICY_DENIED", "readonly")
}

func TestConfirmTierRequiresApprovalForEachCommand(t *testing.T) {
	s := newCommandFixture(t, "auto")
	s.writeConfig(`tier = "confirm"`)
	s.resolveApproval(s.runCommand("echo hi > f; cat f").AssertError("APPROVAL_REQUIRED").Error.ApprovalID, "approve", "once")
	s.assertStdout("echo hi > f; cat f", "hi\n")
	s.runCommand("echo hi > f; cat f").AssertError("APPROVAL_REQUIRED")
}

func TestResultListsFilteredVariablesAndBlockedPaths(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		s.WriteFile(".env", "KEY=1\n")
		s.WriteFile(s.Home+"/.netrc", "secret\n")
		s.runCommand("true").AssertField("data.withheld_env", "[]").AssertField("data.masked_files", "[]")
		s.assertRunText(Args{"command": "echo no .env; false"}, "may not read .env", "DEPLOY_TOKEN", "env.pass", "exit code 1")
		s.assertRunText(Args{"command": "cat ~/.netrc"}, "blocked read "+s.Home+"/.netrc", "deny-read", "cannot be requested")

		for command, target := range map[string]string{"cat .env": ".env", "echo KEY=1 | tee ~/note": s.Home + "/note"} {
			blocked := s.runCommand(command).AssertField("data.exit_code", "1").AssertField("data.blocked.0.target", target)
			s.resolveApproval(blocked.Get("data.blocked.0.approval_id"), "approve", "session")
			s.assertStdout(command, "KEY=1\n")
		}
	})
}
