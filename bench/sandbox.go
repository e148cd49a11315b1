package main

import (
	"bufio"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"belay/api"
	"belay/internal/belaytest"
)

var backends = []string{"namespaces", "landlock"}

// sandboxRuntimeScript runs `true` through the sandbox-runtime library for each line of stdin.
const sandboxRuntimeScript = `
const { SandboxManager } = await import(process.argv[1]);
const { spawnSync } = await import("node:child_process");
const { createInterface } = await import("node:readline");
await SandboxManager.initialize({
  network: { allowedDomains: [], deniedDomains: [] },
  filesystem: { denyRead: ["~/.ssh"], allowWrite: ["."], denyWrite: [] },
});
for await (const _ of createInterface({ input: process.stdin })) {
  const result = spawnSync(await SandboxManager.wrapWithSandbox("true"), { shell: true });
  SandboxManager.cleanupAfterCommand();
  console.log(result.status, JSON.stringify(String(result.stderr)));
}
await SandboxManager.reset();`

// newSandboxRunner restarts the daemon with backend, and returns a function that runs a command
// through gRPC.
func (b *B) newSandboxRunner(env *belaytest.Env, backend string) func(script string) {
	env.KillDaemon()
	env.WriteFile(env.Config, fmt.Sprintf("sandbox.backend = %q\n", backend))
	call := b.newGRPCInvoker(env, env.Serve(env.Dir))
	run := func(script string) {
		report := call(&api.RunCommandRequest{Command: &script}).(*api.JobReport)
		if report.ExitCode == nil || report.GetExitCode() != 0 || report.GetSandbox().GetBackend() != backend {
			b.Fatalf("RunCommand(%s) = %v, expected exit code 0 in the requested sandbox backend", script, report)
		}
	}
	// Neither the first baseline nor the search index is part of a command's cost.
	if result := env.RunCLI("index"); result.ExitCode != 0 {
		b.Fatalf("belay index failed: %s", result.Stderr)
	}
	run("true")
	return run
}

// newSandboxRuntimeRunner returns a function that runs `true` in the workspace through
// sandbox-runtime.
func (b *B) newSandboxRuntimeRunner(env *belaytest.Env) func() {
	library := filepath.Join(belaytest.NodeModules(b), "@anthropic-ai", "sandbox-runtime", "dist", "index.js")
	node := env.Command("node", "--input-type=module", "-e", sandboxRuntimeScript, library)
	input, err := node.StdinPipe()
	env.Must(err)
	output, err := node.StdoutPipe()
	env.Must(err)
	node.Stderr = node.Stdout
	env.Must(node.Start())
	b.Cleanup(func() { _, _ = input.Close(), node.Wait() })
	lines := bufio.NewReader(output)
	return func() {
		_, _ = io.WriteString(input, "\n")
		if line, _ := lines.ReadString('\n'); !strings.HasPrefix(line, "0 ") {
			b.Fatalf("sandbox-runtime printed %q, expected exit code 0; it needs bwrap, socat and rg", line)
		}
	}
}

// benchSandboxStart measures a complete call of a sandboxed `true`, in an empty workspace and in
// the Linux source tree.
func benchSandboxStart(b *B) {
	for _, workspace := range []string{"empty", "Linux"} {
		env := belaytest.New(b)
		if workspace == "Linux" {
			env.RunShell("cp -a '" + b.getLinuxDir() + "/.' . && sync -f .")
		}
		peer := measureMedians(31, b.newSandboxRuntimeRunner(env))[0]
		for _, backend := range backends {
			run := b.newSandboxRunner(env, backend)
			times := measureMedians(500, func() { run("true") }, func() { env.Must(env.Command("bash", "-c", "true").Run()) })
			label := fmt.Sprintf("true, %s, %s workspace", backend, workspace)
			reportOverhead(label, times[0], "bash -c true", times[1], 4)
			reportSpeedup(label, times[0], "sandbox-runtime", peer, 6)
		}
	}
}
