package belaytest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"

	"github.com/gofrs/flock"
)

// getTempBaseDir returns the parent of all test directories. On Linux it is not /tmp, which belay maps
// to the session's temp directory.
func getTempBaseDir() string {
	if runtime.GOOS == "linux" {
		return "/var/tmp"
	}
	return os.TempDir()
}

// Binary returns the path of a world-executable belay binary: $BELAY_TEST_BINARY if set, or else
// one built from this checkout, with -race if the test binary has it. A file lock serializes the
// builds of concurrent test packages.
var Binary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("BELAY_TEST_BINARY"); path != "" {
		return path, nil
	}
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	trackSources(root)
	flags, cgo := []string{"-ldflags=-w"}, "CGO_ENABLED=0"
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags, cgo = append(flags, "-race"), "CGO_ENABLED=1"
	}
	// A stable output path lets go build skip linking when the binary is up to date.
	key := sha256.Sum256(fmt.Append(nil, root, flags, os.Getuid()))
	dir := filepath.Join(getTempBaseDir(), fmt.Sprintf("belay-build-%x", key[:6]))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	output, binary := filepath.Join(dir, "output"+exeSuffix), filepath.Join(dir, "belay"+exeSuffix)
	build := exec.Command("go", slices.Concat([]string{"build", "-o", output}, flags, []string{"./cmd/belay"})...)
	build.Dir, build.Env = root, append(os.Environ(), cgo)
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return binary, installIfChanged(output, binary)
})

// trackSources makes go test's cached results depend on the binary's sources. The cache covers only the files that
// the test process itself accesses; opening a directory covers the size and mtime of its entries.
func trackSources(root string) {
	for _, name := range []string{"go.mod", "api", "client", "cmd", "internal"} {
		_ = filepath.WalkDir(filepath.Join(root, name), func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == "node_modules" {
				return fs.SkipDir
			}
			return err // the build reports a missing source
		})
	}
}

// installIfChanged atomically replaces target with a copy of source, unless their contents are
// equal. Tests cannot run source itself: go build updates its mtime even if it is up to date, and
// the daemons of concurrent test packages would treat that as an upgrade.
func installIfChanged(source, target string) error {
	content, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	if installed, err := os.ReadFile(target); err == nil && bytes.Equal(installed, content) {
		return nil
	}
	// A child that inherited the writable descriptor would make exec fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(target+".new", content, 0o755); err != nil {
		return err
	}
	return os.Rename(target+".new", target)
}
