package text

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"belay/api"
)

// A Document is a text file opened for editing.
type Document struct {
	Text     []byte // decoded, without the BOM; read-only
	Encoding Encoding

	data []byte
}

// A Splice replaces Document.Text[Start:End] with New.
type Splice struct {
	Start, End int
	New        string
}

// Open decodes data according to its BOM or else encoding, which may be empty. With neither, it
// rejects binary data.
func Open(data []byte, encoding string) (*Document, error) {
	e, err := resolveEncoding(data, encoding)
	if err != nil {
		return nil, err
	}
	return &Document{Text: e.Decode(data), Encoding: e, data: data}, nil
}

// OpenRaw returns a document whose Text is data, including any BOM.
func OpenRaw(data []byte) *Document {
	return &Document{Text: data, data: data}
}

// CheckInsertable rejects non-ASCII text if the document is not valid UTF-8 and its encoding is
// unknown, because inserting it would mix two encodings.
func (d *Document) CheckInsertable(text string) error {
	i := strings.IndexFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
	if i < 0 || !d.hasUnknownEncoding() {
		return nil
	}
	r, _ := utf8.DecodeRuneInString(text[i:])
	return d.newEncodingRequiredError("%#U cannot be encoded without the encoding parameter", r)
}

func (d *Document) hasUnknownEncoding() bool { return d.Encoding.Name == "" && !utf8.Valid(d.Text) }

func (d *Document) newEncodingRequiredError(consequence string, args ...any) error {
	offset := indexInvalidUTF8(d.Text)
	return api.Errorf(api.InvalidEncoding, `the file is not UTF-8 (line %d has the byte \x%02x), so `+consequence,
		append([]any{findLineNumber(d.Text, offset), d.Text[offset]}, args...)...).
		Next("Call edit or write with the file's encoding, such as windows-1252, shift_jis or gbk.")
}

// indexInvalidUTF8 returns the offset of the first invalid UTF-8 byte in text, or -1.
func indexInvalidUTF8(text []byte) int {
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		if r == utf8.RuneError && size == 1 {
			return i
		}
		i += size
	}
	return -1
}

// Apply returns the file's bytes with splices applied. They must be sorted and must not overlap.
func (d *Document) Apply(splices []Splice) ([]byte, error) {
	size := len(d.Encoding.BOM) + len(d.Text)
	for _, s := range splices {
		size += len(s.New) - (s.End - s.Start)
	}
	if size > MaxFileBytes {
		return nil, NewTooLargeError()
	}
	if d.Encoding.BOM != "" && len(splices) > 0 && splices[0].Start == 0 {
		splices[0].New = strings.TrimPrefix(splices[0].New, utf8BOM)
	}
	if d.Encoding.IsUTF8() {
		return appendSpliced(append(make([]byte, 0, size), d.Encoding.BOM...), d.Text, splices), nil
	}

	stored, err := d.encodeSplices(splices)
	if err != nil {
		return nil, err
	}
	data := appendSpliced(make([]byte, 0, len(d.data)), d.data, stored)
	if len(data) > MaxFileBytes {
		return nil, NewTooLargeError()
	}
	// Inserted bytes can combine with an adjacent incomplete character, or change the shift state
	// of a stateful encoding. Decoding the result detects both.
	if !bytes.Equal(d.Encoding.Decode(data), appendSpliced(make([]byte, 0, size), d.Text, splices)) {
		return nil, api.Errorf(api.InvalidEncoding, "in %s this change would alter the text around it", d.Encoding.Name).
			Next("Replace whole lines, or check the encoding with read.")
	}
	return data, nil
}

// NewTooLargeError returns the error for a change whose result would exceed [MaxFileBytes].
func NewTooLargeError() *api.Error {
	return api.Errorf(api.QuotaExceeded, "the file would be larger than %d MiB, the limit for editing", MaxFileBytes>>20).
		Next("Use run for a file of this size.")
}

// CheckTotalSize returns an error if size exceeds [MaxTotalBytes].
func CheckTotalSize(size int) error {
	if size > MaxTotalBytes {
		return api.Errorf(api.QuotaExceeded, "the old and new contents of the changed files exceed %d GiB, the limit per call", MaxTotalBytes>>30)
	}
	return nil
}

func appendSpliced(out, text []byte, splices []Splice) []byte {
	next := 0
	for _, s := range splices {
		out = append(append(out, text[next:s.Start]...), s.New...)
		next = s.End
	}
	return append(out, text[next:]...)
}

// encodeSplices converts splices of d.Text to splices of d.data. It maps an offset by decoding into
// a buffer that ends at that offset.
func (d *Document) encodeSplices(splices []Splice) ([]Splice, error) {
	decoder, buffer := d.Encoding.codec.NewDecoder(), make([]byte, 4096)
	decoded, read := 0, len(d.Encoding.BOM)
	encodedOffset := func(offset int) int {
		for decoded < offset {
			n, m, _ := decoder.Transform(buffer[:min(len(buffer), offset-decoded)], d.data[read:], true)
			if n == 0 && m == 0 {
				break // offset is inside one encoded character; Apply rejects the result
			}
			decoded, read = decoded+n, read+m
		}
		return read
	}
	stored := make([]Splice, len(splices))
	for i, s := range splices {
		encoded, err := d.Encoding.encode(s.New)
		if err != nil {
			return nil, err
		}
		stored[i] = Splice{encodedOffset(s.Start), encodedOffset(s.End), encoded}
	}
	return stored, nil
}
