package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"belay/internal/belaytest"
)

// A query is a grep: ripgrep's flags, and the pattern.
type query struct{ flags, pattern string }

// listLinuxQueries returns queries that were not used in tuning. They range from one match to millions,
// and the last six contain no literal.
func listLinuxQueries() []query {
	return []query{
		{"", "btrfs_commit_transaction_async"},
		{"", "nothing_is_called_this_at_all"},
		{"", "schedule_timeout_interruptible"},
		{"", "dma_alloc_coherent"},
		{"", "MODULE_DEVICE_TABLE"},
		{"-w", "refcount"},
		{"-F", "->flags &= ~"},
		{"-F", "sizeof(*priv)"},
		{"-i", "race condition"},
		{"-i", "errata"},
		{"", "strscpy|strlcat|memdup_user"},
		{"-w", "ENOSPC|EDQUOT|EFBIG"},
		{"", `^module_param_named\(`},
		{"", `static\s+void\s+\w+_release\(`},
		{"", `dev_(dbg|info)\(.*timeout`},
		{"", `#include <asm/[a-z_]+\.h>`},
		{"", `\w+_trylock\(`},
		{"", `TODO.*(remove|cleanup)`},
		{"-U", `kfree\(.*\);\n\s*goto`},
		{"", "°C|±"},
		{"", "static"},
		{"", "_SHIFT"},
		{"", "t"},
		{"", `[a-z]+[0-9]+[a-z]+[0-9]+[a-z]`},
		{"", `[0-9]{10}`},
		{"", `^.{160,}$`},
		{"", `[A-Z]{16}`},
		{"", `[A-F]+`},
		{"", `[ -~]$`},
	}
}

func listGoQueries() []query {
	return []query{
		{"", "ErrAbortHandler"},
		{"", "no_such_identifier_anywhere"},
		{"-w", "ctx"},
		{"-i", "deadline"},
		{"-F", "err != nil"},
		{"", "Dial|Listen|Accept"},
		{"", `^func \(\w+ \*\w+\) Close\(`},
		{"-U", `Lock\(\)\n\s*defer`},
		{"", "e"},
		{"", `[A-Z]{3}[0-9]`},
	}
}

func (q query) args() belaytest.Args {
	args := belaytest.Args{"pattern": q.pattern}
	if name := map[string]string{"-w": "word", "-F": "literal", "-i": "ignore_case", "-U": "multiline"}[q.flags]; name != "" {
		args[name] = true
	}
	return args
}

// A searchBench is a workspace that is searched both through MCP and by ripgrep or fd.
type searchBench struct {
	*B
	env *belaytest.Env
	mcp *belaytest.MCP
}

// newLinuxSearchBench searches a cached copy of -linux.
func newLinuxSearchBench(b *B, config string) *searchBench {
	env := belaytest.New(b)
	env.WriteFile(env.Config, config)
	env.Workspace = loadCachedDir(env, "linux", func(dir string) {
		env.RunShell(fmt.Sprintf("cp -a %q/. %q && chmod -R u+w %[2]q", b.getLinuxDir(), dir))
	})
	s := &searchBench{b, env, env.MCP()}
	s.runPeerProgram("rg", "--count", "-e", "load the page cache", ".")
	return s
}

func newSearchBench(b *B, setup string) *searchBench {
	env := belaytest.New(b)
	env.RunShell(setup + " && chmod -R u+w . && sync -f .")
	return &searchBench{b, env, env.MCP()}
}

// runPeerProgram runs ripgrep or fd on the same set of files that belay searches.
func (s *searchBench) runPeerProgram(name string, args ...string) string {
	result := s.env.Run(s.env.Command(name, append([]string{"--hidden", "--no-require-git"}, args...)...))
	if result.ExitCode > 1 {
		s.Fatalf("%s exited with a code above 1: %s", name, result.Stderr)
	}
	return result.Stdout
}

// parseTotal returns the leading number of response, or 0 if it reports no match.
func (s *searchBench) parseTotal(response string) int {
	first, _, _ := strings.Cut(response, " ")
	total, err := strconv.Atoi(first)
	if err != nil && first != "No" {
		s.Fatalf("response %s does not start with a total or \"No\"", response)
	}
	return total
}

func (q query) String() string { return strings.TrimSpace(q.flags + " " + q.pattern) }

