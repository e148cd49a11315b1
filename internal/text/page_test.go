package text_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"belay/api"
	"belay/internal/propertytest"
	"belay/internal/text"
)

func readPage(file string, w text.Window) (text.Page, error) {
	return text.ReadPage(strings.NewReader(file), int64(len(file)), w)
}

func TestPagesAndColumnsReassembleFile(t *testing.T) {
	fragment := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat(rapid.SampledFrom([]string{"x", "é", "🚀", "\x1b", "\r", "\n", "\r\n"}).Draw(t, "of"),
			rapid.SampledFrom([]int{1, 1, 1, 2, 40, 900}).Draw(t, "times"))
	})
	propertytest.Check(t, func(t *rapid.T) {
		file := strings.Join(rapid.SliceOfN(fragment, 0, 20).Draw(t, "file"), "")
		sizeLimit := rapid.IntRange(512, 8000).Draw(t, "sizeLimit")
		read := func(w text.Window) text.Page {
			w.MaxBytes = sizeLimit
			page, err := readPage(file, w)
			if err != nil || !utf8.ValidString(page.Text) || len(text.Escape(page.Text)) > sizeLimit ||
				page.TotalLines != text.CountLines([]byte(file)) || page.Revision != text.Revision([]byte(file)) {
				t.Fatalf("%+v: ReadPage returned %+v, %v; expected valid UTF-8 within the size limit, with the file's line count and revision", w, page, err)
			}
			return page
		}

		var actual strings.Builder
		limit := rapid.IntRange(0, 1000).Draw(t, "limit")
		for offset := 1; offset != 0; {
			page := read(text.Window{Offset: offset, Limit: limit})
			for i, line := range slices.Collect(strings.Lines(page.Text)) {
				truncations := slices.DeleteFunc(slices.Clone(page.Truncations), func(c text.Truncation) bool { return c.Line != offset+i })
				for start := 0; len(truncations) > 0; {
					end := int(truncations[0].NextColumn) - 1
					actual.WriteString(line[:end-start])
					rest := read(text.Window{Offset: offset + i, Limit: 1, Column: truncations[0].NextColumn})
					line, truncations, start = rest.Text, rest.Truncations, end
				}
				actual.WriteString(line)
			}
			offset = page.NextOffset
		}
		if actual.String() != file {
			t.Fatalf("reassembled text = %q, expected %q", actual.String(), file)
		}
	})
}

func TestStreamPreservesTextAcrossPageBoundaries(t *testing.T) {
	expected := strings.Repeat("🚀", 200_000) + strings.Repeat("é\r\n", 200_000) + "end"
	for _, encoding := range []string{"utf-8", "utf-16be"} {
		file, _, _ := text.Rewrite([]byte("\ufeff"), expected, encoding)
		var actual strings.Builder
		lines := 0
		for w := (text.Window{Offset: 1, Stream: true}); w.Offset != 0; {
			page, err := readPage(string(file), w)
			if err != nil || text.Escape(page.Text) != page.Text {
				t.Fatalf("%s: the page at %d splits a character or an ending: %v", encoding, w.Cursor, err)
			}
			actual.WriteString(page.Text)
			lines, w.Offset, w.Cursor = lines+page.LineCount, page.NextOffset, page.NextCursor
		}
		if actual.String() != expected || lines != 200_001 {
			t.Errorf("%s: the pages contain %d lines and %d bytes, expected 200001 lines and %d bytes", encoding, lines, actual.Len(), len(expected))
		}
	}
}

func TestPageCountsFromTheEnd(t *testing.T) {
	for _, test := range []struct {
		file, expected       string
		offset, limit, first int
	}{
		{"a\nb\nc\n", "b\nc\n", -2, 0, 2},
		{"a\nb\nc", "b\n", -2, 1, 2},
		{"a\nb", "a\nb", -9, 0, 1},
		{"\xff\xfea\x00\n\x00\n\x01", "Ċ", -1, 0, 2},
		{"a\nb", "", 3, 0, 3},
	} {
		page, err := readPage(test.file, text.Window{Offset: test.offset, Limit: test.limit, MaxBytes: 4096})
		if err != nil || page.Text != test.expected || page.Offset != test.first || page.Revision != text.Revision([]byte(test.file)) {
			t.Errorf("%+v: ReadPage returned %+v, %v; expected the case's text and first line, and the file's revision", test, page, err)
		}
	}
}

