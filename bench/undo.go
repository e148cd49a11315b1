package main

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"strings"
	"time"

	"belay/api"
	"belay/internal/belaytest"
)

// shadowGit snapshots the workspace into a separate git directory, as other agent tools do.
const shadowGit = "export GIT_DIR=../shadow GIT_WORK_TREE=.; git add -A && git write-tree"

// benchUndo compares the recording of commands in the Linux source tree with shadowGit.
func benchUndo(b *B) {
	env := belaytest.New(b)
	env.RunShell("cp -a '" + b.getLinuxDir() + "/.' . && git init -q --bare ../shadow && sync -f .")
	rpc := env.Client("bench")
	run := func(script string) *api.JobReport {
		report, err := rpc.RunCommand(context.Background(), &api.RunCommandRequest{Command: &script})
		if err != nil || report.GetExitCode() != 0 {
			b.Fatalf("RunCommand(%s) failed: error = %v, stderr = %s", script, err, report.GetStderr())
		}
		return report
	}

	scanTime := measureMedians(3, func() { env.RunShell("rg -c 'no such text' . || true") })[0]
	reportOverhead("the first command", measureDuration(func() { run("true") }), "one ripgrep scan", scanTime, 1)
	belayTime := measureDuration(func() { runOnHost(b, env) })
	reportSpeedup("first baseline", belayTime, "shadow Git", measureDuration(func() { env.RunShell(shadowGit) }), 3)
	size, peer := b.measureDirSize(filepath.Join(env.State, "workspaces")), b.measureDirSize(filepath.Join(env.Dir, "shadow"))
	reportResult("its size, as the sum of its files", fmt.Sprintf("%d MB, shadow Git %d MB", size/1e6, peer/1e6), "no larger", size <= peer)

	times := measureMedians(300, func() { run("true") }, func() { env.Must(env.Command("bash", "-c", "true").Run()) })
	reportOverhead("a command that changes nothing", times[0], "bash -c true", times[1], 4)

	for _, c := range []struct {
		files, rounds int
		target        float64
	}{{1, 101, 50}, {500, 15, 5}} {
		names := strings.Fields(env.RunShell(fmt.Sprintf("find fs -name '*.c' | sort | head -n %d", c.files)))
		change := "for f in " + strings.Join(names, " ") + "; do echo '/* more */' >>$f; done"
		// The same command on copies in the session's temp directory is not recorded. Rounds run back to
		// back, so that work deferred to the next command is included.
		run(`cp --parents ` + strings.Join(names, " ") + ` "$TMPDIR"`)
		unrecorded := measureMedians(c.rounds, func() { run(`cd "$TMPDIR"; ` + change) })[0]
		recorded := measureMedians(c.rounds, func() {
			if report := run(change); len(report.GetChanged()) != c.files && len(report.GetOverflow()) == 0 {
				b.Fatalf("the command changed %d files, but its report lists %d and no overflow", c.files, len(report.GetChanged()))
			}
		})[0]
		var shadow []time.Duration
		for range 7 {
			env.RunShell(change)
			shadow = append(shadow, measureDuration(func() { env.RunShell(shadowGit) }))
		}
		reportSpeedup(fmt.Sprintf("recording adds, changed files: %d", c.files), recorded-unrecorded, "shadow Git", computeMedian(shadow), c.target)
	}

	before := env.Digest("drivers")
	removal := measureDuration(func() { run("rm -rf drivers") })
	env.KillDaemon()
	restoring := measureDuration(func() {
		if result := env.RunCLI("undo"); result.ExitCode != 0 {
			b.Fatalf("belay undo failed: %s", result.Stderr)
		}
	})
	exact := maps.Equal(before, env.Digest("drivers"))
	reportResult("rm -rf drivers, kill -9, undo", fmt.Sprintf("%d entries removed in %s, back in %s", len(before), formatMillis(removal), formatMillis(restoring)), "exact", exact)
	if !exact {
		b.Errorf("the digest of drivers differs after undo")
	}
}

// runOnHost runs a command outside the sandbox, which waits for the baseline.
func runOnHost(b *B, env *belaytest.Env) {
	env.WriteFile(env.Config, "tier = 'full'")
	defer env.WriteFile(env.Config, "")
	if result := env.RunCLI("run", "true"); result.ExitCode != 0 {
		b.Fatalf("belay run true failed: %s", result.Stderr)
	}
}

// measureDirSize returns the total size of the files under dir. Counting blocks would favor a store with
// few files.
func (b *B) measureDirSize(dir string) (bytes int64) {
	err := filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			bytes += info.Size()
		}
		return err
	})
	if err != nil {
		b.Fatalf("measuring the directory size failed: %v", err)
	}
	return bytes
}
