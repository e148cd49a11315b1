package files

import (
	"io"
	"path/filepath"
	"strings"

	"belay/api"
	"belay/internal/authz"
	"belay/internal/notebook"
	"belay/internal/text"
)

// A documentFormat is a file format whose text a program must extract.
type documentFormat struct{ name, command string }

var pdfFormat = documentFormat{"a PDF file", "pdftotext -layout FILE -"}

// findOfficeFormat returns the format for a file name extension in lower case.
func findOfficeFormat(extension string) (documentFormat, bool) {
	switch extension {
	case ".docx":
		return documentFormat{"a Word document", "pandoc -t plain FILE"}, true
	case ".odt":
		return documentFormat{"an OpenDocument text", "pandoc -t plain FILE"}, true
	case ".doc":
		return documentFormat{"a Word 97 document", "soffice --headless --cat FILE"}, true
	case ".xlsx", ".xls", ".ods":
		return documentFormat{"a spreadsheet", `soffice --headless --convert-to csv --outdir "$TMPDIR" FILE`}, true
	case ".pptx", ".ppt", ".odp":
		return documentFormat{"a presentation", `soffice --headless --convert-to pdf --outdir "$TMPDIR" FILE, and then pdftotext`}, true
	}
	return documentFormat{}, false
}

// rejectDocument fails if file is a PDF or an office document. It reads only files with such an extension.
func rejectDocument(file *authz.File) error {
	extension := strings.ToLower(filepath.Ext(file.Path))
	format, isOffice := findOfficeFormat(extension)
	if !isOffice && extension != ".pdf" {
		return nil
	}
	var magic [4]byte
	_, _ = file.ReadAt(magic[:], 0) // a shorter file matches no signature
	switch string(magic[:]) {
	case "%PDF":
		format = pdfFormat
	case "PK\x03\x04", "\xD0\xCF\x11\xE0": // ZIP, and Microsoft's compound file
	default:
		return nil
	}
	if format.name == "" {
		return nil
	}
	return api.Errorf(api.InvalidEncoding, "the file is %s, not text", format.name).Next("To extract its text, call run with: %s", format.command)
}

// renderNotebook returns the cells of file as text, and the revision of the file itself.
func renderNotebook(file *authz.File) (cells []byte, revision string, err error) {
	if file.Size > text.MaxFileBytes {
		return nil, "", api.Errorf(api.QuotaExceeded, "a notebook above %d MiB cannot be shown as cells", text.MaxFileBytes>>20).Next("Call read with view=text.")
	}
	data := make([]byte, file.Size)
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, "", err
	}
	parsed, err := notebook.Parse(data)
	if err != nil {
		return nil, "", err
	}
	return parsed.Render(), text.Revision(data), nil
}
