package fstree

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func assertNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newTempRoot returns an empty directory, and sets HOME to one without Git config.
func newTempRoot(t *testing.T) string {
	t.Helper()
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("GIT_CONFIG_SYSTEM", os.DevNull)
	dir, err := filepath.EvalSymlinks(t.TempDir())
	assertNoError(t, err)
	return dir
}

// writeFiles creates files from pairs of path and content.
func writeFiles(t *testing.T, root string, pairs ...string) {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		path := filepath.Join(root, pair[0])
		assertNoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		assertNoError(t, os.WriteFile(path, []byte(pair[1]), 0o644))
	}
}

func runGit(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir = dir
	out, err := cmd.Output()
	assertNoError(t, err)
	return string(out)
}

func newTestTree(t *testing.T, root string, options Options) *Tree {
	tree := New(root, options)
	t.Cleanup(tree.Release)
	return tree
}

func listVisibleFiles(t *testing.T, tree *Tree) []string {
	t.Helper()
	paths := []string{}
	assertNoError(t, tree.Walk("", Visible, func(e Entry) bool {
		if !e.IsHidden() && !e.Mode.IsDir() {
			paths = append(paths, e.Path)
		}
		return true
	}))
	return paths
}

func assertVisible(t *testing.T, tree *Tree, expected ...string) {
	t.Helper()
	if actual := listVisibleFiles(t, tree); !slices.Equal(actual, expected) {
		t.Fatalf("visible files are %q, expected %q", actual, expected)
	}
}

// A mirror is the state that a subscriber derives from Changes alone. It reads only the files in
// Changes.Entries, so a missed write is detected even if the FileStat is equal.
type mirror struct {
	subscription *Subscription
	entries      map[string]mirrorEntry
}

type mirrorEntry struct {
	Entry
	Content string
}

func newMirrorEntry(tree *Tree, e Entry) mirrorEntry {
	if !e.Mode.IsRegular() {
		return mirrorEntry{Entry: e}
	}
	content, _ := os.ReadFile(tree.Abs(e.Path))
	return mirrorEntry{e, string(content)}
}

func (m *mirror) applyChanges(t *testing.T) {
	t.Helper()
	changes, err := m.subscription.Poll()
	assertNoError(t, err)
	if changes.Full {
		m.entries = map[string]mirrorEntry{}
	}
	for _, path := range changes.Removed {
		delete(m.entries, path)
	}
	for _, e := range changes.Entries {
		m.entries[e.Path] = newMirrorEntry(m.subscription.tree, e)
	}
}

// assertCurrent compares m with the first scan of a new Tree.
func (m *mirror) assertCurrent(t *testing.T) {
	t.Helper()
	m.applyChanges(t)
	reference := New(m.subscription.tree.root, Options{WatchLimit: -1})
	defer reference.Release()
	expected := mirror{subscription: reference.Subscribe(m.subscription.scope)}
	expected.applyChanges(t)
	if !maps.Equal(expected.entries, m.entries) {
		t.Fatalf("the subscriber's entries differ from a new scan (-expected +actual):\n%s", cmp.Diff(expected.entries, m.entries))
	}
}

// mutateRandomly attempts one random change. It ignores failures, such as a missing parent.
func mutateRandomly(random *rand.Rand, root string) {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	path := func() string {
		path := root
		for range 1 + random.IntN(3) {
			path = filepath.Join(path, pick("a", "b", "a.o", "node_modules"))
		}
		return path
	}
	target := path()
	if resolved, _ := filepath.EvalSymlinks(filepath.Dir(target)); resolved != "" && resolved != filepath.Dir(target) {
		return
	}
	switch sibling := filepath.Dir(target) + "/"; random.IntN(12) {
	case 0, 1, 2:
		_ = os.WriteFile(target, fmt.Append(nil, random.IntN(10)), 0o644)
	case 3, 4:
		_ = os.MkdirAll(target, 0o755)
	case 5:
		_ = os.RemoveAll(target)
	case 6, 7:
		_ = os.Rename(path(), target)
	case 8:
		_ = os.WriteFile(sibling+".gitignore", []byte(pick("", "*.o", "a/", "b/*", "!node_modules", "*\n!a")), 0o644)
	case 9:
		if marker := sibling + pick("CACHEDIR.TAG", ".git"); os.Remove(marker) != nil {
			_ = os.Mkdir(marker, 0o755)
		}
	case 10:
		_ = os.Symlink("nowhere", target)
	case 11:
		_ = os.Chmod(target, fs.FileMode(0o700+random.IntN(2)*0o55))
	}
}

