//go:build linux || darwin

package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// newSymlinkTree returns a directory with real/file, a symlink "linked" to real, and a symlink
// "pointer" to the file.
func newSymlinkTree(t *testing.T) (dir string) {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err := errors.Join(err, os.Mkdir(dir+"/real", 0o755), os.WriteFile(dir+"/real/file", []byte("data"), 0o644),
		os.Symlink("real", dir+"/linked"), os.Symlink("real/file", dir+"/pointer")); err != nil {
		t.Fatal(err)
	}
	return dir
}

func getError[T any](_ T, err error) error { return err }

func TestEveryOperationRejectsSymlinkComponents(t *testing.T) {
	dir := newSymlinkTree(t)
	file, newPath := dir+"/linked/file", dir+"/linked/fresh"
	_, _, opened := Open(file)
	for name, err := range map[string]error{
		"Open":               opened,
		"Create":             getError(Create(newPath, 0o600)),
		"OpenFile on a link": getError(OpenFile(dir+"/pointer", os.O_WRONLY|os.O_TRUNC, 0)),
		"Lstat":              getError(Lstat(file)),
		"Readlink":           getError(Readlink(file)),
		"ReadDir":            getError(ReadDir(dir + "/linked/.")),
		"Mkdir":              Mkdir(newPath, 0o700),
		"MkdirAll":           MkdirAll(newPath+"/deeper", 0o700),
		"Remove":             Remove(file),
		"RemoveAll":          RemoveAll(file),
		"Rename out":         Rename(file, dir+"/taken"),
		"RenameNoReplace in": RenameNoReplace(dir+"/pointer", newPath),
		"Symlink":            Symlink("x", newPath),
		"Link":               Link(file, dir+"/taken"),
		"Chmod":              Chmod(file, 0o777),
		"Chmod of a link":    Chmod(dir+"/pointer", 0o777),
		"SetModTime":         SetModTime(file, time.Unix(1, 0)),
		"WriteFile":          WriteFile(file, nil, 0o600),
	} {
		if !errors.Is(err, ErrLink) {
			t.Errorf("%s returned error %v, expected ErrLink", name, err)
		}
	}
	if err := RemoveAll(dir + "/linked"); err != nil {
		t.Error(err)
	}
	if data, info, err := ReadFile(dir+"/real/file", 4); string(data) != "data" || err != nil || info.Mode()&0o111 != 0 {
		t.Errorf("ReadFile = %q, %v, %v; expected \"data\" in a non-executable file", data, info, err)
	}
}

func TestOpenRejectsNonRegularFilesWithoutBlocking(t *testing.T) {
	dir := newSymlinkTree(t)
	if err := syscall.Mkfifo(dir+"/feed", 0o600); err != nil {
		t.Fatal(err)
	}
	for name, kind := range map[string]string{"feed": "FIFO", "real": "directory", "pointer": "symlink"} {
		_, _, err := Open(dir + "/" + name)
		if _, ok := errors.AsType[*KindError](err); !ok || !strings.Contains(err.Error(), "is a "+kind) {
			t.Errorf("%s returned error %v, expected a KindError that names the file type", name, err)
		}
	}
	if _, _, err := ReadFile(dir+"/real/file", 3); !errors.Is(err, ErrTooLarge) {
		t.Errorf("ReadFile returned %v, expected ErrTooLarge", err)
	}
}

func TestRenameNoReplacePreservesDanglingSymlink(t *testing.T) {
	dir := newSymlinkTree(t)
	if err := Symlink("nowhere", dir+"/dangling"); err != nil {
		t.Fatal(err)
	}
	for _, rename := range []func(from, to string) error{RenameNoReplace, renameIfAbsent} {
		if err := rename(dir+"/real/file", dir+"/dangling"); !errors.Is(err, fs.ErrExist) {
			t.Errorf("rename returned %v, expected fs.ErrExist", err)
		}
	}
}

func TestModesConvertBothWays(t *testing.T) {
	for bits, mode := range map[uint32]fs.FileMode{
		0o100644: 0o644,
		0o106755: fs.ModeSetuid | fs.ModeSetgid | 0o755,
		0o041777: fs.ModeDir | fs.ModeSticky | 0o777,
		0o120777: fs.ModeSymlink | 0o777,
	} {
		if ToUnixMode(mode) != bits || ToFileMode(bits) != mode {
			t.Errorf("UnixMode(%v) = %o; FileMode(%o) = %v; expected each to invert the other", mode, ToUnixMode(mode), bits, ToFileMode(bits))
		}
	}
}
