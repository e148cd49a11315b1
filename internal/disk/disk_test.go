package disk_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"belay/internal/disk"
	"belay/internal/disk/disktest"
)

func TestTryLockIsExclusive(t *testing.T) {
	dir := disktest.TempDir(t)
	a, b := filepath.Join(dir, "a"), filepath.Join(dir, "b")
	if err := errors.Join(os.WriteFile(a, nil, 0o644), os.WriteFile(b, nil, 0o644)); err != nil {
		t.Fatal(err)
	}
	assertTryLock := func(expected string, paths ...string) disk.Locks {
		t.Helper()
		locks, contended := disk.TryLock(paths)
		if contended != expected {
			t.Fatalf("TryLock(%q) returned contended %q, expected %q", paths, contended, expected)
		}
		return locks
	}
	first := assertTryLock("", b, b)
	assertTryLock(b, a, b)
	assertTryLock("", a).Release() // the failed TryLock released a
	first.Release()
	assertTryLock("", a, b).Release()
}

// fstree compares the stat data from List, Lstat and Stat.
func TestListLstatAndStatAgree(t *testing.T) {
	const files = 400 // more than one directory read returns
	dir := disktest.TempDir(t)
	for i := range files {
		if err := os.WriteFile(filepath.Join(dir, "é"+strconv.Itoa(i)), make([]byte, i), []fs.FileMode{0o644, 0o444}[i%2]); err != nil {
			t.Fatal(err)
		}
	}
	parent, err := disk.OpenDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer parent.Close()
	listed, err := disk.List(parent)
	if err != nil || len(listed) != files {
		t.Fatalf("List returned %d entries and error %v, expected one entry per file", len(listed), err)
	}
	for i, entry := range listed {
		path := filepath.Join(dir, entry.Name())
		plain, plainErr := os.Lstat(path)
		named, namedErr := disk.Lstat(path)
		_, opened, err := disk.ReadFile(path, files)
		if err := errors.Join(plainErr, namedErr, err); err != nil {
			t.Fatal(err)
		}
		for _, info := range []fs.FileInfo{entry, named, opened} {
			if _, inode, links := disk.GetInode(info); fs.FormatFileInfo(info) != fs.FormatFileInfo(plain) || inode == 0 || links != 1 ||
				disk.GetChangeTime(info) != disk.GetChangeTime(entry) || !disk.IsSameFile(info, entry) || disk.IsSameFile(info, listed[(i+1)%files]) {
				t.Fatalf("file info %+v differs from List (%+v) or os.Lstat (%+v)", info, entry, plain)
			}
		}
	}
}

func TestAppendContinuesAtTruncatedSize(t *testing.T) {
	for _, flag := range []int{0, os.O_TRUNC} {
		path := filepath.Join(disktest.TempDir(t), "f")
		file, err := disk.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND|flag, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		_, first := file.Write([]byte("kept torn"))
		truncateErr := file.Truncate(5)
		_, second := file.Write([]byte("next"))
		data, err := os.ReadFile(path)
		if err := errors.Join(first, truncateErr, second, err, file.Close()); err != nil || string(data) != "kept next" {
			t.Errorf("flag %#x: content is %q, error %v; expected \"kept next\"", flag, data, err)
		}
	}
}
