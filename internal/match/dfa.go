package match

import (
	"regexp/syntax"
	"slices"
)

// maxDFABytes bounds a DFA's state cache, in bytes. A full cache is reset.
const maxDFABytes = 6 << 20

// unknownState is the target of a transition that has not been computed. It transitions only to
// itself, so a loop can defer checking for it until the end.
const unknownState stateID = 0

// A stateID identifies a DFA state. Its low 32 bits are the offset of the state's row in dfa.table.
// matchBit is set in a match state, so a sum of a few thousand IDs counts their matches.
type stateID uint64

const matchBit stateID = 1 << 48

func (c stateID) row() uint32     { return uint32(c) }
func (c stateID) matchCount() int { return int(c / matchBit) }

// A dfa is a lazily built DFA for a regexp program, as in RE2.
//
// In line mode it enters a match state on the LF of a matching line. In multiline mode it enters
// one on the rune that follows the match.
type dfa struct {
	*Pattern
	table      []stateID
	idsByKey   map[stateKey]stateID
	statesByID map[stateID]state
	start      stateID // the state at a line start, with no partial match
	sizeBytes  int
	resetCount int
	window     window

	visited    []uint32 // per instruction, the generation of the last epsilon closure to visit it
	generation uint32
	stack      []uint32
}

type state struct {
	threads []uint32 // the program counters of the live NFA threads
	stateFlags
}

type stateFlags struct {
	previous    rune // '\n', 'a' for a word character, or ' ' for any other
	pendingCR   bool // the last rune was a CR, which is consumed only if no LF follows
	lineMatched bool // the current line matches regardless of its remainder
	isMatch     bool
}

type stateKey struct {
	threads string
	stateFlags
}

func newStartState() state { return state{previous: '\n'} }

func newDFA(p *Pattern) *dfa {
	d := &dfa{Pattern: p, visited: make([]uint32, len(p.alphabet.program.Inst))}
	d.window.classes = p.alphabet.ascii
	d.reset()
	return d
}

func (d *dfa) reset() {
	d.table = append(d.table[:0], make([]stateID, len(d.alphabet.representatives))...)
	d.idsByKey, d.statesByID, d.sizeBytes = map[stateKey]stateID{}, map[stateID]state{}, 0
	d.start = d.intern(newStartState())
}

func (d *dfa) intern(s state) stateID {
	key := stateKey{encodeKey(s.threads), s.stateFlags}
	if id, ok := d.idsByKey[key]; ok {
		return id
	}
	id := stateID(len(d.table)) + stateID(boolToByte(s.isMatch))*matchBit
	d.table = append(d.table, make([]stateID, len(d.alphabet.representatives))...)
	if s.lineMatched {
		d.table[id+nonASCIIClass] = id // the rest of the line need not be decoded
	}
	d.idsByKey[key], d.statesByID[id] = id, s
	d.sizeBytes += 8*len(d.alphabet.representatives) + 2*len(key.threads) + 128
	return id
}

// step is the slow path: it consumes one rune and caches the transition. If that resets the cache,
// every stateID except the returned one becomes invalid.
func (d *dfa) step(from stateID, text []byte) (next stateID, size int) {
	class, size := d.alphabet.classOf(text)
	next = d.table[from.row()+class]
	if next != unknownState {
		return next, size
	}
	successor := d.computeSuccessor(d.statesByID[from], d.alphabet.representatives[class])
	if d.sizeBytes > maxDFABytes {
		d.resetCount++
		d.reset()
		return d.intern(successor), size
	}
	next = d.intern(successor)
	d.table[from.row()+class] = next
	return next, size
}

func (d *dfa) computeSuccessor(s state, r rune) state {
	if d.spansLines {
		return d.consume(s, r)
	}
	if s.pendingCR && r != '\n' {
		s = d.collapseIfMatched(d.consume(s, '\r'))
	}
	switch {
	case r == '\n':
		next := newStartState()
		next.isMatch = s.lineMatched || d.consume(s, r).isMatch
		return next
	case s.lineMatched:
		return s
	case r == '\r' && !d.hasLiteralCR:
		s.pendingCR, s.isMatch = true, false
		return s
	}
	return d.collapseIfMatched(d.consume(s, r))
}

func (*dfa) collapseIfMatched(s state) state {
	if s.isMatch {
		return state{lineMatched: true}
	}
	return s
}

// consume advances the threads of s, and a new thread at the program's start, over r.
func (d *dfa) consume(s state, r rune) state {
	context := syntax.EmptyOpContext(s.previous, r)
	// Each line is treated as a whole text. Multiline patterns with \A or \z do not use a DFA.
	if s.previous == '\n' {
		context |= syntax.EmptyBeginText
	}
	if r == '\n' {
		context |= syntax.EmptyEndText
	}
	next := state{previous: ' '}
	if r == '\n' {
		next.previous = r
	} else if syntax.IsWordChar(r) {
		next.previous = 'a'
	}
	program := d.alphabet.program
	d.generation++
	stack := append(append(d.stack[:0], s.threads...), uint32(program.Start))
	for len(stack) > 0 {
		pc := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if d.visited[pc] == d.generation {
			continue
		}
		d.visited[pc] = d.generation
		switch inst := &program.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			next.isMatch = true
		case syntax.InstAlt, syntax.InstAltMatch:
			stack = append(stack, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			stack = append(stack, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^context == 0 {
				stack = append(stack, inst.Out)
			}
		default:
			if consumesRune(inst) && inst.MatchRune(r) {
				next.threads = append(next.threads, inst.Out)
			}
		}
	}
	d.stack = stack
	slices.Sort(next.threads)
	next.threads = slices.Compact(next.threads)
	return next
}
