package text

import (
	"bytes"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"

	"belay/api"
)

// An Encoding is a file's character encoding. It comes from a BOM or from the caller, never from
// heuristics. The zero value means neither: the bytes are treated as UTF-8, even if invalid.
type Encoding struct {
	Name string // such as "utf-16le"; empty in the zero value
	BOM  string // the file's byte order mark, if any

	codec encoding.Encoding // nil for UTF-8, which needs no conversion
}

const utf8BOM = "\xef\xbb\xbf"

// Sniff returns the encoding that the BOM at the start of head declares, or the zero Encoding.
func Sniff(head []byte) Encoding {
	hasBOM := func(bom string) bool { return bytes.HasPrefix(head, []byte(bom)) }
	switch {
	case hasBOM(utf8BOM):
		return Encoding{"utf-8", utf8BOM, nil}
	case hasBOM("\xff\xfe\x00\x00"):
		return Encoding{"utf-32le", "\xff\xfe\x00\x00", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)}
	case hasBOM("\x00\x00\xfe\xff"):
		return Encoding{"utf-32be", "\x00\x00\xfe\xff", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)}
	case hasBOM("\xff\xfe"):
		return Encoding{"utf-16le", "\xff\xfe", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)}
	case hasBOM("\xfe\xff"):
		return Encoding{"utf-16be", "\xfe\xff", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)}
	}
	return Encoding{}
}

// lookupEncoding returns the encoding for a label of the WHATWG Encoding Standard.
func lookupEncoding(label string) (Encoding, error) {
	codec, err := htmlindex.Get(label)
	if err != nil || codec == encoding.Replacement {
		return Encoding{}, api.Errorf(api.InvalidArgument, "the encoding %q is not known", label).
			Next("Use a name such as utf-8, utf-16le, windows-1252, iso-8859-2, koi8-r, shift_jis, gbk, big5 or euc-kr.")
	}
	name, err := htmlindex.Name(codec)
	if codec == unicode.UTF8 {
		codec = nil
	}
	return Encoding{Name: name, codec: codec}, err
}

// resolveEncoding returns the encoding of a text file that starts with head. A BOM overrides label,
// which may be empty.
func resolveEncoding(head []byte, label string) (Encoding, error) {
	fromBOM := Sniff(head)
	if label == "" {
		if IsBinary(head) {
			return fromBOM, api.Errorf(api.InvalidEncoding, "the file is binary: it has a NUL at byte %d", bytes.IndexByte(head, 0)+1).
				Next("Call read with view=hex, or view_image for an image. If it is text, pass its encoding, such as utf-16le or utf-8.")
		}
		return fromBOM, nil
	}
	fromLabel, err := lookupEncoding(label)
	if err != nil || fromBOM.BOM == "" {
		return fromLabel, err
	}
	return fromBOM, nil
}

// IsUTF8 reports whether the bytes after the BOM need no decoding.
func (e Encoding) IsUTF8() bool { return e.codec == nil }

// Decode returns the text of a whole file, without the BOM. For UTF-8 the result is a subslice of
// data, including invalid bytes.
func (e Encoding) Decode(data []byte) []byte {
	body := data[len(e.BOM):]
	if e.IsUTF8() {
		return body
	}
	text, _ := e.codec.NewDecoder().Bytes(body) // decoders substitute U+FFFD instead of failing
	return text
}

// NewReader is [Encoding.Decode] for a stream that is positioned after the BOM.
func (e Encoding) NewReader(body io.Reader) io.Reader {
	if e.IsUTF8() {
		return body
	}
	return e.codec.NewDecoder().Reader(body)
}

// encode converts text to e, without a BOM.
func (e Encoding) encode(text string) (string, error) {
	if e.IsUTF8() {
		return text, nil
	}
	stored, read, err := transform.String(e.codec.NewEncoder(), text)
	if err != nil {
		r, _ := utf8.DecodeRuneInString(text[read:])
		return "", api.Errorf(api.InvalidEncoding, "%s cannot encode %#U", e.Name, r).
			Next("Remove that character, or write it as an escape sequence of the file's language.")
	}
	return stored, nil
}
