package command

import (
	"bytes"
	"log/slog"
	"path/filepath"

	"belay/internal/disk"
	"belay/internal/toolchain"
)

const maxPnpmManifestBytes = 64 << 20

// switchPnpmStore lets the command and the owner take turns at installing where pnpm's store is redirected. pnpm
// records the store's path in node_modules and rejects any other, so the path is the private one until restore is called.
func (cmd *Command) switchPnpmStore(view *homeView) (restore func()) {
	line := cmd.formatCommandLine()
	installs := toolchain.ContainsAnyWord(line, "add", "install", "i", "remove", "rm", "uninstall", "update", "up", "upgrade", "dedupe", "prune", "link")
	for _, cache := range view.redirected {
		if cache.Variable == "pnpm_config_store_dir" && cache.HostDir != "" && installs && toolchain.ContainsAnyWord(line, "pnpm") {
			private := filepath.Join(view.policy.CacheDir, cache.Name)
			cmd.replacePnpmStore(cache.HostDir, private)
			return func() { cmd.replacePnpmStore(private, cache.HostDir) }
		}
	}
	return func() {}
}

// replacePnpmStore edits the manifests of the working directory and of its writable ancestors.
func (cmd *Command) replacePnpmStore(from, to string) {
	for dir := cmd.Spec.Dir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		path := filepath.Join(dir, "node_modules", ".modules.yaml")
		if !cmd.call.Policy.Sandbox().CheckWrite(path).Allowed() {
			return
		}
		content, info, err := disk.ReadFile(path, maxPnpmManifestBytes)
		if err != nil {
			continue
		}
		if err := disk.ReplaceUnsynced(path, bytes.ReplaceAll(content, []byte(from+"/v"), []byte(to+"/v")), info.Mode().Perm()); err != nil {
			slog.Warn("cannot update the store in pnpm's manifest; pnpm will ask for a reinstall", "path", path, "error", err)
		}
	}
}
