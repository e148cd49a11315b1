package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"belay/api"
	"belay/internal/belaytest"
)

var (
	scaleSessionCount = flag.Int("sessions", 1000, "number of sessions in the scale suite")
	scaleFileCount    = flag.Int("files", 1_000_000, "number of files in the scale and search-million suites")
)

// benchScale has no targets. Compare runs with different -files values to see how each result
// scales.
func benchScale(b *B) {
	if *scaleSessionCount > 0 {
		benchManySessions(b)
	}
	if *scaleFileCount > 0 {
		benchManyFiles(b)
	}
}

// measureStep prints the duration of step and the daemon's CPU time and memory. CPU time stays
// reliable on a loaded machine.
func (b *B) measureStep(pid int, label string, step func()) {
	before := b.readCPUTime(pid)
	elapsed := measureDuration(step)
	fmt.Printf("%-46s %s, CPU %s; daemon %.0f MB, peak %.0f MB\n", label, formatMillis(elapsed), formatMillis(b.readCPUTime(pid)-before), b.readMemoryMB(pid, "VmRSS"), b.readMemoryMB(pid, "VmHWM"))
}

// readCPUTime returns the total CPU time of the threads of pid.
func (b *B) readCPUTime(pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	if len(threads) == 0 {
		b.Fatalf("cannot read the CPU time of process %d", pid)
	}
	for _, thread := range threads {
		var threadTime time.Duration
		line, _ := os.ReadFile(thread) // the thread may have exited
		_, _ = fmt.Sscan(string(line), &threadTime)
		total += threadTime
	}
	return total
}

// measureChildren returns the number of children of pid and their total anonymous resident memory.
func (b *B) measureChildren(pid int) (count int, megabytes float64) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		ids, _ := os.ReadFile(list) // the thread may have exited
		for id := range strings.FieldsSeq(string(ids)) {
			child, _ := strconv.Atoi(id)
			count, megabytes = count+1, megabytes+b.readMemoryMB(child, "RssAnon")
		}
	}
	return count, megabytes
}

// benchIdleSession measures how long the sandbox of an open session outlives its last command.
func benchIdleSession(b *B) {
	const timeout = 10 * time.Minute
	env := belaytest.New(b)
	env.MCP("--structured").Call("run", belaytest.Args{"command": "true"}).AssertField("data.exit_code", "0")
	startTime, pid := time.Now(), env.DaemonPID()
	initialCount, megabytes := b.measureChildren(pid)
	count, remainingMB := initialCount, megabytes
	for count == initialCount && time.Since(startTime) < timeout {
		time.Sleep(time.Second)
		count, remainingMB = b.measureChildren(pid)
	}
	measurement := fmt.Sprintf("%.1f MB released after %v", megabytes-remainingMB, time.Since(startTime).Round(time.Second))
	reportResult("an idle session that has run a command", measurement, "within 10 minutes", count < initialCount)
	fmt.Printf("  %d processes remain, with %.1f MB; all sessions share the mounter\n", count, remainingMB)
}

func benchManySessions(b *B) {
	round := max(1, *scaleSessionCount/4)
	env := belaytest.New(b)
	env.WriteFile("f", "one\n")
	server := env.Server()
	pid := server.Command.Process.Pid
	var calls []belaytest.Caller
	for len(calls) < *scaleSessionCount {
		b.measureStep(pid, fmt.Sprintf("sessions %d to %d: a read and a command each", len(calls)+1, len(calls)+round), func() {
			for range round {
				call := env.GRPC(api.HeaderSession, fmt.Sprint(len(calls)))
				call("read", belaytest.Args{"path": "f"}).AssertOK()
				call("run", belaytest.Args{"command": "true"}).AssertOK().AssertField("data.exit_code", "0")
				calls = append(calls, call)
			}
		})
		descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		env.Must(err)
		childCount, megabytes := b.measureChildren(pid)
		fmt.Printf("  %d descriptors, connections included; %d child processes with %.0f MB of private memory\n", len(descriptors), childCount, megabytes)
	}
	b.measureStep(pid, "a read in each", func() {
		for _, call := range calls {
			call("read", belaytest.Args{"path": "f"}).AssertOK()
		}
	})
	owner := api.NewExecutorClient(server.GRPC())
	b.measureStep(pid, "deleting them", func() {
		for i := range calls {
			if response, err := owner.DeleteSession(context.Background(), &api.DeleteSessionRequest{Id: fmt.Sprint(i)}); !response.GetDeleted() {
				b.Fatalf("session %d was not deleted: %v", i, err)
			}
		}
	})
}

