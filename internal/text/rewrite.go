package text

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Rewrite encodes content as the replacement for old, which is nil for a new file, and returns
// warnings about possibly unintended changes. The BOM and its encoding are preserved unless
// encoding names another. Line endings are written unchanged.
func Rewrite(old []byte, content, encoding string) (data []byte, warnings []string, err error) {
	before := &Document{Encoding: Sniff(old)}
	before.Text = before.Encoding.Decode(old)
	target, err := selectRewriteEncoding(old, encoding)
	if err != nil {
		return nil, nil, err
	}
	if encoding == "" && !IsBinary(old) && before.hasUnknownEncoding() {
		escaped := fmt.Sprintf(`\x%02x`, before.Text[indexInvalidUTF8(before.Text)])
		if strings.Contains(content, escaped) && !bytes.Contains(before.Text, []byte(escaped)) {
			return nil, nil, before.newEncodingRequiredError("read showed that byte as %s, and writing this back would store those four characters", escaped)
		}
		if utf8.RuneCountInString(content) < len(content) {
			warnings = append(warnings, "The file was not UTF-8, and now is.")
		}
	}
	if target.BOM != "" {
		content = strings.TrimPrefix(content, utf8BOM)
	}
	stored, err := target.encode(content)
	if err != nil {
		return nil, nil, err
	}
	if len(target.BOM)+len(stored) > MaxFileBytes {
		return nil, nil, NewTooLargeError()
	}
	if strings.Contains(content, "\n") && !strings.Contains(content, "\r\n") && !IsBinary(old) && bytes.Contains(before.Text, crlf) {
		warnings = append(warnings, "The file had CRLF line endings, and now has LF as given. edit and patch keep a file's endings.")
	}
	return append(append(make([]byte, 0, len(target.BOM)+len(stored)), target.BOM...), stored...), warnings, nil
}

func selectRewriteEncoding(old []byte, label string) (Encoding, error) {
	fromBOM := Sniff(old)
	if label == "" || fromBOM.BOM != "" && strings.HasPrefix(fromBOM.Name, strings.ToLower(label)) {
		return fromBOM, nil
	}
	fromLabel, err := lookupEncoding(label)
	switch {
	case err != nil:
		return fromLabel, err
	case fromLabel.Name == fromBOM.Name:
		return fromBOM, nil
	case strings.HasPrefix(fromLabel.Name, "utf-16") && !IsBinary(old):
		// Without a BOM the new file would be detected as binary. A file that already had none, and
		// so is detected as binary, does not gain one.
		fromLabel.BOM, err = fromLabel.encode(utf8BOM)
	}
	return fromLabel, err
}
