//go:build unix

package files_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"belay/internal/belaytest"
)

func TestPatchPreservesLineEndings(t *testing.T) {
	f := belaytest.NewFixture(t)
	const file, body = "ant\r\nbee\r\ncat\r\n", " ant\n-bee\n+owl\n+fox\n"
	f.AssertTransforms(file, "ant\r\nowl\r\nfox\r\ncat\r\n", "patch", belaytest.PatchBlockArgs("*** Update File: f\n@@\n"+body))
	f.AssertTransforms(file, "ant\r\nowl\r\nfox\r\ncat\r\n", "patch", belaytest.UnifiedDiffArgs("@@ -1,2 +1,3 @@\n"+body))
	f.AssertTransforms(file, "ant\r\nbee\ncat\r\n", "patch", belaytest.UnifiedDiffArgs("@@ -1,3 +1,3 @@\n ant\r\n-bee\r\n+bee\n cat\r\n"))
}

func TestPatchNeverOverwrites(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("plan.txt", "keep\n")
	f.WriteFile("f", "a\n")
	f.Must(os.Symlink("nowhere", f.Path("dangling")))
	for _, name := range []string{"plan.txt", "dangling"} {
		f.CallAssertUnchanged("patch", belaytest.PatchBlockArgs("*** Add File: "+name+"\n+new\n")).AssertError("ALREADY_EXISTS", name)
		f.CallAssertUnchanged("patch", belaytest.PatchBlockArgs("*** Update File: f\n*** Move to: "+name+"\n@@\n-a\n+b\n")).AssertError("ALREADY_EXISTS", name)
	}
	f.Call("patch", belaytest.PatchBlockArgs("*** Delete File: plan.txt\n*** Add File: plan.txt\n+new\n")).AssertField("data.changed", `[{"path":"plan.txt","change":"modified"}]`)
	f.AssertFileContent("plan.txt", "new\n")
}

func TestPatchDeletesALinkAndNotItsTarget(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("f", "a\n")
	f.Must(os.Symlink("f", f.Path("link")))
	f.Call("patch", belaytest.PatchBlockArgs("*** Delete File: link\n")).AssertField("data.changed", `[{"path":"link","change":"deleted"}]`)
	f.AssertFileContent("f", "a\n")
}

func TestPatchStaysInsideTheWorkspace(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("f", "a\n")
	link := "diff --git a/out b/out\nnew file mode 120000\n--- /dev/null\n+++ b/out\n@@ -0,0 +1 @@\n+..\n\\ No newline at end of file\n"
	f.CallAssertUnchanged("patch", Args{"patch": link + "--- /dev/null\n+++ b/out/escaped\n@@ -0,0 +1 @@\n+x\n"}).AssertError("NOT_DIRECTORY")
	f.CallAssertUnchanged("patch", belaytest.PatchBlockArgs("*** Update File: f\n*** Move to: ../escaped\n")).AssertField("status", "rejected")
	f.CallAssertUnchanged("patch", Args{"patch": strings.ReplaceAll(link, "/out", "/.vscode")}).AssertError("APPROVAL_REQUIRED", ".vscode")
	if _, err := os.Lstat(f.Path("../escaped")); err == nil {
		t.Error("the patch wrote outside the workspace")
	}
}

func TestPatchFailureInLastFileChangesNothing(t *testing.T) {
	f := belaytest.NewFixture(t, belaytest.Unprivileged)
	f.WriteFile("a.txt", "a\n")
	f.WriteFile("z/c.txt", "c\n")
	const first = "*** Delete File: a.txt\n*** Add File: new/b.txt\n+b\n*** Update File: z/c.txt\n@@\n"
	f.CallAssertUnchanged("patch", belaytest.PatchBlockArgs(first+"-wrong\n+C\n")).AssertError("EDIT_CONFLICT", "z/c.txt: hunk 1 of 1")

	f.Must(os.Chmod(f.Path("z"), 0o555))
	f.CallAssertUnchanged("patch", belaytest.PatchBlockArgs(first+"-c\n+C\n")).AssertError("ACCESS_DENIED", "z")
	f.Must(os.Chmod(f.Path("z"), 0o755))
	f.Call("patch", belaytest.PatchBlockArgs(first+"-c\n+C\n")).AssertOK()
}

