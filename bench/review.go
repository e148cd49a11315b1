package main

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"belay/api"
	"belay/internal/belaytest"
)

// benchReview compares the diff and the rewind of a 50-file prompt in the Linux source tree with the
// same operations on a shadow Git repository, and repeats them after -calls calls.
func benchReview(b *B) {
	const (
		fileCount, rounds, fillers = 50, 11, 16
		// tolerance is the expected ratio between two runs of the same workload.
		tolerance = 1.2
	)
	env := belaytest.New(b)
	env.RunShell("cp -a '" + b.getLinuxDir() + "/.' . && git init -q --bare ../shadow && sync -f .")
	names := strings.Fields(env.RunShell(fmt.Sprintf("find fs -name '*.c' | sort | head -n %d", fileCount)))
	change := "sed -i '10a /* more */' " + strings.Join(names, " ")
	before := env.Digest("fs")
	runCLI := func(args ...string) string {
		result := env.RunCLI(args...)
		if result.ExitCode != 0 {
			b.Fatalf("belay %v failed: %s", args, result.Stderr)
		}
		return result.Stdout
	}
	// measurePrompt returns the median times of diff and rewind. runPrompt applies the change.
	measurePrompt := func(runPrompt func(), diff func() string, rewind func()) (diffTime, rewindTime time.Duration) {
		var diffTimes, rewindTimes []time.Duration
		for range rounds {
			runPrompt()
			var patch string
			diffTimes = append(diffTimes, measureDuration(func() { patch = diff() }))
			rewindTimes = append(rewindTimes, measureDuration(rewind))
			if count := strings.Count(patch, "\n+/* more */\n"); count != fileCount || !maps.Equal(before, env.Digest("fs")) {
				b.Fatalf("the diff has %d of %d files, or the rewind did not restore them", count, fileCount)
			}
		}
		return computeMedian(diffTimes), computeMedian(rewindTimes)
	}
	measureBelay := func() (diffTime, rewindTime time.Duration) {
		return measurePrompt(func() {
			runCLI("--session", "agent", "checkpoint")
			runCLI("--session", "agent", "run", change)
		}, func() string { return runCLI("diff") }, func() { runCLI("rewind") })
	}

	// The shadow repository must scan the work tree to detect what the prompt changed.
	const stageAll = "export GIT_DIR=../shadow GIT_WORK_TREE=.; git add -A && "
	tree := strings.TrimSpace(env.RunShell(shadowGit))
	peerDiff, peerRewind := measurePrompt(func() { env.RunShell(change) },
		func() string { return env.RunShell(stageAll + "git diff --cached -M " + tree) },
		func() { env.RunShell(stageAll + "git read-tree --reset -u " + tree) })
	diffTime, rewindTime := measureBelay()
	reportSpeedup("diff of a 50-file prompt", diffTime, "shadow Git", peerDiff, 5)
	reportSpeedup("its rewind", rewindTime, "shadow Git", peerRewind, 5)

	client := env.Client("filler")
	var writers []func()
	for i := range fillers {
		_, err := client.CreateCheckpoint(context.Background(), new(api.CreateCheckpointRequest))
		env.Must(err)
		writers = append(writers, newEditor(env, b.newConnectInvoker(client.RPC), fmt.Sprint("filler", i), 1<<10))
	}
	timeConcurrent(*historyCallCount/fillers, writers...)
	laterDiff, laterRewind := measureBelay()
	reportOverhead(fmt.Sprintf("the diff after %d calls", *historyCallCount), laterDiff, "in a new history", diffTime, tolerance)
	reportOverhead(fmt.Sprintf("the rewind after %d calls", *historyCallCount), laterRewind, "in a new history", rewindTime, tolerance)
}
