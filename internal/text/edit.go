package text

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"belay/api"
)

// MaxReplacements is the maximum number of replacements per call.
const MaxReplacements = 100_000

// NewReplacementLimitError returns the error for a call that would exceed [MaxReplacements].
func NewReplacementLimitError() *api.Error {
	return api.Errorf(api.QuotaExceeded, "more than %d replacements would be made, the limit per call", MaxReplacements)
}

// A quota counts one file's replacements and their bytes, to enforce limits before allocating.
type quota struct{ count, bytes int }

func (q *quota) add(size int) error {
	q.count, q.bytes = q.count+1, q.bytes+size
	switch {
	case q.count > MaxReplacements:
		return NewReplacementLimitError()
	case q.bytes > MaxFileBytes:
		return NewTooLargeError()
	}
	return nil
}

// An Edit replaces exact text. Old must occur exactly once or, with All, at least once.
type Edit struct {
	Old, New string
	All      bool
}

// Edit matches every edit against the original text, and returns the file's new bytes and the
// number of replacements.
//
// An LF in an edit matches LF or CRLF, and is written with the file's line ending at that position.
// The exception is an Old that contains a CR and occurs verbatim: New is then written verbatim,
// which lets a caller change line endings.
func (d *Document) Edit(edits []Edit) (data []byte, replacements int, err error) {
	type numberedSplice struct {
		Splice
		edit int
	}
	var all []numberedSplice
	var usage quota
	lineFeedView := sync.OnceValue(d.lineFeedView)
	for i, edit := range edits {
		splices, err := d.findSplices(edit, lineFeedView, &usage)
		if err != nil {
			if len(edits) > 1 {
				err = PrefixError(fmt.Sprintf("edit %d of %d", i+1, len(edits)), err)
			}
			return nil, 0, err
		}
		for _, s := range splices {
			all = append(all, numberedSplice{s, i + 1})
		}
	}

	slices.SortStableFunc(all, func(a, b numberedSplice) int { return cmp.Compare(a.Start, b.Start) })
	splices := make([]Splice, len(all))
	for i, s := range all {
		if i > 0 && s.Start < all[i-1].End {
			return nil, 0, api.Errorf(api.EditConflict, "edits %d and %d overlap on line %d", all[i-1].edit, s.edit, findLineNumber(d.Text, s.Start)).
				Next("Merge them into one edit: each is matched against the original file.")
		}
		splices[i] = s.Splice
	}
	data, err = d.Apply(splices)
	return data, len(splices), err
}

// PrefixError returns err with location prepended to its message.
func PrefixError(location string, err error) *api.Error {
	apiErr := api.AsError(err)
	apiErr.Message = EscapeInvalid(location) + ": " + apiErr.GetMessage()
	return apiErr
}

// findSplices returns the splices that perform edit.
func (d *Document) findSplices(edit Edit, lineFeedView func() *view, usage *quota) ([]Splice, error) {
	switch edit.Old {
	case "":
		return nil, api.Errorf(api.InvalidArgument, "old_string is empty").
			Next("To insert, repeat a neighbouring line in both strings. To replace the whole file, call write.")
	case edit.New:
		return nil, api.Errorf(api.InvalidArgument, "old_string and new_string are the same")
	}
	if err := d.CheckInsertable(edit.New); err != nil {
		return nil, err
	}
	v := d.newExactView()
	if !strings.Contains(edit.Old, "\r") || !bytes.Contains(d.Text, []byte(edit.Old)) {
		v = lineFeedView()
		if strings.Contains(edit.Old, "\r\n") {
			edit.Old, edit.New = strings.ReplaceAll(edit.Old, "\r\n", "\n"), strings.ReplaceAll(edit.New, "\r\n", "\n")
		}
	}

	old := []byte(edit.Old)
	starts := findOccurrences(v.text, old, len(old), MaxReplacements+1)
	switch {
	case len(starts) == 0:
		return nil, d.newNoMatchError(v, edit)
	case !edit.All && bytes.Contains(v.text[starts[0]+1:], old):
		return nil, newAmbiguousError(v.text, old)
	}
	splices := make([]Splice, len(starts))
	for i, start := range starts {
		if err := usage.add(len(edit.New)); err != nil {
			return nil, err
		}
		splices[i] = v.newSplice(start, start+len(old), edit.New)
	}
	return splices, d.checkCharacterBoundaries(splices)
}

// findOccurrences returns up to limit offsets of old in text. Each search resumes step bytes after
// the previous match.
func findOccurrences(text, old []byte, step, limit int) []int {
	var starts []int
	for from := 0; len(starts) < limit; {
		i := bytes.Index(text[from:], old)
		if i < 0 {
			break
		}
		starts = append(starts, from+i)
		from += i + step
	}
	return starts
}

// checkCharacterBoundaries rejects a match that may start at the trail byte of a character, in a
// file of unknown encoding. Shift-JIS, GBK and Big5 use ASCII from @ upward as trail bytes, notably
// the backslash. Letters are accepted, because they often follow non-ASCII bytes in Latin
// encodings.
func (d *Document) checkCharacterBoundaries(splices []Splice) error {
	isUnknown := sync.OnceValue(d.hasUnknownEncoding)
	for _, s := range splices {
		if s.Start == 0 || s.Start == s.End || d.Text[s.Start-1] < utf8.RuneSelf {
			continue
		}
		if c := d.Text[s.Start]; c >= '@' && c <= '~' && !unicode.IsLetter(rune(c)) && isUnknown() {
			return d.newEncodingRequiredError("the %c on line %d may be half of a character", c, findLineNumber(d.Text, s.Start))
		}
	}
	return nil
}

func (d *Document) newNoMatchError(v *view, edit Edit) error {
	apiErr := api.Errorf(api.EditConflict, "old_string was not found. %s", ExplainMismatch(v.text, edit.Old))
	if added := []byte(edit.New); len(bytes.TrimSpace(added)) >= 8 && bytes.Count(v.text, added) == 1 {
		apiErr.Message += fmt.Sprintf("\nnew_string is already on line %d.", findLineNumber(v.text, bytes.Index(v.text, added)))
	}
	if d.hasUnknownEncoding() && (strings.Contains(edit.Old, `\x`) || !isPrintableASCII(edit.Old)) {
		return apiErr.Next(`The file is not UTF-8, and \xNN is only how its bytes are shown. Call read and edit with its encoding.`)
	}
	return apiErr.Next("Call edit again with the file's exact text, or read the file.")
}

// maxListedLines is the maximum number of line numbers in a message.
const maxListedLines = 20

func newAmbiguousError(text, old []byte) error {
	starts := findOccurrences(text, old, 1, maxListedLines+1) // includes overlapping matches
	lines := make([]int, len(starts))
	for i, start := range starts {
		lines[i] = findLineNumber(text, start)
	}
	return api.Errorf(api.EditConflict, "old_string occurs %d times, on %s", max(len(starts), bytes.Count(text, old)), FormatLineList(lines)).
		Next("Add surrounding text to old_string until it is unique, or set replace_all.")
}

// FormatLineList formats ascending line numbers for a message: "lines 3, 40, 77".
func FormatLineList(lines []int) string {
	var items []string
	for _, line := range lines[:min(len(lines), maxListedLines)] {
		items = append(items, strconv.Itoa(line))
	}
	items = slices.Compact(items)
	if len(lines) > maxListedLines {
		items = append(items, "…")
	}
	if len(items) == 1 {
		return "line " + items[0]
	}
	return "lines " + strings.Join(items, ", ")
}
