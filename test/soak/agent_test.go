//go:build full && linux

package soak_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/google/go-cmp/cmp"

	"belay/api"
	"belay/client"
	"belay/internal/belaytest"
)

// A soakAgent modifies a separate directory through `belay mcp`, and verifies each response.
type soakAgent struct {
	*soak
	dir    string
	random *rand.Rand
	server atomic.Pointer[belaytest.MCP]

	callSeq, count int
	// killSeqAtStart is the value of soak.killSeq when the current step started.
	killSeqAtStart int64
}

func newSoakAgent(s *soak, number int) *soakAgent {
	a := &soakAgent{soak: s, dir: fmt.Sprint("agent", number), random: rand.New(rand.NewPCG(uint64(number), 1))}
	for _, name := range []string{"count", "twin", "seed/a", "seed/b/c", "play/a"} {
		s.WriteFile(a.dir+"/"+name, "count 0\n")
	}
	// The large file exceeds the 64 MiB limit of an edit. It is outside a.dir, which most steps hash.
	s.RunShell(fmt.Sprintf("mkdir %[1]s-large; yes %[1]s | head -c 70M >%[1]s-large/data", a.dir))
	return a
}

func (a *soakAgent) listSteps() []func() {
	return []func(){
		a.verifyCount, a.verifyCount, a.editCount, a.patchCount, a.writeAndUndo, a.runBatch, a.runCommand, a.runCommand, a.runJob, a.runScript,
		a.runInNamedShell, a.modifyLargeFile, a.diffAndRewind, a.uploadAndDownload, a.runShortSession, a.closeSession,
	}
}

func (a *soakAgent) runStep(step func()) {
	a.killSeqAtStart = a.killSeq.Load()
	step()
}

// call calls tool. If the MCP server is killed, it retries through a new one, as a client would.
func (a *soakAgent) call(tool string, args Args) belaytest.Outcome {
	for {
		if a.server.Load() == nil {
			a.server.Store(a.MCP("--structured"))
		}
		a.callCount.Add(1)
		if response, completed := a.server.Load().TryRequest("tools/call", Args{"name": tool, "arguments": args}); completed {
			var result belaytest.ToolResult
			a.Must(json.Unmarshal(response.Result, &result))
			return a.ParseOutcome(result.StructuredContent)
		}
		a.closeSession()
	}
}

func (a *soakAgent) newCallID() string {
	a.callSeq++
	return fmt.Sprint(a.dir, "-", a.callSeq)
}

func (a *soakAgent) callWithID(tool string, args Args) belaytest.Outcome {
	return a.call(tool, belaytest.SetArgs(args, "call_id", a.newCallID()))
}

// runCLI runs the CLI in the session a.dir, and returns its standard output. It must succeed even
// if the daemon is killed meanwhile.
func (a *soakAgent) runCLI(args ...string) string {
	a.t.Helper()
	a.callCount.Add(1)
	return belaytest.AssertExit(a.t, a.RunCLI(append([]string{"--session", a.dir}, args...)...), 0).Stdout
}

// overlapsKill reports whether a process has been killed during the current step.
func (a *soakAgent) overlapsKill() bool {
	return a.killSeqAtStart%2 != 0 || a.killSeq.Load() != a.killSeqAtStart
}

// checkCompleted reports whether outcome succeeded with expected at path. It fails the test if not,
// unless a kill overlapped the current step.
func (a *soakAgent) checkCompleted(outcome belaytest.Outcome, path, expected string) bool {
	a.t.Helper()
	if !a.overlapsKill() {
		outcome.AssertOK().AssertField(path, expected)
	}
	return outcome.Error.Code == "" && outcome.Get(path) == expected
}

// closeSession ends the session, which terminates its jobs.
func (a *soakAgent) closeSession() {
	if server := a.server.Swap(nil); server != nil {
		_ = server.Stdin.Close()
		_ = server.Command.Wait() // the server may have been killed
	}
}

