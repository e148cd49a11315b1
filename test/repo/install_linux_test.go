//go:build full

package repo_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"belay/internal/belaytest"
)

// The packages are built from HEAD, in a clone that is removed before any of them runs.
func TestEveryInstallMethodProducesWorkingBinary(t *testing.T) {
	root, err := belaytest.ModuleRoot()
	if err != nil {
		t.Fatal(err)
	}
	buildEnv := belaytest.New(t)
	buildEnv.Must(os.Chmod(buildEnv.Dir, 0o755))
	build := exec.Command("bash", "-euc", `
		git clone --quiet --no-tags "$1" clone
		cd clone
		git tag v0.99.0
		GOBIN=$PWD/../go go install -buildvcs=auto ./cmd/belay # the default, whatever GOFLAGS says
		goreleaser release --snapshot
		cd ..
		mv clone/dist dist
		rm -rf clone
		(cd dist && sha256sum --check --quiet checksums.txt)
		dpkg-deb --extract dist/belay_*_$2.deb deb
		mkdir archive
		tar -xzf dist/belay_*_linux_$2.tar.gz -C archive`, "build", root, runtime.GOARCH)
	build.Dir, build.Env = buildEnv.Workspace, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build failed: %v\n%s", err, out)
	}

	checksums := buildEnv.ReadFile("dist/checksums.txt")
	for _, form := range []string{"_linux_ARCH.tar.gz", "_darwin_ARCH.tar.gz", "_windows_ARCH.zip", "_ARCH.deb"} {
		for _, arch := range []string{"amd64", "arm64"} {
			if suffix := strings.Replace(form, "ARCH", arch, 1); !strings.Contains(checksums, suffix+"\n") {
				t.Errorf("no package ends in %s:\n%s", suffix, checksums)
			}
		}
	}
	for name, expected := range map[string]string{
		"deb/usr/share/belay/belay.apparmor":              `profile belay "/usr/bin/belay"`,
		"deb/usr/share/bash-completion/completions/belay": "__start_belay",
		"deb/usr/share/zsh/vendor-completions/_belay":     "#compdef belay",
		"archive/completions/belay.fish":                  "complete -c belay",
		"archive/completions/belay.ps1":                   "Register-ArgumentCompleter",
	} {
		if !strings.Contains(buildEnv.ReadFile(name), expected) {
			t.Errorf("%s lacks %q", name, expected)
		}
	}
	for _, binary := range []string{"deb/usr/bin/belay", "archive/belay", "go/belay"} {
		installMethod, _, _ := strings.Cut(binary, "/")
		t.Run(installMethod, func(t *testing.T) { assertNewUserCanUndo(t, buildEnv.Path(binary)) })
	}
	t.Run("systemd", func(t *testing.T) { assertServiceServesAClient(t, buildEnv.Path("dist/belay_*_arm64.deb")) })
}

func assertNewUserCanUndo(t *testing.T, binary string) {
	e := belaytest.New(t, belaytest.Unprivileged)
	e.Binary, e.State = binary, filepath.Join(e.Home, ".local", "state", "belay")
	e.Environ = slices.DeleteFunc(e.Environ, func(pair string) bool { return !strings.HasPrefix(pair, "HOME=") })
	e.Environ = append(e.Environ, "PATH=/usr/bin:/bin")
	e.WriteFile("src/main.c", "int main;\n")

	if actual := e.RunCLI("version").Stdout; !strings.HasPrefix(actual, "belay v0.99.0") {
		t.Errorf("belay version printed %q, expected belay v0.99.0", actual)
	}
	removal := e.RunCLI("run", "--", "rm", "-rf", "src")
	if _, err := os.Lstat(e.Path("src")); removal.ExitCode != 0 || err == nil {
		t.Fatalf("src was not removed: %+v", removal)
	}
	if undo := e.RunCLI("undo"); undo.ExitCode != 0 || e.ReadFile("src/main.c") != "int main;\n" {
		t.Errorf("src was not restored: %+v", undo)
	}
}
