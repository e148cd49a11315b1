package job

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"
)

// maxCleanRatio is the assumed maximum ratio of raw bytes to cleaned text. Output that is mostly
// colours and progress bars is thus shown in full, although its raw size exceeds the limit.
const maxCleanRatio = 16

// An Excerpt is part of a stream as cleaned text. If it omits the middle, Text has a marker there.
type Excerpt struct {
	Text string
	// OmittedBytes counts the bytes that are omitted, starting at ResumeOffset.
	OmittedBytes, ResumeOffset int64
	// DroppedBytes counts the omitted bytes that were not retained, and so cannot be paged.
	DroppedBytes int64
}

// ReadNew returns the output of each stream since the previous ReadNew, in about limit bytes in
// total. It stops at upTo, unless that is nil.
func (o *Output) ReadNew(limit int, upTo *Offsets) (excerpts [2]Excerpt, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	excerpts, o.readOffsets, err = o.readExcerptsLocked(o.readOffsets, upTo, limit)
	return excerpts, err
}

// ReadFromStart is like ReadNew from offset 0, and does not advance the read position.
func (o *Output) ReadFromStart(limit int) ([2]Excerpt, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	excerpts, _, err := o.readExcerptsLocked(Offsets{}, nil, limit)
	return excerpts, err
}

// readExcerptsLocked gives the smaller stream up to half of limit, and the larger stream the
// remainder.
func (o *Output) readExcerptsLocked(from Offsets, upTo *Offsets, limit int) (excerpts [2]Excerpt, next Offsets, err error) {
	to, final := Offsets{o.logs[Stdout].sizeBytes, o.logs[Stderr].sizeBytes}, o.finished
	if upTo != nil {
		to, final = *upTo, false
	}
	smaller := Stderr
	if to[Stdout]-from[Stdout] < to[Stderr]-from[Stderr] {
		smaller = Stdout
	}
	share := limit / 2
	for _, stream := range [...]Stream{smaller, smaller.getOtherStream()} {
		excerpts[stream], next[stream], err = o.logs[stream].buildExcerpt(from[stream], max(from[stream], to[stream]), share, final)
		if err != nil {
			return excerpts, from, err
		}
		share = limit - measureEscaped(excerpts[stream].Text)
	}
	return excerpts, next, nil
}

