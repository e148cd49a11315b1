package search

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"belay/internal/match"
	"belay/internal/match/matchtest"
)

func TestIndexAndScanAgreeWithRegexpUnderRandomChanges(t *testing.T) {
	for name, c := range map[string]struct {
		watchLimit int
		memory     int64
		overflows  bool
	}{
		"watching":       {0, 1 << 30, false},
		"overflowing":    {0, 1 << 30, true},
		"out of watches": {2, 1 << 30, false},
		"scanning":       {-1, 1 << 30, false},
		"out of memory":  {0, 150 << 10, false},
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(len(name)), uint64(c.memory)+uint64(c.watchLimit)))
			indexed := newFixture(t, c.watchLimit, c.memory)
			unindexed := indexed.withNewEngine(-1, 0)
			indexed.writeFile("a", nil)
			indexed.writeFile("b", nil)
			for round := range 40 {
				if c.overflows && runtime.GOOS == "linux" && round%20 == 15 {
					indexed.overflowEventQueue()
				}
				for range random.IntN(8) {
					indexed.mutateFiles(random)
				}
				for range 3 {
					assertMatchesReference(indexed, unindexed, random)
				}
				if random.IntN(3) > 0 {
					indexed.buildIndex()
				}
			}
			if status := indexed.engine.Status(); status.MemoryBytes == 0 || status.MemoryBytes > c.memory {
				t.Errorf("Status.MemoryBytes = %d, expected 1 to %d", status.MemoryBytes, c.memory)
			}
		})
	}
}

func assertMatchesReference(indexed, unindexed *fixture, random *rand.Rand) {
	source := matchtest.GeneratePattern(random)
	options := match.Options{IgnoreCase: random.IntN(3) == 0, Multiline: random.IntN(4) == 0 || strings.Contains(source, `\n`)}
	pattern, err := match.Compile(source, options)
	indexed.assertNoError(err)
	expected := indexed.findReferenceLines(matchtest.Reference{Pattern: source, IgnoreCase: options.IgnoreCase,
		SpansLines: pattern.SpansLines(), HasLiteralCR: pattern.HasLiteralCR()})
	offset := random.IntN(2) * random.IntN(len(expected)+1)
	var coverages []Coverage
	for _, f := range []*fixture{indexed, unindexed} {
		result := f.grep(f.selectAll(), source, options)
		if diff := cmp.Diff(expected[offset:], f.listRowLocations(result, offset), cmpopts.EquateEmpty()); diff != "" || result.LineCount != len(expected) {
			f.Fatalf("%q %+v: counted %d of %d (-expected +actual):\n%s", source, options, result.LineCount, len(expected), diff)
		}
		coverages = append(coverages, result.Coverage)
	}
	if diff := cmp.Diff(coverages[0], coverages[1]); diff != "" {
		indexed.Fatalf("Coverage differs (-indexed +unindexed):\n%s", diff)
	}
}

func TestIndexExcludesMostOfALargeFile(t *testing.T) {
	f, random := newFixture(t, 0, 1<<30), rand.New(rand.NewPCG(1, 1))
	before := generateNoise(random, 2000)
	f.writeFile("big", slices.Concat(before, []byte("the Zebra crossing\n"), generateNoise(random, 2000)))
	f.buildIndex()
	pattern, _ := match.Compile("(?i)zebra cross", match.Options{})
	c := f.engine.catalogs[0]
	c.queryID++
	spans := newIndexQuery(pattern).appendCandidatesLocked(nil, c, &c.entries[0])
	if offset := int64(len(before)); len(spans) != 1 || spans[0].start > offset || spans[0].end <= offset || spans[0].end-spans[0].start > 8<<10 {
		t.Errorf("candidate spans = %v, expected one span of at most 8 KiB around offset %d", spans, offset)
	}
}

func TestRemovedFilesFreeIndexMemory(t *testing.T) {
	f, random := newFixture(t, 0, 1<<30), rand.New(rand.NewPCG(1, 1))
	for i := range 400 {
		f.writeFile(fmt.Sprint(i), generateNoise(random, 40))
	}
	f.buildIndex()
	initialMemory := f.engine.Status().MemoryBytes
	for i := range 350 {
		f.assertNoError(os.Remove(f.getAbsPath(fmt.Sprint(i))))
	}
	f.buildIndex()
	if status := f.engine.Status(); status.MemoryBytes > initialMemory/3 || status.IndexedCount != 50 {
		t.Errorf("Status = %+v, expected 50 indexed files and at most a third of %d bytes", status, initialMemory)
	}
	f.assertNoError(f.engine.Close())
	if status := f.engine.Status(); status.MemoryBytes != 0 || status.State != StateIdle {
		t.Errorf("Status after Close = %+v, expected idle with no memory", status)
	}
	if actual := f.grep(f.selectAll(), "^", match.Options{}).LineCount; actual != 50*40 {
		t.Errorf("Lines after Close = %d, expected 2000", actual)
	}
}

