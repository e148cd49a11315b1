package match

import (
	"cmp"
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"

	"belay/internal/match/probe"
)

// A Sequence matches the byte strings whose i-th byte is in its i-th set. No set contains LF.
type Sequence []probe.Set

// A Clause is a disjunction: a text satisfies it if one of its sequences occurs in the text.
type Clause []Sequence

// These limits keep planning linear in the pattern size. Exceeding one only reduces selectivity.
const (
	maxSequenceLength   = 48  // bytes per sequence
	maxCrossProductSize = 32  // sequences in the cross product of two clauses
	maxAlternatives     = 256 // sequences per clause
	maxClauses          = 6
	maxClassRunes       = 64 // non-ASCII runes in a class that is enumerated
	maxOutliers         = 4  // runes in a class whose UTF-8 length differs from that of its first
)

// An exprInfo describes the strings that a subexpression matches, as in RE2's Prefilter::Info.
type exprInfo struct {
	exact              bool   // prefixes covers each string entirely, and suffixes equals prefixes
	prefixes, suffixes Clause // each string starts with one of prefixes and ends with one of suffixes
	clauses            []Clause
}

func newExactInfo(sequences ...Sequence) exprInfo { return exprInfo{true, sequences, sequences, nil} }

func newAnyInfo() exprInfo { return exprInfo{prefixes: Clause{nil}, suffixes: Clause{nil}} }

// A planner computes exprInfo for the matches that contain no outlier. An outlier is a rare class
// member with a longer UTF-8 encoding than the others, such as the Kelvin sign in (?i)k. Adding
// outliers once per clause avoids doubling the sequences at every k and s.
type planner struct {
	spansLines bool
	outliers   []rune
}

// buildPrefilter derives p.clauses and p.prefilter from re.
func (p *Pattern) buildPrefilter(re *syntax.Regexp) {
	planner := planner{spansLines: p.spansLines}
	info := planner.analyze(re)
	p.clauses = info.listRankedClauses()
	for i := range p.clauses {
		p.clauses[i] = planner.withOutliers(p.clauses[i])
	}
	if p.spansLines {
		p.lookbackLines = countLineCrossings(re)
	}
	switch {
	case p.lookbackLines > maxLineCrossings: // lookback is unbounded, so only prefixes can locate a match
		p.lookbackLines = 0
		p.prefilter, _ = newPrefilter(planner.withOutliers(info.prefixes))
	case len(p.clauses) > 0:
		p.prefilter, p.literalOffset = newPrefilter(p.clauses[0])
	}
	isLiteral := re.Op == syntax.OpLiteral && re.Flags&syntax.FoldCase == 0
	if isLiteral && info.exact && !p.word && !p.spansLines {
		p.literal = []byte(string(re.Rune))
	}
}

func (p *planner) withOutliers(clause Clause) Clause {
	clause = slices.Clone(clause)
	for _, r := range p.outliers {
		clause = append(clause, make(Sequence, utf8.RuneLen(r)).addRune(r))
	}
	return clause
}

// addRune adds the UTF-8 bytes of r, whose encoded length must be len(s).
func (s Sequence) addRune(r rune) Sequence {
	for i, b := range utf8.AppendRune(make([]byte, 0, utf8.UTFMax), r) {
		s[i].Add(b)
	}
	return s
}

func (p *planner) analyze(re *syntax.Regexp) exprInfo {
	switch re.Op {
	case syntax.OpLiteral:
		info := newExactInfo(nil)
		for _, r := range re.Rune {
			info = info.concat(p.analyzeClass(listCaseVariants(r, re.Flags&syntax.FoldCase != 0)))
		}
		return info
	case syntax.OpCharClass:
		return p.analyzeClass(re.Rune)
	case syntax.OpConcat:
		info := newExactInfo(nil)
		for _, sub := range re.Sub {
			info = info.concat(p.analyze(sub))
		}
		return info
	case syntax.OpAlternate:
		branches := make([]exprInfo, len(re.Sub))
		for i, sub := range re.Sub {
			branches[i] = p.analyze(sub)
		}
		return alternate(branches...)
	case syntax.OpQuest:
		return alternate(p.analyze(re.Sub[0]), newExactInfo(nil))
	case syntax.OpCapture:
		return p.analyze(re.Sub[0])
	case syntax.OpPlus:
		info := p.analyze(re.Sub[0])
		info.exact = false
		return info
	case syntax.OpEmptyMatch, syntax.OpBeginLine, syntax.OpEndLine, syntax.OpBeginText, syntax.OpEndText,
		syntax.OpWordBoundary, syntax.OpNoWordBoundary:
		return newExactInfo(nil)
	default:
		return newAnyInfo()
	}
}

