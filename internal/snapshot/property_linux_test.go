package snapshot

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"belay/internal/belaytest"
	"belay/internal/history"
	"belay/internal/history/undo"
)

var seedCount = flag.Int("seeds", 8, "number of random command sequences to test")

func TestRandomCommandsAreUndoneAndRedoneExactly(t *testing.T) {
	for name, mode := range map[string]func(*fixture){"watcher": func(*fixture) {}, "no watches": withoutWatches} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(*seedCount) {
				t.Run(fmt.Sprint(seed), func(t *testing.T) { checkRandomCommands(t, rand.New(rand.NewPCG(seed, 7)), mode) })
			}
		})
	}
}

func checkRandomCommands(t *testing.T, random *rand.Rand, mode func(*fixture)) {
	f := newFixture(t, "mkdir -p a/b out; echo 1 >a/a; echo 2 >a/b/b; echo 3 >out/a; echo 4 >b", mode)
	trees, first := []map[string]string{f.digestTree()}, ""
	for range 10 {
		script := belaytest.GenerateScript(random)
		t.Log(script)
		c := f.beginCommand()
		f.runShell(script)
		if random.IntN(8) == 0 {
			f.restart()
		} else if result := c.end(); (len(result.Changes) == 0) != maps.Equal(f.digestTree(), trees[len(trees)-1]) {
			t.Fatalf("the record does not match the tree: %v", result.Changes)
		}
		if tree := f.digestTree(); !maps.Equal(tree, trees[len(trees)-1]) {
			trees = append(trees, tree)
			if first == "" {
				first = c.id
			}
		}
	}
	last := len(trees) - 1
	for i := last; i > 0; i-- {
		f.attemptUndo(history.Selection{DryRun: true}, undo.Options{})
		f.assertTree(trees[i])
		f.undo()
		f.assertTree(trees[i-1])
	}
	for i := 1; i <= last; i++ {
		f.redo()
		f.assertTree(trees[i])
	}
	if last > 0 {
		f.mustUndo(history.Selection{Since: first})
		f.assertTree(trees[0])
		f.redo()
		f.assertTree(trees[last])
	}
}
