package authz

import (
	"bytes"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"belay/internal/call"
	"belay/internal/policy"
	"belay/internal/text"
)

// maxPreviewBytes bounds the diff in one approval request.
const maxPreviewBytes = 1 << 20

// CanPreview reports whether decisions will become an approval request whose files may be read to show
// the owner a diff. That excludes the files whose content is secret.
func CanPreview(c *call.Call, decisions []policy.Decision) (needsApproval bool) {
	for _, decision := range decisions {
		if decision.Verdict == policy.Deny {
			return false
		}
		needsApproval = needsApproval || decision.Verdict == policy.NeedsApproval
	}
	return needsApproval && !slices.ContainsFunc(decisions, func(decision policy.Decision) bool {
		read := c.Policy.CheckRead(decision.Subject)
		return !read.Allowed() && read.Rule != policy.RuleOutOfBounds
	})
}

// formatPreview returns the unified diff of the changes in pending, or "" if there are none.
func formatPreview(c *call.Call, pending []policy.Decision) string {
	var preview strings.Builder
	isShown := map[string]bool{}
	for _, decision := range pending {
		if decision.Change == nil || isShown[decision.Subject] {
			continue
		}
		isShown[decision.Subject] = true
		name, before, after := c.FormatDiffName(decision.Subject), decision.Change.Before, decision.Change.After
		fmt.Fprintf(&preview, "--- %s\n+++ %s\n", formatDiffName("a/"+name, before), formatDiffName("b/"+name, after))
		preview.WriteString(text.Compare(escapeBinary(before.Content), escapeBinary(after.Content)).Hunks)
		if preview.Len() > maxPreviewBytes {
			return text.Truncate(preview.String(), maxPreviewBytes) + "\nTHE DIFF IS TRUNCATED: approving also allows changes that are not shown."
		}
	}
	if slices.ContainsFunc(pending, func(d policy.Decision) bool { return d.Change != nil && d.Target.Kind != policy.AutoExecChange }) {
		preview.WriteString("The approval is for the path, so it also allows other content there.")
	}
	return strings.TrimSuffix(preview.String(), "\n")
}

func formatDiffName(name string, state policy.FileState) string {
	switch {
	case state.Removed:
		return "/dev/null"
	case state.Mode.Type() == fs.ModeSymlink:
		return text.QuoteName(name) + " (symlink)"
	case state.Mode&0o100 != 0:
		return text.QuoteName(name) + " (executable)"
	}
	return text.QuoteName(name)
}

// escapeBinary quotes the lines of content that are not text. A shell still runs a script that
// contains such a line, so the diff must not reduce it to "binary files differ".
func escapeBinary(content []byte) (escaped []byte) {
	for line := range bytes.Lines(content) {
		if !utf8.Valid(line) || bytes.ContainsFunc(line, func(r rune) bool { return r < ' ' && !strings.ContainsRune("\t\r\n", r) }) {
			line = append(strconv.AppendQuote(nil, string(line)), '\n')
		}
		escaped = append(escaped, line...)
	}
	return escaped
}
