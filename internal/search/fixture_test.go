package search

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"belay/internal/fstree"
	"belay/internal/match"
	"belay/internal/match/matchtest"
	"belay/internal/text"
)

// A fixture is a temporary directory with an Engine that searches it.
type fixture struct {
	*testing.T
	root   string
	engine *Engine
}

func newFixture(t *testing.T, watchLimit int, indexMemory int64) *fixture {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	f := &fixture{T: t}
	var err error
	f.root, err = filepath.EvalSymlinks(t.TempDir())
	f.assertNoError(err)
	return f.withNewEngine(watchLimit, indexMemory)
}

// withNewEngine returns a fixture with a separate Engine on the same directory.
func (f *fixture) withNewEngine(watchLimit int, indexMemory int64) *fixture {
	tree := fstree.New(f.root, fstree.Options{WatchLimit: watchLimit})
	engine := New([]*fstree.Tree{tree}, indexMemory)
	f.Cleanup(func() {
		_ = engine.Close()
		tree.Release()
	})
	return &fixture{f.T, f.root, engine}
}

func (f *fixture) assertNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) getAbsPath(name string) string { return filepath.Join(f.root, name) }

func (f *fixture) writeFile(name string, content []byte) {
	f.Helper()
	f.assertNoError(os.MkdirAll(filepath.Dir(f.getAbsPath(name)), 0o755))
	f.assertNoError(os.WriteFile(f.getAbsPath(name), content, 0o644))
}

func (f *fixture) buildIndex() {
	f.Helper()
	f.assertNoError(f.engine.Start())
	f.engine.Wait(f.Context())
}

func (f *fixture) selectAll() Selection {
	return Selection{Paths: []string{f.root}, Allows: func(string) bool { return true }, PolicyKey: "all"}
}

func (f *fixture) grep(selection Selection, source string, options match.Options) *Result {
	f.Helper()
	pattern, err := match.Compile(source, options)
	f.assertNoError(err)
	result, err := f.engine.Grep(f.Context(), selection, Query{Pattern: pattern})
	f.assertNoError(err)
	return result
}

func (f *fixture) listRowLocations(result *Result, offset int) []string {
	var lines []string
	for row := range result.Rows(f.Context(), RowOptions{Offset: offset}) {
		lines = append(lines, fmt.Sprintf("%s:%d", row.File.Path, row.Line))
	}
	return lines
}

// findReferenceLines returns the expected matches, computed with package regexp alone.
func (f *fixture) findReferenceLines(reference matchtest.Reference) (lines []string) {
	var paths []string
	f.assertNoError(fs.WalkDir(os.DirFS(f.root), ".", func(path string, entry fs.DirEntry, err error) error {
		if entry.Type().IsRegular() {
			paths = append(paths, path)
		}
		return err
	}))
	slices.Sort(paths)
	for _, path := range paths {
		data, err := os.ReadFile(f.getAbsPath(path))
		f.assertNoError(err)
		if text.IsBinary(data) {
			continue
		}
		data = text.Sniff(data).Decode(data)
		line, countedOffset := 1, 0
		for _, start := range reference.FindMatchingLines(data) {
			line, countedOffset = line+bytes.Count(data[countedOffset:start], []byte("\n")), start
			lines = append(lines, fmt.Sprintf("%s:%d", path, line))
		}
	}
	return lines
}

// generateNoise returns lines with enough distinct n-grams to fill a chunk quickly. They contain no
// letter that matchtest patterns use.
func generateNoise(random *rand.Rand, lines int) (text []byte) {
	for range lines {
		for range 60 {
			text = append(text, "lmnopvwxy!#%&()*+,/<=>?@"[random.IntN(24)])
		}
		text = append(text, '\n')
	}
	return text
}

func generateContent(random *rand.Rand) []byte {
	data := matchtest.GenerateText(random, 60)
	switch random.IntN(10) {
	case 0:
		return append(data, 0)
	case 1:
		data, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(data)
	case 2:
		data = append([]byte("\ufeff"), data...)
	case 3, 4:
		for range 3 {
			data = slices.Concat(data, generateNoise(random, 60), matchtest.GenerateText(random, 30))
		}
	}
	return data
}

func (f *fixture) mutateFiles(random *rand.Rand) {
	randomDir := func() string { return f.getAbsPath(fmt.Sprint("d", random.IntN(4))) }
	randomFile := func() string { return filepath.Join(randomDir(), fmt.Sprint("f", random.IntN(4))) }
	switch target := randomFile(); random.IntN(10) {
	case 0:
		_ = os.Rename(randomFile(), target)
	case 1:
		_ = os.Rename(randomDir(), filepath.Dir(target))
	case 2:
		_ = os.Remove(target)
	case 3: // change the content but not the size or modification time
		if info, err := os.Stat(target); err == nil {
			data, _ := os.ReadFile(target)
			slices.Reverse(data)
			f.assertNoError(os.WriteFile(target, data, 0o644))
			f.assertNoError(os.Chtimes(target, info.ModTime(), info.ModTime()))
		}
	case 4:
		if random.IntN(4) == 0 {
			f.assertNoError(os.RemoveAll(randomDir()))
		}
	default:
		f.writeFile(target[len(f.root):], generateContent(random))
	}
}

// overflowEventQueue generates more events than the inotify queue stores.
func (f *fixture) overflowEventQueue() {
	setting, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	f.assertNoError(err)
	var capacity int
	_, err = fmt.Sscan(string(setting), &capacity)
	f.assertNoError(err)
	for i := range capacity + 1 {
		f.assertNoError(os.Chmod(f.getAbsPath("ab"[i%2:][:1]), 0o644))
	}
}
