package search

import (
	"cmp"
	"fmt"
	"strings"

	"belay/api"
	"belay/internal/call"
	"belay/internal/page"
	"belay/internal/search"
)

// formatCoverage converts coverage. If files could not be searched, even the last page is marked as truncated.
func formatCoverage(coverage search.Coverage, truncatedBy string) *api.Coverage {
	message := &api.Coverage{ScannedFiles: int32(coverage.ScannedCount), Skipped: map[string]int32{}, TruncatedBy: truncatedBy}
	for i, count := range coverage.Skipped {
		if reason := search.Reason(i); count > 0 {
			message.Skipped[reason.String()] = int32(count)
			if reason == search.Unreadable || reason == search.TooLarge {
				message.TruncatedBy = cmp.Or(message.TruncatedBy, reason.String())
			}
		}
	}
	return message
}

// describeSkipped returns notes on the skipped files that make the result incomplete.
// If the result is empty, it describes all skipped files, because any could be the cause.
func describeSkipped(c *call.Call, coverage search.Coverage, isEmpty bool) (notes []string) {
	addNote := func(reason search.Reason, format string) {
		if coverage.Skipped[reason] == 0 {
			return
		}
		var names []string
		for _, path := range coverage.Examples[reason] {
			names = append(names, c.ShowPath(path))
		}
		examples := strings.Join(names, ", ")
		if remaining := coverage.Skipped[reason] - len(names); len(names) == 0 || len(examples) > page.ReservedBytes/8 {
			examples = fmt.Sprint(coverage.Skipped[reason])
		} else if remaining > 0 {
			examples += fmt.Sprintf(" and %d more", remaining)
		}
		notes = append(notes, fmt.Sprintf(format, examples))
	}
	addNote(search.Unreadable, "Incomplete: could not read %s.")
	addNote(search.TooLarge, "Incomplete: more than 256 MiB of memory would be needed for %s.")
	if isEmpty {
		addNote(search.Ignored, "Ignored paths were skipped (%s). Pass include_ignored, or name one as path.")
		addNote(search.Denied, "Paths that this call may not read were skipped (%s).")
		addNote(search.Binary, "Binary files were skipped (%s).")
		addNote(search.Symlink, "Links were not followed (%s). Name one as path to search its target.")
		addNote(search.OtherLanguage, "Files in languages that definitions does not support were skipped (%s).")
	}
	return notes
}

// describeOffset returns a note if offset is past the last of rowCount rows.
func describeOffset(offset int32, rowCount int) []string {
	if rowCount == 0 || int(offset) < rowCount {
		return nil
	}
	return []string{fmt.Sprintf("The offset %d is past the end: the last is %d.", offset, rowCount-1)}
}
