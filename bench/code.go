package main

import (
	"fmt"
	"time"

	"belay/internal/belaytest"
)

// benchScripts compares run_code with direct calls, through MCP.
func benchScripts(b *B) {
	env := belaytest.New(b)
	for n := range 1000 {
		env.WriteFile(fmt.Sprint(n), fmt.Sprintf("small file %d\n", n))
	}
	server := env.MCP()
	call := func(tool string, args belaytest.Args) {
		if result := server.CallTool(tool, args); result.IsError {
			b.Fatalf("tool %s failed: %s", tool, result.Content[0].Text)
		}
	}
	plain := func() { call("stat", belaytest.Args{"path": "0"}) }
	empty := func() { call("run_code", belaytest.Args{"code": "return"}) }
	times := measureMedians(100, empty, plain)
	reportResult("empty script, back to back", fmt.Sprintf("%s, a plain call %s", formatMillis(times[0]), formatMillis(times[1])), "at most 10 ms more", times[0]-times[1] <= 10*time.Millisecond)
	times = measureMedians(30, empty, func() { time.Sleep(50 * time.Millisecond) }, plain)
	reportResult("empty script, after a pause", fmt.Sprintf("%s, a plain call %s", formatMillis(times[0]), formatMillis(times[2])), "at most 10 ms more", times[0]-times[2] <= 10*time.Millisecond)

	reads := func(body string) func() {
		return func() {
			call("run_code", belaytest.Args{"code": "const all = [];" + body + "if (!all.every((r, n) => r.data.text.includes(n))) throw 'misread'"})
		}
	}
	times = measureMedians(9,
		func() {
			for n := range 1000 {
				call("read", belaytest.Args{"path": fmt.Sprint(n)})
			}
		},
		reads("all.push(...await Promise.all(Array.from({length: 1000}, (_, n) => tools.read({path: `${n}`}))));"),
		reads("for (let n = 0; n < 1000; n++) all.push(await tools.read({path: `${n}`}));"))
	reportSpeedup("1,000 reads in a script, Promise.all", times[1], "1,000 MCP calls", times[0], 2)
	reportSpeedup("1,000 reads in a script, one by one", times[2], "1,000 MCP calls", times[0], 2)
}
