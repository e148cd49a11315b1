package cli_test

import (
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"belay/internal/belaytest"
)

// TestScripts runs the testscript files in testdata/script. Each has a separate workspace and
// daemon, and belay on PATH.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(script *testscript.Env) error {
			env := belaytest.New(scriptT{t, script})
			script.Vars = append(script.Vars, env.Environ...)
			script.Setenv("PATH", filepath.Dir(env.Binary)+string(filepath.ListSeparator)+script.Getenv("PATH"))
			return nil
		},
	})
}

// scriptT runs an Env's cleanup when the script ends.
type scriptT struct {
	*testing.T
	script *testscript.Env
}

func (s scriptT) Cleanup(f func()) { s.script.Defer(f) }
