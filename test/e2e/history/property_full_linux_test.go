//go:build full

package history_test

import (
	"flag"
	"testing"
)

var crashSeedCount = flag.Uint64("crash-seeds", 1000, "how many random commands to undo after saves and crashes")

// It needs python3, and Git 2.45 or later for reftables.
func TestUndoAfterSavesAndCrashesOverManySeeds(t *testing.T) {
	const updateSQLite = `python3 -ISc 'import sqlite3; sqlite3.connect("db").executescript("pragma journal_mode=wal; create table if not exists t(n); insert into t values(N)")'`
	crashScenario{[]string{"--ref-format=files", "--ref-format=reftable"}, updateSQLite}.run(t, *crashSeedCount)
}
