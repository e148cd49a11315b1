package text

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"io"
	"math"
	"strings"
)

// DefaultLineCount is the page length if Window.Limit is 0.
const DefaultLineCount = 2000

const (
	minPageBytes    = 256
	maxLineBytes    = 64 << 10
	streamPageBytes = 512 << 10 // under gRPC's default 4 MiB limit even after escaping

	truncatedLineBytes      = 2000 // the bytes shown of a line that fits on no page
	rowOverheadBytes        = 10   // the bytes of a line number and separator
	truncationOverheadBytes = 120  // the bytes of a truncation marker
)

// A Window selects a page of a file.
type Window struct {
	Offset   int    // the 1-based first line; negative counts from the end
	Limit    int    // the maximum number of lines
	Column   int64  // the 1-based byte offset in the first line
	Encoding string // an encoding label, or ""
	MaxBytes int    // the page's size limit, including escapes and line numbers

	// Stream requests large pages with no truncated lines, for programs that read the whole file.
	// Cursor is the previous page's NextCursor. It avoids reading the file up to Offset, but the
	// page then has no Revision or TotalLines.
	Stream bool
	Cursor int64
}

func (w Window) sizeLimit() int { return max(w.MaxBytes, minPageBytes) }

// A Page is a range of lines of a file.
type Page struct {
	Text        string // unescaped, with the file's line endings
	Offset      int    // negative if a file larger than MaxFileBytes was read from its end
	LineCount   int
	NextOffset  int // 0 after the last page
	NextCursor  int64
	TotalLines  int    // -1 if the file was not read to its end
	Revision    string // empty for a file larger than MaxFileBytes
	Encoding    Encoding
	Truncations []Truncation
}

// A Truncation describes a line whose end did not fit on its page.
type Truncation struct {
	Line       int
	Size       int64 // the length of the complete line, without its ending
	NextColumn int64
}

// ReadPage reads the page of file that w selects. A file of up to MaxFileBytes bytes is read completely,
// in one pass, for its revision and line count; a larger one only up to the page's end.
func ReadPage(file io.ReaderAt, size int64, w Window) (Page, error) {
	p := pagerPool.Get().(*pager)
	defer p.release()
	page := Page{Offset: cmp.Or(w.Offset, 1), TotalLines: -1}
	var err error
	page.Encoding, err = p.open(file, size, w.Encoding)
	switch {
	case err != nil:
	case w.Cursor > 0:
		err = p.seek(w.Cursor, page.Encoding)
	case page.Offset < 0:
		err = p.seekFromEnd(file, size, &page, w.Encoding)
	default:
		err = p.skipLines(page.Offset - 1)
	}
	if err != nil {
		return page, err
	}

	fill := p.fillPage
	if w.Stream {
		fill = p.fillStreamPage
	}
	if err := fill(&page, w); err != nil {
		return page, err
	}
	if rest, err := p.peekBuffered(); err != nil {
		return page, err
	} else if len(rest) > 0 {
		page.NextOffset, page.NextCursor = page.Offset+page.LineCount, p.cursor
	}

	if w.Cursor == 0 && (size <= MaxFileBytes || page.Text == "") {
		page.TotalLines, err = p.countAllLines()
	}
	if w.Cursor == 0 && size <= MaxFileBytes {
		page.Revision = RevisionOf([sha256.Size]byte(p.digest.Sum(p.out[:0])))
	}
	return page, err
}

// fillPage adds lines to page until w.Limit or w.MaxBytes is reached. A line is truncated only if
// it exceeds w.MaxBytes or maxLineBytes.
func (p *pager) fillPage(page *Page, w Window) error {
	sizeLimit := w.sizeLimit()
	limit, remaining, lineLimit := cmp.Or(w.Limit, DefaultLineCount), sizeLimit, min(sizeLimit, maxLineBytes)
	skipped, err := p.skipColumns(max(w.Column-1, 0))
	p.out = p.out[:0]
	for ; err == nil && page.LineCount < limit; page.LineCount, skipped = page.LineCount+1, 0 {
		var line []byte
		if line, err = p.peekLine(lineLimit); len(line) == 0 {
			break
		}
		rowSize := measureEscaped(line) + rowOverheadBytes
		if rowSize <= min(remaining, lineLimit) {
			p.out = append(p.out, line...)
			remaining -= rowSize
			p.lineCount++
			p.discard(len(line))
			continue
		}
		if page.LineCount > 0 && (rowSize <= lineLimit || remaining < truncatedLineBytes+truncationOverheadBytes) {
			break
		}
		maxSize := min(remaining, lineLimit) - truncationOverheadBytes
		if w.Column == 0 && limit > 1 || page.LineCount > 0 {
			maxSize = min(maxSize, truncatedLineBytes)
		}
		remaining -= maxSize + truncationOverheadBytes
		err = p.appendTruncatedLine(page, line, skipped, maxSize)
		if w.Column > 0 && page.LineCount == 0 { // the next page continues this line
			limit = 1
		}
	}
	page.Text = string(p.out)
	return err
}

// fillStreamPage fills page to streamPageBytes. It may end inside a line, but not inside a rune or a
// CRLF. page.LineCount counts the lines that end on the page.
func (p *pager) fillStreamPage(page *Page, w Window) error {
	if _, err := p.skipColumns(max(w.Column-1, 0)); err != nil {
		return err
	}
	limit := cmp.Or(w.Limit, math.MaxInt)
	var out strings.Builder
	for page.LineCount < limit && out.Len() < streamPageBytes {
		chunk, err := p.decoded.Peek(bufferSize)
		if err == nil {
			chunk = bytes.TrimSuffix(Truncate(chunk, bufferSize-1), []byte{'\r'})
		} else if !errors.Is(err, io.EOF) {
			return err
		}
		if len(chunk) == 0 {
			break
		}
		chunk, lines := takeFirstLines(chunk, limit-page.LineCount)
		out.Write(chunk)
		page.LineCount += lines
		p.discardLines(chunk, lines)
	}
	page.Text = out.String()
	if p.midLine && out.Len() > 0 {
		if rest, _ := p.peekBuffered(); len(rest) == 0 {
			page.LineCount++ // the last line is unterminated
		}
	}
	return nil
}

// appendTruncatedLine appends up to maxSize escaped bytes of the line, then its ending.
func (p *pager) appendTruncatedLine(page *Page, start []byte, skipped int64, maxSize int) error {
	content, _ := CutEnding(start)
	part := Truncate(content, maxSize)
	for size := measureEscaped(part); size > maxSize; size = measureEscaped(part) {
		part = Truncate(part, len(part)*maxSize/size)
	}
	p.out = append(p.out, part...)
	size, err := p.discardContent(math.MaxInt64)
	if size > int64(len(part)) {
		page.Truncations = append(page.Truncations, Truncation{page.Offset + page.LineCount, skipped + size, skipped + int64(len(part)) + 1})
	}
	if err != nil {
		return err
	}
	ending, err := p.peekLine(len(crlf))
	p.out = append(p.out, ending...)
	p.lineCount++
	p.discard(len(ending))
	return err
}

func measureEscaped(line []byte) int {
	if content, _ := CutEnding(line); isPrintableASCII(content) {
		return len(line)
	}
	return len(Escape(string(line)))
}