// timeGreps returns belay's median time and total for each query, including the first page of lines. It
// runs the whole list in each round, so that no query finds the CPU caches as it left them.
func (s *searchBench) timeGreps(queries []query, rounds int) (times []time.Duration, totals []int) {
	totals = make([]int, len(queries))
	greps := make([]func(), len(queries))
	for i, q := range queries {
		greps[i] = func() { totals[i] = s.parseTotal(s.mcp.CallText("grep", q.args())) }
	}
	return measureMedians(rounds, greps...), totals
}

// timeRipgrep returns the median time in which ripgrep counts the matches of q, and checks belay's total.
func (s *searchBench) timeRipgrep(q query, rounds, belayTotal int) time.Duration {
	var counts string
	// Linux's source has one private key, which belay does not search.
	flags, total := append(strings.Fields(q.flags), "--no-filename", "--glob", "!sign_key.pem", "-e", q.pattern, "."), 0
	times := measureMedians(rounds, func() { counts = s.runPeerProgram("rg", append(flags, "--count")...) })
	if q.flags == "-U" { // with -U, ripgrep counts matches, not lines
		total = strings.Count(s.runPeerProgram("rg", flags...), "\n")
	} else {
		for count := range strings.FieldsSeq(counts) {
			total += s.parseTotal(count)
		}
	}
	if belayTotal != total {
		s.Errorf("grep %s: %d matching lines, expected ripgrep's %d", q.pattern, belayTotal, total)
	}
	return times[0]
}

// computeMeanSpeedup returns the geometric mean of peerTimes[i] / times[i].
func computeMeanSpeedup(times, peerTimes []time.Duration) float64 {
	logSum := 0.0
	for i := range times {
		logSum += math.Log(float64(peerTimes[i]) / float64(times[i]))
	}
	return math.Exp(logSum / float64(len(times)))
}

// A searchPlan is what runAll measures.
type searchPlan struct {
	queries            []query
	globs              []string
	editedPath         string
	rounds, peerRounds int
	targetSpeedup      float64
}

func (s *searchBench) runAll(plan searchPlan) {
	s.measureIndexing()
	times, totals := s.timeGreps(plan.queries, plan.rounds)
	peerTimes := make([]time.Duration, len(times))
	for i, q := range plan.queries {
		peerTimes[i] = s.timeRipgrep(q, plan.peerRounds, totals[i])
		reportSpeedup(fmt.Sprintf("%v (%d)", q, totals[i]), times[i], "ripgrep", peerTimes[i], 2)
	}
	mean := computeMeanSpeedup(times, peerTimes)
	reportResult(fmt.Sprintf("geometric mean of %d queries", len(times)), fmt.Sprintf("%.1fx as fast as ripgrep", mean),
		fmt.Sprintf("at least %gx", plan.targetSpeedup), mean >= plan.targetSpeedup)
	for _, pattern := range plan.globs {
		s.measureGlob(pattern)
	}
	s.measureAfterEdit(plan.queries[0], plan.editedPath)
	s.measureIdle()
}

// measureIndexing times a cold index build, which runs concurrently with the undo baseline.
func (s *searchBench) measureIndexing() {
	start := time.Now()
	s.mcp.CallText("glob", belaytest.Args{"pattern": "nothing"})
	for strings.Contains(s.env.RunCLI("status").Stdout, "index building") {
		time.Sleep(50 * time.Millisecond)
	}
	indexed := time.Since(start)
	reportResult("index ready, from the first search", formatMillis(indexed), "within 5 s", indexed <= 5*time.Second)
	summary := s.env.RunCLI("index").Stdout
	fmt.Printf("%s after %s\n", strings.TrimSpace(summary), formatMillis(time.Since(start)))
}

func (s *searchBench) measureGlob(pattern string) {
	args := []string{"--type=file", "--type=symlink", "--case-sensitive", "--glob", pattern}
	if dir, name, found := strings.Cut(pattern, "/**/"); found {
		args = append(args[:len(args)-1], name, dir)
	}
	var response, paths string
	times := measureMedians(7, func() { response = s.mcp.CallText("glob", belaytest.Args{"pattern": pattern}) }, func() { paths = s.runPeerProgram("fd", args...) })
	if total := strings.Count(paths, "\n"); s.parseTotal(response) != total {
		s.Errorf("glob %s: %d files, expected fd's %d", pattern, s.parseTotal(response), total)
	}
	reportSpeedup(fmt.Sprintf("glob %s (%d)", pattern, s.parseTotal(response)), times[0], "fd", times[1], 10)
}

