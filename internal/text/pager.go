package text

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"math"
	"sync"

	"belay/api"
	"belay/internal/match"
)

const bufferSize = 2 * maxLineBytes

// A pager has the reusable buffers for reading a page. Their size is independent of the file's.
type pager struct {
	raw       *bufio.Reader // the file's bytes
	decoded   *bufio.Reader // the decoded text; the same reader as raw for UTF-8
	section   io.SectionReader
	digest    hash.Hash
	out       []byte
	cursor    int64 // the number of text bytes consumed
	lineCount int   // the number of lines consumed
	midLine   bool  // the consumed text ends inside a line
}

var pagerPool = sync.Pool{New: func() any {
	return &pager{raw: bufio.NewReaderSize(nil, bufferSize), digest: sha256.New()}
}}

func (p *pager) release() {
	p.section, p.decoded = io.SectionReader{}, nil
	pagerPool.Put(p)
}

// Read is the source of p.raw. It hashes the data if the file is at most MaxFileBytes bytes.
func (p *pager) Read(buffer []byte) (int, error) {
	n, err := p.section.Read(buffer)
	if p.section.Size() <= MaxFileBytes {
		p.digest.Write(buffer[:n])
	}
	return n, err
}

// open positions p at the first line of file.
func (p *pager) open(file io.ReaderAt, size int64, label string) (Encoding, error) {
	p.section = *io.NewSectionReader(file, 0, size)
	p.raw.Reset(p)
	p.digest.Reset()
	p.decoded, p.cursor, p.lineCount, p.midLine = p.raw, 0, 0, false
	head, err := p.raw.Peek(SniffBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return Encoding{}, err
	}
	encoding, err := resolveEncoding(head, label)
	if err != nil {
		return encoding, err
	}
	_, _ = p.raw.Discard(len(encoding.BOM)) // cannot fail: the bytes are buffered
	if !encoding.IsUTF8() {
		p.decoded = bufio.NewReaderSize(encoding.NewReader(p.raw), bufferSize)
	}
	return encoding, nil
}

// discard consumes n bytes that have been peeked, which cannot fail.
func (p *pager) discard(n int) {
	_, _ = p.decoded.Discard(n)
	p.cursor += int64(n)
}

// seek advances to the text offset cursor. Encodings other than UTF-8 are decoded up to it.
func (p *pager) seek(cursor int64, encoding Encoding) (err error) {
	p.cursor = cursor
	if encoding.IsUTF8() {
		p.raw.Reset(p)
		_, err = p.section.Seek(min(cursor, p.section.Size())+int64(len(encoding.BOM)), io.SeekStart)
	} else if _, err = io.CopyN(io.Discard, p.decoded, cursor); errors.Is(err, io.EOF) {
		err = nil
	}
	return err
}

// peekBuffered returns the buffered text, reading only if the buffer is empty. It is empty at EOF.
func (p *pager) peekBuffered() ([]byte, error) {
	if _, err := p.decoded.Peek(1); err != nil {
		if errors.Is(err, io.EOF) {
			err = nil
		}
		return nil, err
	}
	return p.decoded.Peek(p.decoded.Buffered())
}

// skipLines consumes n lines, or all that remain.
func (p *pager) skipLines(n int) error {
	for n > 0 {
		chunk, err := p.peekBuffered()
		if len(chunk) == 0 {
			return err
		}
		chunk, lines := takeFirstLines(chunk, n)
		n -= lines
		p.discardLines(chunk, lines)
	}
	return nil
}

// takeFirstLines returns chunk up to and including its nth LF, and the number of LFs in the result.
func takeFirstLines(chunk []byte, n int) ([]byte, int) {
	if count := bytes.Count(chunk, newline); count < n {
		return chunk, count
	}
	end := 0
	for range n {
		end = match.FindLineEnd(chunk, end)
	}
	return chunk[:end], n
}

