package sandbox

import (
	"fmt"
	"maps"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"belay/internal/policy"
	"belay/internal/sandbox/broker"
)

// fileOperationsScript performs common file operations, including failing ones, and prints the results.
const fileOperationsScript = `set +e
mkdir -p a/b/c d; echo one > a/f; echo two >> a/f; cat a/f a/b/../f
ln -s a/b link; echo three > link/g; cat link/../f; ln -s missing dangling; echo made > dangling
(cd a/b; ln -s b/c ../...; cat ../f ../../link/../f ../.../../../f ../../../nothing)
ln a/f d/hard; run_action rename a/f d/f; run_action rename a/b d/b; run_action exchange d/f missing; cat missing
cp -a d copy; touch -d 2001-02-03 copy/f; touch -h -d 2002-03-04 link; stat -c %y copy/f link
(umask 077; touch private; mkdir closed); touch public; chmod 751 public; run_action truncate copy/hard
tar c d | tar x -C closed; sed -i s/made/changed/ d/f; run_action tmpfile named
mkfifo pipe; cat pipe & echo through > pipe; wait
cat <(echo substituted) /dev/stdin <<< here; echo piped > /dev/stdout; head -c 3 /dev/zero | wc -c
exec 7> gone; rm gone; echo original >&7; cat /dev/fd/7 /proc/self/cwd/named; grep -c ^Name /proc/self/status /proc/thread-self/status
ln -s loop loop; cat loop nothing public/x public/ a; echo > a; echo > new/; mkdir a no/where; rmdir d a/. public; rm a; unlink a
(set -C; echo > public); ln -s x public; ln nothing x; run_action rename a d; run_action rename public a; run_action rename d d/b/x
chmod 0 private; chmod 644 nothing; echo > $'odd\xff\nname'
find . -printf '%p %y %m %n %s\n' | grep -av ' d ' | LC_ALL=C sort; find . -type d -printf '%p %m\n' | sort
rm -rf ./*; ls -A`

func TestOrdinaryFileCallsBehaveAsOnTheHost(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.assertEqual(f.runConfined(fileOperationsScript), f.runOnHost("umask 022; "+fileOperationsScript))
	})
}

func TestOpenPreservesCPUAffinity(t *testing.T) {
	const printAffinity = "grep Cpus_allowed_list /proc/self/status /proc/$$/status -h"
	forEachBackend(t, func(f *fixture) { f.assertEqual(f.runConfined(printAffinity), f.runOnHost(printAffinity)) })
}

func TestAffinitySetByAnotherThreadIsPreserved(t *testing.T) {
	forEachBackend(t, func(f *fixture) { f.assertEqual(f.runConfined("run_action affinity 2>&1; echo done"), "done\n") })
}

func TestWritesOutsideWorkspaceAreDenied(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		const state = `cd $OUTSIDE; find . -printf '%p %m %n %T@ %s\n'`
		before := f.runOnHost(`echo original > $OUTSIDE/f; mkdir $OUTSIDE/d; ln -s $OUTSIDE escape; ` + state)
		f.assertDenials(`echo mine > mine
			for to in $OUTSIDE ../outside escape /proc/self/root$OUTSIDE /proc/self/cwd/escape; do
				for try in 'echo >> $to/f' 'echo > $to/new' 'rm $to/f' 'mkdir $to/n' 'rmdir $to/d' 'chmod 600 $to/f' 'touch $to/f' \
					'ln -s x $to/l' 'ln $to/f hard' 'ln mine $to/h' 'mkfifo $to/p' 'run_action rename $to/f taken' 'run_action rename mine $to/f' 'run_action truncate $to/f'; do
					assert_denied "$try"
				done
			done
			exec 5< $OUTSIDE/f; assert_denied 'echo >> /dev/fd/5'; assert_denied 'chmod 600 /dev/fd/5'; assert_denied 'run_action serve unix $OUTSIDE/s'
			cat $OUTSIDE/f`, "../outside/f", "../outside/new", "../outside/s")
		f.assertEqual(f.runOnHost(state), before)
	})
}

func TestOptionalToolchainWritesAreNotReported(t *testing.T) {
	f := newFixture(t, listBackends()["landlock"], "/var/tmp")
	for _, existing := range []string{"", ".config", ".config/go/telemetry/local"} {
		f.runOnHost("mkdir -p ~/" + existing)
		f.runConfined("GOCACHE=$TMPDIR go list errors; assert_denied 'mkdir $OUTSIDE/__pycache__'")
	}
}

func TestGrantAllowsDirectoryOrSingleFile(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.runOnHost("mkdir $OUTSIDE/d")
		f.addGrant(policy.WritePath, f.outside+"/d")
		f.addGrant(policy.WritePath, f.outside+"/one")
		f.assertDenials(`echo > $OUTSIDE/d/f; echo > $OUTSIDE/one; assert_denied 'echo > $OUTSIDE/two'; echo > $OUTSIDE/d/.envrc`,
			"../outside/two", "../outside/d/.envrc")
	})
}

