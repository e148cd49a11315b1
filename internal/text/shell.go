package text

import "strings"

// QuoteShellWord quotes word for a POSIX shell if necessary.
func QuoteShellWord(word string) string {
	const safeChars = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./:-"
	if word != "" && strings.Trim(word, safeChars) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
