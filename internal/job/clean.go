package job

import (
	"bytes"
	"strconv"
	"unicode/utf8"

	"belay/internal/text"
)

const (
	escapeByte = 0x1b

	// maxSequenceBytes bounds an escape sequence, so that a stray ESC does not consume the output
	// after it.
	maxSequenceBytes = 2048
)

// Clean returns the text that raw would leave on a terminal: no colours, only the last state of
// each progress bar, and all other control characters and invalid bytes escaped.
func Clean(raw []byte) string {
	if bytes.ContainsAny(raw, "\x1b\r\b") {
		raw = emulateTerminal(raw)
	}
	return text.Escape(string(raw))
}

// A screen emulates the part of a terminal that progress bars need. It has rows but no columns:
// text written at the left margin replaces its row.
type screen struct {
	rows     [][]byte
	rowIndex int
	atMargin bool
}

func emulateTerminal(raw []byte) []byte {
	s := screen{rows: make([][]byte, 1)}
	for len(raw) > 0 {
		n := 1
		switch raw[0] {
		case '\n':
			s.rowIndex++
			if s.rowIndex == len(s.rows) {
				s.rows = append(s.rows, nil)
			}
			s.atMargin = true
		case '\r':
			s.atMargin = true
		case '\b':
			if !s.atMargin {
				_, size := utf8.DecodeLastRune(s.rows[s.rowIndex])
				s.rows[s.rowIndex] = s.rows[s.rowIndex][:len(s.rows[s.rowIndex])-size]
			}
		case escapeByte:
			if length, _ := scanSequence(raw); length > 0 {
				n = length
				s.applySequence(raw[:n])
			} else {
				s.write(raw[:1])
			}
		default:
			if n = bytes.IndexAny(raw, "\n\r\b\x1b"); n < 0 {
				n = len(raw)
			}
			s.write(raw[:n])
		}
		raw = raw[n:]
	}
	return bytes.Join(s.rows, []byte("\n"))
}

func (s *screen) write(data []byte) {
	if s.atMargin {
		s.rows[s.rowIndex], s.atMargin = s.rows[s.rowIndex][:0], false
	}
	s.rows[s.rowIndex] = append(s.rows[s.rowIndex], data...)
}

// applySequence applies the ECMA-48 control sequences that redraw recent rows, and ignores the
// others. It ignores a request to clear the whole screen, because earlier output is still useful.
func (s *screen) applySequence(sequence []byte) {
	if sequence[1] != '[' {
		return
	}
	count, _ := strconv.Atoi(string(sequence[2 : len(sequence)-1])) // absent means the default
	switch sequence[len(sequence)-1] {
	case 'A', 'F': // up
		s.rowIndex, s.atMargin = max(s.rowIndex-max(count, 1), 0), true
	case 'B', 'E': // down
		s.rowIndex, s.atMargin = s.rowIndex+min(max(count, 1), len(s.rows)-1-s.rowIndex), true
	case 'G': // to a column
		s.atMargin = count <= 1
	case 'H': // to any position: start a new row, so that earlier text is not overwritten
		if len(s.rows[s.rowIndex]) > 0 {
			s.rowIndex, s.rows = len(s.rows), append(s.rows, nil)
		}
	case 'J': // erase below
		if count == 0 {
			s.rows = s.rows[:s.rowIndex+1]
			s.write(nil)
		}
	case 'K': // erase in the row
		s.atMargin = s.atMargin || count == 2
		s.write(nil)
	}
}

// scanSequence returns the length of the escape sequence that starts raw, or 0 if there is none.
// unfinished is true if more output could complete it.
func scanSequence(raw []byte) (length int, unfinished bool) {
	window := raw[:min(len(raw), maxSequenceBytes)]
	for i := 1; i < len(window); i++ {
		c := window[i]
		switch introducer := window[1]; introducer {
		case ']', 'P', 'X', '^', '_': // a string, ended by BEL or by ESC \
			if c == '\a' || c == '\\' && window[i-1] == escapeByte {
				return i + 1, false
			}
			if c == '\n' || i > 1 && window[i-1] == escapeByte {
				return 0, false
			}
		default: // parameters and intermediates, then a final byte
			firstFinal := byte('0')
			if introducer == '[' {
				firstFinal = '@'
			}
			if c < ' ' || c > '~' {
				return 0, false
			}
			if c >= firstFinal && (i > 1 || c != '[') {
				return i + 1, false
			}
		}
	}
	return 0, len(raw) < maxSequenceBytes
}

// trimIncomplete removes an incomplete UTF-8 or escape sequence from the end of raw.
func trimIncomplete(raw []byte) []byte {
	for i := max(len(raw)-maxSequenceBytes, 0); i < len(raw); i++ {
		if raw[i] == escapeByte {
			if _, unfinished := scanSequence(raw[i:]); unfinished {
				return raw[:i]
			}
		}
	}
	for i := len(raw) - 1; i >= max(len(raw)-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(raw[i]) {
			if !utf8.FullRune(raw[i:]) {
				return raw[:i]
			}
			break
		}
	}
	return raw
}
