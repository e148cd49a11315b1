//go:build unix

package history

import (
	"os"
	"testing"

	"belay/internal/history/undo"
)

func TestForceOverridesNeitherMissingRecordNorOutsideWorkspace(t *testing.T) {
	f := newFixture(t)
	f.writeFile("d/b", "0")
	id := f.edit("a=1", "d/b=1")
	force := undo.Options{Force: true}
	f.assertConflicts(Selection{Calls: []string{id, "never made"}}, force, "missing_record")
	f.assertConflicts(Selection{}, undo.Options{Force: true, Outside: map[string]bool{f.getAbsPath("a"): true}}, "a outside_workspace")

	f.assertNoError(os.Rename(f.getAbsPath("d"), f.dir+"/elsewhere"))
	f.assertNoError(os.Symlink(f.dir+"/elsewhere", f.getAbsPath("d")))
	f.assertConflicts(Selection{}, force, "d/b outside_workspace")
}
