package api

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// EncodePath returns the form of a path for a message, whose strings must be UTF-8. Nearly every
// path is unchanged. One that is not UTF-8, or that looks like an encoded path, is quoted as a Go
// string: "caf\xe9.txt".
func EncodePath(path string) string {
	if utf8.ValidString(path) && DecodePath(path) == path {
		return path
	}
	return strconv.Quote(path)
}

// DecodePath is the inverse of EncodePath and of ShowPath.
func DecodePath(encoded string) string {
	if !strings.HasPrefix(encoded, `"`) || !strings.Contains(encoded, `\`) {
		return encoded
	}
	path, err := strconv.Unquote(encoded)
	if err != nil {
		return encoded
	}
	return path
}

// ShowPath returns an encoded path for display. It is also quoted if it contains a line break or a
// control character.
func ShowPath(encoded string) string {
	if strings.ContainsFunc(encoded, isTerminalControl) {
		return strconv.Quote(encoded)
	}
	return encoded
}

func isTerminalControl(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}
