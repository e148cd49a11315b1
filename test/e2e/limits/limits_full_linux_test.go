//go:build full

package limits_test

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/belaytest"
	"belay/internal/schema"
)

func TestExpensiveLimitBoundaries(t *testing.T) {
	assertLimits(t, 2<<30, []limit{
		{"request", 32 << 20, func(f belaytest.Fixture, n int) belaytest.Outcome {
			request := &api.WriteFileRequest{Path: "f", Content: new(strings.Repeat("a", n))}
			request.Content = new(request.GetContent()[proto.Size(request)-n:])
			return f.ParseOutcome(schema.Call(f.T.Context(), f.Server().GRPC(), request).JSON())
		}, "32 MiB"},
		{"file that is edited", 64 << 20, func(f belaytest.Fixture, n int) belaytest.Outcome {
			f.WriteFile("f", "x"+strings.Repeat("\n", n-2)+"x")
			return f.Call("edit", belaytest.EditArgs("x", "y", "replace_all", true))
		}, "64 MiB"},
		{"files of a patch", 10_000, func(f belaytest.Fixture, n int) belaytest.Outcome {
			files := generateSlice(n, func(i int) string { return fmt.Sprintf("--- /dev/null\n+++ b/f%d\n@@ -0,0 +1 @@\n+x\n", i) })
			return f.Call("patch", Args{"patch": strings.Join(files, "")})
		}, "10000"},
		{"lines of a patch", 2_000_000, func(f belaytest.Fixture, n int) belaytest.Outcome {
			return f.Call("patch", Args{"patch": fmt.Sprintf("--- /dev/null\n+++ b/f\n@@ -0,0 +1,%d @@\n", n-3) + strings.Repeat("+x\n", n-3)})
		}, "2000000"},
		{"operations of a batch", 10_000, func(f belaytest.Fixture, n int) belaytest.Outcome {
			f.RunShell(fmt.Sprintf("seq %d | xargs touch", n))
			return f.Call("batch", belaytest.BatchArgs(generateSlice(n, func(i int) string { return fmt.Sprint("remove ", i+1) })...))
		}, "10000"},
		{"calls of a script", 10_000, runScriptWith(`for (let i = 0; i < %d; i++) await tools.stat({path: "."})`), "10000"},
		{"value of a script", 8 << 20, runScriptWith(`return "a".repeat(%d - 2)`), "8 MiB"},
		{"output of a script", 8 << 20, runScriptWith(`console.log("a".repeat(%d - 1))`), "8 MiB"},
		{"rows of an image 10,000 wide", 10_000, func(f belaytest.Fixture, n int) belaytest.Outcome {
			var file bytes.Buffer
			f.Must((&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&file, image.NewGray(image.Rect(0, 0, 10_000, n))))
			f.WriteFile("f.png", file.String())
			return f.Call("view_image", Args{"path": "f.png"})
		}, "100 megapixels"},
	})
}

func TestManyEditsOfALargeFileFitInMemory(t *testing.T) {
	f := newLimitedFixture(t, 1<<30)
	f.WriteFile("f", strings.Join(generateSlice(1_800_000, func(i int) string {
		return fmt.Sprintf("line %07d of a large file, %03d\n", i, i%100)
	}), ""))
	f.Call("edit", belaytest.EditArgs(", 007", ", seven", "replace_all", true)).AssertOK().AssertField("data.replacements", "18000")
}

func TestALineIsSearchedUpToItsLimit(t *testing.T) {
	f := newLimitedFixture(t, 2<<30)
	for length, found := range map[int]string{256<<20 - 1: "1", 256<<20 + 1: "0"} {
		f.WriteFile("f", strings.Repeat("a", length-1)+"z")
		outcome := f.Call("grep", Args{"pattern": "z", "output_mode": "count"}).AssertOK().AssertField("data.total_files", found)
		if skipped := strings.Contains(outcome.Get("coverage.skipped"), ":"); skipped != (found == "0") {
			t.Errorf("search of a %d-byte line = %s, expected coverage.skipped only if no match is found", length, outcome.JSON)
		}
	}
}

func TestSoftLimitBoundaries(t *testing.T) {
	const maxValue = 64 << 20
	f := newLimitedFixture(t, 1<<30)
	for _, size := range []int{maxValue, maxValue + 1} {
		overLimit := size > maxValue
		check := func(description string, actualOverLimit bool, outcome belaytest.Outcome) {
			if actualOverLimit != overLimit {
				t.Errorf("%s of %d bytes returned %.600s, expected a rejection only above the limit", description, size, outcome.JSON)
			}
		}
		f.WriteFile("f", strings.Repeat("fifteen letters\n", maxValue/16+1)[:size])
		read := f.Call("read", Args{"path": "f", "limit": 1}).AssertOK()
		check("a read", read.Get("data.revision") == "", read)
		printed := f.Call("run", Args{"command": "cat f"}).AssertOK()
		check("output", printed.Get("data.omitted.0.dropped") != "0", printed)
		removed := f.Call("run", Args{"command": "rm f"}).AssertOK()
		removed.AssertField("data.uncovered", "[]")
	}
}

func TestSessionResultQuota(t *testing.T) {
	f := newLimitedFixture(t, 1<<30)
	row := Args{"a": strings.Repeat("a", 1000-len(`{"a":""}`+"\n"))}
	put := Args{"action": "put", "items": generateSlice(8300, func(int) Args { return row })}
	for range 8 { // 63.3 MiB
		f.Call("result", put).AssertOK()
	}
	f.Call("result", put).AssertError("QUOTA_EXCEEDED", "64 MiB")
}

func TestScriptMemoryLimit(t *testing.T) {
	f := newLimitedFixture(t, 1<<30)
	allocate := runScriptWith("return new Uint8Array(%d << 20).length >> 20")
	allocate(f, 250).AssertOK().AssertField("data.value", "250")
	if overLimit := allocate(f, 256); !strings.Contains(overLimit.Error.Message, "256 MiB") {
		t.Errorf("expected a 256 MiB allocation to exceed the memory limit: %s", overLimit.JSON)
	}
}
