//go:build tools

package files_test

import (
	"testing"

	"belay/internal/belaytest"
)

func TestMountPointIsEditedInPlace(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile("f", "")
	env.WriteFile("../mounted", "a longer line\n")
	env.Environ = append(env.Environ, "BINARY="+env.Binary)
	actual := env.RunShell(`unshare -rm sh -ec 'mount --bind ../mounted f
		$BINARY edit f "a longer" one >/dev/null 2>&1; cat ../mounted
		$BINARY undo >/dev/null 2>&1; cat ../mounted; ls -A'`)
	if expected := "one line\na longer line\nf\n"; actual != expected {
		t.Errorf("the output is %q, expected %q", actual, expected)
	}
}