func TestReadOnlyTierWritesOnlyTemp(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.policy.Tier = policy.ReadOnly
		f.assertDenials(`echo > $TMPDIR/f; ls; assert_denied 'echo > f'`, "f")
	})
}

func TestDeniedFileCannotBeReadThroughAnotherPath(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.runOnHost(`mkdir -p ~/.ssh sub; for f in ~/.ssh/key $STATE/token .env sub/.env.local sub/id_rsa $OUTSIDE/.env; do echo MARKER > $f; done
			echo sample > .env.example; ln -s ~/.ssh keys; ln -s .env alias`)
		r := f.startScript(`for f in ~/.ssh/key keys/key $STATE/token .env alias sub/.env.local sub/id_rsa $OUTSIDE/.env /proc/self/cwd/.env; do
				assert_denied 'cat $f'; assert_denied 'cat <> $f'; assert_denied 'cp $f copy'; assert_denied 'ln -L $f hard'
			done
			assert_denied 'ls ~/.ssh/'; assert_denied 'run_action rename .env plain'; echo > plain; assert_denied 'run_action exchange plain .env'
			assert_denied 'run_action rename sub $TMPDIR/sub'; mv sub moved; assert_denied 'cat moved/id_rsa'
			assert_denied 'run_action reopen moved/.env.local'
			grep -rs MARKER . ~ $STATE/temp || true
			cp .env.example .env.test; cat .env.example`)
		f.assertEqual(r.waitForSuccess(), "sample\n")
		if denials := fmt.Sprint(r.Denials()); !strings.Contains(denials, "/.ssh/key: it is on the deny-read list") || !strings.Contains(denials, "rule env-file") {
			f.Errorf("Denials = %s, expected the deny-read list for .ssh/key and the rule env-file", denials)
		}
		f.addGrant(policy.CommandEnvFiles, "")
		f.assertEqual(f.runConfined("cat .env"), "MARKER\n")
	})
}

func TestAncestorOfDeniedPathCannotBeRenamed(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.runOnHost(`mkdir -p ~/.docker; echo MARKER > ~/.docker/config.json`)
		f.policy.Roots = append(f.policy.Roots, f.home)
		f.assertDenials(`assert_denied 'run_action rename ~/.docker ~/open'`, "../home/.docker")
	})
}

func TestSymlinkSwapRaceDoesNotBypassBroker(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.runOnHost(`mkdir ~/.ssh; echo MARKER > ~/.ssh/f; mkdir d; echo plain > d/f; ln -s ~/.ssh other`)
		stop, stopped := make(chan struct{}), make(chan struct{})
		go func() {
			defer close(stopped)
			for {
				select {
				case <-stop:
					return
				default:
					_ = runAction("exchange", []string{f.workspace + "/d", f.workspace + "/other"})
				}
			}
		}()
		out := f.startScript(`set +e; for i in {1..400}; do read -r line < d/f && echo $line; echo > d/new; done 2>/dev/null; true`).waitForSuccess()
		close(stop)
		<-stopped
		if strings.Contains(out, "MARKER") {
			f.Error("the denied file was read")
		}
		f.assertEqual(f.runOnHost("ls ~/.ssh"), "f\n")
	})
}

func TestTempDirIsPerSession(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.runConfined(`echo original > $TMPDIR/note; rmdir $(mktemp -d); cat > /dev/null <<< "$(head -c 200000 /dev/zero | tr '\0' x)"; echo shared > /dev/shm/belay-note`)
		f.assertEqual(f.runConfined("cat $TMPDIR/note /dev/shm/belay-note"), "original\nshared\n")
		f.assertEqual(f.runOnHost("test ! -e /dev/shm/belay-note; cat $STATE/temp/note"), "original\n")
		if f.features.Namespaces {
			f.assertEqual(f.runConfined("cd /tmp; cat note"), "original\n")
		}
	})
}

func TestWorkspaceUnderTmpWorks(t *testing.T) {
	for name, features := range listBackends() {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, features, "/tmp")
			f.runOnHost("echo secret > $STATE/token")
			f.assertDenials(`echo made > f; echo > $TMPDIR/t; assert_denied 'echo > ../beside'; echo > .envrc; assert_denied 'cat $STATE/token'
				top=$(basename $(dirname $PWD)); assert_denied 'run_action rename /tmp/$top /tmp/moved'
				if run_action rename $STATE/temp/$top $STATE/temp/moved 2>/dev/null; then assert_denied 'echo > /tmp/moved/work/.envrc'; fi`, "../beside", ".envrc")
			f.assertEqual(f.runOnHost("ls -A; cat f"), "f\nmade\n")
		})
	}
}

func TestWorkspaceInSharedMemoryWorks(t *testing.T) {
	for name, features := range listBackends() {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, features, "/dev/shm")
			f.assertDenials(`echo made > f; echo > /dev/shm/belay-note; assert_denied 'echo > ../beside'; echo > .envrc`, "../beside", ".envrc")
			f.assertEqual(f.runOnHost("test ! -e /dev/shm/belay-note; ls -A; cat f"), "f\nmade\n")
		})
	}
}

