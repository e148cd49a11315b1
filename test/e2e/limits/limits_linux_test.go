package limits_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"belay/internal/belaytest"
)

// A limit is one value from docs/limits.md.
type limit struct {
	name     string
	maxValue int
	// call makes a call of size n.
	call func(f belaytest.Fixture, n int) belaytest.Outcome
	// errorText is a substring of the error message for size maxValue+1.
	errorText string
}

// assertLimits checks that each limit rejects maxValue+1 and accepts maxValue, in a daemon that is
// limited to memoryBytes and two minutes of CPU time.
func assertLimits(t *testing.T, memoryBytes uint64, limits []limit) {
	for _, l := range limits {
		t.Run(l.name, func(t *testing.T) {
			f := newLimitedFixture(t, memoryBytes)
			if overLimit := l.call(f, l.maxValue+1); overLimit.Error.Code == "" || !strings.Contains(strings.ReplaceAll(overLimit.Error.Message, ",", ""), l.errorText) {
				t.Errorf("maxValue+1 was not rejected with %q: %.600s", l.errorText, overLimit.JSON)
			}
			l.call(f, l.maxValue).AssertOK()
		})
	}
}

func newLimitedFixture(t *testing.T, memoryBytes uint64) belaytest.Fixture {
	env := belaytest.New(t)
	pid := env.Server().Command.Process.Pid
	for resource, maxValue := range map[int]uint64{unix.RLIMIT_DATA: memoryBytes, unix.RLIMIT_CPU: 120} {
		env.Must(unix.Prlimit(pid, resource, &unix.Rlimit{Cur: maxValue, Max: maxValue}, nil))
	}
	t.Cleanup(func() {
		_, peak, _ := strings.Cut(env.ReadFile(fmt.Sprintf("/proc/%d/status", pid)), "VmHWM:")
		peak, _, _ = strings.Cut(peak, "\n")
		t.Log("peak memory:", strings.TrimSpace(peak))
	})
	return belaytest.Fixture{Env: env, T: t, Call: env.GRPC()}
}

// generateSlice returns value(0) through value(n-1).
func generateSlice[T any](n int, value func(int) T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = value(i)
	}
	return values
}

func callWithLimit(tool string, args Args) func(belaytest.Fixture, int) belaytest.Outcome {
	return func(f belaytest.Fixture, n int) belaytest.Outcome {
		f.WriteFile("f", "x\n")
		return f.Call(tool, belaytest.SetArgs(args, "limit", n))
	}
}

func pageResultWith(field string) func(belaytest.Fixture, int) belaytest.Outcome {
	return func(f belaytest.Fixture, n int) belaytest.Outcome {
		id := f.Call("result", Args{"action": "put", "items": []Args{{"a": 1}}}).AssertOK().Get("data.id")
		return f.Call("result", Args{"action": "page", "id": id, field: n})
	}
}

func runScriptWith(format string) func(belaytest.Fixture, int) belaytest.Outcome {
	return func(f belaytest.Fixture, n int) belaytest.Outcome {
		return f.Call("run_code", belaytest.ScriptArgs(fmt.Sprintf(format, n)))
	}
}

func replaceWith(args Args) func(belaytest.Fixture, int) belaytest.Outcome {
	return func(f belaytest.Fixture, n int) belaytest.Outcome {
		f.WriteFile("f", strings.Repeat("a\n", n))
		return f.Call("replace", belaytest.SetArgs(belaytest.SetArgs(args, "pattern", "a"), "replacement", "b"))
	}
}