func TestColumnPastLineEndReportsLength(t *testing.T) {
	_, err := readPage("abc\r\nd\n", text.Window{Column: 4, MaxBytes: 4096})
	if api.CodeOf(err) != api.InvalidArgument || !strings.Contains(err.Error(), "3 bytes") {
		t.Errorf("error = %v, expected InvalidArgument with the line length", err)
	}
}

// syntheticLog is an unbounded file of 16-byte lines, each containing its line number.
type syntheticLog struct{ bytesRead int }

func (l *syntheticLog) ReadAt(p []byte, offset int64) (int, error) {
	var lines []byte
	for n := offset / 16; len(lines) < len(p)+16; n++ {
		lines = fmt.Appendf(lines, "%015d\n", n+1)
	}
	l.bytesRead += len(p)
	return copy(p, lines[offset%16:]), nil
}

func TestHugeFileIsReadOnlyAsFarAsThePage(t *testing.T) {
	const lines = 1 << 36
	for offset, first := range map[int]int{20_000: 20_000, -20_000: lines - 19_999} {
		log := new(syntheticLog)
		page, err := text.ReadPage(log, lines*16, text.Window{Offset: offset, Limit: 2, MaxBytes: 4096})
		expected := text.Page{Text: fmt.Sprintf("%015d\n%015d\n", first, first+1), Offset: offset, LineCount: 2, NextOffset: offset + 2, NextCursor: int64(first+1) * 16, TotalLines: -1}
		if err != nil || fmt.Sprint(page) != fmt.Sprint(expected) || log.bytesRead > 1<<20 {
			t.Errorf("ReadPage at offset %d = %+v, %v after reading %d bytes; expected 2 lines after at most 1 MiB", offset, page, err, log.bytesRead)
		}
	}
}

type failingFile struct{ io.ReaderAt }

func (f failingFile) ReadAt(p []byte, offset int64) (int, error) {
	if offset > 0 {
		return 0, io.ErrClosedPipe
	}
	return f.ReaderAt.ReadAt(p, offset)
}

func TestReadErrorIsNotTreatedAsEOF(t *testing.T) {
	for _, line := range []string{"x\n", "xx"} {
		file := strings.Repeat(line, 200_000)
		for _, w := range []text.Window{{}, {Offset: 150_000}, {Offset: -1}} {
			w.MaxBytes = 4096
			if page, err := text.ReadPage(failingFile{strings.NewReader(file)}, int64(len(file)), w); err == nil {
				t.Errorf("ReadPage(%+v) returned %d lines, expected the read error", w, page.LineCount)
			}
		}
	}
}

func TestHexRowsHaveTheirAddresses(t *testing.T) {
	file := strings.Repeat("\x00", 16) + "0123456789abcdef" + "\xffz"
	page, err := text.ReadHex(strings.NewReader(file), int64(len(file)), text.Window{Offset: -2, MaxBytes: 4096})
	expected := "00000010  30 31 32 33 34 35 36 37  38 39 61 62 63 64 65 66  |0123456789abcdef|\n" +
		"00000020  ff 7a                                             |.z|\n"
	if err != nil || page.Text != expected || page.Offset != 2 || page.TotalLines != 3 || page.NextOffset != 0 {
		t.Errorf("ReadHex returned %+v, %v; expected text %q", page, err, expected)
	}
}

func BenchmarkSmallPage(b *testing.B) {
	file := strings.Repeat("\tif err := check(value); err != nil {\n\t}\n", 100)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := readPage(file, text.Window{MaxBytes: 32 << 10}); err != nil {
			b.Fatal(err)
		}
	}
}
