package match

import (
	"bytes"

	"belay/internal/match/probe"
)

const (
	laneCount = 8
	// windowSize is the number of bytes that the lanes consume between checks for unknownState.
	windowSize = 256
	// minInterleavedBytes is the smallest text that is faster to split into lanes.
	minInterleavedBytes = 384
)

var newline = []byte{'\n'}

// A lane is an independent run of the DFA over a range of lines.
type lane struct {
	text  []byte // the unconsumed input
	state stateID
}

// advance consumes n bytes of l, rounded up to a rune boundary, and returns the match count.
func (d *dfa) advance(l *lane, n int) (count int) {
	text, state := l.text, l.state
	table, classes := d.table, &d.alphabet.ascii
	i := 0
	for i < n {
		next, size := table[state.row()+uint32(classes[text[i]])], 1
		if next == unknownState {
			next, size = d.step(state, text[i:])
			table = d.table
		}
		state, count, i = next, count+next.matchCount(), i+size
	}
	*l = lane{text[i:], state}
	return count
}

// countLines returns the number of matching lines in text.
func (d *dfa) countLines(text []byte) (count int) {
	if len(text) >= minInterleavedBytes {
		completeSize := FindLineStart(text, len(text))
		if n, ok := d.countInterleaved(text[:completeSize]); ok {
			count, text = n, text[completeSize:]
		}
	}
	l := lane{text, d.start}
	count += d.advance(&l, len(text))
	if len(text) > 0 && text[len(text)-1] != '\n' {
		l.text = newline
		count += d.advance(&l, 1)
	}
	return count
}

// countInterleaved runs the DFA over laneCount ranges of LF-terminated text at once, which hides
// the latency of dependent table lookups. It returns ok == false if the state cache is reset.
func (d *dfa) countInterleaved(text []byte) (count int, ok bool) {
	following := text[len(text):cap(text)] // probably the next input
	var lanes [laneCount]lane
	for i := range lanes {
		end := FindLineEnd(text, len(text)/(laneCount-i))
		lanes[i], text = lane{text[:end], d.start}, text[end:]
	}
	w, resets := &d.window, d.resetCount
	for {
		length := 0
		for i := range lanes {
			n := copy(w.text[i][:], lanes[i].text)
			if n < windowSize { // pad a finished lane with NULs, which end no line
				clear(w.text[i][n:])
			}
			w.states[i], length = lanes[i].state, max(length, n)
		}
		if length == 0 {
			return count, true
		}
		prefetchSize := min(len(following), laneCount*windowSize)
		probe.Prefetch(following[:prefetchSize])
		following = following[prefetchSize:]
		count += w.run(d.table, length)

		// w.run counted each lane up to its first unknownState. Locate that offset in every lane
		// first, because resuming one lane adds transitions that the others would then see as
		// counted.
		var pending [laneCount]int
		for i := range lanes {
			l, n := &lanes[i], min(len(lanes[i].text), windowSize)
			if w.states[i] == unknownState {
				pending[i] = n - d.advanceCached(l, n)
			} else {
				*l = lane{l.text[n:], w.states[i]}
			}
		}
		for i, n := range pending {
			if n > 0 {
				count += d.advance(&lanes[i], n)
				if d.resetCount != resets {
					return 0, false
				}
			}
		}
	}
}

// advanceCached consumes up to n bytes of l whose transitions are cached, and returns the count.
func (d *dfa) advanceCached(l *lane, n int) (consumed int) {
	for ; consumed < n; consumed++ {
		next := d.table[l.state.row()+uint32(d.alphabet.ascii[l.text[consumed]])]
		if next == unknownState {
			break
		}
		l.state = next
	}
	l.text = l.text[consumed:]
	return consumed
}

// A window stores the next bytes of all lanes contiguously, so that one register addresses them all
// and the others are free for the states.
type window struct {
	text    [laneCount][windowSize]byte
	classes [256]uint8
	states  [laneCount]stateID
}

func (w *window) run(table []stateID, length int) (count int) {
	s0, s1, s2, s3, s4, s5, s6, s7 := w.states[0], w.states[1], w.states[2], w.states[3], w.states[4], w.states[5], w.states[6], w.states[7]
	var sum stateID
	for i := range w.text[0][:length] {
		s0 = table[s0.row()+uint32(w.classes[w.text[0][i]])]
		sum += s0
		s1 = table[s1.row()+uint32(w.classes[w.text[1][i]])]
		sum += s1
		s2 = table[s2.row()+uint32(w.classes[w.text[2][i]])]
		sum += s2
		s3 = table[s3.row()+uint32(w.classes[w.text[3][i]])]
		sum += s3
		s4 = table[s4.row()+uint32(w.classes[w.text[4][i]])]
		sum += s4
		s5 = table[s5.row()+uint32(w.classes[w.text[5][i]])]
		sum += s5
		s6 = table[s6.row()+uint32(w.classes[w.text[6][i]])]
		sum += s6
		s7 = table[s7.row()+uint32(w.classes[w.text[7][i]])]
		sum += s7
	}
	w.states = [...]stateID{s0, s1, s2, s3, s4, s5, s6, s7}
	return sum.matchCount()
}

// FindLineEnd returns the end of the line that contains offset, including its LF.
func FindLineEnd(text []byte, offset int) int {
	if i := bytes.IndexByte(text[offset:], '\n'); i >= 0 {
		return offset + i + 1
	}
	return len(text)
}

// FindLineStart returns the start of the line that contains offset.
func FindLineStart(text []byte, offset int) int {
	return bytes.LastIndexByte(text[:offset], '\n') + 1
}
