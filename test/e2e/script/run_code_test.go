package script_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"belay/api"
	"belay/internal/belaytest"
	"belay/internal/schema"
)

func TestScriptCallsToolsAndReturnsAValue(t *testing.T) {
	t.Parallel()
	belaytest.ForEachInterface(t, func(_ *testing.T, env *belaytest.Env, call belaytest.Caller) {
		env.WriteFile("a.txt", "caf\u00e9\n")
		call("run_code", belaytest.ScriptArgs(`
			interface Row { n: number }
			const row: Row = { n: 1 };
			console.log("row", row, new Set<string>(["x"]), undefined);
			await new Promise((wake) => setTimeout(wake, 1));
			return (await tools.read({ path: "a.txt" })).data.text;`)).
			AssertOK().AssertField("data.value", "caf\u00e9\n").AssertField("data.output", "row {\"n\":1} [\"x\"] undefined\n").AssertField("data.total_calls", "1")
	})
}

func TestScriptErrorsReportSourceLine(t *testing.T) {
	t.Parallel()
	call := belaytest.New(t).MCP("--structured").Call
	const types = "type A = {\n  a: number\n};\n\n"
	call("run_code", belaytest.ScriptArgs(types+"const x = ;")).AssertError("SCRIPT_FAILED", "SyntaxError", "line 5: const x = ;")
	call("run_code", belaytest.ScriptArgs(types+"function f(a: any) {\n  return a.b.c;\n}\nconsole.log('before');\nf({});")).
		AssertError("SCRIPT_FAILED", "TypeError", "line 6: return a.b.c;").AssertField("data.output", "before\n")
	call("run_code", belaytest.ScriptArgs("console.assert(true, 1); console.assert(false, 2); console.table([3]); throw null")).
		AssertError("SCRIPT_FAILED", "Uncaught null").AssertField("data.output", "Assertion failed 2\n[3]\n")
	call("run_code", belaytest.ScriptArgs(types+"await tools.raed({});")).AssertError("SCRIPT_FAILED", `no tool "raed"`, "read", "line 5")
	call("run_code", belaytest.ScriptArgs(types+"await tools.read({path: 'missing'});\ntools.read({pth: 'a'});\nreturn 1")).AssertOK().
		AssertField("data.failed_calls", "2").AssertField("data.calls.0.code", "NOT_FOUND").AssertField("data.calls.0.line", "5").
		AssertField("data.calls.1.code", "INVALID_ARGUMENT").AssertField("data.calls.1.line", "6")
}

func TestScriptUsingNodeModulesGetsHint(t *testing.T) {
	t.Parallel()
	mcp := belaytest.New(t).MCP()
	for code, hasHint := range map[string]bool{`require("fs")`: true, `import fs from "fs"`: true, `mistyped()`: false} {
		if text := mcp.CallText("run_code", belaytest.ScriptArgs(code)); strings.Contains(text, "no modules") != hasHint {
			t.Errorf("run_code(%s) returned %s, expected the \"no modules\" hint only if hasHint is set", code, text)
		}
	}
}

func TestUnhandledRejectionFailsScript(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	call := env.GRPC()
	const work = "async function work() {\n await tools.write({ path: 'f', content: '' });\n throw new Error('lost');\n}\n"
	for _, use := range []string{"work()", "[1].forEach(async () => { await work() })", "work().then(() => 1)", "await new Promise((done) => work().then(done))"} {
		call("run_code", Args{"code": work + use, "atomic": true}).AssertError("SCRIPT_FAILED", "lost", "line 3").AssertField("data.rolled_back", "true")
	}
	for _, use := range []string{
		"work().catch(() => {})",
		"await Promise.allSettled([work(), work()])",
		"const late = work(); await tools.stat({ path: 'f' }); try { await late } catch {}",
		"async function* rows() { yield 1; await work() }; try { for await (const row of rows()); } catch {}",
	} {
		call("run_code", belaytest.ScriptArgs(work+use)).AssertOK()
	}
	if output := env.MCP().CallText("run_code", belaytest.ScriptArgs("async () => 1")); !strings.Contains(output, "body of") {
		t.Errorf("run_code of an uncalled function printed %q, expected a hint that contains \"body of\"", output)
	}
}

