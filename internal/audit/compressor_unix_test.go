//go:build unix

package audit

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"belay/internal/disk"
)

func TestCompressorDiscardsItsResultIfTheSourceChanged(t *testing.T) {
	for name, interfere := range map[string]func(*Log, string){
		"grown":   func(log *Log, _ string) { appendCalls(t, log, "b") },
		"removed": func(_ *Log, path string) { assertNoError(t, os.Remove(path)) },
		"replaced": func(_ *Log, path string) {
			assertNoError(t, os.WriteFile(path+".new", must(os.ReadFile(path)), 0o600))
			assertNoError(t, os.Rename(path+".new", path))
		},
	} {
		state := newStateDir(t)
		log := openLog(t, state)
		appendCalls(t, log, "a")
		path := listFiles(state)[0]
		var expected []byte
		stop := disk.Intercept(filepath.Join(Dir(state), compressTempName), func(op disk.Op, _ string) error {
			if op == disk.OpSync {
				interfere(log, path)
				expected, _ = os.ReadFile(path)
			}
			return nil
		})
		compressAll(log)
		stop()
		if actual, _ := os.ReadFile(path); !bytes.Equal(actual, expected) || len(listFiles(state)) > 1 {
			t.Errorf("%s: files after compression = %q, content = %q; expected at most one file, with the expected content", name, listFiles(state), actual)
		}
	}
}
