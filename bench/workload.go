package main

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"belay/internal/belaytest"
)

var workloadFilter = flag.String("workloads", "", "`regexp` that selects workloads of the sandbox suites by name and backend")

// A workload is a command that the sandbox suites time bare, under the peers and under belay.
type workload struct {
	name, script string
	// setup runs on the host before each round, and is not timed.
	setup string
	// targets has the maximum ratio to the bare time for each of backends.
	targets [2]float64
}

// measureWorkloads runs workloads in env's workspace through MCP, with default settings and a .env file.
func (b *B) measureWorkloads(env *belaytest.Env, rounds int, workloads []workload) {
	env.WriteFile(".env", "API_TOKEN=benchmark\n")
	for i, backend := range backends {
		env.KillDaemon()
		env.WriteFile(env.Config, fmt.Sprintf("sandbox.backend = %q\n", backend))
		server := env.MCP("--structured")
		for _, w := range workloads {
			label := w.name + ", " + backend
			if !regexp.MustCompile(*workloadFilter).MatchString(label) {
				continue
			}
			runners := []func(){
				func() { env.RunShell(w.script) },
				func() { runToCompletion(server, w.script) },
			}
			var peers []*sandboxPeer
			if i == 0 {
				peers = b.listSandboxPeers(env)
			}
			for _, peer := range peers {
				runners = append(runners, func() { peer.run(env, w.script) })
			}
			times := measureAfterSetup(rounds, runners, func() {
				server.Call("history", args{}).AssertOK() // waits for the record of the last command
				if w.setup != "" {
					env.RunShell(w.setup)
				}
			})
			reportOverhead(label, times[1], "bare", times[0], w.targets[i])
			for n, peer := range peers {
				peer.report(times[2+n], times[0])
			}
		}
		server.Kill()
	}
}

// runToCompletion runs script, and waits for the job that a slow command becomes. It must exit with 0.
func runToCompletion(server *belaytest.MCP, script string) {
	outcome := server.Call("run", args{"command": script})
	for outcome.Get("data.running") == "true" {
		outcome = server.Call("job", args{"action": "wait", "job_id": outcome.Get("data.job_id")})
	}
	outcome.AssertField("data.exit_code", "0")
}

// A sandboxPeer is another sandbox, with the workspace and HOME writable.
type sandboxPeer struct {
	name string
	// prefix is the command line that precedes the shell's.
	prefix []string
	// hasFailed is set if the workload does not work in it. Codex makes .git read-only.
	hasFailed bool
}

func (b *B) listSandboxPeers(env *belaytest.Env) []*sandboxPeer {
	writableRoots := fmt.Sprintf("sandbox_workspace_write.writable_roots=[%q]", env.Home)
	return []*sandboxPeer{
		{name: "bubblewrap", prefix: append(strings.Fields("bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --bind"), env.Dir, env.Dir)},
		// unshare keeps Codex itself off the network.
		{name: "codex sandbox", prefix: []string{"unshare", "-cn", b.installCodex(env), "sandbox", "-c", "sandbox_mode=workspace-write", "-c", writableRoots, "--"}},
	}
}

func (p *sandboxPeer) run(env *belaytest.Env, script string) {
	if env.Command(p.prefix[0], slices.Concat(p.prefix[1:], []string{"bash", "-c", script})...).Run() != nil {
		p.hasFailed = true
	}
}

func (p *sandboxPeer) report(actual, bare time.Duration) {
	result := fmt.Sprintf("%s: %.2fx the time", formatMillis(actual), float64(actual)/float64(bare))
	if p.hasFailed {
		result = "the command fails"
	}
	fmt.Printf("  %-44s %s\n", p.name, result)
}

// measureAfterSetup is measureMedians with an untimed setup before each call, and a first round that warms caches.
func measureAfterSetup(rounds int, candidates []func(), setup func()) (medians []time.Duration) {
	samples := make([][]time.Duration, len(candidates))
	for range 1 + rounds {
		for i, candidate := range candidates {
			setup()
			samples[i] = append(samples[i], measureDuration(candidate))
		}
	}
	for _, times := range samples {
		medians = append(medians, computeMedian(times[1:]))
	}
	return medians
}

const commitAll = "git add -A && git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 commit -qm"