func TestScriptBecomesJobAtCallDeadline(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	before, call := env.Digest("."), env.GRPC()
	startScript := func(id string) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		response := schema.Call(ctx, env.Server().GRPC(), &api.RunCodeRequest{CallId: id, Atomic: true, Code: new(`
			await tools.write({ path: "f", content: "" });
			while (!(await tools.stat({ path: "go" })).data.exists) await new Promise((wake) => setTimeout(wake, 10));
			return "went";`)})
		env.ParseOutcome(response.JSON()).AssertOK().AssertField("data.job_id", id)
		env.WaitUntil("the script's write", func() bool { return call("read", Args{"path": "f"}).Status == "completed" })
	}
	isRolledBack := func() bool { return cmp.Equal(before, env.Digest(".")) }

	startScript("killed")
	call("job", Args{"action": "input", "job_id": "killed", "text": "x"}).AssertError("INVALID_ARGUMENT", "not a command")
	call("job", Args{"action": "kill", "job_id": "killed"})
	env.WaitUntil("the killed script to be rolled back", isRolledBack)

	startScript("orphaned")
	env.ParseOutcome(schema.Call(t.Context(), env.Server().GRPC(), &api.DeleteSessionRequest{Id: "grpc"}).JSON()).AssertOK()
	env.WaitUntil("the ended session's script to be rolled back", isRolledBack)

	startScript("finished")
	env.WriteFile("go", "")
	call("job", Args{"action": "wait", "job_id": "finished"}).AssertOK().AssertField("data.result.value", "went")
}

func TestScriptPreservesOrderOfChanges(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("n", "<0>")
	env.GRPC()("run_code", belaytest.ScriptArgs(`
		const steps = [];
		for (let n = 0; n < 40; n++) {
			tools.edit({ path: "n", old_string: "<" + n + ">", new_string: "<" + (n + 1) + ">" });
			steps.push(tools.read({ path: "n" }));
		}
		return (await Promise.all(steps)).every((read, n) => read.data.text === "<" + (n + 1) + ">");`)).
		AssertOK().AssertField("data.value", "true").AssertField("data.failed_calls", "0")
}

func TestFailuresThatALoopRepeatsAreCounted(t *testing.T) {
	t.Parallel()
	output := belaytest.New(t).MCP().CallText("run_code", belaytest.ScriptArgs("for (let n = 0; n < 50; n++) await tools.read({ path: 'no' + n });"))
	if strings.Count(output, "does not exist") != 5 || !strings.Contains(output, "NOT_FOUND 45 more times") {
		t.Error(output)
	}
}

func TestScriptResourceLimitsAreEnforced(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	call := env.GRPC()
	call("run_code", Args{"code": "console.log('began'); for (;;);", "timeout_ms": 2000}).AssertError("SCRIPT_FAILED", "time limit").AssertField("data.output", "began\n")
	for code, expectedText := range map[string]string{
		"const all = []; for (;;) all.push(new Uint8Array(1 << 24).fill(1));":              "256 MiB of memory",
		"for (;;) console.log('x'.repeat(100000));":                                        "MiB of output",
		"return 'x'.repeat(9 << 20)":                                                       "returned more than",
		"const f = () => f() + 1; f();":                                                    "stack overflow",
		"await new Promise(() => {});":                                                     "nothing will settle",
		"let v = []; for (let i = 0; i < 500; i++) v = [v]; return v;":                     "nested",
		"await Promise.all(Array.from({length: 10001}, () => tools.stat({ path: '.' })));": "10000 calls",
	} {
		call("run_code", belaytest.ScriptArgs(code)).AssertError("SCRIPT_FAILED", expectedText)
	}
	call("run_code", belaytest.ScriptArgs("return [typeof require, typeof process, typeof fetch, typeof std, typeof os].join()")).
		AssertField("data.value", "undefined,undefined,undefined,undefined,undefined")
	call("run_code", belaytest.ScriptArgs("await import('os')")).AssertError("SCRIPT_FAILED")
	call("run_code", belaytest.ScriptArgs("await tools.run_code({code: ''})")).AssertError("SCRIPT_FAILED", "no tool")
}

func TestCodeModeSuggestsOnlyCallsThatItOffers(t *testing.T) {
	t.Parallel()
	mcpServer := belaytest.New(t).MCP("--code")
	output := mcpServer.CallText("run_code", belaytest.ScriptArgs("console.log('x'.repeat(40000) + 'end')"))
	_, suggested, _ := strings.Cut(output, "in run_code, ")
	if rest := mcpServer.CallText("run_code", belaytest.ScriptArgs(strings.TrimSuffix(suggested, "]"))); !strings.Contains(rest, "xend") {
		t.Errorf("the suggested script %q returned %.300s, expected it to contain xend", suggested, rest)
	}
}

