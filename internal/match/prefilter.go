package match

import (
	"cmp"
	"slices"
	"strings"

	"belay/internal/match/probe"
)

// maxCandidateRate is the highest estimated match probability per position at which a prefilter is
// used. One that reports every line costs more than it saves.
const maxCandidateRate = 0.05

// estimateByteFrequency estimates the relative frequency of b in source code. It affects only speed.
func estimateByteFrequency(b byte) float64 {
	for _, class := range [...]struct {
		members   string
		frequency float64
	}{
		{" ", 0.18}, {"et_\t", 0.045}, {"irnsao0", 0.03}, {"cdlupfm", 0.017},
		{"(),;*=-.x/hgbvETSRCAID1", 0.009}, {"NOPLMFU2>ky\"#w{}", 0.005},
	} {
		if strings.IndexByte(class.members, b) >= 0 {
			return class.frequency
		}
	}
	if b > ' ' && b <= '~' {
		return 0.0015
	}
	return 0.0001
}

func estimateSetProbability(set *probe.Set) (probability float64) {
	for b := range set.All {
		probability += estimateByteFrequency(b)
	}
	return min(probability, 1)
}

// computeProbabilities returns the match probability of each set in s, then maxSequenceLength ones.
func (s Sequence) computeProbabilities() []float64 {
	probabilities := slices.Repeat([]float64{1}, len(s)+maxSequenceLength)
	for i := range s {
		probabilities[i] = estimateSetProbability(&s[i])
	}
	return probabilities
}

// probability estimates how often c matches at a position. It is at least 1 if c always matches.
func (c Clause) probability() (sum float64) {
	for _, sequence := range c {
		product := 1.0
		for i := range sequence {
			product *= estimateSetProbability(&sequence[i])
		}
		sum += product
	}
	return sum
}

// newPrefilter returns a finder that reports a position within each occurrence of clause, or nil if
// it would exceed maxCandidateRate. literalOffset is that position within clause[0].
func newPrefilter(clause Clause) (finder *probe.Finder, literalOffset int) {
	if slices.ContainsFunc(clause, func(s Sequence) bool { return len(s) == 0 }) {
		return nil, 0
	}
	// Distant bytes are less correlated than adjacent ones, but may not suit every sequence.
	offsets := findRarestOffsets(clause[0])
	shifts, probability := alignProbes(clause, offsets)
	adjacent := [probe.ProbeCount]int{0, 1, 2, 3}
	if adjacentShifts, adjacentProbability := alignProbes(clause, adjacent); len(clause) > 1 && adjacentProbability < probability/2 {
		offsets, shifts, probability = adjacent, adjacentShifts, adjacentProbability
	}
	if probability > maxCandidateRate {
		return nil, 0
	}
	alternatives := make([][probe.ProbeCount]probe.Set, len(clause))
	for n, sequence := range clause {
		for i, offset := range offsets {
			alternatives[n][i] = probe.Set{^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0)}
			if index := shifts[n] + offset; index < len(sequence) {
				alternatives[n][i] = sequence[index]
			}
		}
	}
	return probe.New(offsets, alternatives), shifts[0]
}

// findRarestOffsets returns the relative offsets of the least probable sets in s.
func findRarestOffsets(s Sequence) (offsets [probe.ProbeCount]int) {
	probabilities, positions := s.computeProbabilities(), make([]int, len(s))
	for i := range positions { // break ties in favor of the two ends
		positions[i] = i / 2
		if i%2 == 0 {
			positions[i] = len(s) - 1 - i/2
		}
	}
	// A repeated set, as in [0-9]{4}, adds little selectivity, because such bytes occur in runs.
	for n, i := range positions {
		if slices.ContainsFunc(positions[:n], func(earlier int) bool { return s[earlier] == s[i] }) {
			probabilities[i] = max(probabilities[i], 0.5)
		}
	}
	slices.SortStableFunc(positions, func(a, b int) int { return cmp.Compare(probabilities[a], probabilities[b]) })
	for i := range offsets {
		offsets[i] = positions[i%len(positions)]
	}
	slices.Sort(offsets[:])
	for i := len(offsets) - 1; i >= 0; i-- {
		offsets[i] -= offsets[0]
	}
	return offsets
}

// alignProbes returns the shift at which offsets are most selective in each sequence, and the total
// probability that a position matches.
func alignProbes(clause Clause, offsets [probe.ProbeCount]int) (shifts []int, total float64) {
	shifts = make([]int, len(clause))
	for n, sequence := range clause {
		probabilities, best := sequence.computeProbabilities(), 2.0
		for shift := range sequence {
			probability := probabilities[shift]
			for i := 1; i < len(offsets); i++ {
				if offsets[i] != offsets[i-1] {
					probability *= probabilities[shift+offsets[i]]
				}
			}
			if probability < best {
				shifts[n], best = shift, probability
			}
		}
		total += best
	}
	return shifts, total
}
