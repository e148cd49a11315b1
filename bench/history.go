package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"belay/api"
	"belay/internal/belaytest"
)

var historyCallCount = flag.Int("calls", 100_000, "the length of the history in the long-history and review suites")

// editedFileBytes is the size of the file in a durable edit.
const editedFileBytes = 16 << 10

// generateSource returns about size bytes of Go source, with the value of counter in the middle.
func generateSource(size, counter int) string {
	var half strings.Builder
	for i := 0; half.Len() < size/2; i++ {
		fmt.Fprintf(&half, "func step%d(state *State) error { return state.advance(%d) }\n", i, i*i)
	}
	return fmt.Sprintf("%sconst counter = %d\n%[1]s", half.String(), counter)
}

// newEditor creates the file name, and returns a function that increments its counter with one
// edit.
func newEditor(env *belaytest.Env, call invoker, name string, size int) func() {
	env.WriteFile(name, generateSource(size, 0))
	counter := 0
	return func() {
		call(&api.EditFileRequest{
			Path: name, OldString: new(fmt.Sprintf("counter = %d\n", counter)), NewString: new(fmt.Sprintf("counter = %d\n", counter+1)),
		})
		counter++
	}
}

// replaceDurably is the lower bound for a durable edit: write, fsync, rename, fsync the directory.
func replaceDurably(path, content string) error {
	file, err := os.Create(path + ".tmp")
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	if err := errors.Join(err, file.Sync(), file.Close(), os.Rename(path+".tmp", path)); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// newGitRecorder returns a function that edits a file and stores the same record as belay, using
// git subprocesses.
func newGitRecorder(env *belaytest.Env) func() {
	repository, path := filepath.Join(env.Dir, "peer.git"), filepath.Join(env.Dir, "peer.txt")
	env.RunShell("git init -q --bare --object-format=sha256 " + repository)
	git := func(input string, args ...string) string {
		command := env.Command("git", append([]string{"--git-dir", repository, "-c", "core.fsync=all"}, args...)...)
		command.Stdin = strings.NewReader(input)
		out, err := command.Output()
		env.Must(err)
		return strings.TrimSpace(string(out))
	}
	counter, after := 0, generateSource(editedFileBytes, 0)
	return func() {
		before := after
		counter++
		after = generateSource(editedFileBytes, counter)
		var tree strings.Builder
		for name, content := range map[string]string{"0.before": before, "0.after": after, "meta.json": fmt.Sprintf(`{"sequence":%d}`, counter)} {
			fmt.Fprintf(&tree, "100644 blob %s\t%s\n", git(content, "hash-object", "-w", "--stdin"), name)
		}
		git("", "update-ref", fmt.Sprint("refs/calls/", counter), git("edit", "commit-tree", git(tree.String(), "mktree")), "")
		env.Must(replaceDurably(path, after))
	}
}

// timeConcurrent runs each of writers count times, concurrently, and returns the mean time per
// edit.
func timeConcurrent(count int, writers ...func()) time.Duration {
	return measureDuration(func() {
		var group sync.WaitGroup
		for _, write := range writers {
			group.Go(func() {
				for range count {
					write()
				}
			})
		}
		group.Wait()
	}) / time.Duration(count*len(writers))
}

// benchDurableEdit edits a 16 KB file through gRPC, with history and audit enabled.
func benchDurableEdit(b *B) {
	env := belaytest.New(b)
	client := b.newGRPCInvoker(env, env.Server())
	var writers []func()
	for i := range 8 {
		writers = append(writers, newEditor(env, client, fmt.Sprint("file", i), editedFileBytes))
	}
	content := generateSource(editedFileBytes, 0)
	baseline := func() { env.Must(replaceDurably(filepath.Join(env.Dir, "floor.txt"), content)) }
	timeConcurrent(20, writers...)

	times := measureMedians(1500, writers[0], baseline)
	reportOverhead("a durable edit of 16 KB", times[0], "temp, sync, rename, sync", times[1], 2)
	reportSpeedup("the same edit", times[0], "recorded by git subprocesses", measureMedians(100, newGitRecorder(env))[0], 5)
	times = measureMedians(1500, newEditor(env, b.newConnectInvoker(env.Server().GRPC()), "other", editedFileBytes), baseline)
	reportOverhead("the same with net/http's client of HTTP/2", times[0], "temp, sync, rename, sync", times[1], 2)

	// These are means, so they include the time that journal flushes delay edits.
	var oneWriter, eightWriters []time.Duration
	for range 5 {
		oneWriter, eightWriters = append(oneWriter, timeConcurrent(600, writers[0])), append(eightWriters, timeConcurrent(150, writers...))
	}
	reportSpeedup("eight writers, per edit", computeMedian(eightWriters), "one writer", computeMedian(oneWriter), 2)
}

// benchLongHistory compares a workspace that has -calls recorded calls with a new one.
func benchLongHistory(b *B) {
	const (
		fillers = 16
		// tolerance is the expected ratio between two runs of the same workload.
		tolerance = 1.1
	)
	long, short := belaytest.New(b), belaytest.New(b)
	client, local := long.Client("bench"), func(env *belaytest.Env) invoker { return b.newConnectInvoker(env.Client("bench").RPC) }
	first := long.NewCaller(client.RPC)("write", belaytest.Args{"path": "first", "content": "1"}).AssertOK().Get("data.call_id")
	var writers []func()
	for i := range fillers {
		writers = append(writers, newEditor(long, local(long), fmt.Sprint("filler", i), 1<<10))
	}
	timeConcurrent(*historyCallCount/fillers, writers...)

	calls := fmt.Sprint(*historyCallCount, " calls")
	times := measureMedians(1000, newEditor(long, local(long), "f", editedFileBytes), newEditor(short, local(short), "f", editedFileBytes))
	reportOverhead("an edit after "+calls, times[0], "in a new history", times[1], tolerance)

	mustRunCLI := func(env *belaytest.Env, args ...string) {
		if result := env.RunCLI(args...); result.ExitCode != 0 {
			b.Fatalf("belay %v failed: %s", args, result.Stderr)
		}
	}
	var starts [2][]time.Duration
	for range 31 {
		for i, env := range []*belaytest.Env{long, short} {
			mustRunCLI(env, "stop")
			starts[i] = append(starts[i], measureDuration(func() { mustRunCLI(env, "write", "--overwrite", "started", api.NewID()) }))
		}
	}
	reportOverhead("start-up to a first write after "+calls, computeMedian(starts[0]), "in a new history", computeMedian(starts[1]), tolerance)

	call := long.NewCaller(client.RPC)
	for _, query := range []struct {
		label, tool string
		args        belaytest.Args
	}{
		{"the newest page of history", "history", nil},
		{"the history of a file changed only at first", "history", belaytest.Args{"path": "first"}},
		{"the diff of the oldest call", "history", belaytest.Args{"call": first}},
		{"a dry run of undoing the oldest call", "undo", belaytest.Args{"calls": []string{first}, "dry_run": true}},
	} {
		elapsed := measureMedians(11, func() { call(query.tool, query.args).AssertOK() })[0]
		reportResult(query.label, formatMillis(elapsed), "under 100 ms", elapsed < 100*time.Millisecond)
	}
}
