package search

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"unicode/utf8"

	"belay/internal/match"
	"belay/internal/text"
)

const (
	// MaxLineBytes is the length in bytes above which a line is truncated around its first match.
	MaxLineBytes = 500
	// bytesBeforeMatch is how much of a truncated line precedes the match.
	bytesBeforeMatch = 150
	ellipsis         = "…"
)

// A Row is one matching line. Its strings are valid UTF-8, with no line ending.
type Row struct {
	File *File
	Line int // 1-based
	Text string
	// Column is the 1-based byte offset of Text in a truncated line, or 0 if Text is complete.
	Column int
	Kind   string // the declaration kind, with Query.Definitions
	// Before and After are the context lines that no other row includes.
	Before, After []string
	// Adjoins is set if this row and the previous one, with their context, are contiguous.
	Adjoins bool
}

// RowOptions selects the rows that Result.Rows yields.
type RowOptions struct {
	Offset        int // the number of rows to skip
	Before, After int // the number of context lines
}

// Rows yields the matching lines in order. It opens each file lazily and reads its current content.
func (r *Result) Rows(ctx context.Context, options RowOptions) iter.Seq[*Row] {
	return func(yield func(*Row) bool) {
		w := r.query.newWorker()
		defer w.close()
		skipCount := options.Offset
		for _, hit := range r.Hits {
			if skipCount >= hit.Count {
				skipCount -= hit.Count
				continue
			}
			c := collector{worker: w, RowOptions: options, file: hit.File, skipCount: skipCount, remainingRows: hit.Count - skipCount, yield: yield}
			if hit.shards != nil {
				c.collectShards(ctx, hit.shards)
			} else {
				_ = w.readBlocks(ctx, hit.File, nil, w.needsWholeFiles(), c.collectBlock) // a file that has become unreadable yields no rows
			}
			c.flush()
			if c.stopped || ctx.Err() != nil {
				return
			}
			skipCount = 0
		}
	}
}

// A collector builds the rows of one file, block by block.
type collector struct {
	*worker
	RowOptions
	file                     *File
	skipCount, remainingRows int
	yield                    func(*Row) bool
	stopped                  bool

	lineCount   int      // the number of lines in preceding blocks
	recentLines []string // the last of those lines, for Row.Before
	pendingRow  *Row     // not yet yielded, because its After depends on the next row
}

func (c *collector) collectBlock(block []byte) (more bool) {
	if c.pendingRow != nil {
		c.pendingRow.After = c.appendLines(c.pendingRow.After, block, c.After)
	}
	countedOffset := 0
	if c.remainingRows > 0 && !c.skipBlock(block) {
		for start, kind := range c.iterateMatchingLines(c.file, block) {
			if c.skipCount > 0 {
				c.skipCount--
				continue
			}
			c.lineCount += bytes.Count(block[countedOffset:start], []byte{'\n'})
			countedOffset = start
			c.addRow(c.buildRow(block, start, kind))
			if c.remainingRows == 0 || c.stopped {
				break
			}
		}
	}
	if c.stopped || c.remainingRows == 0 && len(c.pendingRow.After) == c.After {
		return false
	}
	c.lineCount += bytes.Count(block[countedOffset:], []byte{'\n'})
	c.recentLines = c.listLinesBefore(block, len(block))
	return true
}

// addRow divides the context lines between c.pendingRow and row, then yields c.pendingRow.
func (c *collector) addRow(row *Row) {
	if c.pendingRow != nil {
		between := row.Line - c.pendingRow.Line - 1
		c.pendingRow.After = c.pendingRow.After[:min(len(c.pendingRow.After), between)]
		between -= len(c.pendingRow.After)
		row.Before = row.Before[max(len(row.Before)-between, 0):]
		row.Adjoins = len(row.Before) == between
	}
	c.flush()
	c.pendingRow, c.remainingRows = row, c.remainingRows-1
}

// skipBlock reports whether c.skipCount covers all matches in block, and if so subtracts them.
func (c *collector) skipBlock(block []byte) bool {
	if c.skipCount == 0 || c.needsWholeFiles() {
		return false
	}
	count := c.scanner.Count(block)
	if count > c.skipCount {
		return false
	}
	c.skipCount -= count
	return true
}

func (c *collector) flush() {
	if c.pendingRow != nil && !c.stopped {
		c.stopped = !c.yield(c.pendingRow)
	}
}

func (c *collector) buildRow(block []byte, start int, kind string) *Row {
	end := match.FindLineEnd(block, start)
	row := &Row{File: c.file, Line: c.lineCount + 1, Kind: kind, Before: c.listLinesBefore(block, start), After: c.appendLines(nil, block[end:], c.After)}
	line, textStart := trimEnding(block[start:end]), 0
	if len(line) > MaxLineBytes {
		textStart = min(max(c.Pattern.Locate(line)-bytesBeforeMatch, 0), len(line)-MaxLineBytes)
		for back := 1; back < utf8.UTFMax && textStart > 0 && !utf8.RuneStart(line[textStart]); back++ {
			textStart--
		}
		row.Column = textStart + 1
	}
	row.Text = c.truncateLine(line, textStart)
	return row
}

// listLinesBefore returns the context lines that precede offset.
func (c *collector) listLinesBefore(block []byte, offset int) []string {
	start, lineCount := offset, 0
	for ; lineCount < c.Before && start > 0; lineCount++ {
		start = bytes.LastIndexByte(block[:start-1], '\n') + 1
	}
	previous := c.recentLines[max(len(c.recentLines)-(c.Before-lineCount), 0):]
	return c.appendLines(slices.Clip(previous), block[start:offset], c.Before)
}

// appendLines appends the first lines of block until len(lines) reaches limit.
func (c *collector) appendLines(lines []string, block []byte, limit int) []string {
	for len(lines) < limit && len(block) > 0 {
		end := match.FindLineEnd(block, 0)
		lines = append(lines, c.truncateLine(trimEnding(block[:end]), 0))
		block = block[end:]
	}
	return lines
}

// truncateLine returns about MaxLineBytes bytes of line from start. Ellipses mark omissions.
func (c *collector) truncateLine(line []byte, start int) string {
	if len(line) <= MaxLineBytes {
		return text.EscapeInvalid(string(line))
	}
	part := text.Truncate(line[start:], MaxLineBytes+utf8.UTFMax)
	result := text.EscapeInvalid(string(part))
	if start > 0 {
		result = ellipsis + result
	}
	if start+len(part) < len(line) {
		result += ellipsis
	}
	return result
}

func trimEnding(line []byte) []byte {
	return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte{'\n'}), []byte{'\r'})
}