func TestLimitBoundaries(t *testing.T) {
	t.Parallel()
	assertLimits(t, 1<<30, []limit{
		{"lines of a read", 10_000, callWithLimit("read", Args{"path": "f"}), "10000"},
		{"rows of a glob", 10_000, callWithLimit("glob", Args{"pattern": "*"}), "10000"},
		{"rows of a grep", 10_000, callWithLimit("grep", Args{"pattern": "x"}), "10000"},
		{"lines of context", 1000, func(f belaytest.Fixture, n int) belaytest.Outcome {
			return f.Call("grep", Args{"pattern": "x", "after": n})
		}, "1000"},
		{"bytes of a pattern", 65_536, func(f belaytest.Fixture, n int) belaytest.Outcome {
			return f.Call("grep", Args{"pattern": strings.Repeat("x", n)})
		}, "65536"},
		{"bytes of a glob", 4096, func(f belaytest.Fixture, n int) belaytest.Outcome {
			return f.Call("glob", Args{"pattern": strings.Repeat("x", n)})
		}, "4096"},
		{"globs", 256, func(f belaytest.Fixture, n int) belaytest.Outcome {
			return f.Call("glob", Args{"pattern": generateSlice(n, strconv.Itoa)})
		}, "256"},
		{"paths of a search", 10_000, func(f belaytest.Fixture, n int) belaytest.Outcome {
			f.WriteFile("f", "x\n")
			return f.Call("grep", Args{"pattern": "x", "paths": slices.Repeat([]string{"f"}, n)})
		}, "10000"},
		{"bytes of a call id", 256, func(f belaytest.Fixture, n int) belaytest.Outcome {
			return f.Call("write", Args{"path": "f", "content": "x", "call_id": strings.Repeat("i", n)})
		}, "256"},
		{"calls of an undo", 1000, func(f belaytest.Fixture, n int) belaytest.Outcome {
			f.Call("write", Args{"path": "f", "content": "x", "call_id": "w"}).AssertOK()
			return f.Call("undo", Args{"calls": slices.Repeat([]string{"w"}, n)})
		}, "1000"},
		{"replacements unless raised", 1000, replaceWith(Args{}), "1000"},
		{"replacements", 100_000, replaceWith(Args{"max_replacements": 100_000}), "100000"},
		{"edits", 1000, func(f belaytest.Fixture, n int) belaytest.Outcome {
			f.WriteFile("f", strings.Join(generateSlice(n, func(i int) string { return fmt.Sprintf("<%d>\n", i) }), ""))
			return f.Call("edit", Args{"path": "f", "edits": generateSlice(n, func(i int) Args { return Args{"old_string": fmt.Sprintf("<%d>", i), "new_string": "x"} })})
		}, "1000"},
		{"protections of a batch", 128, func(f belaytest.Fixture, n int) belaytest.Outcome {
			protected := generateSlice(n, func(i int) string { return fmt.Sprint("kept", i) })
			f.RunShell("touch f " + strings.Join(protected, " "))
			return f.Call("batch", belaytest.SetArgs(belaytest.BatchArgs("remove f"), "protect", protected))
		}, "128"},
		{"depth of a batch", 128, func(f belaytest.Fixture, n int) belaytest.Outcome {
			f.RunShell("rm -rf d; mkdir -p d" + strings.Repeat("/d", n))
			return f.Call("batch", belaytest.BatchArgs("remove d"))
		}, "128"},
		{"rows of a put", 10_000, func(f belaytest.Fixture, n int) belaytest.Outcome {
			return f.Call("result", Args{"action": "put", "items": generateSlice(n, func(i int) Args { return Args{"a": i} })})
		}, "10000"},
		{"rows of a result's page", 512, pageResultWith("limit"), "512"},
		{"bytes of a result's page", 65_536, pageResultWith("max_bytes"), "65536"},
		{"code of a script", 1 << 20, func(f belaytest.Fixture, n int) belaytest.Outcome {
			return f.Call("run_code", belaytest.ScriptArgs(strings.Repeat(" ", n-1)+"1"))
		}, "1 MiB"},
		{"time of a script", 120_000, func(f belaytest.Fixture, n int) belaytest.Outcome {
			return f.Call("run_code", belaytest.SetArgs(belaytest.ScriptArgs("1"), "timeout_ms", n))
		}, "120000"},
		{"nesting of a script's value", 30, runScriptWith("let v = 1; for (let i = 0; i < %d; i++) v = {v}; return v"), "30"},
	})
}
