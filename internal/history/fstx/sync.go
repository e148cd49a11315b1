package fstx

import (
	"slices"

	"belay/internal/disk"
)

// BulkSyncThreshold is the maximum number of paths that are synced individually. For more,
// syncing the whole file system is faster.
const BulkSyncThreshold = 64

func useBulkSync(pathCount int) bool { return pathCount > BulkSyncThreshold && disk.CanSyncFileSystem }

// Sync makes the contents of files and the entries of dirs durable. dirs must
// include the parent of each file, and may have duplicates.
func Sync(files, dirs []string) error {
	dirs = slices.Compact(slices.Sorted(slices.Values(dirs)))
	syncer := newDirSyncer(useBulkSync(len(files) + len(dirs)))
	if !syncer.bulk {
		for _, path := range files {
			if err := disk.Sync(path); err != nil {
				return err
			}
		}
	}
	for _, dir := range dirs {
		if err := syncer.sync(dir); err != nil {
			return err
		}
	}
	return nil
}

// A dirSyncer syncs each directory or, in bulk mode, each file system once.
type dirSyncer struct {
	bulk          bool
	syncedDevices map[uint64]bool
}

func newDirSyncer(bulk bool) dirSyncer { return dirSyncer{bulk, map[uint64]bool{}} }

func (s dirSyncer) sync(dir string) error {
	if !s.bulk {
		return disk.SyncDir(dir)
	}
	info, err := disk.Lstat(dir)
	if err != nil {
		return err
	}
	device, _, _ := disk.GetInode(info)
	if !s.syncedDevices[device] {
		err = disk.SyncFileSystem(dir)
		s.syncedDevices[device] = err == nil
	}
	return err
}
