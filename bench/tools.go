package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"belay/internal/belaytest"
	"belay/internal/schema"
	"belay/internal/script"
)

var toolFilter = flag.String("tools", "", "comma-separated `tools` that the tools suite times")

type args = belaytest.Args

// A toolCase is one benchmarked call of a tool.
type toolCase struct {
	tool, input string
	// args returns the arguments of call n, counted from 1. It is not timed, and may do setup.
	args func(n int) args
	// peer is an equivalent command without history or audit. It runs in a copy of the workspace.
	peer string
}

func newConstantArgs(a args) func(int) args { return func(int) args { return a } }

// benchTools times each tool through each interface, on Go's source tree and on files of up to 1
// GB. It has no targets; use it to find what to profile.
func benchTools(b *B) {
	env := belaytest.New(b)
	createToolInputs(env)
	preparers := newCallPreparers(b, env)
	env.RunCLI("index")
	const row = "%-10s %-34s %9s %9s %9s %9s %9s  %.40s\n"
	fmt.Printf(row, "", "", "gRPC", "MCP", "CLI", "script", "peer", "")
	for _, c := range append(listReadOnlyCases(), listMutatingCases(env, env.GRPC())...) {
		if *toolFilter != "" && !slices.Contains(strings.Split(*toolFilter, ","), c.tool) {
			continue
		}
		samples := make([][]time.Duration, len(preparers)+1)
		for n, start := 0, time.Now(); len(samples[0]) < 3 || len(samples[0]) < 51 && time.Since(start) < 2*time.Second; {
			for i, prepare := range preparers {
				n++
				encoded, err := json.Marshal(c.args(n))
				env.Must(err)
				if call := prepare(c.tool, encoded); call != nil {
					samples[i] = append(samples[i], measureDuration(call))
				}
			}
			if c.peer != "" {
				samples[len(preparers)] = append(samples[len(preparers)], measureDuration(func() { env.RunShell("cd ../copy; " + c.peer) }))
			}
		}
		cells := []any{c.tool, c.input}
		for _, times := range samples {
			cells = append(cells, "")
			if len(times) > 0 {
				cells[len(cells)-1] = formatMillis(computeMedian(times))
			}
		}
		fmt.Printf(row, append(cells, c.peer)...)
	}
}

// newCallPreparers returns functions that prepare a call for timing through gRPC, MCP, the CLI and
// code mode.
func newCallPreparers(b *B, env *belaytest.Env) []func(tool string, arguments json.RawMessage) (call func()) {
	grpc, mcpServer := b.newGRPCInvoker(env, env.Server()), env.MCP()
	overMCP := func(tool string, arguments args) func() {
		return func() {
			if result := mcpServer.CallTool(tool, arguments); result.IsError {
				b.Fatalf("tool %s failed: %.500s", tool, result.Content[0].Text)
			}
		}
	}
	return []func(string, json.RawMessage) func(){
		func(tool string, arguments json.RawMessage) func() {
			request, err := schema.Request(tool, arguments)
			env.Must(err)
			return func() { grpc(request) }
		},
		func(tool string, arguments json.RawMessage) func() {
			var decoded args
			env.Must(json.Unmarshal(arguments, &decoded))
			return overMCP(tool, decoded)
		},
		func(tool string, arguments json.RawMessage) func() {
			command := env.Command(env.Binary, "call", tool, "-")
			command.Stdin = bytes.NewReader(arguments)
			return func() { env.Must(command.Run()) }
		},
		func(tool string, arguments json.RawMessage) func() {
			if len(arguments) > script.MaxCodeBytes {
				return nil
			}
			return overMCP("run_code", args{"code": fmt.Sprintf("const r = await tools.%s(%s); if (r.error) throw r.error.message", tool, arguments)})
		},
	}
}

