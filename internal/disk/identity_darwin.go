package disk

import (
	"os"
	"syscall"
)

// statIdentity also returns a number that is unique to the mount that contains path.
func statIdentity(path string) (identity Identity, mount uint64, err error) {
	info, err := os.Lstat(path)
	if err != nil {
		return Identity{}, 0, err
	}
	mount, identity.Inode, _ = GetInode(info)
	identity.BirthTime = max(info.Sys().(*syscall.Stat_t).Birthtimespec.Nano(), 0) // -1 s if it is not recorded
	return identity, mount, nil
}

func stabilizeIdentity(string) {}
