package page

import (
	"iter"

	"belay/api"
	"belay/internal/call"
)

const (
	// maxResponseBytes keeps a response within the default limit of gRPC clients.
	maxResponseBytes = 3 << 20
	// ReservedBytes is the part of the text limit that is reserved for a page's notes and continuation.
	ReservedBytes = 2 << 10
)

// Limits bound the size of one page.
type Limits struct{ MaxRows, MaxBytes int }

// NewLimits returns the page limits of c. The text limit applies only if a model reads the response, and not to a script.
func NewLimits(c *call.Call, maxRows int32) Limits {
	if c.IsFromModel() && c.Via != api.ViaScript {
		return Limits{int(maxRows), max(c.TextLimit-ReservedBytes, c.TextLimit/2)}
	}
	return Limits{int(maxRows), maxResponseBytes}
}

// Paginate splits rows into at least one page. It yields each page with the name
// of the limit that ended it, which is "" for the last page.
func Paginate[T any](limits Limits, rows iter.Seq[T], measureRow func(T) int) iter.Seq2[[]T, string] {
	return func(yield func([]T, string) bool) {
		var current []T
		usedBytes := 0
		for row := range rows {
			rowBytes, truncatedBy := measureRow(row), ""
			if len(current) == limits.MaxRows {
				truncatedBy = "row-limit"
			} else if usedBytes+rowBytes > limits.MaxBytes && len(current) > 0 {
				truncatedBy = "text-limit"
			}
			if truncatedBy != "" {
				if !yield(current, truncatedBy) {
					return
				}
				current, usedBytes = nil, 0
			}
			current = append(current, row)
			usedBytes += rowBytes
		}
		yield(current, "")
	}
}

// MapRows lazily converts the items from offset on to rows.
func MapRows[Item, T any](items []Item, offset int32, convert func(Item) T) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, item := range items[min(int(offset), len(items)):] {
			if !yield(convert(item)) {
				return
			}
		}
	}
}