// listCaseVariants returns r and, if foldCase is set, its case variants, as sorted [lo, hi] pairs.
func listCaseVariants(r rune, foldCase bool) []rune {
	bounds := []rune{r, r}
	for other := unicode.SimpleFold(r); foldCase && other != r; other = unicode.SimpleFold(other) {
		bounds = append(bounds, other, other)
	}
	slices.Sort(bounds)
	return bounds
}

// analyzeClass returns the exprInfo of a character class given as sorted [lo, hi] pairs.
func (p *planner) analyzeClass(bounds []rune) exprInfo {
	if len(bounds) == 0 || p.spansLines && isInRanges(bounds, '\n') {
		return newAnyInfo()
	}
	sequence := make(Sequence, max(utf8.RuneLen(bounds[0]), 1))
	var outliers []rune
	nonASCIICount := 0
	for pair := range slices.Chunk(bounds, 2) {
		for r := pair[0]; r <= pair[1]; r++ {
			if r >= utf8.RuneSelf {
				nonASCIICount++
			}
			// U+FFFD also matches any invalid UTF-8 byte.
			if nonASCIICount > maxClassRunes || len(outliers) > maxOutliers || r == utf8.RuneError || !utf8.ValidRune(r) {
				return analyzeLargeClass(bounds)
			}
			if utf8.RuneLen(r) != len(sequence) {
				outliers = append(outliers, r)
			} else if r != '\n' {
				sequence.addRune(r)
			}
		}
	}
	for _, r := range outliers {
		if !slices.Contains(p.outliers, r) {
			p.outliers = append(p.outliers, r)
		}
	}
	return newExactInfo(sequence)
}

// analyzeLargeClass constrains only the first and last byte of the rune.
func analyzeLargeClass(bounds []rune) exprInfo {
	set := probe.Set{2: ^uint64(0), 3: ^uint64(0)}
	for b := range byte(utf8.RuneSelf) {
		if b != '\n' && isInRanges(bounds, rune(b)) {
			set.Add(b)
		}
	}
	return exprInfo{prefixes: Clause{{set}}, suffixes: Clause{{set}}}
}

// concat returns the exprInfo of x followed by y.
func (x exprInfo) concat(y exprInfo) exprInfo {
	info := exprInfo{prefixes: x.prefixes, suffixes: y.suffixes, clauses: slices.Concat(x.clauses, y.clauses)}
	product := computeCrossProduct(x.suffixes, y.prefixes)
	switch {
	case product == nil:
		info.clauses = append(info.clauses, x.suffixes, y.prefixes)
	case x.exact && y.exact:
		info.exact, info.prefixes, info.suffixes = true, product, product
	case x.exact:
		info.prefixes = product
	case y.exact:
		info.suffixes = product
	default:
		info.clauses = append(info.clauses, product)
	}
	if len(info.clauses) > 2*maxClauses {
		info.clauses = rankClauses(info.clauses)
	}
	return info
}

// computeCrossProduct returns each sequence of x followed by each of y, or nil if that exceeds a limit.
func computeCrossProduct(x, y Clause) Clause {
	if len(x) > 1 && len(y) > 1 && len(x)*len(y) > maxCrossProductSize {
		return nil
	}
	product := make(Clause, 0, len(x)*len(y))
	for _, first := range x {
		for _, second := range y {
			if len(first)+len(second) > maxSequenceLength {
				return nil
			}
			product = append(product, slices.Concat(first, second))
		}
	}
	return product
}

func alternate(branches ...exprInfo) exprInfo {
	info := exprInfo{exact: true}
	var best Clause
	for _, branch := range branches {
		info.exact = info.exact && branch.exact
		info.prefixes = append(info.prefixes, branch.prefixes...)
		info.suffixes = append(info.suffixes, branch.suffixes...)
		best = append(best, append(branch.listRankedClauses(), Clause{nil})[0]...)
	}
	if max(len(info.prefixes), len(info.suffixes)) > maxAlternatives {
		info = newAnyInfo()
	}
	if !info.exact && len(best) <= maxAlternatives {
		info.clauses = []Clause{best}
	}
	return info
}

// listRankedClauses returns x as clauses, the most selective first.
func (x exprInfo) listRankedClauses() []Clause {
	if x.exact {
		return rankClauses([]Clause{x.prefixes})
	}
	return rankClauses(slices.Concat(x.clauses, []Clause{x.prefixes, x.suffixes}))
}

func rankClauses(clauses []Clause) []Clause {
	type scoredClause struct {
		clause      Clause
		probability float64
	}
	var selective []scoredClause
	for _, clause := range clauses {
		if probability := clause.probability(); probability < 1 {
			selective = append(selective, scoredClause{clause, probability})
		}
	}
	slices.SortStableFunc(selective, func(a, b scoredClause) int { return cmp.Compare(a.probability, b.probability) })
	clauses = nil
	for _, r := range selective[:min(len(selective), maxClauses)] {
		clauses = append(clauses, r.clause)
	}
	return clauses
}
