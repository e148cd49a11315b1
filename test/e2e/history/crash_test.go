//go:build full && linux

package history_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"belay/api"
	"belay/internal/belaytest"
)

// A counter is a set of files that one writer increments together, with one call per increment.
type counter struct {
	names             []string
	acknowledgedCount int
}

func formatCounterContent(n int) string {
	return fmt.Sprintf("count %d\n", n) + strings.Repeat("padding\n", 2000)
}

// nextRequest returns the patch that increments the count in every file.
func (c *counter) nextRequest() *api.PatchFileRequest {
	var patch strings.Builder
	for _, name := range c.names {
		fmt.Fprintf(&patch, "--- a/%s\n+++ b/%[1]s\n@@ -1,2 +1,2 @@\n-count %d\n+count %d\n padding\n", name, c.acknowledgedCount, c.acknowledgedCount+1)
	}
	return &api.PatchFileRequest{Patch: patch.String(), CallId: fmt.Sprint(c.names[0], "-", c.acknowledgedCount)}
}

// assertConsistent fails the test unless each file is complete and contains the acknowledged or the
// in-flight count. If recovered is true, all files must contain the same count.
func (c *counter) assertConsistent(t *testing.T, env *belaytest.Env, recovered bool) {
	t.Helper()
	for _, name := range c.names {
		actual := env.ReadFile(name)
		if actual != formatCounterContent(c.acknowledgedCount) && actual != formatCounterContent(c.acknowledgedCount+1) || recovered && actual != env.ReadFile(c.names[0]) {
			t.Fatalf("%s starts %.20q and has %d bytes, after count %d was acknowledged; expected that count or the next, equal in all files after recovery", name, actual, len(actual), c.acknowledgedCount)
		}
	}
}

func TestTwoHundredKillsUnderLoadLoseNothing(t *testing.T) {
	env := belaytest.New(t)
	counters := []*counter{{names: []string{"a"}}, {names: []string{"b"}}, {names: []string{"c", "d/e", "d/f"}}, {names: []string{"g", "h"}}}
	for _, c := range counters {
		for _, name := range c.names {
			env.WriteFile(name, formatCounterContent(0))
		}
	}
	before := env.Digest(".")
	first := env.CLI()("write", Args{"path": "marker", "content": ""}).AssertOK().Get("data.call_id")
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 200 {
		client := env.Client("load")
		env.NewCaller(client.RPC)("history", nil).AssertOK()
		for _, c := range counters {
			c.assertConsistent(t, env, true)
		}
		if tree := env.Digest("."); len(tree) != len(before)+1 {
			t.Fatalf("after kill %d the workspace contains %v, expected no leftover files", round, tree)
		}
		ctx, stop := context.WithCancel(t.Context())
		var load sync.WaitGroup
		for _, c := range counters {
			load.Go(func() {
				for {
					if _, err := client.PatchFile(ctx, c.nextRequest()); err == nil {
						c.acknowledgedCount++
					} else if code := api.CodeOf(err); code == api.Unavailable || code == api.Canceled || ctx.Err() != nil {
						return
					} else {
						t.Errorf("after kill %d: unexpected error %v", round, err)
						return
					}
				}
			})
		}
		// An empty prune still flushes the journal and repacks, so kills interrupt those operations too.
		if round%4 == 0 {
			load.Go(func() { _, _ = client.DeleteCallHistory(ctx, new(api.DeleteCallHistoryRequest)) })
		}
		time.Sleep(time.Duration(random.IntN(60_000)) * time.Microsecond)
		env.KillDaemon()
		stop()
		load.Wait()
		client.Close()
		for _, c := range counters {
			c.assertConsistent(t, env, false)
		}
	}

	// Each increment must be recorded exactly once: a lost or duplicate call makes the undo conflict.
	calls := 0
	for _, c := range counters {
		calls += c.acknowledgedCount
	}
	t.Logf("%d calls were acknowledged", calls)
	env.CLI()("undo", Args{"since": first}).AssertOK()
	belaytest.AssertSameTree(t, before, env.Digest("."))
	env.RunCLI("stop")
	belaytest.RunHistoryGit(env, "fsck --strict")
	if refs := strings.Count(belaytest.RunHistoryGit(env, "for-each-ref"), "\n") - 2; refs < calls || refs > calls+len(counters) {
		t.Errorf("history has %d refs for %d acknowledged calls, expected at most one extra per counter", refs, calls)
	}
	belaytest.AssertNoTempFiles(t, env)
	if result := env.RunCLI("audit", "verify"); strings.Contains(result.Stdout+result.Stderr, "integrity") {
		t.Errorf("the audit log is corrupt: %+v", result)
	}
}

