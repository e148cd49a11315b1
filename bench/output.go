package main

import (
	"fmt"

	"belay/internal/belaytest"
)

// benchCommandOutput compares 1 GB of output from a sandboxed command, through the run tool and
// through the CLI, with a plain pipe.
func benchCommandOutput(b *B) {
	const size = 1_000_000_000
	outputCommand := fmt.Sprintf("yes 'a line of output, about as long as one from a build' | head -c %d", size)
	env := belaytest.New(b)
	env.WriteFile(env.Config, "sandbox.accept_partial = true\n")
	call := env.GRPC()
	call("run", belaytest.Args{"command": "seq 100000"}).AssertOK()
	before := b.readMemoryMB(env.DaemonPID(), "VmHWM")

	piped := func(command string) func() {
		return func() {
			if actual := env.RunShell(command + " | wc -c"); actual != fmt.Sprintln(size) {
				b.Fatalf("wc -c counted %s bytes of output, expected the generated size", actual)
			}
		}
	}
	measure := func(label string, run func()) {
		times := measureMedians(3, run, piped(outputCommand))
		growth := b.readMemoryMB(env.DaemonPID(), "VmHWM") - before
		measurement := fmt.Sprintf("%s, a pipe %s; peak memory up by %.1f MB", formatMillis(times[0]), formatMillis(times[1]), growth)
		reportResult(label, measurement, "flat, under 32 MB", growth < 32)
	}
	measure("1 GB of output through run", func() {
		call("run", belaytest.Args{"command": outputCommand}).AssertField("data.exit_code", "0").AssertField("data.omitted.0.dropped", fmt.Sprint(size-64<<20))
	})
	measure("1 GB of output through belay run", piped(fmt.Sprintf("%s run %q", env.Binary, outputCommand)))
}
