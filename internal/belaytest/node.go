package belaytest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/gofrs/flock"
)

// NodeModules returns the node_modules directory of test/node.
func NodeModules(t T) string {
	t.Helper()
	return InstallNodeProject(t, "test/node")
}

// InstallNodeProject returns the node_modules directory of a project in the repository. It runs
// npm ci if the directory is older than the lock file.
func InstallNodeProject(t T, project string) string {
	t.Helper()
	dir, err := installNodeProject(project)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return dir
}

func installNodeProject(name string) (string, error) {
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	project := filepath.Join(root, name)
	lock := flock.New(filepath.Join(project, "package.json"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	modules := filepath.Join(project, "node_modules")
	lockFile, err := os.Stat(filepath.Join(project, "package-lock.json"))
	if err != nil {
		return "", err
	}
	if installed, err := os.Stat(filepath.Join(modules, ".package-lock.json")); err == nil && installed.ModTime().After(lockFile.ModTime()) {
		return modules, nil
	}
	install := exec.Command("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund")
	install.Dir = project
	if out, err := install.CombinedOutput(); err != nil {
		return "", fmt.Errorf("npm ci: %w\n%s", err, out)
	}
	return modules, nil
}
