package diff

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"slices"
)

// maxFilesPerLine is the number of deleted files above which a common line is not counted as
// evidence of a rename. This keeps the comparison linear.
const maxFilesPerLine = 32

// A Signature summarizes a file's content for [MatchRenames].
type Signature struct {
	sizeBytes int
	// bytesByLine has the total size of the occurrences of each line, by its hash.
	bytesByLine map[uint64]int
}

// NewSignature returns the signature of data. Signatures are comparable if they have the same seed.
func NewSignature(seed maphash.Seed, data []byte) Signature {
	s := Signature{sizeBytes: len(data), bytesByLine: map[uint64]int{}}
	for line := range bytes.Lines(data) {
		s.bytesByLine[maphash.Bytes(seed, line)] += len(line)
	}
	return s
}

// MatchRenames pairs deleted with created files, the most similar first. As in Git by default, the
// common lines must make up half of the larger file. It returns indexes into deleted by index into
// created.
func MatchRenames(deleted, created []Signature) map[int]int {
	deletedByLine := map[uint64][]int{}
	for i, signature := range deleted {
		for line := range signature.bytesByLine {
			deletedByLine[line] = append(deletedByLine[line], i)
		}
	}
	type candidate struct {
		deleted, created int
		similarity       float64
	}
	var candidates []candidate
	for j, signature := range created {
		commonBytes := map[int]int{}
		for line, size := range signature.bytesByLine {
			if indexes := deletedByLine[line]; len(indexes) <= maxFilesPerLine {
				for _, i := range indexes {
					commonBytes[i] += min(size, deleted[i].bytesByLine[line])
				}
			}
		}
		for i, common := range commonBytes {
			if larger := max(signature.sizeBytes, deleted[i].sizeBytes); 2*common >= larger {
				candidates = append(candidates, candidate{i, j, float64(common) / float64(larger)})
			}
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.similarity, a.similarity), cmp.Compare(a.created, b.created), cmp.Compare(a.deleted, b.deleted))
	})
	sources, used := map[int]int{}, map[int]bool{}
	for _, c := range candidates {
		if _, matched := sources[c.created]; !matched && !used[c.deleted] {
			sources[c.created], used[c.deleted] = c.deleted, true
		}
	}
	return sources
}
