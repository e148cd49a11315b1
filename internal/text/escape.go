package text

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// EscapeInvalid replaces each invalid UTF-8 byte of s with \xNN, so that s is a valid protobuf or
// JSON string.
func EscapeInvalid(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return escapeFunc(s, func(rune, string) bool { return false })
}

// Escape makes s safe to display to a model or on a terminal. It does what [EscapeInvalid] does,
// and escapes control characters other than tab, LF and the CR of a CRLF, as \r, \x1b or \u0085.
func Escape(s string) string {
	if isPrintableASCII(s) {
		return s
	}
	return escapeFunc(s, func(r rune, rest string) bool {
		return unicode.IsControl(r) && r != '\t' && r != '\n' && !strings.HasPrefix(rest, "\r\n")
	})
}

// isPrintableASCII reports whether s contains only printable ASCII, tabs and LFs.
func isPrintableASCII[S string | []byte](s S) bool {
	for i := range len(s) {
		if c := s[i]; c-' ' > '~'-' ' && c != '\t' && c != '\n' {
			return false
		}
	}
	return true
}

// escapeFunc escapes invalid bytes and each rune for which shouldEscape returns true. rest is the
// suffix of s that starts with r.
func escapeFunc(s string, shouldEscape func(r rune, rest string) bool) string {
	var out []byte
	copied := 0
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		if r == utf8.RuneError && size == 1 || shouldEscape(r, s[i:]) {
			out = append(out, s[copied:i]...)
			switch {
			case r == '\r':
				out = append(out, `\r`...)
			case size == 1:
				out = fmt.Appendf(out, `\x%02x`, s[i])
			default:
				out = fmt.Appendf(out, `\u%04x`, r)
			}
			copied = i + size
		}
		i += size
	}
	if out == nil {
		return s
	}
	return string(append(out, s[copied:]...))
}

// Truncate returns the longest prefix of s that has at most n bytes and ends on a rune boundary.
func Truncate[S string | []byte](s S, n int) S {
	if len(s) <= n {
		return s
	}
	for i := n; i >= 0 && i > n-utf8.UTFMax; i-- {
		if utf8.RuneStart(s[i]) {
			return s[:i]
		}
	}
	return s[:n]
}
