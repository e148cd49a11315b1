// Package notebook shows a Jupyter notebook (nbformat 4) as cells, and edits their sources.
// An edit changes no byte of the file outside the source values that it affects.
package notebook

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/text"
)

const (
	// maxOutputBytes limits the text that is shown of one output.
	maxOutputBytes = 2000
	// placeholder replaces each line that is not source during an edit. It is a Unicode
	// noncharacter, which interchanged text does not contain.
	placeholder = "\uFDD0\n"
)

// HasExtension reports whether path has the file name extension of a notebook.
func HasExtension(path string) bool { return strings.EqualFold(filepath.Ext(path), ".ipynb") }

// A Notebook is a parsed file.
type Notebook struct {
	data  []byte
	cells []cell
}

type cell struct {
	cellType string
	source   multiline
	outputs  []output
	// sourceStart and sourceEnd delimit the JSON value of source in the file.
	sourceStart, sourceEnd int
}

type output struct {
	Text       multiline                 `json:"text"`
	Data       map[string]jsontext.Value `json:"data"`
	ErrorName  string                    `json:"ename"`
	ErrorValue string                    `json:"evalue"`
}

// A multiline is nbformat's string, which may be stored as a list of lines.
type multiline string

// UnmarshalJSON implements [json.Unmarshaler].
func (m *multiline) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(m))
	}
	var lines []string
	err := json.Unmarshal(data, &lines)
	*m = multiline(strings.Join(lines, ""))
	return err
}

// Parse parses the content of a notebook file.
func Parse(data []byte) (*Notebook, error) {
	n := &Notebook{data: data}
	body := bytes.TrimPrefix(data, []byte("\uFEFF"))
	decoder := jsontext.NewDecoder(bytes.NewBuffer(body))
	hasCells := false
	err := forEachMember(decoder, func(name string) error {
		if name != "cells" || decoder.PeekKind() != '[' {
			return decoder.SkipValue()
		}
		hasCells = true
		return n.parseCells(decoder, len(data)-len(body))
	})
	if err == nil && !hasCells {
		err = errors.New("the key cells is missing or not an array")
	}
	if err != nil {
		return nil, api.Errorf(api.InvalidEncoding, "the file is not a valid notebook: %v", err).Next("Call read with view=text.")
	}
	return n, nil
}

// parseCells reads the list of cells. baseOffset is the file offset of the decoder's input.
func (n *Notebook) parseCells(decoder *jsontext.Decoder, baseOffset int) error {
	if _, err := decoder.ReadToken(); err != nil {
		return err
	}
	for decoder.PeekKind() != ']' {
		var c cell
		err := forEachMember(decoder, func(name string) error {
			switch name {
			case "cell_type":
				return json.UnmarshalDecode(decoder, &c.cellType)
			case "outputs":
				return json.UnmarshalDecode(decoder, &c.outputs)
			case "source":
				value, err := decoder.ReadValue()
				if err != nil {
					return err
				}
				c.sourceEnd = baseOffset + int(decoder.InputOffset())
				c.sourceStart = c.sourceEnd - len(value)
				return c.source.UnmarshalJSON(value)
			}
			return decoder.SkipValue()
		})
		if err != nil {
			return err
		}
		if c.sourceEnd == 0 || strings.Contains(string(c.source), placeholder[:3]) {
			return fmt.Errorf("the source of cell %d is missing or contains U+FDD0", len(n.cells)+1)
		}
		n.cells = append(n.cells, c)
	}
	_, err := decoder.ReadToken()
	return err
}

// forEachMember reads an object, and calls readValue with the decoder at the value of each member.
func forEachMember(decoder *jsontext.Decoder, readValue func(name string) error) error {
	if token, err := decoder.ReadToken(); err != nil {
		return err
	} else if token.Kind() != '{' {
		return fmt.Errorf("expected an object at byte %d", decoder.InputOffset())
	}
	for {
		token, err := decoder.ReadToken()
		if err != nil || token.Kind() == '}' {
			return err
		}
		if err := readValue(token.String()); err != nil {
			return err
		}
	}
}

// Render returns each cell's heading, source and outputs. It names images instead of including them.
func (n *Notebook) Render() []byte {
	return n.render(func(line string) string { return line })
}

// render passes each line that is not source through formatLine.
func (n *Notebook) render(formatLine func(string) string) []byte {
	var out bytes.Buffer
	for i, c := range n.cells {
		out.WriteString(formatLine(fmt.Sprintf("# %%%% cell %d [%.20s]\n", i+1, strings.Join(strings.Fields(c.cellType), " "))))
		out.WriteString(string(c.source) + "\n")
		for _, o := range c.outputs {
			for line := range strings.Lines(o.summarize()) {
				out.WriteString(formatLine("#> " + strings.TrimSuffix(line, "\n") + "\n"))
			}
		}
	}
	return out.Bytes()
}

func (o output) summarize() string {
	summary := string(o.Text)
	if o.ErrorName != "" {
		summary = o.ErrorName + ": " + o.ErrorValue
	}
	var omitted strings.Builder
	for _, mediaType := range slices.Sorted(maps.Keys(o.Data)) {
		var plain multiline
		if mediaType == "text/plain" && plain.UnmarshalJSON(o.Data[mediaType]) == nil {
			summary = string(plain)
		} else {
			fmt.Fprintf(&omitted, "[%s, %d bytes in the file]\n", mediaType, len(o.Data[mediaType]))
		}
	}
	if len(summary) > maxOutputBytes {
		summary = fmt.Sprintf("%s… [%d bytes in all]", text.Truncate(summary, maxOutputBytes), len(summary))
	}
	return omitted.String() + summary
}

// Edit applies edits to the sources of the cells, and returns the new file and the number of
// replacements. Line numbers in its errors are those of Render.
func (n *Notebook) Edit(edits []text.Edit) (data []byte, count int, err error) {
	masked := n.render(func(string) string { return placeholder })
	edited, count, err := text.OpenRaw(masked).Edit(edits)
	if err != nil {
		return nil, 0, err
	}
	before, after := strings.Split(string(masked), placeholder), strings.Split(string(edited), placeholder)
	if len(before) != len(after) {
		return nil, 0, api.Errorf(api.InvalidArgument, "an edit of a notebook must not contain U+FDD0")
	}
	cellIndex, copied := 0, 0
	for i, original := range before {
		if original == "" { // between two placeholders
			continue
		}
		c := n.cells[cellIndex]
		cellIndex++
		if after[i] != original {
			data = append(data, n.data[copied:c.sourceStart]...)
			data = n.appendSource(data, c, strings.TrimSuffix(after[i], "\n"))
			copied = c.sourceEnd
		}
	}
	return append(data, n.data[copied:]...), count, nil
}

// appendSource encodes source in the style of c's current value: a string, or a list of lines
// with the same indentation.
func (n *Notebook) appendSource(data []byte, c cell, source string) []byte {
	current := n.data[c.sourceStart:c.sourceEnd]
	if current[0] != '[' {
		data, _ = jsontext.AppendQuote(data, source) // requests and the file are valid UTF-8
		return data
	}
	inner := current[1 : len(current)-1]
	leading := inner[:len(inner)-len(bytes.TrimLeft(inner, " \t\r\n"))]
	trailing := inner[len(bytes.TrimRight(inner, " \t\r\n")):]
	separator := byte('[')
	for line := range strings.Lines(source) {
		data = append(append(data, separator), leading...)
		data, _ = jsontext.AppendQuote(data, line)
		separator = ','
	}
	if source == "" {
		return append(data, "[]"...)
	}
	return append(append(data, trailing...), ']')
}
