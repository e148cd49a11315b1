package disktest_test

import (
	"os"
	"path/filepath"
	"testing"

	"belay/internal/disk"
	"belay/internal/disk/disktest"
)

func TestWriteFileIsAtomicAndDurable(t *testing.T) {
	disktest.ForEachFault(t, func(t *testing.T, fault *disktest.Fault) {
		path := filepath.Join(fault.Dir, "f")
		if err := os.WriteFile(path, []byte("old"), 0o600); err != nil {
			t.Fatal(err)
		}
		fault.Arm()
		err := disk.WriteFile(path, []byte("new"), 0o600)
		fault.Clear()
		if data, _ := os.ReadFile(path); string(data) != "new" && (err == nil || string(data) != "old") {
			t.Errorf("WriteFile returned %v and left %q, expected \"new\", or \"old\" after an error", err, data)
		}
	})
}

// The simulation is useful only if it detects a missing sync.
func TestPowerLossDiscardsUnsyncedWrites(t *testing.T) {
	disktest.ForEachFault(t, func(t *testing.T, fault *disktest.Fault) {
		unsyncedData, unsyncedEntry := filepath.Join(fault.Dir, "unsyncedData"), filepath.Join(fault.Dir, "unsyncedEntry")
		fault.Arm()
		completed := true
		for _, path := range []string{unsyncedData, unsyncedEntry} {
			file, err := disk.Create(path, 0o600)
			if err == nil {
				_, err = file.Write([]byte("data"))
				_ = file.Close()
			}
			if err == nil && path == unsyncedData {
				err = disk.SyncDir(fault.Dir)
			} else if err == nil {
				err = disk.Sync(path)
			}
			completed = completed && err == nil
		}
		fault.Clear()
		data, err := os.ReadFile(unsyncedData)
		_, missing := os.Stat(unsyncedEntry)
		if completed && fault.Kind == disktest.PowerLoss && (err != nil || len(data) > 0 || missing == nil) {
			t.Errorf("after a power loss: content = %q, error = %v, Stat error of the unsynced entry = %v; expected an empty file and no entry", data, err, missing)
		}
		if completed && fault.Kind == disktest.Kill && (string(data) != "data" || missing != nil) {
			t.Errorf("after a kill: content = %q, Stat error of the unsynced entry = %v; expected \"data\" and nil", data, missing)
		}
	})
}