// benchSandboxReads measures commands that read a tree of 12,700 files.
func benchSandboxReads(b *B) {
	env := belaytest.New(b)
	env.RunShell("cp -a '" + b.getLinuxDir() + "'/{include,fs,arch/arm} . && echo .env >.gitignore && git init -q && " + commitAll + " first && sync -f .")
	targets := [2]float64{1.2, 2.5}
	b.measureWorkloads(env, 9, []workload{
		{name: "rg", script: "rg -c 'struct inode_operations' . | wc -l", targets: targets},
		{name: "grep -r", script: "grep -rn --exclude-dir=.git 'struct inode_operations' . | wc -l", targets: targets},
		{name: "find", script: "find . -name '*.h' -size +8 | wc -l", targets: targets},
		{name: "tar c", script: "tar c include fs arm | wc -c", targets: targets},
		{name: "git status", script: "git status --short", targets: targets},
		{name: "find -exec cat, which needs the broker", script: "find include fs arm -type f -exec cat {} + | wc -c", targets: targets},
	})
}

// benchSandboxWrites measures commands that change 5,900 files.
func benchSandboxWrites(b *B) {
	env := belaytest.New(b)
	env.RunShell("cp -a '" + b.getLinuxDir() + "/include' . && tar cf include.tar include && printf '.env\\n*.tar\\n' >.gitignore && git init -q -b old && " + commitAll + " old && " +
		"git switch -qc new && find include -type f -exec sed -i '1i /* new */' {} + && " + commitAll + " new")
	// Copies are moved away, not removed: ext4 is slow to reuse inodes that were just freed.
	const discardCopy = "[ ! -e copy ] || mv copy ../$RANDOM$RANDOM; "
	targets := [2]float64{1.8, 1.8}
	b.measureWorkloads(env, 3, []workload{
		{name: "cp -r", script: "cp -r include copy", setup: discardCopy + "sync -f .", targets: targets},
		{name: "tar x", script: "tar xf include.tar --no-same-owner -C copy", setup: discardCopy + "mkdir copy; sync -f .", targets: targets},
		{name: "rm -rf", script: "rm -rf copy", setup: discardCopy + "cp -r include copy; sync -f .", targets: targets},
		{name: "git checkout", script: "git checkout -q -", setup: discardCopy + "sync -f .", targets: targets},
	})
}

// benchSandboxJobs measures builds, installs and tests with warm caches.
func benchSandboxJobs(b *B) {
	env := belaytest.New(b)
	env.RunShell("cp '" + belaytest.NodeModules(b) + "'/../package*.json . && cp -a '" + b.getLinuxDir() + "/scripts/dtc' . && git init -q")
	b.fillNpmCache(env)
	env.WriteFile("go.mod", "module example.com/server\n\ngo 1.27\n")
	env.WriteFile("main.go", "package main\n\nimport \"net/http\"\n\nfunc main() { panic(http.ListenAndServe(address, nil)) }\n")
	for n := range 40 {
		env.WriteFile(fmt.Sprintf("tests/test_%d.py", n), "import json, pytest\n\n@pytest.mark.parametrize('n', range(25))\ndef test_round_trip(n):\n    assert json.loads(json.dumps([n] * n)) == [n] * n\n")
	}
	const compile = "cd dtc && for f in checks data flattree fstree livetree; do gcc -O2 -Ilibfdt -c $f.c -o $f.o || exit; done"
	const loadModules = `node --input-type=module -e 'await import("playwright-core"); await import("@modelcontextprotocol/sdk/server/mcp.js"); await import("@anthropic-ai/sandbox-runtime")'`
	targets := [2]float64{1.1, 1.1}
	b.measureWorkloads(env, 3, []workload{
		{name: "npm ci", script: "npm ci --offline --ignore-scripts --no-audit --no-fund", setup: "sync -f .", targets: [2]float64{1.25, 1.25}},
		{name: "loading Node modules", script: loadModules, targets: targets},
		{name: "go build after an edit", script: "go build -buildvcs=false -o server .", setup: `printf 'package main\n\nconst address = ":%d"\n' $RANDOM >address.go`, targets: targets},
		{name: "pytest, 1,000 tests", script: "/usr/bin/python3 -m pytest -q tests", targets: targets},
		{name: "gcc -O2, 5 files", script: compile, targets: targets},
	})
}

// fillNpmCache installs the workspace's packages with the caller's registry settings and env's cache.
func (b *B) fillNpmCache(env *belaytest.Env) {
	install := env.Command("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--cache", env.Home+"/.npm")
	install.Env = nil
	if output, err := install.CombinedOutput(); err != nil {
		b.Fatalf("npm ci failed: %v\n%s", err, output)
	}
}
