package text

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
)

const (
	hexRowBytes = 16
	hexRowSize  = 82 // the formatted size of a row with an address of up to 11 digits
)

// ReadHex is [ReadPage] for a hex dump. Each line is a row of 16 bytes in hexdump -C format.
func ReadHex(file io.ReaderAt, size int64, w Window) (Page, error) {
	total := int((size + hexRowBytes - 1) / hexRowBytes)
	page := Page{Offset: cmp.Or(w.Offset, 1), TotalLines: total}
	first := page.Offset - 1
	if page.Offset < 0 {
		first = max(total+page.Offset, 0)
		if size <= MaxFileBytes || first == 0 {
			page.Offset = first + 1
		}
	}
	rows := min(cmp.Or(w.Limit, DefaultLineCount), w.sizeLimit()/hexRowSize)
	if w.Stream {
		rows = min(cmp.Or(w.Limit, total), streamPageBytes/hexRowSize)
	}
	address := int64(first) * hexRowBytes
	data := make([]byte, rows*hexRowBytes)
	n, err := io.NewSectionReader(file, 0, size).ReadAt(data, address)
	if err != nil && !errors.Is(err, io.EOF) {
		return page, err
	}

	var out strings.Builder
	for row := range strings.Lines(hex.Dump(data[:n])) {
		_, columns, _ := strings.Cut(row, " ") // hex.Dump's addresses start at 0
		fmt.Fprintf(&out, "%08x %s", address+int64(page.LineCount)*hexRowBytes, columns)
		page.LineCount++
	}
	page.Text = out.String()
	if page.LineCount == rows && first+rows < total {
		page.NextOffset, page.NextCursor = page.Offset+rows, address+int64(n)
	}
	if w.Cursor == 0 && size <= MaxFileBytes {
		digest := sha256.New()
		if _, err := io.Copy(digest, io.NewSectionReader(file, 0, size)); err != nil {
			return page, err
		}
		page.Revision = RevisionOf([sha256.Size]byte(digest.Sum(nil)))
	}
	return page, nil
}
