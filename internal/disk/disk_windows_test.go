package disk

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

// createFilePair returns the paths of two files that contain "old" and "new".
func createFilePair(t *testing.T) (old, newPath string) {
	t.Helper()
	dir := t.TempDir()
	old, newPath = dir+`\old`, dir+`\new`
	if err := errors.Join(os.WriteFile(old, []byte("old"), 0o644), os.WriteFile(newPath, []byte("new"), 0o644)); err != nil {
		t.Fatal(err)
	}
	return old, newPath
}

func assertContent(t *testing.T, path, expected string) {
	t.Helper()
	if actual, _, err := ReadFile(path, 100); string(actual) != expected {
		t.Errorf("%s contains %q, expected %q; error %v", path, actual, expected, err)
	}
}

func TestRenameRetriesWhileTargetIsOpen(t *testing.T) {
	old, newPath := createFilePair(t)
	openFile, err := os.Open(old)
	if err != nil {
		t.Fatal(err)
	}
	if err := Rename(newPath, old); err == nil || !strings.Contains(err.Error(), "another program") {
		t.Errorf("Rename over an open file returned %v, expected an error that mentions another program", err)
	}
	assertContent(t, old, "old")
	time.AfterFunc(sharingTimeout/100, func() { _ = openFile.Close() })
	if err := Rename(newPath, old); err != nil {
		t.Error(err)
	}
	assertContent(t, old, "new")
}

func TestReadOnlyFileIsNotWritableButReplaceable(t *testing.T) {
	old, newPath := createFilePair(t)
	if err := errors.Join(Chmod(old, 0o444), Chmod(newPath, 0o444)); err != nil {
		t.Fatal(err)
	}
	if err := RenameNoReplace(newPath, old); !errors.Is(err, fs.ErrExist) {
		t.Errorf("RenameNoReplace returned %v, expected fs.ErrExist", err)
	}
	if err := Rename(newPath, old); err != nil {
		t.Fatal(err)
	}
	assertContent(t, old, "new")
	if info, err := Lstat(old); err != nil || IsWritable(old, info) {
		t.Errorf("Writable is true for a read-only file, or Lstat failed: %v", err)
	}
	if err := Remove(old); err != nil {
		t.Error(err)
	}
}

func TestCopyMetadataPreservesHiddenAttribute(t *testing.T) {
	old, newPath := createFilePair(t)
	hidden := syscall.SetFileAttributes(syscall.StringToUTF16Ptr(old), syscall.FILE_ATTRIBUTE_HIDDEN)
	source, info, opened := Open(old)
	file, err := OpenFile(newPath, os.O_RDWR, 0)
	if err := errors.Join(hidden, opened, err); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(file.CopyMetadata(source, info), file.Close(), source.Close()); err != nil {
		t.Fatal(err)
	}
	if actual, err := syscall.GetFileAttributes(syscall.StringToUTF16Ptr(newPath)); err != nil || actual&syscall.FILE_ATTRIBUTE_HIDDEN == 0 {
		t.Errorf("attributes are %#x, expected FILE_ATTRIBUTE_HIDDEN; error %v", actual, err)
	}
}