func TestSubscribersTrackRandomChanges(t *testing.T) {
	for name, limit := range map[string]int{"watching": 0, "out of watches": 3, "no watches": -1} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(8) {
				root, random := newTempRoot(t), rand.New(rand.NewPCG(seed, 1))
				tree := New(root, Options{WatchLimit: limit})
				mirrors := []*mirror{{subscription: tree.Subscribe(Visible)}, {subscription: tree.Subscribe(Everything)}}
				for range 60 {
					for range random.IntN(12) {
						mutateRandomly(random, root)
					}
					_, _ = tree.List("a/b", 1) // a partial barrier must not lose events
					mirrors[random.IntN(3)/2].assertCurrent(t)
				}
				tree.Release()
			}
		})
	}
}

func TestUnchangedTreeReportsNoChanges(t *testing.T) {
	root := newTempRoot(t)
	assertNoError(t, os.MkdirAll(filepath.Join(root, "a/b"), 0o755)) // a new file would be reported again if anything were mounted
	subscription := newTestTree(t, root, Options{}).Subscribe(Everything)
	_, err := subscription.Poll()
	assertNoError(t, err)
	changes, err := subscription.Poll()
	assertNoError(t, err)
	if diff := cmp.Diff(Changes{}, changes); diff != "" {
		t.Error(diff)
	}
}

func TestWritesThroughOtherHardLinksAreDetected(t *testing.T) {
	root, outside := newTempRoot(t), t.TempDir()
	writeFiles(t, root, "shared", "1", "dir/single", "1")
	assertNoError(t, os.Link(filepath.Join(root, "shared"), filepath.Join(outside, "link")))
	m := mirror{subscription: newTestTree(t, root, Options{}).Subscribe(Visible)}
	m.assertCurrent(t)
	writeFiles(t, outside, "link", "2")
	m.assertCurrent(t)
	assertNoError(t, os.Link(filepath.Join(root, "dir/single"), filepath.Join(root, "twin")))
	writeFiles(t, root, "twin", "2")
	m.assertCurrent(t)
}

func TestReplacedRootIsRescanned(t *testing.T) {
	parent := newTempRoot(t)
	root := filepath.Join(parent, "root")
	writeFiles(t, root, "old", "")
	tree := newTestTree(t, root, Options{})
	assertVisible(t, tree, "old")
	assertNoError(t, os.Rename(root, filepath.Join(parent, "aside")))
	writeFiles(t, root, "new", "")
	assertVisible(t, tree, "new")
	assertNoError(t, os.RemoveAll(root))
	writeFiles(t, root, "newer", "") // the inode number is often reused
	assertVisible(t, tree, "newer")
}

func TestPollAfterReleaseReturnsFullListing(t *testing.T) {
	root := newTempRoot(t)
	writeFiles(t, root, "a", "")
	tree := newTestTree(t, root, Options{})
	m := mirror{subscription: tree.Subscribe(Visible)}
	m.assertCurrent(t)
	tree.Release()
	assertNoError(t, os.Rename(filepath.Join(root, "a"), filepath.Join(root, "b")))
	m.assertCurrent(t)
}