func TestSearchSeesPrecedingWriteUnderConcurrency(t *testing.T) {
	f := newFixture(t, 0, 1<<30)
	filler := generateNoise(rand.New(rand.NewPCG(1, 1)), 1000)
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for round := range 30 {
				marker := fmt.Sprintf("marker-%d-%d;", writer, round)
				f.writeFile(fmt.Sprintf("%d/%d", writer, round%3), append(slices.Clip(filler), marker...))
				if actual := f.grep(f.selectAll(), marker, match.Options{}).LineCount; actual != 1 {
					t.Errorf("%s matched %d lines, expected 1", marker, actual)
				}
			}
		})
	}
	writers.Wait()
}

func TestCachedDecisionsAreIsolatedByPolicyKey(t *testing.T) {
	f := newFixture(t, 0, 1<<30)
	const policyCount = 20 // more than len(catalog.policyKeys)
	for i := range policyCount {
		f.writeFile(fmt.Sprint(i), []byte("Zebra\n"))
	}
	f.buildIndex()
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		allowedName := fmt.Sprint(random.IntN(policyCount))
		selection := Selection{Paths: []string{f.root}, Allows: func(path string) bool { return path == f.getAbsPath(allowedName) }, PolicyKey: allowedName}
		found, absent := f.grep(selection, "Zebra", match.Options{}), f.grep(selection, "Okapi", match.Options{})
		if actual := f.listRowLocations(found, 0); !slices.Equal(actual, []string{allowedName + ":1"}) || found.LineCount != 1 {
			t.Fatalf("policy %s matched %v, expected only the file that it allows", allowedName, actual)
		}
		// Coverage must not reveal anything about the content of denied files.
		if diff := cmp.Diff(found.Coverage, absent.Coverage); diff != "" || found.Skipped[Denied] != policyCount-1 {
			t.Fatalf("Coverage = %+v, expected all other files denied; difference between patterns:\n%s", found.Coverage, diff)
		}
	}
}

func TestContextCrossesBlocksAndShowsNoLineTwice(t *testing.T) {
	f, random := newFixture(t, 0, 0), rand.New(rand.NewPCG(1, 1))
	var lines []string
	for i := range 3000 {
		lines = append(lines, fmt.Sprintf("%d %s%s", i+1, []string{"hit", "", "", "", "", "", ""}[random.IntN(7)], strings.Repeat(".", 300)))
	}
	f.writeFile("long", []byte(strings.Join(lines, "\r\n")))
	result := f.grep(f.selectAll(), "hit", match.Options{})
	for _, options := range []RowOptions{{Before: 2}, {After: 3}, {Before: 4, After: 1}, {Before: 900, After: 900}} {
		var expected, actual []string
		for i, line := range lines {
			if slices.ContainsFunc(lines[max(i-options.After, 0):min(i+options.Before+1, len(lines))], func(l string) bool { return strings.Contains(l[:8], "hit") }) {
				expected = append(expected, line)
			}
		}
		last := -1
		for row := range result.Rows(t.Context(), options) {
			if row.Adjoins != (row.Line-len(row.Before) == last+1) {
				t.Fatalf("%+v: line %d has Adjoins %v, expected true only if it follows the previous row", options, row.Line, row.Adjoins)
			}
			actual, last = append(append(append(actual, row.Before...), row.Text), row.After...), row.Line+len(row.After)
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("%+v: %d lines are shown, expected %d", options, len(actual), len(expected))
		}
	}
}

func TestWalkOutsideRootsStopsOnCancel(t *testing.T) {
	f := newFixture(t, 0, 0)
	selection := f.selectAll()
	selection.Paths = []string{filepath.Dir(f.root)}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := f.engine.Glob(ctx, selection); !errors.Is(err, context.Canceled) {
		t.Errorf("Glob returned %v, expected context.Canceled", err)
	}
}

func TestGlobs(t *testing.T) {
	f := newFixture(t, 0, 0)
	for name := range strings.FieldsSeq("a.go a_test.go é.go [x].md src/b.go src/lib/c.go src/lib/c.h vendor/v.go gen/api.go out/deep/o.go x.log .git/HEAD") {
		f.writeFile(name, nil)
	}
	f.writeFile(".gitignore", []byte("gen/*\nout/\n*.log\n"))
	for globs, expected := range map[string]string{
		"*.go !*_test.go !vendor":    "a.go src/b.go src/lib/c.go é.go",
		"./?.go":                     "a.go é.go",
		"src/*":                      "src/b.go",
		"lib/":                       "src/lib/c.go src/lib/c.h",
		"src/** !**/lib/*.go":        "src/b.go src/lib/c.h",
		"{src/lib,vendor}/*.go":      "src/lib/c.go vendor/v.go",
		`\[x\].md`:                   "[x].md",
		"[!a-b].[ch]":                "src/lib/c.h",
		"!src/ !*.go":                ".gitignore [x].md",
		"out/**/*.go gen/*.go a.go":  "a.go gen/api.go out/deep/o.go",
		"x.log gen/api.go gen/*":     "gen/api.go x.log",
		".git/*":                     ".git/HEAD",
		"HEAD *.log api.go src/b.go": "src/b.go",
	} {
		selection := f.selectAll()
		selection.Globs = strings.Fields(globs)
		files, _, err := f.engine.Glob(t.Context(), selection)
		f.assertNoError(err)
		var actual []string
		for _, file := range files {
			actual = append(actual, file.Path)
		}
		if !slices.Equal(actual, strings.Fields(expected)) {
			t.Errorf("Glob(%s) = %v, expected %s", globs, actual, expected)
		}
	}
}
