package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"belay/internal/agent/agenttest"
	"belay/internal/belaytest"
)

// benchStartup measures fixed costs: startup time, the latency of a small call, and idle memory.
func benchStartup(b *B) {
	if agenttest.IsIsolated() {
		benchRunStart(b)
		return
	}
	env := belaytest.New(b)
	env.WriteFile("small.txt", strings.Repeat(strings.Repeat("x", 63)+"\n", 64))
	read := belaytest.Args{"path": env.Path("small.txt")}
	readFile := func(server *belaytest.MCP, tool string) {
		if result := server.CallTool(tool, read); result.IsError || len(result.Content[0].Text) < 4096 {
			b.Fatalf("tool %s returned %+v, expected at least 4096 bytes and no error", tool, result)
		}
	}

	var belayTime, peerTime []time.Duration
	for range 15 {
		var server *belaytest.MCP
		belayTime = append(belayTime, measureDuration(func() { server = env.MCP(); readFile(server, "read") }))
		server.Kill()
		env.RunCLI("stop")
		peerTime = append(peerTime, measureDuration(func() { server = b.startFilesystemServer(env); readFile(server, "read_text_file") }))
		server.Kill()
	}
	reportSpeedup("MCP start to first response, no daemon", computeMedian(belayTime), "server-filesystem", computeMedian(peerTime), 5)

	env.WriteFile(filepath.Join(env.Dir, "empty.go"), "package main\n\nfunc main() {}\n")
	emptyProgram := filepath.Join(env.Dir, "empty")
	env.Must(exec.Command("go", "build", "-o", emptyProgram, emptyProgram+".go").Run())
	cli := measureMedians(200, func() { env.RunCLI("read", "small.txt") }, func() { env.Run(env.Command(emptyProgram)) })
	reportResult("warm CLI call", fmt.Sprintf("%s, an empty Go program %s", formatMillis(cli[0]), formatMillis(cli[1])), "at most 10 ms more", cli[0]-cli[1] <= 10*time.Millisecond)

	_, err := agenttest.Install("codex", agenttest.CodexExecutable)
	env.Must(err)
	env.Must(agenttest.RunIsolated("startup")) // Codex gets no network

	env.RunCLI("stop")
	env.RunCLI("read", "small.txt")
	time.Sleep(2 * time.Second)
	resident := b.readMemoryMB(env.DaemonPID(), "VmRSS")
	reportResult("idle daemon", fmt.Sprintf("%.1f MB resident, %.1f MB of it private", resident, b.readMemoryMB(env.DaemonPID(), "RssAnon")), "under 30 MB", resident < 30)
}

// bubblewrapArgs run `true` in all namespaces, with a read-only root.
var bubblewrapArgs = []string{"--unshare-all", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "true"}

// benchRunStart compares a sandboxed `true` from the CLI with bubblewrap and with Codex's sandbox.
func benchRunStart(b *B) {
	env := belaytest.New(b)
	env.WriteFile(".env", "TOKEN=invented\n")
	env.RunShell("git init -q")
	newRunner := func(program string, args ...string) func() {
		return func() {
			if result := env.Run(env.Command(program, args...)); result.ExitCode != 0 {
				b.Fatalf("run %s: result = %+v, expected exit code 0", program, result)
			}
		}
	}
	medians := measureMedians(100, newRunner(env.Binary, "run", "--", "true"), newRunner("bwrap", bubblewrapArgs...), newRunner(b.installCodex(env), "sandbox", "--", "true"))
	reportOverhead("belay run -- true", medians[0], "bubblewrap", medians[1], 1.5)
	reportSpeedup("belay run -- true", medians[0], "codex sandbox", medians[2], 2)
}

// installCodex returns the path of Codex's native executable.
func (b *B) installCodex(env *belaytest.Env) string {
	binDir, err := agenttest.Install("codex", agenttest.CodexExecutable)
	env.Must(err)
	// The npm package's launcher would add the start of Node.js.
	codex, _ := filepath.Glob(filepath.Join(binDir, "..", "node_modules", "@openai", "codex-*", "vendor", "*", "bin", "codex")) // the pattern is valid
	if len(codex) == 0 {
		b.Fatalf("the package in %s has no native codex executable", filepath.Dir(binDir))
	}
	return codex[0]
}