// getTinyFilePath returns the path of file n in a tree with 100 entries per directory.
func getTinyFilePath(n int) string { return fmt.Sprintf("%02d/%02d/f%d.txt", n/10_000, n/100%100, n) }

// loadTinyFiles returns the root of a tree of -files files.
func loadTinyFiles(env *belaytest.Env) string {
	return loadCachedDir(env, fmt.Sprint("files-", *scaleFileCount), func(dir string) {
		for n := range *scaleFileCount {
			path := filepath.Join(dir, getTinyFilePath(n))
			if n%100 == 0 {
				env.Must(os.MkdirAll(filepath.Dir(path), 0o755))
			}
			env.Must(os.WriteFile(path, fmt.Appendf(nil, "file %d.\n", n), 0o644))
		}
	})
}

func benchManyFiles(b *B) {
	env := belaytest.New(b)
	env.Workspace = loadTinyFiles(env)
	pid := env.Serve(env.Workspace).Command.Process.Pid
	client := env.Client("bench")
	call := env.NewCaller(client.RPC)
	const timeoutMillis = 3_600_000
	run := func(command string) {
		call("run", belaytest.Args{"command": command, "timeout_ms": timeoutMillis}).AssertOK().AssertField("data.exit_code", "0").AssertField("data.uncovered", "[]")
	}
	glob := func() {
		call("glob", belaytest.Args{"pattern": "**/f77.txt"}).AssertOK().AssertField("data.total", "1")
	}
	grep := func() {
		if found := call("grep", belaytest.Args{"pattern": `file 77\.`}).AssertOK().AssertField("data.total_matches", "1"); found.Get("status") != "completed" {
			fmt.Printf("the next grep was truncated after %s files, by its %s\n", found.Get("coverage.scanned_files"), found.Get("coverage.truncated_by"))
		}
	}
	undo := func() { call("undo", nil).AssertOK() }
	fmt.Printf("%d files\n", *scaleFileCount)
	for _, step := range []struct {
		label string
		run   func()
	}{
		{"the first call, a read", func() { call("read", belaytest.Args{"path": getTinyFilePath(0)}).AssertOK() }},
		{"the first glob", glob},
		{"the first grep", grep},
		{"the first command", func() { run("true") }},
		{"the rest of the index and the baseline", func() {
			_, err := client.IndexWorkspace(context.Background(), new(api.IndexWorkspaceRequest))
			env.Must(err)
		}},
		{"a glob", glob},
		{"a grep", grep},
		{"an edit", func() {
			call("edit", belaytest.Args{"path": getTinyFilePath(1), "old_string": "file", "new_string": "edited"}).AssertOK()
		}},
		{"a grep after it", grep},
		{"its undo", undo},
		{"a command that changes nothing", func() { run("true") }},
		{"a command that removes 100 files", func() { run("rm -r 00/01") }},
		{"its undo", undo},
		{"a glob after it", glob},
		{"ten idle seconds", func() { time.Sleep(10 * time.Second) }},
	} {
		b.measureStep(pid, step.label, step.run)
	}
	for _, peer := range []string{"fd -g f77.txt", `rg -c 'file 77\.' .`} {
		fmt.Printf("%-46s %s\n", peer, formatMillis(measureDuration(func() { env.RunShell(peer) })))
	}
	if actual := env.ReadFile(getTinyFilePath(100)); actual != "file 100.\n" {
		b.Errorf("file content after undo = %q, expected \"file 100.\\n\"", actual)
	}
}
