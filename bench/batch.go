package main

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"belay/api"
	"belay/internal/belaytest"
)

// benchBatchCopy compares verified, durable, undoable batch copies with cp -a followed by sync.
func benchBatchCopy(b *B) {
	env := belaytest.New(b)
	env.RunShell(`cp -a "$(go env GOROOT)/src/." go && chmod -R u+w go && mkdir flat &&
		find go -name '*.go' | sort | head -n 500 | { n=0; while read -r f; do n=$((n+1)); cp "$f" flat/$n.go; done; }`)
	if result := env.RunCLI("index"); result.ExitCode != 0 { // otherwise initial indexing would slow both candidates
		b.Fatalf("belay index failed: %s", result.Stderr)
	}
	rpc := env.Client("bench")
	compare := func(label, source string, rounds int, operations func(to string) []*api.BatchOperation) {
		var belayTime, peerTime []time.Duration
		for round := range rounds {
			to := fmt.Sprint(source, "-", round)
			request := &api.RunBatchRequest{Operations: operations(to)}
			env.RunShell("sync -f .")
			belayTime = append(belayTime, measureDuration(func() {
				_, err := rpc.RunBatch(context.Background(), request)
				env.Must(err)
			}))
			if !maps.Equal(env.Digest(source), env.Digest(to)) {
				b.Fatalf("%s differs from its source %s", to, source)
			}
			env.RunShell("sync -f .")
			peerTime = append(peerTime, measureDuration(func() { env.RunShell("cp -a " + source + " " + to + "-cp && sync -f .") }))
		}
		reportOverhead(label, computeMedian(belayTime), "cp -a and sync -f", computeMedian(peerTime), 2)
	}
	compare("batch copy of 500 files, an operation each", "flat", 11, func(to string) (operations []*api.BatchOperation) {
		for name := range strings.FieldsSeq(env.RunShell("ls flat")) {
			operations = append(operations, &api.BatchOperation{Op: "copy", Path: "flat/" + name, To: to + "/" + name})
		}
		return operations
	})
	compare("batch copy of Go's source tree", "go", 5, func(to string) []*api.BatchOperation {
		return []*api.BatchOperation{{Op: "copy", Path: "go", To: to}}
	})
}
