package search

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"belay/internal/match"
)

func TestShardedFileYieldsSameRowsAsSequentialRead(t *testing.T) {
	const width = 1 << 10
	const linesPerShard = shardBytes/width + 1
	hits := []int{1, linesPerShard, 3*linesPerShard + 1, 3*linesPerShard + 3, 7*linesPerShard - 1, 12*linesPerShard + 2, 20*linesPerShard + 900, 33 * linesPerShard}
	var data []byte
	var expected []string
	for line := 1; line <= 33*linesPerShard; line++ {
		word := ""
		if slices.Contains(hits, line) {
			word, expected = "hit", append(expected, fmt.Sprint("log:", line))
		}
		data = fmt.Appendf(data, "%-*s\n", width-1, fmt.Sprint(line, word))
	}
	f := newFixture(t, 0, 0)
	f.writeFile("log", bytes.TrimSpace(data))
	sharded := f.grep(f.selectAll(), "hit", match.Options{})
	if actual := f.listRowLocations(sharded, 0); !slices.Equal(actual, expected) || sharded.LineCount != len(expected) || len(sharded.Hits[0].shards) != 33 {
		t.Fatalf("expected 33 shards and a row per hit; actual: %d shards, %d lines: %v", len(sharded.Hits[0].shards), sharded.LineCount, actual)
	}
	sequential := *sharded
	sequential.Hits = []Hit{{File: sharded.Hits[0].File, Count: sharded.LineCount}}
	for _, options := range []RowOptions{{Before: 3, After: 3}, {Offset: 2, Before: 1}, {Offset: 5, After: 2}, {Offset: 4, Before: 2 * linesPerShard, After: linesPerShard}} {
		actual, expected := slices.Collect(sharded.Rows(t.Context(), options)), slices.Collect(sequential.Rows(t.Context(), options))
		if !cmp.Equal(actual, expected, cmpopts.IgnoreFields(Row{}, "File"), cmpopts.EquateEmpty()) {
			t.Errorf("%+v: rows read by shard differ from rows read sequentially", options)
		}
	}
}
