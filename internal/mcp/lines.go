package mcp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"slices"

	"belay/api"
)

// readLine returns the next line, trimmed. If the line exceeds api.MaxRequestBytes, it returns only the line's
// outline and sets tooLong.
func readLine(lines *bufio.Reader) (line []byte, tooLong bool, err error) {
	var oversized outline
	for more := true; more; {
		part, err := lines.ReadSlice('\n')
		more = errors.Is(err, bufio.ErrBufferFull)
		if err != nil && !more && len(line)+len(part) == 0 {
			return nil, false, err
		}
		if len(line)+len(part) > cap(line) {
			line = slices.Grow(line, min(3*len(line), api.MaxRequestBytes-len(line))) // append alone would copy a long line about five times
		}
		line = append(line, part...)
		tooLong = tooLong || len(line) > api.MaxRequestBytes
		if tooLong {
			oversized.scan(line)
			line = line[:0]
		}
	}
	if tooLong {
		return oversized.text, true, nil
	}
	return bytes.TrimSpace(line), false, nil
}

// An outline is a JSON object with its nested values removed, built in constant memory. It preserves the id of
// an oversized request, which some clients put last.
type outline struct {
	text               []byte
	depth              int
	isInString, escape bool
}

func (o *outline) scan(data []byte) {
	for _, c := range data {
		before := o.depth
		switch {
		case o.escape:
			o.escape = false
		case o.isInString:
			o.escape, o.isInString = c == '\\', c != '"'
		case c == '"':
			o.isInString = true
		case c == '{' || c == '[':
			o.depth++
		case c == '}' || c == ']':
			o.depth--
		}
		if min(before, o.depth) <= 1 && len(o.text) < 4096 {
			o.text = append(o.text, c)
		}
	}
}

func parseRequestID(text []byte) json.RawMessage {
	request := struct{ ID json.RawMessage }{json.RawMessage("null")}
	_ = json.Unmarshal(text, &request) // JSON-RPC specifies a null id when the id cannot be parsed
	return request.ID
}