// discardLines consumes a non-empty chunk that contains lineCount LFs.
func (p *pager) discardLines(chunk []byte, lineCount int) {
	p.lineCount, p.midLine = p.lineCount+lineCount, chunk[len(chunk)-1] != '\n'
	p.discard(len(chunk))
}

func (p *pager) countAllLines() (int, error) {
	err := p.skipLines(math.MaxInt)
	if p.midLine {
		return p.lineCount + 1, err
	}
	return p.lineCount, err
}

// seekFromEnd positions p for a negative page.Offset, and makes page.Offset absolute unless that
// requires reading a UTF-8 file larger than MaxFileBytes.
func (p *pager) seekFromEnd(file io.ReaderAt, size int64, page *Page, label string) error {
	if size > MaxFileBytes && page.Encoding.IsUTF8() {
		start, err := findTailOffset(file, size, -page.Offset)
		if start == 0 {
			page.Offset = 1
			return err
		}
		return p.seek(start-int64(len(page.Encoding.BOM)), page.Encoding)
	}
	total, err := p.countAllLines()
	if err != nil {
		return err
	}
	if _, err := p.open(file, size, label); err != nil {
		return err
	}
	page.Offset = max(total+page.Offset+1, 1)
	return p.skipLines(page.Offset - 1)
}

// findTailOffset returns the offset of the last n lines, reading backward.
func findTailOffset(file io.ReaderAt, size int64, n int) (int64, error) {
	buffer := make([]byte, bufferSize)
	for end := size - 1; end > 0; { // a final LF does not start a line
		start := max(end-bufferSize, 0)
		chunk := buffer[:end-start]
		if _, err := file.ReadAt(chunk, start); err != nil {
			return 0, err
		}
		count := bytes.Count(chunk, newline)
		if count >= n {
			for range n {
				chunk = chunk[:bytes.LastIndexByte(chunk, '\n')]
			}
			return start + int64(len(chunk)) + 1, nil
		}
		n, end = n-count, start
	}
	return 0, nil
}

// peekLine returns the next line without consuming it, or a prefix of it that is longer than limit.
// The result is empty at EOF.
func (p *pager) peekLine(limit int) ([]byte, error) {
	chunk, _ := p.decoded.Peek(p.decoded.Buffered())
	end := bytes.IndexByte(chunk, '\n')
	if end < 0 {
		var err error
		if chunk, err = p.decoded.Peek(limit + 1); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if end = bytes.IndexByte(chunk, '\n'); end < 0 {
			return chunk, nil
		}
	}
	return chunk[:min(end, limit)+1], nil
}

// skipColumns consumes n bytes of the current line, and fails unless the line is longer than n.
func (p *pager) skipColumns(n int64) (int64, error) {
	if n == 0 {
		return 0, nil
	}
	if chunk, err := p.peekBuffered(); len(chunk) == 0 {
		return 0, err
	}
	consumed, err := p.discardContent(n)
	if next, _ := p.decoded.Peek(2); err == nil && (len(next) == 0 || next[0] == '\n' || bytes.Equal(next, crlf)) {
		err = api.Errorf(api.InvalidArgument, "column %d is past the end of the line, which has %d bytes", n+1, consumed)
	}
	return consumed, err
}

// discardContent consumes up to limit bytes of the current line, excluding its ending.
func (p *pager) discardContent(limit int64) (int64, error) {
	var consumed int64
	for consumed < limit {
		chunk, err := p.decoded.Peek(bufferSize)
		if err != nil && !errors.Is(err, io.EOF) {
			return consumed, err
		}
		content, ending := CutEnding(chunk[:match.FindLineEnd(chunk, 0)])
		last := err != nil || len(ending) > 0
		if !last {
			content = content[:len(content)-1] // the last byte may be the CR of a CRLF
		}
		n := min(int64(len(content)), limit-consumed)
		p.discard(int(n))
		consumed += n
		if last {
			break
		}
	}
	return consumed, nil
}