func TestPatchInsertsUnderItsAnchor(t *testing.T) {
	f := belaytest.NewFixture(t)
	const file = "[db]\nport=1\n[web]\nport=2\n"
	f.AssertTransforms(file, "[db]\npool=4\nport=1\n[web]\nport=2\n", "patch", belaytest.PatchBlockArgs("*** Update File: f\n@@ [db]\n+pool=4\n"))
	f.AssertTransforms(file, file+"pool=4\n", "patch", belaytest.PatchBlockArgs("*** Update File: f\n@@\n+pool=4\n"))
}

func TestPatchFollowsStackedAnchors(t *testing.T) {
	f := belaytest.NewFixture(t)
	const fill, change = "    def fill(s):\n        n = ", "-        n = 0\n+        n = 1\n"
	const file = "class Cup:\n" + fill + "0\nclass Jar:\n" + fill
	f.AssertTransforms(file+"0\n", file+"1\n", "patch", belaytest.PatchBlockArgs("*** Update File: f\n@@ class Jar:\n@@     def fill(s):\n"+change))
	f.CallAssertUnchanged("patch", belaytest.PatchBlockArgs("*** Update File: f\n@@ class Pot:\n@@     def fill(s):\n"+change)).AssertError("EDIT_CONFLICT", "class Pot:")
	f.CallAssertUnchanged("patch", belaytest.PatchBlockArgs("*** Update File: f\n@@ class Cup:\n@@     def pour(s):\n"+change)).AssertError("EDIT_CONFLICT", "def pour")
}

func TestPatchToleratesWrongHunkCounts(t *testing.T) {
	f := belaytest.NewFixture(t)
	for _, header := range []string{"@@ -1,9 +1,2 @@", "@@ -40,3 +40,3 @@", "@@ -1 +1 @@", "@@"} {
		f.AssertTransforms("a\nb\nc\nd\n", "a\nB\nc\nd\n", "patch", belaytest.UnifiedDiffArgs(header+"\n a\n-b\n+B\n c\n"))
	}
	f.CallAssertUnchanged("patch", belaytest.UnifiedDiffArgs("@@ -1,2 +1,2 @@\n x\n-y\n+z\n")).AssertError("EDIT_CONFLICT", "not found")
	f.CallAssertUnchanged("patch", belaytest.UnifiedDiffArgs("")).AssertError("INVALID_PATCH", "no hunk")
}

func TestPatchIsFoundAmongOtherText(t *testing.T) {
	f := belaytest.NewFixture(t)
	const diff = "--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n a\n \n-b\n+B\n"
	for _, patch := range []string{"Here is the fix:\n" + diff, "```diff\n" + diff + "```\nDone.", strings.Replace(diff, "\n \n", "\n\n", 1)} {
		f.AssertTransforms("a\n\nb\n", "a\n\nB\n", "patch", Args{"patch": patch})
	}
	f.CallAssertUnchanged("patch", Args{"patch": "*** Begin Patch\n*** Update File: f\n@@\n-B\n+b\n"}).AssertError("INVALID_PATCH", "incomplete")
}

// A gitFile is the state of a file that Git tracks.
type gitFile struct {
	content          string
	link, executable bool
}