// measureEscaped returns the size of cleaned text after JSON escaping.
func measureEscaped(text string) int {
	size := len(text)
	for _, escaped := range [...]string{"\n", "\t", `"`, `\`} {
		size += strings.Count(text, escaped)
	}
	return size
}

// buildExcerpt returns the log between two offsets, and the offset at which the next excerpt starts.
// Unless final is set, a trailing incomplete UTF-8 or escape sequence is left for the next one.
func (l *log) buildExcerpt(from, to int64, limit int, final bool) (excerpt Excerpt, next int64, err error) {
	head, start, err := l.read(make([]byte, min(to-from, int64(limit*maxCleanRatio))), from)
	if err != nil || from == to {
		return excerpt, from, err
	}
	if start > from {
		head = nil
	} else if from+int64(len(head)) == to {
		if !final {
			head = trimIncomplete(head)
		}
		if all := Clean(head); measureEscaped(all) <= limit {
			return Excerpt{Text: all}, from + int64(len(head)), nil
		}
	}
	// Builds and tests print their result last, so the tail gets the larger share.
	headText, used := fitPrefix(trimIncomplete(head), limit/3)
	excerpt.ResumeOffset = from + int64(used)

	dropStart, dropEnd := l.droppedRange()
	start = max(excerpt.ResumeOffset, to-int64(limit*maxCleanRatio))
	if dropStart < dropEnd {
		start = max(start, dropEnd)
	}
	tail, start, err := l.read(make([]byte, max(to-start, 0)), start)
	if err != nil {
		return excerpt, from, err
	}
	if !final {
		tail = trimIncomplete(tail)
	}
	next = start + int64(len(tail))
	const maxMarkerBytes = 48
	tailText, used := fitSuffix(tail, limit-measureEscaped(headText)-maxMarkerBytes)

	excerpt.OmittedBytes = next - int64(used) - excerpt.ResumeOffset
	excerpt.DroppedBytes = max(dropEnd-max(dropStart, excerpt.ResumeOffset), 0)
	excerpt.Text = headText + formatOmissionMarker(headText, excerpt.OmittedBytes) + tailText
	return excerpt, next, nil
}

// formatOmissionMarker returns the line that replaces omitted bytes after the text before.
func formatOmissionMarker(before string, omitted int64) string {
	if omitted == 0 {
		return ""
	}
	marker := fmt.Sprintf("[... %d bytes omitted ...]\n", omitted)
	if before != "" && !strings.HasSuffix(before, "\n") {
		return "\n" + marker
	}
	return marker
}

// A Page is consecutive output of one stream, as clean text.
type Page struct {
	Text string
	// DroppedBytes counts the bytes between the requested offset and Text, which were not retained.
	DroppedBytes int64
	// Next is the offset after the text, and HasMore whether there is output from there on.
	Next    int64
	HasMore bool
}

// Page returns at most limit bytes of a stream, starting at offset.
func (o *Output) Page(stream Stream, offset int64, limit int) (Page, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	log := &o.logs[stream]
	offset = min(offset, log.sizeBytes)
	raw, start, err := log.read(make([]byte, min(log.sizeBytes-offset, int64(limit*maxCleanRatio))), offset)
	if err != nil {
		return Page{}, err
	}
	if start > offset {
		aligned := trimPartialRune(raw)
		start, raw = start+int64(len(raw)-len(aligned)), aligned
	}
	end := start + int64(len(raw))
	if end < log.sizeBytes || !o.finished {
		raw = trimIncomplete(raw)
	}
	text, used := fitPrefix(raw, limit)
	page := Page{Text: text, DroppedBytes: start - offset, Next: start + int64(used), HasMore: end < log.sizeBytes || used < len(raw)}
	if dropStart, dropEnd := log.droppedRange(); dropStart < dropEnd && end == dropStart && used == len(raw) {
		page.Next = dropStart // the rest of a character that was split there has been dropped
	}
	return page, nil
}

// fitPrefix returns the cleaned text of the longest prefix of raw that fits limit, and the
// prefix's length. It prefers to end at a newline, and never splits a character.
func fitPrefix(raw []byte, limit int) (text string, used int) {
	for {
		if text = Clean(raw); measureEscaped(text) <= max(limit, 0) {
			return text, len(raw)
		}
		raw = raw[:estimateFit(len(raw), limit, measureEscaped(text))]
		if end := bytes.LastIndexByte(raw, '\n') + 1; end > len(raw)/2 {
			raw = raw[:end]
		} else if shorter := trimIncomplete(raw); len(shorter) > 0 || len(raw) < utf8.UTFMax {
			raw = shorter
		}
	}
}

// fitSuffix is like fitPrefix for the end of raw, which may start inside a character.
func fitSuffix(raw []byte, limit int) (text string, used int) {
	for {
		raw = trimPartialRune(raw)
		if text = Clean(raw); measureEscaped(text) <= max(limit, 0) {
			return text, len(raw)
		}
		raw = raw[len(raw)-estimateFit(len(raw), limit, measureEscaped(text)):]
		if start := bytes.IndexByte(raw, '\n') + 1; start < len(raw)/2 {
			raw = raw[start:]
		}
	}
}

// estimateFit estimates how many of n bytes fit limit, given that all n produce text of length
// fullLength. It underestimates slightly, so that uneven text needs few iterations.
func estimateFit(n, limit, fullLength int) int {
	return int(int64(n) * int64(max(limit, 0)) / int64(fullLength) * 31 / 32)
}

// trimPartialRune removes the continuation bytes at the start of raw.
func trimPartialRune(raw []byte) []byte {
	for i := range min(len(raw), utf8.UTFMax) {
		if utf8.RuneStart(raw[i]) {
			return raw[i:]
		}
	}
	return raw
}