func createToolInputs(env *belaytest.Env) {
	for name, size := range map[string]int{"4k.go": 4 << 10, "6m.go": 6e6, "60m.go": 60e6} {
		env.WriteFile(name, generateSource(size, 0))
	}
	env.WriteFile("shot.png", encodeNoisyImage(1280, 800, func(out *bytes.Buffer, m image.Image) { env.Must(png.Encode(out, m)) }))
	env.WriteFile("photo.jpg", encodeNoisyImage(4000, 3000, func(out *bytes.Buffer, m image.Image) { env.Must(jpeg.Encode(out, m, nil)) }))
	for n := range patchedFiles {
		env.WriteFile(fmt.Sprint("many/", n), generateSource(4<<10, 0))
	}
	env.RunShell(`cp -a "$(go env GOROOT)/src/." src; chmod -R u+w src; cp -a . ../copy
		for n in $(seq 17); do cat 60m.go; done >1g.log; ln -s $PWD/1g.log ../copy; echo 1g.log >.gitignore; sync -f .`)
}

// encodeNoisyImage encodes a gradient with random noise, which compresses about as a photograph does.
func encodeNoisyImage(width, height int, encode func(*bytes.Buffer, image.Image)) string {
	m, random := image.NewNRGBA(image.Rect(0, 0, width, height)), rand.New(rand.NewPCG(1, 2))
	for i := range m.Pix {
		m.Pix[i] = 255
		if i%4 != 3 {
			m.Pix[i] = byte(i%m.Stride/64 + i/m.Stride/16*(i%4) + random.IntN(8))
		}
	}
	var out bytes.Buffer
	encode(&out, m)
	return out.String()
}

func listReadOnlyCases() []toolCase {
	return []toolCase{
		{"read", "4 KB", newConstantArgs(args{"path": "4k.go"}), "cat 4k.go"},
		{"read", "the first page of 6 MB", newConstantArgs(args{"path": "6m.go"}), "openssl sha256 6m.go"},
		{"read", "the first page of 60 MB", newConstantArgs(args{"path": "60m.go"}), "openssl sha256 60m.go"},
		{"read", "line 15,000,000 of 1 GB", newConstantArgs(args{"path": "1g.log", "offset": 15e6}), "wc -l 1g.log"},
		{"read", "hex, the end of 1 GB", newConstantArgs(args{"path": "1g.log", "view": "hex", "offset": -100}), "tail -c 1600 1g.log | od -x"},
		{"stat", "4 KB", newConstantArgs(args{"path": "4k.go"}), "stat 4k.go"},
		{"stat", "60 MB", newConstantArgs(args{"path": "60m.go"}), "openssl sha256 60m.go"},
		{"view_image", "a PNG of 1 megapixel", newConstantArgs(args{"path": "shot.png"}), ""},
		{"view_image", "a JPEG of 12 megapixels", newConstantArgs(args{"path": "photo.jpg"}), ""},
		{"list", "one directory", newConstantArgs(args{"path": "src/net"}), "ls -l src/net"},
		{"list", "three levels of Go's tree", newConstantArgs(args{"path": "src", "depth": 3}), "find src -maxdepth 3"},
		{"glob", "Go's tree", newConstantArgs(args{"pattern": "*_linux.go"}), "fd -g '*_linux.go'"},
		{"glob", "the same, all, newest first", newConstantArgs(args{"pattern": "*.go", "sort": "modified"}), "fd -e go --changed-within 99y"},
		{"glob", "the same with ignored files", newConstantArgs(args{"pattern": "*.s", "include_ignored": true}), "fd -I -e s"},
		{"grep", "one file", newConstantArgs(args{"pattern": "counter", "path": "4k.go"}), "rg counter 4k.go"},
		{"grep", "Go's tree", newConstantArgs(args{"pattern": `Fd\(\)`, "path": "src"}), `rg 'Fd\(\)' src`},
		{"grep", "the same, definitions", newConstantArgs(args{"pattern": "Reader", "path": "src", "output_mode": "definitions"}), "rg -w Reader src"},
		{"grep", "the same, counts by file", newConstantArgs(args{"pattern": "err", "path": "src", "output_mode": "count"}), "rg -c err src"},
		{"grep", "a literal in 1 GB", newConstantArgs(args{"pattern": "counter =", "path": "1g.log"}), "rg 'counter =' 1g.log"},
		{"grep", "a pattern in 1 GB", newConstantArgs(args{"pattern": `\(\d+0{6}\)`, "path": "1g.log"}), `rg '\(\d+0{6}\)' 1g.log`},
		{"result", "store 10 rows", newConstantArgs(args{"action": "put", "items": generateRows(10)}), ""},
		{"result", "store 10,000 rows", newConstantArgs(args{"action": "put", "items": generateRows(10_000)}), ""},
		{"load_sdk", "three tools", newConstantArgs(args{"tools": []string{"grep", "edit", "run"}}), ""},
	}
}