// verifyCount checks that each increment was applied exactly once.
func (a *soakAgent) verifyCount() {
	a.call("read", Args{"path": a.dir + "/count"}).AssertOK().AssertField("data.text", fmt.Sprintf("count %d\n", a.count))
	a.call("grep", Args{"pattern": fmt.Sprintf("^count %d$", a.count), "path": a.dir, "glob": []string{"count", "twin"}}).AssertOK().AssertField("data.total_files", "2")
	a.call("glob", Args{"pattern": []string{a.dir + "/seed/**"}}).AssertOK().AssertField("data.total", "2")
	a.call("history", Args{"limit": 5}).AssertOK()
}

func (a *soakAgent) editCount() {
	for _, name := range []string{"/count", "/twin"} {
		a.callWithID("edit", Args{"path": a.dir + name, "old_string": fmt.Sprintln("count", a.count), "new_string": fmt.Sprintln("count", a.count+1)}).AssertOK()
	}
	a.count++
}

func (a *soakAgent) patchCount() {
	const hunk = "--- a/%[1]s/%[2]s\n+++ b/%[1]s/%[2]s\n@@ -1 +1 @@\n-count %d\n+count %d\n"
	a.callWithID("patch", Args{"patch": fmt.Sprintf(hunk, a.dir, "count", a.count, a.count+1) + fmt.Sprintf(hunk, a.dir, "twin", a.count, a.count+1)}).AssertOK()
	a.count++
}

// undoAndVerify undoes the call of outcome, and checks that the digest of dir equals before.
func (a *soakAgent) undoAndVerify(outcome belaytest.Outcome, dir string, before map[string]string) {
	a.t.Helper()
	if outcome.Get("data.changed.0") != "" {
		a.callWithID("undo", Args{"calls": []string{outcome.Get("data.call_id")}}).AssertOK()
	}
	if diff := cmp.Diff(before, a.Digest(dir)); diff != "" {
		a.t.Errorf("undo left a difference (-expected +actual):\n%s\nafter %s", diff, outcome.JSON)
	}
}

func (a *soakAgent) writeAndUndo() {
	before := a.Digest(a.dir)
	a.undoAndVerify(a.callWithID("write", Args{"path": a.dir + "/new/deep/file", "content": strconv.Itoa(a.callSeq)}).AssertOK(), a.dir, before)
}

func (a *soakAgent) runBatch() {
	before := a.Digest(a.dir)
	copied := a.callWithID("batch", belaytest.BatchArgs(fmt.Sprintf("copy %s/seed %[1]s/copy%d", a.dir, a.callSeq)))
	if a.checkCompleted(copied, "status", "completed") {
		a.undoAndVerify(copied, a.dir, before)
	}
}

func (a *soakAgent) runCommand() {
	before := a.Digest(a.dir)
	result := a.callWithID("run", Args{"command": belaytest.GenerateScript(a.random) + `echo >"$TMPDIR/litter"`, "cwd": a.dir + "/play"})
	if a.checkCompleted(result, "data.exit_code", "0") {
		a.undoAndVerify(result.AssertField("data.sandbox.backend", a.backend), a.dir, before)
	}
}

// runJob starts a job with a detached child. Half of the jobs run until their session ends.
func (a *soakAgent) runJob() {
	started := a.callWithID("run", Args{"command": "setsid sleep 3600 & echo ready; cat", "background": true, "open_stdin": true, "pty": a.random.IntN(2) == 0})
	if !a.checkCompleted(started, "data.running", "true") {
		return
	}
	id := started.Get("data.job_id")
	echoed := a.call("job", Args{"action": "input", "job_id": id, "text": "ping\n", "until": "ping"})
	if a.checkCompleted(echoed, "data.matched", "true") && a.random.IntN(2) == 0 {
		a.checkCompleted(a.call("job", Args{"action": "kill", "job_id": id}), "data.running", "false")
	}
}

func (a *soakAgent) runScript() {
	before := a.Digest(a.dir)
	result := a.callWithID("run_code", belaytest.ScriptArgs(fmt.Sprintf(`
		await tools.result({action: "put", items: [{a: 1}]})
		await tools.write({path: "%s/scripted%d", content: "x"})
		return (await tools.read({path: "%[1]s/scripted%[2]d"})).data.text`, a.dir, a.callSeq)))
	if a.checkCompleted(result, "data.value", "x") {
		a.undoAndVerify(result, a.dir, before)
	}
}

