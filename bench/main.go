// Bench measures belay, comparable tools and lower bounds in one run, and prints each result with
// its target.
//
//	go run ./bench [-linux DIR] [NAME]...
//
// Without a NAME it runs every suite. docs/performance.md lists their requirements.
package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"

	"belay/internal/agent/agenttest"
)

var linuxSource = flag.String("linux", os.Getenv("BELAY_BENCH_LINUX"), "`directory` with the Linux 6.1 source tree; it is not modified")

// suites maps the names accepted on the command line to benchmarks.
var suites = map[string]func(*B){
	"agent":               benchAgent,
	"audit":               benchAudit,
	"clients":             benchManyClients,
	"idle-session":        benchIdleSession,
	"mcp":                 benchMCP,
	"search-million":      benchFirstSearch,
	"policy":              benchPolicy,
	"prompt-sizes":        benchPromptSizes,
	"output":              benchCommandOutput,
	"durable-edit":        benchDurableEdit,
	"long-history":        benchLongHistory,
	"startup":             benchStartup,
	"search":              benchSearchLinux,
	"search-zoekt":        benchSearchZoekt,
	"search-scan":         benchSearchScan,
	"search-small":        benchSearchSmall,
	"search-node-modules": benchSearchNodeModules,
	"sandbox-start":       benchSandboxStart,
	"sandbox-read":        benchSandboxReads,
	"sandbox-write":       benchSandboxWrites,
	"sandbox-jobs":        benchSandboxJobs,
	"code":                benchScripts,
	"read-log":            benchReadLog,
	"undo":                benchUndo,
	"database":            benchDatabaseUpdates,
	"undo-large":          benchUndoLargeFile,
	"review":              benchReview,
	"batch":               benchBatchCopy,
	"scale":               benchScale,
	"transfer":            benchTransfer,
	"tools":               benchTools,
}

func main() {
	isChild := agenttest.IsIsolated() // a suite that starts an agent client runs this program again
	flag.Parse()
	all := slices.Sorted(maps.Keys(suites))
	names := flag.Args()
	if len(names) == 0 {
		names = all
	}
	failed := false
	for _, name := range names {
		if suites[name] == nil {
			fmt.Fprintf(os.Stderr, "bench: unknown suite %q; valid suites are %v\n", name, all)
			os.Exit(2)
		}
		if !isChild {
			fmt.Printf("## %s\n", name)
		}
		failed = !runSuite(suites[name]) || failed
	}
	if failed {
		os.Exit(1)
	}
}
