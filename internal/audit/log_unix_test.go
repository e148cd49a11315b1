//go:build unix

package audit

import (
	"os"
	"testing"
)

func TestLogDetectsARemovedSegment(t *testing.T) {
	state := newStateDir(t)
	log := openLog(t, state)
	appendCalls(t, log, "a")
	assertNoError(t, os.RemoveAll(Dir(state)))
	if report := must(log.Verify(t.Context(), nil)); report.GetResult() != Integrity {
		t.Errorf("Verify = %v, expected an integrity failure", report)
	}
	assertNoError(t, log.Ready())
	appendCalls(t, log, "b")
	assertCallIDs(t, log, "b")
}