// mountSmallDisk mounts an 8 MiB tmpfs at path. It requires root.
func mountSmallDisk(t *testing.T, path string) {
	t.Helper()
	if err := os.MkdirAll(path, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := unix.Mount("tmpfs", path, "tmpfs", 0, "size=8m,mode=700"); err != nil {
		t.Fatalf("this test must run as root, to mount a small disk: %v", err)
	}
	t.Cleanup(func() { _ = unix.Unmount(path, unix.MNT_DETACH) })
}

// fillDisk grows the file at path until its file system has only freeBytes available.
func fillDisk(env *belaytest.Env, path string, freeBytes int64) {
	_ = os.WriteFile(path, make([]byte, 9<<20), 0o600) // expected to fail with ENOSPC
	info, err := os.Stat(path)
	env.Must(err)
	env.Must(os.Truncate(path, max(info.Size()-freeBytes, 0)))
}

func TestAFullDiskLosesNothing(t *testing.T) {
	for _, full := range []string{"workspace", "state", "both"} {
		t.Run(full, func(t *testing.T) {
			base := t.TempDir()
			if full == "both" {
				mountSmallDisk(t, base)
			}
			env := belaytest.New(t, belaytest.WithBaseDir(base))
			filler := map[string]string{"workspace": env.Workspace, "state": env.State, "both": env.Dir}[full]
			if full != "both" {
				mountSmallDisk(t, filler)
				t.Cleanup(func() { env.RunCLI("stop") })
			}
			filler += "/filler"
			c := &counter{names: []string{"a", "d/b", "d/c"}}
			for _, name := range c.names {
				env.WriteFile(name, formatCounterContent(0))
			}
			before := env.Digest(".")
			first := env.CLI()("write", Args{"path": "marker", "content": ""}).AssertOK().Get("data.call_id")

			failureCount := 0
			for freeBytes := int64(0); freeBytes < 400<<10; freeBytes += 6 << 10 {
				client := env.Client("load")
				fillDisk(env, filler, freeBytes)
				_, err := client.PatchFile(t.Context(), c.nextRequest())
				env.Must(os.Remove(filler))
				if err != nil {
					failureCount++
					if failure := api.AsError(err); failure.GetEffect() == api.EffectNone && env.ReadFile("a") != formatCounterContent(c.acknowledgedCount) {
						t.Fatalf("a call that failed without effect (%v) changed a file", err)
					} else if failure.GetCode() != string(api.DiskFull) {
						t.Errorf("with %d bytes free: error = %s: %v, expected DISK_FULL", freeBytes, failure.GetCode(), err)
					}
				} else {
					c.acknowledgedCount++
				}
				if freeBytes%(30<<10) == 0 {
					env.KillDaemon()
					env.CLI()("history", nil).AssertOK()
				}
				c.assertConsistent(t, env, true)
				if tree := env.Digest("."); len(tree) != len(before)+1 {
					t.Fatalf("with %d bytes free the workspace contains %v, expected no leftover files", freeBytes, tree)
				}
			}
			if failureCount == 0 || c.acknowledgedCount == 0 {
				t.Fatalf("%d calls failed and %d succeeded; expected both to be nonzero", failureCount, c.acknowledgedCount)
			}
			env.CLI()("undo", Args{"since": first}).AssertOK()
			belaytest.AssertSameTree(t, before, env.Digest("."))
			env.RunCLI("stop")
			belaytest.RunHistoryGit(env, "fsck --strict")
			belaytest.AssertNoTempFiles(t, env)
		})
	}
}

func TestPruneFreesSpaceOnFullDisk(t *testing.T) {
	base := t.TempDir()
	mountSmallDisk(t, base)
	env := belaytest.New(t, belaytest.WithBaseDir(base))
	call := env.CLI()
	write := func() belaytest.Outcome {
		var randomData strings.Builder
		for randomData.Len() < 100<<10 {
			randomData.WriteString(strconv.FormatUint(rand.Uint64(), 36))
		}
		return call("write", Args{"path": "f", "content": randomData.String(), "overwrite": true})
	}
	for range 10 {
		write().AssertOK()
	}
	env.RunCLI("prune")
	write().AssertOK()
	fillDisk(env, env.Dir+"/filler", 0)
	write().AssertError("DISK_FULL")
	if result := env.RunCLI("prune", "--all"); result.ExitCode != 0 {
		t.Fatal(result.Stderr)
	}
	write().AssertOK()
}
