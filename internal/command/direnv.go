package command

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"belay/internal/environ"
	"belay/internal/job"
	"belay/internal/policy/builder"
)

// loadEnvrc evaluates an .envrc that the owner has allowed, and does nothing for any other. See direnv(1).
const loadEnvrc = `eval "$(direnv export bash 2>/dev/null)"; `

// withDirenv returns spec changed to load its directory's .envrc first. That happens in the sandbox, because an
// .envrc can source files that commands may write, and load .env files that they may not read.
func withDirenv(spec job.Command) (_ job.Command, isChanged bool) {
	if spec.Host || spec.Policy.Client != nil {
		return spec, false
	}
	dir := spec.Dir
	for !builder.PathExists(filepath.Join(dir, ".envrc")) {
		if dir == filepath.Dir(dir) {
			return spec, false
		}
		dir = filepath.Dir(dir)
	}
	vars := environ.Parse(spec.Env)
	isInstalled := slices.ContainsFunc(filepath.SplitList(vars["PATH"]), func(entry string) bool {
		_, err := exec.LookPath(filepath.Join(entry, "direnv"))
		return err == nil
	})
	isLoaded := strings.TrimPrefix(vars["DIRENV_DIR"], "-") == dir
	switch {
	case !isInstalled || isLoaded || !spec.Policy.Sandbox().CheckRead(filepath.Join(dir, ".envrc")).Allowed():
		return spec, false
	case spec.Argv == nil:
		spec.Script = loadEnvrc + spec.Script
	default:
		spec.Argv = slices.Concat([]string{job.FindShell(), "-c", loadEnvrc + `exec -- "$@"`, "bash"}, spec.Argv)
	}
	return spec, true
}
