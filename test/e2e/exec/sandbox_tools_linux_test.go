//go:build tools

package exec_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

// toolchains lists small projects, each with a script that builds and tests it and the expected
// output.
var toolchains = map[string]struct {
	files            map[string]string
	script, expected string
}{
	"go": {map[string]string{
		"go.mod": "module example.com/p\n\ngo 1.19\n",
		"p_test.go": `package p
import ("net"; "os"; "testing")
func TestP(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil { _, err = net.Dial("tcp", l.Addr().String()) }
	if err == nil { err = os.WriteFile(t.TempDir()+"/f", nil, 0o600) }
	if err != nil { t.Fatal(err) }
}`,
	}, "go test -vet=off . | cut -c 1-2", "ok"},
	// The sleep lets npm's update check, which runs concurrently with every command, send its request.
	"npm": {map[string]string{
		".npmrc":       "registry=https://registry.invalid/\n",
		"package.json": `{"name": "p", "version": "1.0.0", "scripts": {"test": "node --test p.test.js"}}`,
		"p.test.js": `require("node:test")("serves", async () => {
	const server = require("node:http").createServer((_, reply) => reply.end("hello")).listen(0);
	await require("node:events").once(server, "listening");
	require("node:assert").equal(await (await fetch("http://127.0.0.1:" + server.address().port)).text(), "hello");
	server.close(); server.closeAllConnections();
});`,
	}, "npm exec -c 'sleep 2' && npm test && npm install --offline --no-audit && echo passed", "passed"},
	"python": {map[string]string{
		"p.py": `import asyncio, multiprocessing, socket, time
if __name__ == "__main__":
    for method in "fork", "forkserver", "spawn":
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.map(abs, [-1, -2]) == [1, 2]
    with multiprocessing.Manager() as manager:
        assert manager.list([1])[0] == 1
    near, far = socket.socketpair()
    near.send(b"passed")
    asyncio.run(asyncio.to_thread(time.sleep, 1))
    print(far.recv(9).decode())
`,
	}, "python3 -m venv --without-pip .venv; .venv/bin/python p.py", "passed"},
	"cargo": {map[string]string{
		"Cargo.toml":  "[package]\nname = \"p\"\nversion = \"0.1.0\"\nedition = \"2021\"\n",
		"src/main.rs": `fn main() { println!("hello"); }`,
	}, "cargo build --offline; target/debug/p", "hello"},
	"make": {map[string]string{
		"Makefile": "p: p.o q.o\n",
		"p.c":      "void q(void);\nint main(void) { q(); }\n",
		"q.c":      "#include <stdio.h>\nvoid q(void) { puts(\"hello\"); }\n",
	}, "make -j2 CC=gcc; ./p", "hello"},
	"zsh": {nil, `{ echo 'wc -c <<END'; seq 30000; echo END; } > $TMPDIR/script; zsh -f $TMPDIR/script`, "168894"},
}

func TestToolchainsWorkWithDefaultSettings(t *testing.T) {
	for name, project := range toolchains {
		t.Run(name, func(t *testing.T) {
			forEachBackendAndUser(t, func(env *belaytest.Env, run func(string) belaytest.Outcome) {
				env.Environ = append(env.Environ, getRustupHomeEnviron()...)
				for file, content := range project.files {
					env.WriteFile(file, content)
				}
				outcome := run(project.script).AssertField("data.blocked", "[]")
				if words := strings.Fields(outcome.Get("data.stdout")); !slices.Contains(words, project.expected) {
					env.Must(fmt.Errorf("%s printed unexpected output %q", name, words))
				}
			})
		})
	}
}

// getRustupHomeEnviron returns RUSTUP_HOME, which cargo from rustup needs when HOME is empty.
func getRustupHomeEnviron() []string {
	home, err := exec.Command("rustup", "show", "home").Output()
	if err != nil {
		return nil
	}
	return []string{"RUSTUP_HOME=" + strings.TrimSpace(string(home))}
}

func TestDevServerIsReachableFromNextCommand(t *testing.T) {
	forEachBackendAndUser(t, func(env *belaytest.Env, run func(string) belaytest.Outcome) {
		env.WriteFile("page", "hello\n")
		call := env.GRPC()
		job := call("run", Args{"command": "python3 -u -m http.server 0", "background": true}).AssertOK()
		ready := call("job", Args{"action": "wait", "job_id": job.Get("data.job_id"), "until": `port \d+`}).AssertOK()
		_, port, _ := strings.Cut(job.Get("data.stdout")+ready.Get("data.stdout"), "port ")
		run("curl -sS http://localhost:"+strings.Fields(port)[0]+"/page").AssertField("data.stdout", "hello\n")
	})
}
