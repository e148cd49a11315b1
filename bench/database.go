package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	"belay/api"
	"belay/internal/belaytest"
	"belay/internal/disk"
)

var databaseMiB = flag.Int("database-mb", 1024, "`size` in MiB of the SQLite database of the suite \"database\"")

// benchDatabaseUpdates measures the growth of history and of the daemon's memory while commands
// update single rows of a large SQLite database. It requires sqlite3.
func benchDatabaseUpdates(b *B) {
	const updateCount, rowsPerMiB = 100, 1 << 10
	env := belaytest.New(b)
	rowCount := *databaseMiB * rowsPerMiB
	env.RunShell(fmt.Sprintf(`sqlite3 data.db 'CREATE TABLE t(id INTEGER PRIMARY KEY, value BLOB);
		WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n WHERE i < %d) INSERT INTO t SELECT i, randomblob(1000) FROM n'`, rowCount))
	rpc := env.Client("bench")
	updateRow := func(index int) {
		script := fmt.Sprintf("sqlite3 data.db 'UPDATE t SET value = randomblob(1000) WHERE id = %d'", 1+index*(rowCount-1)/updateCount)
		report, err := rpc.RunCommand(context.Background(), &api.RunCommandRequest{Command: &script, CallId: fmt.Sprint("update-", index)})
		if err != nil || report.ExitCode == nil || report.GetExitCode() != 0 || len(report.GetUncovered()) > 0 {
			b.Fatalf("RunCommand(%s): error = %v, report = %v; expected exit code 0 and no uncovered paths", script, err, report)
		}
	}
	measureState := func() int64 {
		env.RunCLI("stop") // flushes the journal
		return disk.MeasureTree(env.State + "/workspaces")
	}
	hashDatabase := func() string { return env.RunShell("sha256sum data.db") }

	updateRow(0)
	firstPeak := b.readMemoryMB(env.DaemonPID(), "VmHWM")
	initialSize, expectedHash := measureState(), hashDatabase()
	rpc = env.Client("bench") // restarts the daemon
	var durations []time.Duration
	for index := 1; index <= updateCount; index++ {
		durations = append(durations, measureDuration(func() { updateRow(index) }))
	}
	peak := max(firstPeak, b.readMemoryMB(env.DaemonPID(), "VmHWM"))
	growth := measureState() - initialSize

	env.RunShell("git init -q --bare ../shadow")
	shadowTime := measureDuration(func() { env.RunShell(shadowGit) })
	shadowSize := disk.MeasureTree(env.Dir + "/shadow")
	reportResult(fmt.Sprintf("%d one-row updates of %d MiB add", updateCount, *databaseMiB),
		fmt.Sprintf("%.1f MB; shadow Git %d MB for each", float64(growth)/1e6, shadowSize/1e6), "under 50 MB", growth < 50e6)
	reportSpeedup("one update", computeMedian(durations), "shadow Git", shadowTime, 1)
	reportResult("the daemon's peak memory", fmt.Sprintf("%.0f MB", peak), "under 150 MB", peak < 150)

	if result := env.RunCLI("undo", "--since", "update-1"); result.ExitCode != 0 || hashDatabase() != expectedHash {
		b.Errorf("undo did not restore the database: %+v", result)
	}
}
