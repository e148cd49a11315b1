package history_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/belaytest"
)

// mustRunCLI runs the CLI, and returns its standard output.
func mustRunCLI(f belaytest.Fixture, args ...string) string {
	f.T.Helper()
	result := f.RunCLI(args...)
	if result.ExitCode != 0 {
		f.T.Fatalf("belay %q exited with %d: %s%s", args, result.ExitCode, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func assertContains(t *testing.T, actual string, fragments ...string) {
	t.Helper()
	for _, fragment := range fragments {
		if !strings.Contains(actual, fragment) {
			t.Errorf("%q is missing from:\n%s", fragment, actual)
		}
	}
}

// applyPatch applies patch with Git to a new copy of the directory original, and returns the copy's path.
func applyPatch(f belaytest.Fixture, original, patch string) string {
	f.T.Helper()
	dir := filepath.Join(f.Dir, api.NewID())
	f.WriteFile(dir+".patch", patch)
	f.RunShell(fmt.Sprintf("cp -a %s %s && cd %[2]s && git apply %[2]s.patch", original, dir))
	return dir
}

func TestInterleavedSessionsAreDiffedAndRewoundSeparately(t *testing.T) {
	const fileCount, lineCount, stepCount = 3, 45, 450
	f := belaytest.NewFixture(t)
	// Each actor changes every third line, so its changes are adjacent to those of both others.
	actors := []string{"a", "b", "person"}
	var lines [fileCount][lineCount]string
	// combineLines returns a file with the current lines of the included actors, and otherwise those of base.
	combineLines := func(file int, base [lineCount]string, included ...string) string {
		for line := range base {
			if slices.Contains(included, actors[line%3]) {
				base[line] = lines[file][line]
			}
		}
		return strings.Join(base[:], "")
	}
	for file := range fileCount {
		for line := range lineCount {
			lines[file][line] = fmt.Sprintf("<%d.%d>\n", file, line)
		}
		f.WriteFile(fmt.Sprint("f", file), strings.Join(lines[file][:], ""))
	}
	original := lines
	assertFiles := func(included ...string) {
		t.Helper()
		for file := range fileCount {
			f.AssertFileContent(fmt.Sprint("f", file), combineLines(file, original[file], included...))
		}
	}
	// firstSeen has each file as it was before each actor's first change to it.
	var firstSeen [3][fileCount][lineCount]string
	callers := map[string]belaytest.Caller{}
	for _, session := range actors[:2] {
		mustRunCLI(f, "--session", session, "checkpoint")
		callers[session] = f.NewCaller(f.Client(session).RPC)
	}

	random := rand.New(rand.NewPCG(1, 2))
	for step := range stepCount {
		file, line := random.IntN(fileCount), 3*random.IntN(lineCount/3)+step%3
		name, old := fmt.Sprint("f", file), strings.SplitAfter(lines[file][line], "\n")[0]
		replacement := fmt.Sprintf("<%d.%d step %d>\n", file, line, step)
		if random.IntN(4) == 0 {
			replacement += fmt.Sprintf("<inserted by step %d>\n", step)
		}
		if firstSeen[step%3][file][0] == "" {
			firstSeen[step%3][file] = lines[file]
			f.WriteFile(filepath.Join(f.Dir, actors[step%3], name), strings.Join(lines[file][:], ""))
		}
		lines[file][line] = strings.Replace(lines[file][line], old, replacement, 1)
		switch call := callers[actors[step%3]]; {
		case call == nil:
			f.WriteFile(name, strings.Join(lines[file][:], ""))
		case random.IntN(6) == 0:
			script := fmt.Sprintf(`sed -i 's/^%s$/%s/' %s`, strings.TrimSpace(old), strings.ReplaceAll(strings.TrimSpace(replacement), "\n", `\n`), name)
			call("run", Args{"command": script}).AssertOK()
		default:
			call("edit", Args{"path": name, "old_string": old, "new_string": replacement}).AssertOK()
		}
	}

	assertFiles(actors...)
	for i, session := range actors[:2] {
		patched := applyPatch(f, filepath.Join(f.Dir, session), mustRunCLI(f, "--session", session, "diff"))
		for file := range fileCount {
			f.AssertFileContent(filepath.Join(patched, fmt.Sprint("f", file)), combineLines(file, firstSeen[i][file], session))
		}
	}
	mustRunCLI(f, "--session", "a", "rewind")
	assertFiles("b", "person")
	mustRunCLI(f, "redo")
	assertFiles(actors...)
	mustRunCLI(f, "rewind")
	assertFiles("a", "person")
	mustRunCLI(f, "rewind")
	assertFiles("person")
}

func TestGitAppliesNetDiff(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell(`echo out >.gitignore; seq 100 >renamed; seq 200 300 >edited; mkdir dir; echo 1 >dir/a; echo 2 >dir/b; echo 3 >gone
		printf '\0old' >binary; printf 'caf\351\n' >latin1; echo 4 >mode; echo 5 >link; echo 6 >'two words'; cp -a . ../original`)
	mustRunCLI(f, "checkpoint")
	mustRunCLI(f, "run", `mv renamed new; mv edited moved; echo 301 >>moved; chmod +x moved mode; rm gone; printf '\0new' >binary; : >empty
		printf 'th\351\n' >>latin1; ln -sf new link; echo 7 >>'two words'; echo 1 >temporary; mkdir out; touch out/1 out/2; echo 8 >>dir/a`)
	mustRunCLI(f, "call", "batch", `{"operations":[{"op":"move","path":"dir","to":"lib"},{"op":"remove","path":"temporary"}]}`)

	result := f.RunCLI("diff")
	assertContains(t, result.Stdout, "rename from renamed\nrename to new\n", "rename from edited\n", "rename from dir/b\nrename to lib/b\n")
	assertContains(t, result.Stderr, "2 files in out/")
	assertContains(t, mustRunCLI(f, "diff", "--stat", "edited", "moved"), "edited => moved | +1 -0\n1 file changed")
	assertContains(t, mustRunCLI(f, "diff", "out/1"), "diff --git a/out/1")
	f.RunShell("rm -r out")
	belaytest.AssertSameTree(t, f.Digest("."), f.Digest(applyPatch(f, filepath.Join(f.Dir, "original"), result.Stdout)))
}

func TestCheckpointIsDurableIdempotentAndRedacted(t *testing.T) {
	f := belaytest.NewFixture(t)
	const session = "agent-01234567-89ab-cdef-0123-456789abcdef"
	create := func(id, label string) *api.CreateCheckpointResponse {
		resp, err := f.Client(session).CreateCheckpoint(t.Context(), &api.CreateCheckpointRequest{CallId: id, Label: label})
		f.Must(err)
		return resp
	}
	create("first", "use "+api.TokenPrefix+strings.Repeat("a", 64)+"\nsecond line")
	f.KillDaemon()
	mustRunCLI(f, "--session", session, "write", "f", "1")
	if resp := create("first", "another label"); !resp.GetReplayed() || resp.GetLabel() != "use [token]" {
		t.Errorf("the second response is %v, expected a replay with a redacted label", resp)
	}
	assertContains(t, mustRunCLI(f, "history"), "== checkpoint first: use [token] (session agent-89abcdef, client owner)\n")
	if sessions := mustRunCLI(f, "sessions"); !regexp.MustCompile(`(?m)^agent-89abcdef +owner .* 1 +1 +1 +use \[token\]$`).MatchString(sessions) {
		t.Errorf("expected belay sessions to list agent-89abcdef with its counts and title, actual:\n%s", sessions)
	}

	mustRunCLI(f, "--session", "agent-89abcdef", "rewind")
	if reverted := create("second", "").GetReverted(); len(reverted) != 1 || reverted[0].GetPath() != "f" {
		t.Errorf("reverted = %v, expected f", reverted)
	}
	if reverted := create("third", "").GetReverted(); len(reverted) != 0 {
		t.Errorf("reverted = %v, expected no path to be reported twice", reverted)
	}
}

func TestRewindRevertsByPromptAndStopsItsJobs(t *testing.T) {
	f := belaytest.NewFixture(t)
	agent := f.NewCaller(f.Client("agent").RPC)
	startJob := func(script string) string {
		id := agent("run", Args{"command": script + "; echo ready; read -r", "background": true, "open_stdin": true}).AssertOK().Get("data.job_id")
		agent("job", Args{"action": "wait", "job_id": id, "until": "ready"}).AssertOK()
		return id
	}
	assertRunning := func(id string, expected bool) {
		t.Helper()
		if actual := agent("history", Args{"call": id}).Get("data.calls.0.state") == "running"; actual != expected {
			t.Errorf("job %s is running: %v, expected %v", id, actual, expected)
		}
	}
	f.WriteFile("f", "0\n")
	older := startJob("true")
	first := strings.TrimSpace(mustRunCLI(f, "--session", "agent", "checkpoint", "one"))
	agent("edit", belaytest.EditArgs("0", "1")).AssertOK()
	second := strings.TrimSpace(mustRunCLI(f, "--session", "agent", "checkpoint", "two"))
	agent("edit", belaytest.EditArgs("1", "2")).AssertOK()
	server := startJob("exec 3>log; echo started >&3")
	assertContains(t, mustRunCLI(f, "diff", "--since", first, "--until", second), "-0\n+1\n")
	assertContains(t, mustRunCLI(f, "diff", "--since", "10m"), "-0\n+2\n", "+started")
	agent("history", Args{"diff": true}).AssertOK().AssertField("data.files.0.path", "f")

	f.WriteFile("f", "overlap\n")
	agent("undo", Args{"rewind": true}).AssertError("UNDO_CONFLICT")
	assertRunning(server, true)
	f.WriteFile("f", "2\n")
	assertContains(t, mustRunCLI(f, "rewind"), "rewound to checkpoint "+second+": two\n", "stopped job", "deleted log")
	assertRunning(server, false)
	f.AssertFileContent("f", "1\n")
	agent("undo", Args{"rewind": true}).AssertOK()
	f.AssertFileContent("f", "0\n")
	agent("undo", Args{"rewind": true}).AssertError("NO_HISTORY")
	assertRunning(older, true)
}

func TestExplicitSessionLimitsUndo(t *testing.T) {
	f := belaytest.NewFixture(t)
	mustRunCLI(f, "--session", "a", "write", "--call-id", "first", "a", "1")
	mustRunCLI(f, "--session", "b", "write", "--call-id", "second", "b", "1")
	assertContains(t, mustRunCLI(f, "history"), "write b (session b)")
	if listed := mustRunCLI(f, "--session", "a", "history"); strings.Contains(listed, "second") {
		t.Errorf("the history of session a contains another session's call \"second\":\n%s", listed)
	}
	f.CLI("--session", "a")("undo", Args{"calls": "second"}).AssertError("UNDO_CONFLICT")
	f.CallAssertUnchanged("undo", Args{"session": "b"}).AssertError("POLICY_DENIED")
	f.CallAssertUnchanged("undo", Args{"since": ""}).AssertError("INVALID_ARGUMENT", "since")
	for _, args := range [][]string{{"undo", "--since", ""}, {"rewind", ""}, {"diff", "--since="}} {
		if result := f.RunCLI(args...); result.ExitCode != 2 {
			t.Errorf("belay %q exited with %d, expected 2", args, result.ExitCode)
		}
	}
	mustRunCLI(f, "--session", "a", "undo", "--since", "first")
	if actual := f.RunShell("ls"); actual != "b\n" {
		t.Errorf("the workspace contains %q, expected only b", actual)
	}
}

// runSuggestedCommand runs the last command in the next action that a failed CLI call printed.
func runSuggestedCommand(f belaytest.Fixture, failed belaytest.Result) {
	f.T.Helper()
	commands := regexp.MustCompile("`belay ([^`]+)`").FindAllStringSubmatch(failed.Stderr, -1)
	if failed.ExitCode != 1 || len(commands) == 0 {
		f.T.Fatalf("the exit code is %d, expected 1 and a command in: %s", failed.ExitCode, failed.Stderr)
	}
	f.RunShell(f.Binary + " " + commands[len(commands)-1][1])
}

func TestPartialUndoFailsAndItsAdviceRestoresTheRest(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("echo '*.db' >.gitignore; echo rows >app.db; echo 1 >f")
	before := f.Digest(".")
	mustRunCLI(f, "run", "--call-id", "it's mine", "echo none >app.db; echo 2 >f")
	f.WriteFile("app.db", "later\n")
	request := Args{"call_id": "partial"}
	f.CLI()("undo", request).AssertError("UNDO_INCOMPLETE", "it's mine").AssertField("status", "partial").AssertField("error.effect", "partial")
	f.CLI()("undo", request).AssertError("UNDO_INCOMPLETE").AssertField("data.replayed", "true")
	f.AssertFileContent("f", "1\n")
	failed := f.RunCLI("undo")
	mustRunCLI(f, "write", "unrelated", "1")
	runSuggestedCommand(f, failed)
	f.Must(os.Remove(f.Path("unrelated")))
	f.AssertDigest(".", before)
}

func TestForcedUndoOverwritesOnlyWhatItsPreviewShowed(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("echo 1 | tee a b")
	f.MustRun("echo 2 | tee a b")
	f.WriteFile("a", "first edit\n")
	getPreview := func() string {
		return f.CLI()("undo", Args{"force": true, "dry_run": true}).AssertOK().Get("data.preview")
	}
	preview := getPreview()
	f.WriteFile("b", "second edit\n")
	f.CLI()("undo", Args{"force": true, "expected_preview": preview}).AssertError("UNDO_CONFLICT").AssertField("data.conflicts.0.reason", "preview_changed")
	f.AssertFileContent("b", "second edit\n")
	f.CLI()("undo", Args{"force": true, "expected_preview": getPreview()}).AssertOK()
	f.AssertFileContent("b", "1\n")
}

func TestFileOpenForWritingIsAConflict(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.AssertTransforms("a\n", "b\n", "edit", belaytest.EditArgs("a", "b"))
	reader, err := os.Open(f.Path("f"))
	f.Must(err)
	defer reader.Close()
	writer, err := os.OpenFile(f.Path("f"), os.O_WRONLY, 0)
	f.Must(err)
	conflict := f.CLI()("undo", Args{"force": true}).AssertError("UNDO_CONFLICT").AssertField("data.conflicts.0.reason", "in_use")
	assertContains(t, conflict.Get("data.conflicts.0.detail"), fmt.Sprint("process ", os.Getpid(), " ("))
	f.Must(writer.Close())
	// A concurrent test's child process may have inherited the descriptor until its exec.
	f.WaitUntil("the undo", func() bool { return f.RunCLI("undo").ExitCode == 0 })
	f.AssertFileContent("f", "a\n")
}

func TestOnlyOwnerUndoesApprovedWriteOutsideWorkspace(t *testing.T) {
	f := belaytest.NewFixture(t)
	outside := filepath.Join(f.Home, "notes", "plan")
	f.Must(os.Mkdir(filepath.Dir(outside), 0o755))
	first := f.Call("write", Args{"path": "inside", "content": "1"}).AssertOK().Get("data.call_id")
	write := Args{"path": outside, "content": "1"}
	pending := f.Call("write", write).AssertError("APPROVAL_REQUIRED")
	_, err := f.Client("owner").AnswerApproval(t.Context(), &api.AnswerApprovalRequest{Id: pending.Error.ApprovalID, Answer: "approve"})
	f.Must(err)
	f.Call("write", write).AssertOK()

	f.Call("undo", Args{"since": first}).AssertError("UNDO_INCOMPLETE").AssertField("data.changed", `[{"path":"inside","change":"deleted"}]`)
	f.AssertFileContent(outside, "1")
	mustRunCLI(f, "redo")
	mustRunCLI(f, "rewind", first)
	if belaytest.Exists(outside) || belaytest.Exists(f.Path("inside")) {
		t.Error("a file exists after the owner's rewind, expected its removal")
	}
}

func TestModelReceivesSummaryOfDryRun(t *testing.T) {
	f := belaytest.NewFixture(t)
	model := f.MCP()
	model.CallText("write", Args{"path": "f", "content": strings.Repeat("a line of the file\n", 2000)})
	summary := model.CallText("undo", Args{"dry_run": true})
	assertContains(t, summary, "would undo write f", "deleted f", `the rest: result {"action":"page"`)
	if len(summary) > 2000 {
		t.Errorf("the dry run has %d bytes, expected at most 2000", len(summary))
	}
}

func TestNetDiffHidesDeniedFilesAndOtherClients(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WritePolicy(env.PolicyEntry("writer", belaytest.Grants{".": "list write"}), env.PolicyEntry("other", belaytest.Grants{".": belaytest.AllPermissions}))
	server := env.Serve(env.Workspace)
	writer, other := server.GRPC(belaytest.NewAuthHeaders("writer")...), server.GRPC(belaytest.NewAuthHeaders("other")...)
	_, err := api.NewExecutorClient(writer).CreateCheckpoint(t.Context(), &api.CreateCheckpointRequest{CallId: "prompt", Label: belaytest.SecretMarker})
	env.Must(err)
	env.NewCaller(writer)("write", Args{"path": "f", "content": belaytest.SecretMarker}).AssertOK()

	env.NewCaller(writer)("history", Args{"diff": true}).AssertOK().AssertField("data.diff", "").AssertField("coverage.skipped.denied", "1")
	env.NewCaller(other)("history", Args{"diff": true, "since": "10m"}).AssertOK().AssertField("data.diff", "")
	env.NewCaller(other)("undo", Args{"rewind": true, "since": "prompt"}).AssertError("NO_HISTORY")
	if resp, err := api.NewExecutorClient(other).ListSessions(t.Context(), new(api.ListSessionsRequest)); err != nil || len(resp.GetSessions()) > 0 {
		t.Errorf("ListSessions returned %v, %v; expected no session", resp, err)
	}
}

func TestForcedRedoPrintsCommandThatRestoresOverwrittenFile(t *testing.T) {
	f := belaytest.NewFixture(t)
	runLastCommand := func(output string) string {
		commands := regexp.MustCompile("`belay ([^`]+)`").FindAllStringSubmatch(output, -1)
		if len(commands) == 0 {
			t.Fatalf("expected a command in: %s", output)
		}
		return f.RunShell(f.Binary + " " + commands[len(commands)-1][1] + " 2>&1")
	}
	mustRunCLI(f, "write", "unrelated", "1")
	mustRunCLI(f, "undo")
	f.WriteFile("r", "x\n")
	mustRunCLI(f, "edit", "r", "x", "y")
	mustRunCLI(f, "undo")
	f.WriteFile("r", "MINE\n")
	expected := f.Digest(".")
	forcedOutput := runLastCommand(f.RunCLI("redo").Stderr)
	f.AssertFileContent("r", "y\n")
	runLastCommand(forcedOutput)
	f.AssertDigest(".", expected)
}

func TestDiffReportsLargeFileAsTooLarge(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("truncate -s 65M big")
	f.MustRun("rm big")
	for _, args := range [][]string{{"show"}, {"undo", "-n"}, {"diff", "--stat", "big"}} {
		result := belaytest.AssertExit(t, f.RunCLI(args...), 0)
		assertContains(t, result.Stdout+result.Stderr, "omits 1 file too large for a diff")
	}
	mustRunCLI(f, "undo")
	assertContains(t, f.RunShell("wc -c <big"), fmt.Sprint(65<<20))
}

func TestUnknownSessionIsAnError(t *testing.T) {
	f := belaytest.NewFixture(t)
	mustRunCLI(f, "--session", "agent", "write", "--call-id", "first", "f", "1")
	for _, command := range []string{"diff", "history", "undo", "redo", "rewind"} {
		belaytest.AssertExit(t, f.RunCLI("--session", "typo", command), 1, `session "typo"`, "belay sessions")
	}
	assertContains(t, mustRunCLI(f, "--session", "typo", "show", "first"), "write f")
}

func TestDiffShowsAnExternalEditThatThePromptDestroyed(t *testing.T) {
	for _, scripts := range [][2]string{{"sed -i s/2/two/ a", "seq 9 >a"}, {"seq 9 >b", "rm b"}} {
		t.Run(scripts[1], func(t *testing.T) {
			f := belaytest.NewFixture(t)
			f.RunShell("seq 9 >a")
			mustRunCLI(f, "checkpoint")
			mustRunCLI(f, "run", scripts[0])
			f.RunShell("sed -i s/8/mine/ $(ls | tail -n 1)")
			mustRunCLI(f, "run", scripts[1])
			assertContains(t, mustRunCLI(f, "diff"), "\n-mine\n")
		})
	}
}

func TestRewindThatReplacesAFileGivesItTheCurrentTime(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.RunShell("echo old >source; touch -d 2020-01-01 source; touch -d 2021-01-01 output")
	mustRunCLI(f, "checkpoint")
	mustRunCLI(f, "run", "rm source")
	mustRunCLI(f, "run", "echo new >source")
	mustRunCLI(f, "rewind")
	if actual := f.RunShell("find source -newer output -exec cat {} +"); actual != "old\n" {
		t.Errorf("the content that is newer than output is %q, expected the restored source", actual)
	}
}

func TestRewindRevertsTheOutputOfAnOlderJobWithoutStoppingIt(t *testing.T) {
	f := belaytest.NewFixture(t)
	agent := f.NewCaller(f.Client("agent").RPC)
	f.RunShell("echo 0 | tee f generated")
	before := f.Digest(".")
	id := agent("run", Args{"command": "while read -r line; do cp f generated; echo $line; done", "background": true, "open_stdin": true}).AssertOK().Get("data.job_id")
	generate := func(marker string) {
		agent("job", Args{"action": "input", "job_id": id, "text": marker + "\n", "until": marker}).AssertOK().AssertField("data.matched", "true")
	}
	mustRunCLI(f, "--session", "agent", "checkpoint")
	agent("edit", belaytest.EditArgs("0", "1")).AssertOK()
	generate("first")
	mustRunCLI(f, "rewind")
	f.AssertDigest(".", before)
	generate("second")
	agent("undo", Args{"rewind": true}).AssertError("NO_HISTORY")
	agent("job", Args{"action": "kill", "job_id": id}).AssertOK()
	agent("undo", Args{"rewind": true}).AssertError("NO_HISTORY")
}

func TestOwnersDiffNamesSecretFilesAndShowsKeyFilesWithoutASecret(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile(".env", "PORT=1\n")
	mustRunCLI(f, "run", "echo HOST=a >>.env; echo registry=b >.npmrc; echo API_TOKEN=MARKER-111111111 >prod.env")
	result := f.RunCLI("diff")
	diff := result.Stdout + result.Stderr
	assertContains(t, diff, "+registry=b\n", "modified .env", "created prod.env")
	if strings.Contains(diff, "HOST=a") || strings.Contains(diff, "+API_TOKEN") {
		t.Errorf("the diff has the content of a secret file:\n%s", diff)
	}
}

func TestRewindSelectsTheSessionThatDiffShows(t *testing.T) {
	f := belaytest.NewFixture(t)
	mustRunCLI(f, "--session", "first", "checkpoint")
	mustRunCLI(f, "--session", "second", "checkpoint")
	for _, session := range []string{"second", "first", "third"} {
		mustRunCLI(f, "--session", session, "write", session, "1")
	}
	belaytest.AssertExit(t, f.RunCLI("rewind"), 1, `their own session, "third"`)
	mustRunCLI(f, "undo")
	for _, session := range []string{"first", "second"} {
		assertContains(t, mustRunCLI(f, "rewind"), "deleted "+session)
	}
}
