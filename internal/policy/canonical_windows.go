package policy

import (
	"path/filepath"
	"strings"

	"golang.org/x/sys/windows"

	"belay/api"
)

// validatePath rejects an absolute path that Windows would not treat as a plain local
// file. It must precede any I/O: even a stat of \\server\share sends the user's
// credentials to that server.
func validatePath(path string) error {
	volume := filepath.VolumeName(path)
	if len(volume) != len("C:") {
		return api.Errorf(api.InvalidArgument, "%s is not on a local drive", Quote(path)).Next(`Specify a path that starts with a drive letter, as in C:\project.`)
	}
	for name := range strings.SplitSeq(filepath.FromSlash(path[len(volume):]), `\`) {
		if reason := describeInvalidName(name); reason != "" {
			return api.Errorf(api.InvalidArgument, "the name %s %s", Quote(name), reason).Next("Choose another name.")
		}
	}
	return nil
}

func describeInvalidName(name string) string {
	switch {
	case name == "" || name == "." || name == "..":
		return ""
	case strings.Contains(name, ":"):
		return "has a colon, which on Windows names a stream or a drive"
	case strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || strings.ContainsRune(`<>"|?*`, r) }):
		return "has a character that Windows forbids"
	case windows.UTF16ToString(windows.StringToUTF16(name)) != name:
		return "is not valid Unicode, so Windows would store a different name"
	case strings.TrimRight(name, ". ") != name:
		return "ends in a dot or space, which Windows strips"
	}
	// Before Windows 11, nul.txt is a device too.
	if stem, _, _ := strings.Cut(name, "."); stem != "" && !filepath.IsLocal(stem) {
		return "is a reserved Windows device name"
	}
	return ""
}

// canonicalizePath returns the stored form of the existing prefix of a path that has no
// symlinks. That normalizes letter case, short names such as GIT~1, and subst drives.
func canonicalizePath(path string) (string, error) {
	if final, err := getFinalPath(path); err == nil {
		if drive := strings.TrimPrefix(final, `\\?\`); len(filepath.VolumeName(drive)) == len("C:") {
			return drive, nil
		}
		return "", validatePath(final) // a drive that is mapped to a share
	}
	parent := filepath.Dir(path)
	if parent == path {
		return strings.ToUpper(path), nil
	}
	parent, err := canonicalizePath(parent)
	return filepath.Join(parent, filepath.Base(path)), err
}

func getFinalPath(path string) (string, error) {
	name, err := windows.UTF16PtrFromString(`\\?\` + path) // the prefix lifts the limit of 260 characters
	if err != nil {
		return "", err
	}
	// With an empty access mask, CreateFile succeeds regardless of other handles' share modes.
	handle, err := windows.CreateFile(name, 0, windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE|windows.FILE_SHARE_DELETE, nil,
		windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS|windows.FILE_FLAG_OPEN_REPARSE_POINT, 0)
	if err != nil {
		return "", err
	}
	defer windows.CloseHandle(handle)
	for buffer := make([]uint16, windows.MAX_PATH); ; {
		length, err := windows.GetFinalPathNameByHandle(handle, &buffer[0], uint32(len(buffer)), 0)
		if err != nil || int(length) < len(buffer) {
			return windows.UTF16ToString(buffer), err
		}
		buffer = make([]uint16, length+1)
	}
}

// hasNoSymlinks returns false, so that RealPath checks each component.
func hasNoSymlinks(string) bool { return false }
