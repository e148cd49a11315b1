//go:build full && linux && !arm64

package repo_test

import (
	"os"
	"os/exec"
	"testing"

	"belay/internal/belaytest"
)

// The matcher has no arm64 assembly, so this runs the property tests against the portable code.
func TestSearchPropertiesOnArm64(t *testing.T) {
	root, err := belaytest.ModuleRoot()
	if err != nil {
		t.Fatal(err)
	}
	command := exec.Command("go", "test", "-count=1", "-exec=qemu-aarch64-static", "./internal/match/...", "./internal/fstree", "./internal/search/...")
	command.Dir, command.Env = root, append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("go test for arm64 under QEMU failed: %v\n%s", err, out)
	}
}