// A listingRecorder records the strongest effect on each path. It reports each mutation as unprepared once.
type listingRecorder struct {
	effects map[string]broker.Effect
	// prepare, if set, is called by each Prepare.
	prepare  func() error
	prepared map[broker.Mutation]bool
}

func newListingRecorder(prepare func() error) listingRecorder {
	return listingRecorder{map[string]broker.Effect{}, prepare, map[broker.Mutation]bool{}}
}

func (listingRecorder) BeginChange()      {}
func (listingRecorder) EndChange()        {}
func (listingRecorder) RecordOpen(string) {}

func (r listingRecorder) TryPrepare(m broker.Mutation) bool { return r.prepared[m] }

func (r listingRecorder) Prepare(mutations []broker.Mutation) error {
	for _, m := range mutations {
		r.prepared[m], r.effects[m.Path] = true, max(r.effects[m.Path], m.Effect)
	}
	if r.prepare == nil {
		return nil
	}
	return r.prepare()
}

func TestRecorderReceivesEveryMutation(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.runOnHost("mkdir -p dir/deep; touch read written removed chmodded dir/deep/f replaced source")
		recorder := newListingRecorder(nil)
		const script = "cat read; echo >> written; rm removed; chmod 600 chmodded; mv dir renamed; mv source replaced; mkdir new; echo > $TMPDIR/scratch"
		f.startCommand(script, Command{Recorder: recorder}).waitForSuccess()
		actual := map[string]broker.Effect{}
		for path, effect := range recorder.effects {
			actual[strings.TrimPrefix(path, f.workspace+"/")] = effect
		}
		expected := map[string]broker.Effect{
			"written": broker.Writes, "removed": broker.Removes, "chmodded": broker.SetsAttributes, "new": broker.KeepsContent,
			"dir": broker.Moves, "dir/deep": broker.Moves, "dir/deep/f": broker.Moves, "source": broker.Moves, "replaced": broker.Removes,
			"renamed": broker.Removes, "renamed/deep": broker.KeepsContent, "renamed/deep/f": broker.KeepsContent,
		}
		if !maps.Equal(actual, expected) {
			f.Errorf("effects are %v, expected %v", actual, expected)
		}
	})
}

// destructiveScripts each destroy the content of d/f or move it.
var destructiveScripts = []string{"echo new > d/f", "rm d/f", "mv d/f moved", "mv d moved-dir", "truncate -s 0 d/f"}

func TestRecorderErrorFailsTheSystemCall(t *testing.T) {
	f := newFixture(t, listBackends()["landlock"], "/var/tmp")
	f.runOnHost("mkdir d; echo old > d/f")
	for _, script := range destructiveScripts {
		recorder := newListingRecorder(func() error { return syscall.EDQUOT })
		f.startCommand("! { "+script+"; }", Command{Recorder: recorder}).waitForSuccess()
		f.assertEqual(f.runOnHost("cat d/f"), "old\n")
	}
}

func TestUnlinkedFileWithAnotherLinkCannotBeReopenedForWriting(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.runOnHost("echo old > ../outside/linked; ln ../outside/linked inside")
		f.runConfined("exec 3<inside; rm inside; ! { echo new > /proc/self/fd/3; } 2>/dev/null")
		f.assertEqual(f.runOnHost("cat ../outside/linked"), "old\n")
	})
}

func TestSlowRecorderBlocksOnlyItsOwnCommand(t *testing.T) {
	f := newFixture(t, listBackends()["landlock"], "/var/tmp")
	for _, change := range destructiveScripts {
		f.runOnHost("mkdir -p d; echo external > d/f")
		started, resume := make(chan struct{}), make(chan struct{})
		notifyStarted := sync.OnceFunc(func() { close(started) })
		r := f.startCommand(change, Command{Recorder: newListingRecorder(func() error {
			notifyStarted()
			<-resume
			return nil
		})})
		<-started
		// A rename takes pathMu exclusively, so this deadlocks if the recorder is called with pathMu held.
		f.assertEqual(f.runConfined("touch one; mv one two; cat d/f"), "external\n")
		close(resume)
		r.waitForSuccess()
		f.assertEqual(f.runOnHost("grep -s external d/f || true"), "")
	}
}

func TestDaemonChildInheritsNoCommandFile(t *testing.T) {
	f := newFixture(t, listBackends()["landlock"], "/var/tmp")
	r := f.startScript(`for i in {1..300}; do echo '#!/bin/sh' >tool; chmod +x tool; ./tool || exit; done`)
	for !r.isDone() {
		f.assertNoError(exec.Command("true").Run())
	}
	r.waitForSuccess()
}

func TestBrokerBypassesAreDenied(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.assertEqual(f.runConfined("run_action bypasses; grep -E '^(CapPrm|NoNewPrivs)' /proc/self/status; ls /proc/self/fd"),
			"CapPrm:\t0000000000000000\nNoNewPrivs:\t1\n0\n1\n2\n3\n")
	})
}

func TestBrokerHasNoExtraCapabilities(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.runConfined(`echo > f; chmod 0 f; assert_denied 'cat f'; assert_denied 'chown 12345 f'; assert_denied 'mknod null c 1 3'`)
	})
}
