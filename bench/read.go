package main

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"belay/internal/belaytest"
)

// benchReadLog compares reading 20 lines of a 1 GB log through MCP with tail and head.
func benchReadLog(b *B) {
	const lines, middle = 10_000_000, 5_000_000
	line := func(n int) string { return fmt.Sprintf("%09d %089d\n", n, 0) }
	env := belaytest.New(b)
	file, err := os.Create(env.Path("big.log"))
	env.Must(err)
	out := bufio.NewWriterSize(file, 1<<20)
	for n := 1; n <= lines; n++ {
		_, _ = out.WriteString(line(n)) // Flush reports the error
	}
	env.Must(out.Flush())
	env.Must(file.Close())
	env.WriteFile("small.log", line(1))

	mcpServer := env.MCP()
	read := func(path string, offset, first int) func() {
		return func() {
			if output := mcpServer.CallText("read", belaytest.Args{"path": path, "offset": offset, "limit": 20}); !strings.Contains(output+"\n", " | "+line(first)) {
				b.Fatalf("read did not return line %d: %.300s", first, output)
			}
		}
	}
	read("small.log", 1, 1)()
	before := b.readMemoryMB(env.DaemonPID(), "VmHWM")
	times := measureMedians(7,
		read("big.log", middle, middle),
		func() { env.RunShell(fmt.Sprintf("tail -n +%d big.log | head -n 20", middle)) },
		read("big.log", -20, lines),
		func() { env.RunShell("tail -n 20 big.log") },
	)
	growth := b.readMemoryMB(env.DaemonPID(), "VmHWM") - before
	reportSpeedup("20 lines from the middle of a 1 GB log", times[0], "tail | head", times[1], 1)
	reportSpeedup("its last 20 lines", times[2], "tail", times[3], 1)
	reportResult("the daemon's peak memory meanwhile", fmt.Sprintf("%.1f MB more than after a small read", growth), "flat, under 8 MB", growth < 8)
}