// mutateTree randomly adds, edits, moves, copies and removes files, and converts between files,
// symlinks and directories.
func mutateTree(r *rand.Rand, tree map[string]gitFile) {
	names := []string{"a", "b", "c.txt", "a/b", "d/e/f", "d/g", "d", "with space", "café", "odd\t\"name\\", "b/a b/c"}
	if runtime.GOOS == "linux" { // other systems require valid Unicode names
		names = append(names, "odd\xe9")
	}
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	lines := func(n int) (text string) {
		for range n {
			text += pick("x\n", "\n", "y\r\n", "-- z\n", "\xe9\n", fmt.Sprintln("line", r.IntN(1000)))
		}
		return text
	}
	put := func(name string, file gitFile) {
		maps.DeleteFunc(tree, func(other string, _ gitFile) bool {
			return strings.HasPrefix(other, name+"/") || strings.HasPrefix(name, other+"/")
		})
		tree[name] = file
	}
	for range 1 + r.IntN(8) {
		name := pick(append(slices.Sorted(maps.Keys(tree)), pick(names...))...)
		file, exists := tree[name]
		switch action := r.IntN(10); {
		case !exists || action == 0:
			put(name, gitFile{content: pick("", "", "\ufeff", "\x00", "\xff\xfea\x00") + lines(r.IntN(4)*20) + pick("", "end")})
		case action == 1:
			put(pick(names...), gitFile{content: pick("a", "d", "nowhere"), link: true})
		case action == 2:
			delete(tree, name)
		case action == 3:
			delete(tree, name)
			fallthrough
		case action == 4:
			put(pick(names...), file)
		case file.link:
			put(name, gitFile{content: file.content + "x", link: true})
		case action == 5:
			put(name, gitFile{content: file.content, executable: !file.executable})
		default:
			index := r.IntN(len(file.content) + 1)
			file.content = file.content[:index] + lines(r.IntN(3)) + file.content[min(index+r.IntN(20), len(file.content)):]
			put(name, file)
		}
	}
}

func TestPatchFromGitDiffReproducesTree(t *testing.T) {
	f := belaytest.NewFixture(t)
	const git = "cd ../source; git --git-dir=../repository --work-tree=. "
	f.RunShell("git init -q --bare ../repository")
	r, tree := rand.New(rand.NewPCG(1, 2)), map[string]gitFile{}
	previous := strings.TrimSpace(f.RunShell("git --git-dir=../repository mktree </dev/null"))
	for round := range 40 {
		mutateTree(r, tree)
		f.Must(os.RemoveAll(f.Path("../source")))
		f.Must(os.Mkdir(f.Path("../source"), 0o755))
		for name, file := range tree {
			f.WriteFile("../source/"+name, file.content)
			if file.link {
				f.Must(os.Remove(f.Path("../source/" + name)))
				f.Must(os.Symlink(file.content, f.Path("../source/"+name)))
			} else if file.executable {
				f.Must(os.Chmod(f.Path("../source/"+name), 0o755))
			}
		}
		options := []string{"--no-renames", "-M", "-C -C", "-U0", "--no-prefix", "-B --no-renames"}[round%6]
		next := strings.TrimSpace(f.RunShell("rm -f ../repository/index; " + git + "add -A; " + git + "write-tree"))
		diff := f.RunShell(git + fmt.Sprintf("-c core.quotePath=%v diff --binary %s %s %s", round%4 > 0, options, previous, next))
		previous = next
		if diff == "" {
			continue
		}

		before := f.Digest(".")
		for _, step := range []struct {
			command  string
			expected map[string]string
		}{{"patch", f.Digest("../source")}, {"undo", before}, {"redo", f.Digest("../source")}} {
			command := f.Command(f.Binary, step.command)
			command.Stdin = strings.NewReader(diff)
			result := f.Run(command)
			actual := f.Digest(".")
			actual[""] = step.expected[""]
			if difference := cmp.Diff(step.expected, actual); result.ExitCode != 0 || difference != "" {
				t.Fatalf("round %d, %s failed or produced different files: %s\n(-expected +actual):\n%s\npatch:\n%s", round, step.command, result.Stderr, difference, diff)
			}
		}
	}
}

func TestGitDiffPathsAreRelativeToRepositoryRoot(t *testing.T) {
	f := belaytest.NewFixture(t)
	f.WriteFile("sub/f", "a\n")
	f.RunShell("git init -q; git add .; echo b >sub/f; cd sub; git diff >../../fix.diff; git checkout -q .; '" + f.Binary + "' patch <../../fix.diff")
	f.AssertFileContent("sub/f", "b\n")
}
