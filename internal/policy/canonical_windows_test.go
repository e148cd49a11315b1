package policy

import (
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/windows"

	"belay/api"
)

func TestAmbiguousWindowsNamesAreRejected(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"NUL", "con.txt", `aux\file`, "COM1", "CONOUT$", "a:stream", ".env::$DATA", `.git.\config`, ".envrc ", "a*", "caf\xe9", "D:file"} {
		for _, resolve := range []func(string) (string, error){RealPath, RealPathNoFollow} {
			if actual, err := resolve(dir + `\` + name); api.CodeOf(err) != api.InvalidArgument {
				t.Errorf("resolve(%q) = %q, %v; expected InvalidArgument", name, actual, err)
			}
		}
	}
	for _, path := range []string{`\\server.invalid\share\file`, `\\?\` + dir, `\\.\` + dir, `\??\` + dir} {
		if err := validatePath(path); err == nil {
			t.Errorf("validatePath(%q) succeeded, expected an error", path)
		}
	}
	for _, name := range []string{"console.log", ".env", "null", `a b\..\c`} {
		if _, err := RealPath(dir + `\` + name); err != nil {
			t.Error(err)
		}
	}
}

func TestAliasesOfAFileResolveToOnePath(t *testing.T) {
	dir, err := RealPath(t.TempDir())
	longDir := dir + `\Long Directory Name`
	if err := errors.Join(err, os.Mkdir(longDir, 0o755), os.WriteFile(longDir+`\ReadMe.md`, nil, 0o644)); err != nil {
		t.Fatal(err)
	}
	short := make([]uint16, windows.MAX_PATH)
	if _, err := windows.GetShortPathName(windows.StringToUTF16Ptr(longDir), &short[0], windows.MAX_PATH); err != nil {
		t.Fatal(err)
	}
	for _, alias := range []string{strings.ToLower(longDir), strings.ReplaceAll(longDir, `\`, "/"), windows.UTF16ToString(short)} {
		for name, expected := range map[string]string{`\README.MD`: `\ReadMe.md`, `\New\File`: `\New\File`} {
			for _, resolve := range []func(string) (string, error){RealPath, RealPathNoFollow} {
				if actual, err := resolve(alias + name); actual != longDir+expected {
					t.Errorf("resolve(%q) = %q, %v; expected a path in the long form of the directory", alias+name, actual, err)
				}
			}
		}
	}
}
