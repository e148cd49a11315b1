package match

import (
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

const (
	// nonASCIIClass is the class of every byte above 0x7f. It has no transitions: the DFA decodes
	// the rune and looks up the rune's class.
	nonASCIIClass = 0
	// maxAlphabetOperations bounds the cost of computing equivalence classes.
	maxAlphabetOperations = 1 << 22
)

// An alphabet partitions runes into the equivalence classes of a program, like RE2's bytemap.
type alphabet struct {
	program         *syntax.Prog
	ascii           [256]uint8
	rangeStarts     []rune   // the first rune of each non-ASCII range
	rangeClasses    []uint32 // the class of each range
	representatives []rune   // one rune of each class
}

// newAlphabet returns nil if classifying program's runes would exceed maxAlphabetOperations.
func newAlphabet(program *syntax.Prog) *alphabet {
	a := &alphabet{program: program, rangeStarts: []rune{utf8.RuneSelf}, representatives: []rune{nonASCIIClass: utf8.RuneError}}
	var runeInsts []*syntax.Inst
	seen := map[string]bool{}
	for i := range program.Inst {
		inst := &program.Inst[i]
		if !consumesRune(inst) {
			continue
		}
		bounds := inst.Rune
		if len(bounds) == 1 {
			bounds = listCaseVariants(bounds[0], syntax.Flags(inst.Arg)&syntax.FoldCase != 0)
		}
		if key := encodeKey(bounds); !seen[key] {
			seen[key] = true
			runeInsts = append(runeInsts, inst)
			for pair := range slices.Chunk(bounds, 2) {
				a.rangeStarts = append(a.rangeStarts, max(pair[0], utf8.RuneSelf), max(pair[1]+1, utf8.RuneSelf))
			}
		}
	}
	slices.Sort(a.rangeStarts)
	a.rangeStarts = slices.Compact(a.rangeStarts)
	if len(a.rangeStarts)*len(runeInsts) > maxAlphabetOperations {
		return nil
	}
	classBySignature := map[string]uint32{}
	var signature []byte
	classify := func(r rune) uint32 {
		signature = append(signature[:0], boolToByte(r == '\n'), boolToByte(r == '\r'), boolToByte(syntax.IsWordChar(r)))
		for _, inst := range runeInsts {
			signature = append(signature, boolToByte(inst.MatchRune(r)))
		}
		class, ok := classBySignature[string(signature)]
		if !ok {
			class = uint32(len(a.representatives))
			classBySignature[string(signature)] = class
			a.representatives = append(a.representatives, r)
		}
		return class
	}
	for r := range rune(utf8.RuneSelf) {
		a.ascii[r] = uint8(classify(r))
	}
	for _, r := range a.rangeStarts {
		a.rangeClasses = append(a.rangeClasses, classify(r))
	}
	return a
}

// classOf returns the class and byte length of the first rune of text.
func (a *alphabet) classOf(text []byte) (class uint32, size int) {
	if text[0] < utf8.RuneSelf {
		return uint32(a.ascii[text[0]]), 1
	}
	r, size := utf8.DecodeRune(text)
	index, isStart := slices.BinarySearch(a.rangeStarts, r)
	if !isStart {
		index--
	}
	return a.rangeClasses[index], size
}

func consumesRune(inst *syntax.Inst) bool {
	return inst.Op == syntax.InstRune || inst.Op == syntax.InstRune1 || inst.Op == syntax.InstRuneAny || inst.Op == syntax.InstRuneAnyNotNL
}

func encodeKey[N rune | uint32](numbers []N) string {
	key := make([]byte, 0, 4*len(numbers))
	for _, n := range numbers {
		key = append(key, byte(n), byte(n>>8), byte(n>>16), byte(n>>24))
	}
	return string(key)
}

func boolToByte(b bool) byte {
	if b {
		return 1
	}
	return 0
}
