// Package agenttest runs real agent clients against a scripted model, for tests and benchmarks.
package agenttest

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/gofrs/flock"

	"belay/internal/belaytest"
)

// CodexExecutable is the path of Codex in node_modules, for [Install].
const CodexExecutable = "@openai/codex/bin/codex.js"

// Install installs the npm project in test/agents/testdata/name, unless it is cached, and returns a directory for
// PATH in which name is a symlink to executable, a path in node_modules. The cache is outside the repository, where
// an unprivileged user can read it. Install needs the network the first time, so call it before [RunIsolated].
func Install(name, executable string) (binDir string, err error) {
	root, err := belaytest.ModuleRoot()
	if err != nil {
		return "", err
	}
	source := filepath.Join(root, "test", "agents", "testdata", name)
	lockFile, err := os.ReadFile(filepath.Join(source, "package-lock.json"))
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256(fmt.Append(lockFile, executable, os.Getuid()))
	dir := fmt.Sprintf("/var/tmp/belay-client-%s-%x", name, digest[:6])
	binDir = filepath.Join(dir, "bin")
	if belaytest.Exists(filepath.Join(binDir, name)) {
		return binDir, nil
	}
	if err := os.MkdirAll(binDir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	if belaytest.Exists(filepath.Join(binDir, name)) {
		return binDir, nil
	}
	manifest, err := os.ReadFile(filepath.Join(source, "package.json"))
	if err != nil {
		return "", err
	}
	err = errors.Join(os.WriteFile(filepath.Join(dir, "package.json"), manifest, 0o644), os.WriteFile(filepath.Join(dir, "package-lock.json"), lockFile, 0o644))
	if err != nil {
		return "", err
	}
	install := exec.Command("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
	install.Dir = dir
	if output, err := install.CombinedOutput(); err != nil {
		return "", fmt.Errorf("npm ci for %s: %w\n%s", name, err, output)
	}
	return binDir, os.Symlink(filepath.Join(dir, "node_modules", executable), filepath.Join(binDir, name))
}