func TestResultPaginationIsCompleteForEveryMaxBytes(t *testing.T) {
	t.Parallel()
	call := belaytest.New(t).GRPC()
	rows := make([]Args, 10_000)
	for n := range rows {
		rows[n] = Args{"n": n, "odd": n%2 == 1, "s": strings.Repeat("\"\u00e9", n%7)}
	}
	id := call("result", Args{"action": "put", "items": rows}).AssertOK().Get("data.id")
	for _, sizeLimit := range []int{512, 1000, 4096, 65536} {
		n := 0
		for args := (Args{"action": "page", "id": id, "max_bytes": sizeLimit}); args != nil; {
			page := call("result", args).AssertOK()
			if len(page.JSON) > sizeLimit {
				t.Fatalf("result returned %d bytes, expected at most max_bytes %d", len(page.JSON), sizeLimit)
			}
			var expected []string
			for range strings.Count(page.Get("data.items"), `"n":`) {
				expected = append(expected, fmt.Sprintf(`{"n":%d,"odd":%t,"s":%q}`, n, n%2 == 1, rows[n]["s"]))
				n++
			}
			page.AssertField("data.items", "["+strings.Join(expected, ",")+"]").AssertField("data.omitted", fmt.Sprint(len(rows)-n))
			args = nil
			if page.Continuation != nil {
				args = page.Continuation.Args
			}
		}
		if n != len(rows) {
			t.Errorf("%d rows were returned with max_bytes %d, expected every row", n, sizeLimit)
		}
	}
	call("result", Args{"action": "page", "id": id, "equals": Args{"odd": true}, "fields": "n", "offset": 2, "limit": 2}).
		AssertField("data.items", `[{"n":5},{"n":7}]`).AssertField("data.total", "5000").AssertField("status", "partial")
	call("result", Args{"action": "put", "items": append(rows, rows[0])}).AssertError("INVALID_ARGUMENT", "10000")
}

func TestResultsBelongToTheirSession(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	call := env.GRPC()
	page := Args{"action": "page", "id": call("result", Args{"action": "put", "items": Args{"s": strings.Repeat("x", 600)}}).Get("data.id")}
	env.GRPC("belay-session", "other")("result", page).AssertError("NOT_FOUND")
	readonly := env.GRPC("belay-tier", "readonly")
	readonly("result", page).AssertOK()
	readonly("result", Args{"action": "put", "items": Args{}}).AssertError("POLICY_DENIED")
	call("result", Args{"action": "page", "id": page["id"], "max_bytes": 512}).AssertError("OUTPUT_LIMIT", "max_bytes")
	call("result", Args{"action": "page", "id": "../../token"}).AssertError("NOT_FOUND")
	call("result", Args{"action": "release", "id": page["id"]}).AssertOK()
	call("result", page).AssertError("NOT_FOUND")
}

func TestOversizedScriptOutputIsStoredInFull(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	server := env.MCP("--structured")
	const code = `for (let n = 0; n < 3000; n++) console.log(n, "\u{1F680}\t".repeat(n % 500 ? 3 : 900)); return Array.from({length: 9000}, (_, n) => n);`
	if text := server.CallText("run_code", belaytest.ScriptArgs(code)); len(text) > 32<<10 || !strings.Contains(text, `result {"action":"page"`) {
		t.Errorf("run_code returned %d bytes that end in %q, expected at most 32 KiB and a call for the next page", len(text), text[len(text)-300:])
	}
	truncated := server.Call("run_code", belaytest.ScriptArgs(code)).AssertOK().AssertField("data.overflow.0.field", "value").AssertField("data.overflow.0.total", "9000")
	server.Call("run_code", belaytest.ScriptArgs(fmt.Sprintf(`
		let expected = "", actual = "";
		for (let n = 0; n < 3000; n++) expected += n + " " + "\u{1F680}\t".repeat(n %% 500 ? 3 : 900) + "\n";
		for (let args = { action: "page", id: %q }; args; ) {
			const page = await tools.result(args);
			actual += page.data.items.map((row) => row.text).join("");
			args = page.continuation?.args;
		}
		return actual === expected;`, truncated.Get("data.overflow.1.ref")))).AssertField("data.value", "true")
}

func TestListWithAnItemLargerThanAPageIsStoredAsText(t *testing.T) {
	t.Parallel()
	call := belaytest.New(t).MCP("--structured").Call
	ref := call("run_code", belaytest.ScriptArgs(`return [1, {text: "x".repeat(90000)}]`)).AssertOK().Get("data.overflow.0.ref")
	call("run_code", belaytest.ScriptArgs(fmt.Sprintf(`
		let actual = "";
		for (let args = { action: "page", id: %q }; args; ) {
			const page = await tools.result(args);
			actual += page.data.items.map((row) => row.text).join("");
			args = page.continuation?.args;
		}
		return JSON.parse(actual)[1].text.length;`, ref))).AssertField("data.value", "90000")
}