func generateRows(count int) (all []args) {
	for n := range count {
		all = append(all, args{"path": fmt.Sprint("file", n), "line": n})
	}
	return all
}

// patchedFiles is how many files the large patch and replacement change.
const patchedFiles = 500

// listMutatingCases returns cases that leave each file at about its original size. They use call for
// setup.
func listMutatingCases(env *belaytest.Env, call belaytest.Caller) []toolCase {
	write := func(size int) func(int) args {
		return func(n int) args {
			return args{"path": "written", "content": generateSource(size, n), "overwrite": true}
		}
	}
	edit := func(path string) func(int) args {
		return func(int) args { return args{"path": path, "old_string": "counter = ", "new_string": "counter = 1"} }
	}
	patch := func(files int) func(int) args {
		return func(int) args {
			var diff strings.Builder
			for n := range files {
				lines := strings.SplitAfterN(env.ReadFile(fmt.Sprint("many/", n)), "\n", 4)
				fmt.Fprintf(&diff, "--- a/many/%d\n+++ b/many/%[1]d\n@@ -1,3 +1,3 @@\n %s-%s+ %[3]s %s", n, lines[0], lines[1], lines[2])
			}
			return args{"patch": diff.String()}
		}
	}
	replace := func(path string) func(int) args {
		return newConstantArgs(args{"path": path, "pattern": "counter = ", "replacement": "counter = 1"})
	}
	copyOf := func(path string) func(int) args {
		return func(int) args {
			return args{"action": "run", "operations": []args{{"op": "copy", "path": path, "to": fmt.Sprint("copies/", rand.Int())}}}
		}
	}
	callAndGetID := func(tool string, a func(int) args, n int) string {
		return call(tool, a(n)).AssertOK().Get("data.call_id")
	}
	undo := func(tool string, a func(int) args) func(int) args {
		return func(n int) args { return args{"calls": []string{callAndGetID(tool, a, n)}} }
	}
	show := func(tool string, a func(int) args) func(int) args {
		return func(n int) args { return args{"call": callAndGetID(tool, a, n)} }
	}
	sed := func(files string) string { return "sed -i 's/counter = /&1/' " + files + "; sync -f ." }
	return []toolCase{
		{"write", "4 KB", write(4 << 10), "cp 4k.go written; sync written"},
		{"write", "6 MB", write(6e6), "cp 6m.go written; sync written"},
		{"edit", "4 KB", edit("4k.go"), sed("4k.go")},
		{"edit", "6 MB", edit("6m.go"), sed("6m.go")},
		{"edit", "60 MB", edit("60m.go"), sed("60m.go")},
		{"patch", "one file", patch(1), sed("many/0")},
		{"patch", "500 files", patch(patchedFiles), sed("many/*")},
		{"replace", "one file", replace("4k.go"), sed("4k.go")},
		{"replace", "500 files", replace("many"), sed("many/*")},
		{"batch", "copy one file", copyOf("4k.go"), "cp -a 4k.go $RANDOM$RANDOM; sync -f ."},
		{"batch", "copy 415 files", copyOf("src/net"), "cp -a src/net $RANDOM$RANDOM; sync -f ."},
		{"run", "true", newConstantArgs(args{"command": "true"}), "true"},
		{"run", "a million lines of output", newConstantArgs(args{"command": "seq 1000000"}), "seq 1000000"},
		{"run", "append to 60 MB", newConstantArgs(args{"command": "echo >>60m.go"}), "echo >>60m.go; openssl sha256 60m.go"},
		{"job", "list", newConstantArgs(args{"action": "list"}), ""},
		{"history", "the newest page", newConstantArgs(args{}), ""},
		{"history", "the diff of an edit of 6 MB", show("edit", edit("6m.go")), ""},
		{"history", "the diff of 500 files", show("replace", replace("many")), ""},
		{"undo", "an edit of 4 KB", undo("edit", edit("4k.go")), ""},
		{"undo", "an edit of 60 MB", undo("edit", edit("60m.go")), ""},
		{"undo", "500 files", undo("replace", replace("many")), ""},
	}
}
