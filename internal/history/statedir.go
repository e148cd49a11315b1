package history

import (
	"errors"
	"io/fs"
	"os"

	"belay/api"
	"belay/internal/disk"
)

// A stateDir is the workspace's directory in belay's state.
type stateDir struct {
	path   string
	handle *os.File // open, so that the inode number cannot be reused
}

// checkIdentity fails if the directory was removed or replaced: later writes would be
// lost, or would corrupt another daemon's history.
func (d stateDir) checkIdentity() error {
	opened, err := disk.Stat(d.handle)
	if err != nil {
		return api.Errorf(api.Unavailable, "the daemon is stopping")
	}
	current, err := disk.Lstat(d.path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !disk.IsSameFile(opened, current) {
		return api.Errorf(api.NoHistory, "the state directory was removed or replaced while the daemon was running").
			Next("Ask the owner to run `belay stop`, then call again.")
	}
	return err
}
