// Package text converts between a file's bytes and the text that callers read and edit: encodings,
// line endings, escaping, paging and diffs.
//
// Invariant: bytes outside an edit are preserved. A [Document] is never re-encoded as a whole; new
// text is encoded separately and spliced into the original bytes.
package text

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
)

// MaxFileBytes is the size of the largest file that has a revision and can be edited.
const MaxFileBytes = 64 << 20

// MaxTotalBytes limits the sum of the old and new sizes of the files that one call edits.
const MaxTotalBytes = 1 << 30

// Absent is the revision of a file that does not exist.
const Absent = "absent"

// Revision identifies a file's content by the first 16 hex digits of its SHA-256.
func Revision(data []byte) string {
	return RevisionOf(sha256.Sum256(data))
}

// RevisionOf is [Revision] for content that is already hashed.
func RevisionOf(sum [sha256.Size]byte) string {
	return hex.EncodeToString(sum[:8])
}

// SniffBytes is the number of leading bytes that [IsBinary] inspects, the same as in Git.
const SniffBytes = 8000

// IsBinary reports whether head contains a NUL and has no UTF-16 or UTF-32 BOM.
func IsBinary(head []byte) bool {
	return bytes.IndexByte(head[:min(len(head), SniffBytes)], 0) >= 0 && Sniff(head).IsUTF8()
}

// CountLines returns the number of lines in text, including an unterminated last line.
func CountLines(text []byte) int {
	n := bytes.Count(text, newline)
	if len(text) > 0 && text[len(text)-1] != '\n' {
		n++
	}
	return n
}

var newline = []byte{'\n'}

// findLineNumber returns the 1-based number of the line that contains offset.
func findLineNumber(text []byte, offset int) int {
	return bytes.Count(text[:offset], newline) + 1
}
