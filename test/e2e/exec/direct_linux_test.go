package exec_test

import (
	"os"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

const directReadsField = "data.sandbox.direct_reads"

// assertNoMarker fails the test if the output of a command contains the content of a secret file.
func (s *commandFixture) assertNoMarker(outcome belaytest.Outcome) belaytest.Outcome {
	s.t.Helper()
	if output := outcome.Get("data.stdout") + outcome.Get("data.stderr"); strings.Contains(output, "marker") {
		s.t.Fatalf("the output contains a secret: %.2000s", output[max(0, len(output)-2000):])
	}
	return outcome
}

func TestDirectReadsEnforceThePolicy(t *testing.T) {
	test := func(s *commandFixture) {
		s.RunShell(`git init -q; mkdir -p src deep/er node_modules/x; echo node_modules >.gitignore; echo 'KEY=public' | tee src/a.txt >deep/b.txt
			echo 'KEY=marker' | tee .env deep/er/id_rsa node_modules/x/.env ../outside >deep/notes.private; ln -s ../../outside src/link`)
		s.writeConfig("deny_read.add = ['*.private']")
		const search = "grep -r KEY= . | sort"
		outcome := s.assertStdout(search, "./deep/b.txt:KEY=public\n./src/a.txt:KEY=public\n").AssertField(directReadsField, "true")
		for _, name := range []string{".env", "deep/er/id_rsa", "node_modules/x/.env", "deep/notes.private"} {
			if blocked := outcome.Get("data.blocked"); !strings.Contains(blocked, `"`+name+`"`) {
				s.t.Errorf("blocked = %s, expected it to name %s", blocked, name)
			}
		}
		s.assertStdout("git status --short src", "?? src/\n").AssertField(directReadsField, "true")
		s.assertNoMarker(s.runCommand("tar c deep src .gitignore | tr -cd a-z")).AssertField(directReadsField, "true")

		// A secret that is saved between two commands is denied too, and a discarded message is replaced by a notice.
		s.WriteFile("src/.env.local", "KEY=marker\n")
		for range 2 {
			s.assertNoMarker(s.runCommand("grep -r KEY= src 2>/dev/null")).AssertField(directReadsField, "true").AssertField("data.masked_files", `["src/.env.local"]`)
		}

		// A search requests only the secret files that it names.
		for command, isDirect := range map[string]string{"grep -r KEY= src": "true", "env grep -r KEY= $PWD/src": "false"} {
			outcome := s.assertNoMarker(s.runCommand(command)).AssertField(directReadsField, isDirect).AssertField("data.blocked.0.target", "src/.env.local")
			outcome.AssertField("data.blocked.0.approval_id", "").AssertField("data.blocked.1", "")
		}

		// Only the broker can explain these denials.
		for _, command := range []string{"grep -R KEY= src", "grep -r KEY= ../outside", "grep KEY= .env", "grep -r KEY= src/*"} {
			if blocked := s.assertNoMarker(s.runCommand(command)).AssertField(directReadsField, "false").Get("data.blocked"); !strings.Contains(blocked, "approval_id") {
				s.t.Errorf("%s: blocked = %s, expected an approval id", command, blocked)
			}
		}
	}
	t.Run("workspace in tmp", func(t *testing.T) { test(newCommandFixture(t, "namespaces", belaytest.WithBaseDir("/tmp"))) })
	forEachBackend(t, test)
}

func TestScanThatWritesOrRunsAProgramIsRepeatedUnderTheBroker(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		s.RunShell(`git init -q; echo a >a.txt; printf '#!/bin/sh\necho filtered\n' >filter; chmod +x filter; git add a.txt; echo b >>a.txt; git config diff.external ./filter`)
		s.assertStdout("git diff", "filtered\n").AssertField(directReadsField, "false")
		s.assertStdout("echo once; find a.txt -fprint list", "once\n").AssertField(directReadsField, "false").AssertField("data.changed.0.path", "list")
		s.call("undo", Args{}).AssertOK()
		if belaytest.Exists(s.Path("list")) {
			s.t.Error("list exists after undo")
		}
	})
}

// unblockCommand waits until a command reads the FIFO gate, calls meanwhile, and lets the command continue.
func (s *commandFixture) unblockCommand(meanwhile func()) {
	gate, err := os.OpenFile(s.Path("gate"), os.O_WRONLY, 0)
	s.Must(err)
	meanwhile()
	s.RunShell("rm gate; mkfifo gate") // so that a later call does not find the same reader
	s.Must(gate.Close())
}

func TestSecretSavedDuringDirectReadsIsNotOutput(t *testing.T) {
	forEachBackend(t, func(s *commandFixture) {
		s.RunShell("mkdir src; echo KEY=public >src/a.txt; echo public >src/a.env; mkfifo gate; seq 1000000 >large")
		runWithSave := func(command, save string, attemptCount int) belaytest.Outcome {
			done := make(chan belaytest.Outcome)
			session := s.getSession()
			go func() { done <- session.Call("run", Args{"command": command}) }()
			s.unblockCommand(func() { s.RunShell(save) })
			for range attemptCount - 1 {
				s.unblockCommand(func() {})
			}
			defer s.RunShell("rm -rf src/.env src/new; echo public >src/a.env")
			return s.assertNoMarker(<-done)
		}
		for _, save := range []string{"echo KEY=marker >src/.env", "mkdir src/new; echo KEY=marker >src/new/.env", "echo API_KEY=marker4fj29dk1l0x8 >src/a.env"} {
			runWithSave("cat gate; grep -r KEY= src", save, 2).AssertField("data.stdout", "src/a.txt:KEY=public\n").AssertField(directReadsField, "false")
		}

		// Output that was already passed on cannot be repeated.
		const command = "cat large gate; grep -r KEY= src"
		outcome := runWithSave(command, "echo KEY=marker >src/.env", 1)
		if stopped := outcome.Get("data.stopped"); !strings.Contains(stopped, "run it again") || outcome.Get("data.exit_code") == "0" {
			s.t.Errorf("stopped = %q, exit_code = %s, expected a failure with the advice to run it again", stopped, outcome.Get("data.exit_code"))
		}
		s.assertStdout("grep -r KEY= src", "src/a.txt:KEY=public\n").AssertField(directReadsField, "false")
	})
}