// measureAfterEdit times a search after an external write, and checks that the result reflects the
// write.
func (s *searchBench) measureAfterEdit(rare query, path string) {
	original, before := s.env.ReadFile(path), s.parseTotal(s.mcp.CallText("grep", rare.args()))
	defer s.env.WriteFile(path, original)
	var warm, afterWrite []time.Duration
	for round := range 101 {
		s.env.WriteFile(path, original+strings.Repeat(rare.pattern+"\n", 1+round%2))
		var response string
		afterWrite = append(afterWrite, measureDuration(func() { response = s.mcp.CallText("grep", rare.args()) }))
		warm = append(warm, measureDuration(func() { s.mcp.CallText("grep", rare.args()) }))
		if s.parseTotal(response) != before+1+round%2 {
			s.Fatalf("grep returned a stale result after an edit: %s", response)
		}
	}
	reportOverhead("a search straight after an edit", computeMedian(afterWrite), "a warm one", computeMedian(warm), 2)
}

func (s *searchBench) measureIdle() {
	pid := s.env.DaemonPID()
	memory := s.readMemoryMB(pid, "RssAnon") + s.readMemoryMB(pid, "VmPTE")
	reportResult("the daemon's memory, besides page cache", fmt.Sprintf("%.0f MB", memory), "at most 300 MB", memory <= 300)
	ticks := func() string { // of user and system time, 10 ms each
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		s.env.Must(err)
		return strings.Join(strings.Fields(string(stat[slices.Index(stat, ')'):]))[12:14], "+")
	}
	time.Sleep(8 * time.Second) // an idle daemon returns memory to the OS
	before := ticks()
	time.Sleep(5 * time.Second)
	reportResult("CPU ticks before and after 5 idle seconds", before+", "+ticks(), "no change", before == ticks())
}

// benchSearchLinux measures grep and glob on a large tree.
func benchSearchLinux(b *B) {
	newLinuxSearchBench(b, "").runAll(searchPlan{
		queries: listLinuxQueries(), globs: []string{"*.rs", "*.c", "Kconfig*", "*usb*.{c,h}", "drivers/net/**/*.h", "fs/**/*inode*"},
		editedPath: "kernel/fork.c", rounds: 3, peerRounds: 1, targetSpeedup: 60,
	})
}

// benchFirstSearch measures the first grep in a tree of -files files that the daemon has never seen.
func benchFirstSearch(b *B) {
	env := belaytest.New(b)
	env.Workspace = loadTinyFiles(env)
	s, q := &searchBench{B: b, env: env}, query{"", `file 77\.`}
	s.timeRipgrep(q, 1, 1) // loads the page cache
	s.mcp = env.MCP()
	times, totals := s.timeGreps([]query{q}, 1)
	peakMB := b.readMemoryMB(env.DaemonPID(), "VmHWM")
	env.KillDaemon() // it would now build the index and the undo baseline
	reportOverhead(fmt.Sprintf("the first grep of %d files", *scaleFileCount), times[0], "ripgrep", s.timeRipgrep(q, 3, totals[0]), 1.5)
	reportResult("the daemon's peak memory until then", fmt.Sprintf("%.0f MB", peakMB), "under 600 MB", peakMB < 600)
}

// benchSearchScan measures grep with the index turned off.
func benchSearchScan(b *B) {
	s := newLinuxSearchBench(b, "index_memory_mb = 0\n")
	s.env.RunCLI("index") // waits for the undo baseline
	queries := listLinuxQueries()[:4]
	times, totals := s.timeGreps(queries, 5)
	for i, q := range queries {
		reportSpeedup(q.pattern+", no index", times[i], "ripgrep", s.timeRipgrep(q, 5, totals[i]), 1)
	}
}

const copyNet = `cp -a "$(go env GOROOT)/src/net/." .`

func newSmallPlan() searchPlan {
	return searchPlan{queries: listGoQueries(), globs: []string{"*_test.go", "http/**/*.go"}, editedPath: "net.go", rounds: 15, peerRounds: 15, targetSpeedup: 8}
}

// benchSearchSmall measures a small repository: Go's net package.
func benchSearchSmall(b *B) {
	newSearchBench(b, copyNet).runAll(newSmallPlan())
}

// benchSearchNodeModules is benchSearchSmall with ten ignored node_modules directories added.
func benchSearchNodeModules(b *B) {
	setup := fmt.Sprintf(`%s && chmod u+w . && echo node_modules >.gitignore &&
		for n in 0 1 2 3 4 5 6 7 8 9; do mkdir -p web/$n && cp -a %q web/$n/node_modules; done`, copyNet, belaytest.NodeModules(b))
	s := newSearchBench(b, setup)
	fmt.Printf("files in node_modules: %s", s.env.RunShell("find web -type f | wc -l"))
	s.runAll(newSmallPlan())
}