func (a *soakAgent) runInNamedShell() {
	shell, value := fmt.Sprint("shell", a.random.IntN(4)), a.newCallID()
	if a.checkCompleted(a.callWithID("run", Args{"shell": shell, "command": "export VALUE=" + value}), "data.exit_code", "0") {
		a.checkCompleted(a.callWithID("run", Args{"shell": shell, "command": "printf %s $VALUE"}), "data.stdout", value)
	}
}

func (a *soakAgent) modifyLargeFile() {
	dir, marker := a.dir+"-large", a.newCallID()
	before := a.Digest(dir)
	result := a.callWithID("run", Args{"command": fmt.Sprintf("echo %s | dd of=data bs=1M seek=%d conv=notrunc", marker, a.random.IntN(70)), "cwd": dir})
	if a.checkCompleted(result, "data.exit_code", "0") {
		a.call("grep", Args{"pattern": marker, "path": dir}).AssertOK().AssertField("data.total_files", "1")
		a.undoAndVerify(result, dir, before)
	}
}

// diffAndRewind creates a checkpoint, writes two files, checks the diff, and rewinds.
func (a *soakAgent) diffAndRewind() {
	before, checkpoint := a.Digest(a.dir), a.newCallID()
	a.runCLI("checkpoint", "--call-id", checkpoint, "prompt")
	for _, name := range []string{"/first", "/new/second"} {
		a.runCLI("write", a.dir+name, "--content", checkpoint+"\n")
	}
	if diff := a.runCLI("diff"); strings.Count(diff, "diff --git") != 2 || strings.Count(diff, "\n+"+checkpoint+"\n") != 2 {
		a.t.Errorf("the diff since checkpoint %s is not the creation of two files:\n%s", checkpoint, diff)
	}
	a.runCLI("rewind")
	belaytest.AssertSameTree(a.t, before, a.Digest(a.dir))
}

// uploadAndDownload transfers a file of up to four chunks in both directions, and undoes the upload.
func (a *soakAgent) uploadAndDownload() {
	before, callID := a.Digest(a.dir), a.newCallID()
	source, remote, target := filepath.Join(a.Home, a.dir+".source"), a.dir+"/uploaded", filepath.Join(a.Home, a.dir+".target")
	content := strings.Repeat(callID, 1+a.random.IntN(4*api.TransferChunkBytes/len(callID)))
	a.WriteFile(source, content)
	a.runCLI("upload", "--call-id", callID, source, remote)
	a.callCount.Add(1)
	// A download that the daemon's death interrupts fails, because it may have written some bytes.
	if download := a.RunCLI("download", remote, target); download.ExitCode == 0 || !a.overlapsKill() {
		belaytest.AssertExit(a.t, download, 0)
		if actual := a.ReadFile(target); actual != content {
			a.t.Errorf("the %d downloaded bytes differ from the %d bytes of upload %s", len(actual), len(content), callID)
		}
	}
	a.runCLI("undo", callID)
	belaytest.AssertSameTree(a.t, before, a.Digest(a.dir))
}

// runShortSession runs one command in a new session of the Go client, and deletes the session.
func (a *soakAgent) runShortSession() {
	a.verifyCount() // starts the daemon
	sessionClient, err := client.New(client.Options{StateDir: a.State, NoStart: true, Workspace: a.Workspace, Session: a.newCallID()})
	a.Must(err)
	defer sessionClient.Close()
	a.callCount.Add(2)
	a.checkCompleted(a.NewCaller(sessionClient.RPC)("run", Args{"command": `echo >"$TMPDIR/litter"`}), "data.exit_code", "0")
	for {
		if _, err := sessionClient.DeleteSession(a.t.Context(), new(api.DeleteSessionRequest)); api.CodeOf(err) != api.Unavailable {
			a.Must(err)
			return
		}
		a.verifyCount()
	}
}
