//go:build full

package history_test

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func TestLargeWorkspaceSurvivesAnInterruptedBaselineAndStaysSmall(t *testing.T) {
	f := belaytest.NewFixture(t)
	for n := range 100_000 {
		f.WriteFile(fmt.Sprintf("%d/%d", n/1000, n), strings.Repeat(fmt.Sprintln("file", n), 10))
	}
	f.RunShell("truncate -s 20G sparse; git init -q nested")
	f.Call("stat", Args{"path": "sparse"}).AssertOK()
	state := filepath.Join(f.State, "workspaces")
	size := func() int { // without the indexes of the baseline's packs, which are written later
		bytes, err := strconv.Atoi(strings.Fields(f.RunShell("du -sb --exclude=*.idx " + state + " || true"))[0])
		f.Must(err)
		return bytes
	}
	f.WaitUntil("the baseline to start", func() bool { return size() > 1e6 })
	f.KillDaemon()

	belaytest.AssertExit(t, f.RunCLI("index"), 0)
	f.RunCLI("stop")
	before, tree := size(), f.Digest("0")
	if before > 40e6 {
		t.Errorf("the baseline of 11 MB of files occupies %d bytes, expected at most 40 MB", before)
	}
	first := f.MustRun("echo x >>0/0").Get("data.call_id")
	for n := range 200 {
		f.MustRun(fmt.Sprint("echo x >>0/", n))
	}
	if grown := size() - before; grown > 2e6 {
		t.Errorf("200 one-line changes grew the history by %d bytes, expected at most 2 MB", grown)
	}
	f.Call("undo", Args{"since": first}).AssertOK()
	f.AssertDigest("0", tree)
	if tempFiles := f.RunShell("find . " + state + " -name '*.tmp' -o -name '.belay*'"); tempFiles != "" {
		t.Errorf("leftover temp files: %s", tempFiles)
	}
}

func TestUndoSucceedsWhileAnEditorRunsGitStatus(t *testing.T) {
	f := belaytest.NewFixture(t)
	const commit = "git add -A; git -c user.name=a -c user.email=a@example.com commit -qm commit"
	f.RunShell("git init -q; for name in $(seq 30); do echo 1 >$name; done; " + commit)
	f.MustRun("sed -i s/1/2/ *; " + commit)
	editor := f.Command("bash", "-c", "until [ -e ../stop ]; do git status --short; sleep 0.3; done")
	f.Must(editor.Start())
	defer func() {
		f.WriteFile("../stop", "")
		f.Must(editor.Wait())
	}()
	for range 20 {
		mustRunCLI(f, "undo")
		f.AssertFileContent("30", "1\n")
		mustRunCLI(f, "redo")
	}
}
