package disk

import "strings"

const temporaryPrefix, temporarySuffix = ".belay-", ".tmp"

// FormatTemporaryName returns the name of a file that is staged in the directory of the file that it will
// replace.
func FormatTemporaryName(tag string) string { return temporaryPrefix + tag + temporarySuffix }

// IsTemporary reports whether name is a [FormatTemporaryName]. Such a file exists only during a change, and
// is not part of the workspace.
func IsTemporary(name string) bool {
	return strings.HasPrefix(name, temporaryPrefix) && strings.HasSuffix(name, temporarySuffix)
}
