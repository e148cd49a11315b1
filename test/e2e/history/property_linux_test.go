package history_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"belay/api"
	"belay/internal/belaytest"
)

// A crashScenario is the tools that random commands may use.
type crashScenario struct {
	// refFormats has the alternative flags of git init.
	refFormats []string
	// updateDatabase is a command that creates or modifies the file db, in which N is a random number.
	updateDatabase string
}

func TestUndoAfterSavesAndCrashesRestoresExactlyOrReports(t *testing.T) {
	crashScenario{[]string{""}, "printf N | dd of=db bs=4096 seek=N conv=notrunc status=none"}.run(t, 4)
}

func (s crashScenario) run(t *testing.T, seedCount uint64) {
	for seed := range seedCount {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s.check(t, rand.New(rand.NewPCG(seed, 15)))
		})
	}
}

func pickRandom(random *rand.Rand, choices ...string) string {
	return choices[random.IntN(len(choices))]
}

// generateScript returns commands that change files at random, also those that a user saves.
func (s crashScenario) generateScript(random *rand.Rand) string {
	script := belaytest.GenerateScript(random)
	for range 3 {
		command := pickRandom(random,
			"echo N >>P", "exec 5>>P; echo N >&5", "echo N >&5", "rm P", "mv P Q", "sed -i s/^/N/ P", s.updateDatabase, "rm db",
			"echo N >>linked", "rm linked", "ln linked linkedN", "git add -A; git commit -qm N", "git reset -q --hard", "git checkout -qb branchN",
			"rm large", "mv large largeN", "test ! -f large || printf N | dd of=large conv=notrunc status=none")
		replacer := strings.NewReplacer("N", fmt.Sprint(random.IntN(9)), "P", pickRandom(random, "notes1", "notes2"), "Q", pickRandom(random, "notes2", "notes3"))
		script += fmt.Sprintf("{ %s; } || true\n", replacer.Replace(command))
	}
	return script
}

// describeWorkspace is Digest, with the repository reduced to its refs and index. Undo retains objects.
func describeWorkspace(f belaytest.Fixture) map[string]string {
	digest := f.Digest(".")
	maps.DeleteFunc(digest, func(path, _ string) bool { return strings.HasPrefix(path, "/.git/") })
	digest["/.git"] = f.RunShell("git show-ref --head; git symbolic-ref HEAD; git ls-files -s")
	return digest
}

func (s crashScenario) check(t *testing.T, random *rand.Rand) {
	f := belaytest.NewFixture(t, belaytest.Unprivileged)
	f.WriteFile(f.Config, "sandbox.backend = '"+pickRandom(random, "namespaces", "landlock")+"'")
	// Git's maintenance would continue in the background, and race with Digest.
	f.RunShell(fmt.Sprintf(`git init -q %s; mkdir -p .git/info a/b out; echo 'large*' >.git/info/exclude
		echo 1 | tee a/a a/b/b out/a notes1 notes2 linked; ln linked ../outside; %s; git add -A; git -c maintenance.auto=false commit -qm first`,
		pickRandom(random, s.refFormats...), strings.ReplaceAll(s.updateDatabase, "N", "9")))
	if random.IntN(16) == 0 {
		f.RunShell("truncate -s 65M large")
	}
	expected, saves := describeWorkspace(f), map[string]string{}
	maybeSave := func(content string) {
		if name := pickRandom(random, "notes1", "notes2", "notes3", "chapter", "", "", ""); name != "" {
			script := fmt.Sprintf(pickRandom(random, "echo %s >%s", "echo %s >../saved; mv ../saved %s"), content, name)
			t.Log("the person runs:", script)
			f.RunShell(script)
			saves[name] = content
		}
	}

	script := s.generateScript(random) + "echo ready; read -r\n" + s.generateScript(random)
	t.Log(script)
	id := f.Call("run", Args{"command": script, "background": true, "open_stdin": true}).AssertOK().Get("data.job_id")
	f.Call("job", Args{"action": "wait", "job_id": id, "until": "ready"}).AssertOK()
	maybeSave("saved-during")
	f.Call("job", Args{"action": "input", "job_id": id, "text": "\n"}).AssertOK()
	crashes := random.IntN(2) == 0
	if crashes {
		time.Sleep(time.Duration(random.IntN(20_000)) * time.Microsecond)
		f.KillDaemon()
	} else {
		f.Call("job", Args{"action": "wait", "job_id": id}).AssertOK()
	}
	maybeSave("saved-after")

	beforeUndo := f.Digest(".")
	outcome := f.Call("undo", Args{"calls": []string{id}})
	if outcome.Get("error.code") == "UNDO_CONFLICT" {
		f.AssertDigest(".", beforeUndo)
		switch {
		case len(saves) > 0:
			outcome = f.Call("undo", Args{"calls": []string{id}, "skip_conflicts": true}).AssertError("UNDO_INCOMPLETE")
		case crashes: // A file that was open at the crash may have been changed since. It was not, so force is exact.
			belaytest.AssertExit(t, f.RunCLI("undo", "--force", id), 0)
		default:
			t.Fatalf("undo reported a conflict without an external save or a crash: %s", outcome.JSON)
		}
	}
	assertRestoredOrReported(f, expected, saves, outcome)
	f.AssertFileContent("../outside", "1\n")
	f.RunShell("git fsck --no-dangling")
}

func containsSave(f belaytest.Fixture, name, content string) bool {
	return belaytest.Exists(f.Path(name)) && strings.Contains(f.ReadFile(name), content)
}

// assertRestoredOrReported asserts that every path has its saved content, is as expected, or is named by undo.
func assertRestoredOrReported(f belaytest.Fixture, expected, saves map[string]string, undo belaytest.Outcome) {
	actual := describeWorkspace(f)
	var skipped []string
	for i := 0; undo.Get(fmt.Sprint("data.skipped.", i)) != ""; i++ {
		path := "/" + api.DecodePath(undo.Get(fmt.Sprint("data.skipped.", i, ".path")))
		if strings.HasPrefix(path, "/.git/") {
			path = "/.git"
		}
		skipped = append(skipped, path)
	}
	for name, content := range saves {
		// The save of a renamed file moves back with it.
		for i := 0; undo.Get(fmt.Sprint("data.merged.", i)) != ""; i++ {
			if source := api.DecodePath(undo.Get(fmt.Sprint("data.merged.", i))); !containsSave(f, name, content) && containsSave(f, source, content) {
				name = source
			}
		}
		// If the command has replaced a save and undo skips the path, the save is still in history.
		isReported := content == "saved-during" && slices.Contains(skipped, "/"+name)
		if !isReported && !containsSave(f, name, content) {
			f.T.Errorf("the save of %s is lost: %s", name, undo.JSON)
		}
		actual["/"+name] = expected["/"+name]
	}
	for _, path := range slices.Concat(slices.Collect(maps.Keys(actual)), slices.Collect(maps.Keys(expected))) {
		// A new directory must remain while it contains a skipped path.
		containsSkipped := expected[path] == "" && slices.ContainsFunc(skipped, func(other string) bool { return strings.HasPrefix(other, path+"/") })
		// A directory's entries cannot return while a skipped file or symlink has its path.
		isBeneathSkipped := slices.ContainsFunc(skipped, func(other string) bool {
			return strings.HasPrefix(path, other+"/") && !strings.HasPrefix(actual[other], "d")
		})
		if actual[path] != expected[path] && !slices.Contains(skipped, path) && !containsSkipped && !isBeneathSkipped {
			f.T.Errorf("%q is %q, expected %q or a report: %s", path, actual[path], expected[path], undo.JSON)
		}
	}
}
