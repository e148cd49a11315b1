package history_test

import (
	"strings"
	"testing"

	"belay/internal/belaytest"
)

func runCLIIn(env *belaytest.Env, dir string, args ...string) belaytest.Result {
	command := env.Command(env.Binary, args...)
	command.Dir = dir
	return env.Run(command)
}

func TestHistoryFollowsARenamedDirectoryAndNotItsPath(t *testing.T) {
	for _, order := range []string{"renamed first", "new first"} {
		t.Run(order, func(t *testing.T) {
			f := belaytest.NewFixture(t, belaytest.Unprivileged)
			f.WriteFile("notes", "work")
			f.MustRun("rm notes")
			sleep := belaytest.NewSleepCommand()
			f.CLI()("run", belaytest.Args{"command": string(sleep), "background": true})
			renamed := f.Workspace + "-renamed"
			f.RunShell(`dir=$PWD; mv "$dir" "$dir-renamed"; mkdir "$dir"`)
			if order == "renamed first" {
				belaytest.AssertExit(t, f.RunCLI("workspaces"), 0, "moved", renamed)
				belaytest.AssertExit(t, runCLIIn(f.Env, renamed, "history"), 0, "rm notes")
			}
			if listed := belaytest.AssertExit(t, f.RunCLI("history"), 0); strings.Contains(listed.Stdout, "rm notes") {
				t.Errorf("the new directory inherited history:\n%s", listed.Stdout)
			}
			belaytest.AssertExit(t, f.RunCLI("prune"), 0)
			belaytest.AssertExit(t, runCLIIn(f.Env, renamed, "undo"), 0)
			f.AssertFileContent(renamed+"/notes", "work")
			if belaytest.Exists(f.Path("notes")) || sleep.CountProcesses() > 0 {
				t.Error("the undo wrote to the old path, or the job of the old path is still running")
			}
		})
	}
}

func TestPruneRetainsTheHistoryOfADirectoryThatMovedToAnotherParent(t *testing.T) {
	f := belaytest.NewFixture(t, belaytest.Unprivileged)
	oldPath, newPath := f.Home+"/code/project", f.Home+"/archive/2020/project"
	f.WriteFile(oldPath+"/notes", "work")
	belaytest.AssertExit(t, runCLIIn(f.Env, oldPath, "run", "rm notes"), 0)
	f.RunShell("cd; mkdir -p archive/2020; mv code/project archive/2020")
	belaytest.AssertExit(t, f.RunCLI("workspaces"), 0, "moved", oldPath+" -> "+newPath)
	belaytest.AssertExit(t, f.RunCLI("prune", "--all"), 0)
	belaytest.AssertExit(t, runCLIIn(f.Env, newPath, "undo"), 0)
	f.AssertFileContent(newPath+"/notes", "work")
}

func TestBackupOfStateAndProjectRetainsHistory(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("notes", "work")
	f.MustRun("rm notes")
	belaytest.AssertExit(t, f.RunCLI("stop"), 0)
	f.RunShell(`for dir in "$PWD" "` + f.State + `"; do cp -a "$dir" "$dir.copy"; rm -rf "$dir"; mv "$dir.copy" "$dir"; done`)
	belaytest.AssertExit(t, f.RunCLI("workspaces"), 0, "present")
	belaytest.AssertExit(t, f.RunCLI("undo"), 0)
	f.AssertFileContent("notes", "work")
}

func TestCommandThatRemovedTheRootCanBeUndone(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile(f.Config, `tier = "full"`)
	f.WriteFile("notes", "work")
	belaytest.AssertExit(t, f.RunCLI("run", `dir=$PWD; cd /; rm -r "$dir"; mkdir "$dir"`), 0)
	belaytest.AssertExit(t, f.RunCLI("undo"), 0)
	f.AssertFileContent("notes", "work")
}

func TestWorkspacesAreListedPrunedAndRemoved(t *testing.T) {
	f := belaytest.NewFixture(t, belaytest.Unprivileged)
	deleted, removed := f.Workspace+"-deleted", f.Workspace+"-removed"
	f.RunShell(`mkdir "$PWD-deleted" "$PWD-removed"`)
	for _, dir := range []string{f.Workspace, deleted, removed} {
		belaytest.AssertExit(t, runCLIIn(f.Env, dir, "write", "file", "--content", "text"), 0)
	}
	belaytest.AssertExit(t, f.RunCLI("status"), 0, "the state directory takes", "MB on disk")
	belaytest.AssertExit(t, f.RunCLI("stop"), 0)
	f.RunShell(`rm -r "$PWD-deleted"`)

	belaytest.AssertExit(t, f.RunCLI("workspaces"), 0, " MB", "gone", deleted, removed)
	belaytest.AssertExit(t, f.RunCLI("prune", "--dry-run"), 0, "would remove the state of "+deleted)
	belaytest.AssertExit(t, f.RunCLI("prune"), 0, "removed the state of "+deleted)
	belaytest.AssertExit(t, runCLIIn(f.Env, removed, "history"), 0, "write")
	belaytest.AssertExit(t, runCLIIn(f.Env, removed, "workspaces", "remove", "."), 0, "removed the state of "+removed)
	belaytest.AssertExit(t, f.RunCLI("workspaces", "remove", removed), 1, "there is no workspace")
	if count := f.RunShell(`ls "` + f.State + `/workspaces" | wc -l`); count != "1\n" {
		t.Errorf("the state has %q workspaces, expected 1", count)
	}
	f.AssertFileContent(removed+"/file", "text")
}