func TestIgnoreRulesAgreeWithGit(t *testing.T) {
	names := []string{"a", "b", "ab", "a.o", "B", "{x}", "a b", "#c", "é", "-"}
	atoms := []string{"a", "b", "ab", "*", "*.o", "a*", "?", "??", "**", "[ab]", "[!a]", "[a-c]*", "[[:upper:]]",
		"{x}", "{a,b}", `a\ b`, `\#c`, "[", "[]-]", "*b*", "[c-a]"}
	root := newTempRoot(t)
	runGit(t, root, "init", "-q")
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for _, dir := range []string{"", "a", "b", "a/a", "a/b", "b/ab", "a/b/a.o"} {
		assertNoError(t, os.MkdirAll(filepath.Join(root, dir), 0o755))
	}
	assertNoError(t, filepath.WalkDir(root, func(dir string, e fs.DirEntry, err error) error {
		if e.Name() == ".git" {
			return fs.SkipDir
		}
		for _, name := range names {
			_ = os.WriteFile(filepath.Join(dir, name), nil, 0o644) // fails for the names that are directories
		}
		return err
	}))
	runGit(t, root, "add", "a/a/ab", "b/a.o")
	fullTree, subtree := newTestTree(t, root, Options{}), newTestTree(t, filepath.Join(root, "a"), Options{})
	files := []string{".gitignore", "a/.gitignore", "a/b/.gitignore", ".git/info/exclude"}
	for range 150 {
		var text strings.Builder
		for range random.IntN(4) {
			text.WriteString(pick("", "", "!") + pick("", "", "/") + pick(atoms...))
			for range random.IntN(5) / 2 {
				text.WriteString("/" + pick(atoms...))
			}
			text.WriteString(pick("", "", "/") + pick("\n", "\n", " \n", "\r\n"))
		}
		if file := random.IntN(len(files) + 1); file < len(files) {
			writeFiles(t, root, files[file], text.String())
		} else {
			writeFiles(t, os.Getenv("HOME"), ".config/git/ignore", text.String())
		}
		expected := strings.Split(strings.TrimSuffix(runGit(t, root, "ls-files", "-coz", "--exclude-standard"), "\x00"), "\x00")
		slices.Sort(expected)
		if diff := cmp.Diff(expected, listVisibleFiles(t, fullTree)); diff != "" {
			t.Fatalf("after writing %q (-git +tree):\n%s", text.String(), diff)
		}
		if a, _ := fullTree.Lookup("a"); fullTree.scanner.rootNode.findChild("a").excluded || a.Ignored {
			continue // a root is never ignored
		}
		var expectedSubtree []string
		for _, path := range expected {
			if rest, ok := strings.CutPrefix(path, "a/"); ok {
				expectedSubtree = append(expectedSubtree, rest)
			}
		}
		assertVisible(t, subtree, expectedSubtree...)
	}
}

func TestGitConfigSetsExcludesFileAndIgnoreCase(t *testing.T) {
	root := newTempRoot(t)
	writeFiles(t, root, "a.log", "", "B.LOG", "", "c", "")
	tree := newTestTree(t, root, Options{})
	assertVisible(t, tree, "B.LOG", "a.log", "c")
	writeFiles(t, os.Getenv("HOME"), ".gitconfig", "[include]\n\tpath = more\n",
		"more", "[Core] excludesFile = \"~/my rules\" ; mine\n", "my rules", "*.log\n")
	assertVisible(t, tree, "B.LOG", "c")
	writeFiles(t, root, ".git/config", "[core]\nignorecase\n")
	assertVisible(t, tree, "c")
}

func TestNestedRepositoryHasSeparateRules(t *testing.T) {
	root := newTempRoot(t)
	writeFiles(t, root, ".gitignore", "*.o\n", "a.o", "", "sub/a.o", "", "sub/b", "",
		"sub/.git", "gitdir: ../.git/modules/sub\n", ".git/modules/sub/info/exclude", "b\n")
	assertVisible(t, newTestTree(t, root, Options{}), ".gitignore", "sub/a.o")
}

func TestDependencyAndCacheDirsAreIgnoredByDefault(t *testing.T) {
	root := newTempRoot(t)
	writeFiles(t, root, "node_modules/m", "", "env/pyvenv.cfg", "", "target/CACHEDIR.TAG", "", "target/x", "", "src/a", "")
	tree := newTestTree(t, root, Options{})
	assertVisible(t, tree, "src/a")
	assertNoError(t, os.Remove(filepath.Join(root, "target/CACHEDIR.TAG")))
	writeFiles(t, root, ".gitignore", "!node_modules\n")
	assertVisible(t, tree, ".gitignore", "node_modules/m", "src/a", "target/x")
}

func TestRootIgnoredByAnEnclosingRepositoryIsNotEmpty(t *testing.T) {
	home := newTempRoot(t)
	writeFiles(t, home, ".git/HEAD", "", ".gitignore", "*\n", "project/a", "")
	assertVisible(t, newTestTree(t, filepath.Join(home, "project"), Options{}), "a")
}

func TestHidesContents(t *testing.T) {
	root := newTempRoot(t)
	writeFiles(t, root, ".gitignore", "gen/*\nout/\n*.log\n", "gen/a", "", "out/deep/a", "", "src/a.log", "", "own/.gitignore", "*\n")
	tree := newTestTree(t, root, Options{})
	for dir, expected := range map[string]bool{"": false, "src": false, "gen": true, "out": true, "out/deep": true, "own": true} {
		if actual := tree.HidesContents(dir); actual != expected {
			t.Errorf("HidesContents(%q) = %v, expected %v", dir, actual, !actual)
		}
	}
}
