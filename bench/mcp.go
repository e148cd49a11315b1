package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"belay/internal/belaytest"
)

// startFilesystemServer starts the reference MCP server for files, @modelcontextprotocol/server-filesystem.
func (b *B) startFilesystemServer(env *belaytest.Env) *belaytest.MCP {
	server := env.Command("node", filepath.Join(belaytest.NodeModules(b), "@modelcontextprotocol/server-filesystem/dist/index.js"), env.Workspace)
	server.Stderr = new(strings.Builder)
	return env.StartMCP(server)
}

// mustCallTool calls a tool, and returns the text of its result.
func (b *B) mustCallTool(server *belaytest.MCP, tool string, args belaytest.Args) string {
	result := server.CallTool(tool, args)
	if result.IsError {
		b.Fatalf("tool %s failed: %s", tool, result.Content[0].Text)
	}
	return result.Content[0].Text
}

// benchMCP measures a small read and a large write through `belay mcp`.
func benchMCP(b *B) {
	env := belaytest.New(b)
	env.WriteFile("small.txt", strings.Repeat(strings.Repeat("x", 63)+"\n", 64))
	belay, filesystem := env.MCP(), b.startFilesystemServer(env)
	readFile := func(server *belaytest.MCP, tool string) func() {
		return func() {
			if text := b.mustCallTool(server, tool, belaytest.Args{"path": env.Path("small.txt")}); len(text) < 4096 {
				b.Fatalf("tool %s returned %q, expected at least 4096 bytes", tool, text)
			}
		}
	}
	times := measureMedians(3000, readFile(belay, "read"), readFile(filesystem, "read_text_file"))
	reportSpeedup("a 4 KB read through MCP", times[0], "server-filesystem", times[1], 1)

	var belayTimes, peerTimes, copyTimes []time.Duration
	for round := range 11 {
		// Each round has other lines, or history would store them only once.
		content := strings.ReplaceAll(generateSource(12e6, 0)[:6e6], "step", fmt.Sprintf("s%03d", round))
		env.WriteFile("../source", content)
		newArgs := func(name string) belaytest.Args {
			return belaytest.Args{"path": env.Path(fmt.Sprint(name, round)), "content": content}
		}
		belayTimes = append(belayTimes, measureDuration(func() { b.mustCallTool(belay, "write", newArgs("belay")) }))
		b.waitUntilIdle(env.DaemonPID())
		copyTimes = append(copyTimes, measureDuration(func() { env.RunShell(fmt.Sprintf("cp ../source copy%d; sync copy%[1]d", round)) }))
		peerTimes = append(peerTimes, measureDuration(func() { b.mustCallTool(filesystem, "write_file", newArgs("peer")) }))
		env.RunShell("sync -f .")
		if env.ReadFile(fmt.Sprint("belay", round)) != content {
			b.Fatalf("the file of round %d differs from the content that was written", round)
		}
	}
	reportOverhead("a 6 MB write through MCP", computeMedian(belayTimes), "cp and sync", computeMedian(copyTimes), 4)
	fmt.Printf("%-46s %s\n", "the same by server-filesystem, with no sync", formatMillis(computeMedian(peerTimes)))
}

// waitUntilIdle returns once the process pid has finished its background work.
func (b *B) waitUntilIdle(pid int) {
	for previous := time.Duration(0); ; time.Sleep(200 * time.Millisecond) {
		current := b.readCPUTime(pid)
		if current-previous < 2*time.Millisecond {
			return
		}
		previous = current
	}
}
