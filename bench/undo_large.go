package main

import (
	"fmt"
	"time"

	"belay/internal/belaytest"
)

// benchUndoLargeFile compares the removal of a 2 GiB file, and its undo, with cp on the same file.
func benchUndoLargeFile(b *B) {
	env := belaytest.New(b)
	env.RunShell("head -c 2G /dev/urandom >large; sync large")
	const describe = "cksum large; stat -c %y large"
	expected := env.RunShell(describe)
	copyTime := measureDuration(func() { env.RunShell("cp large ../copy") })
	env.RunShell("rm ../copy")
	measureCLI := func(args ...string) time.Duration {
		return measureDuration(func() {
			if result := env.RunCLI(args...); result.ExitCode != 0 {
				b.Fatalf("belay %s failed: %s", args, result.Stderr)
			}
		})
	}
	measureCLI("run", "true")
	reportOverhead("rm of a 2 GiB file", measureCLI("run", "rm large"), "cp", copyTime, 0.1)
	reportOverhead("its undo", measureCLI("undo"), "cp", copyTime, 0.1)
	peakMB := b.readMemoryMB(env.DaemonPID(), "VmHWM")
	reportResult("the daemon's peak memory", fmt.Sprintf("%.0f MB", peakMB), "at most 100 MB", peakMB <= 100)
	if actual := env.RunShell(describe); actual != expected {
		b.Errorf("after undo the file is %q, expected %q", actual, expected)
	}
}
