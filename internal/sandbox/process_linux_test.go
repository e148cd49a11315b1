package sandbox

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"belay/api"
	"belay/internal/policy"
	"belay/internal/sandbox/broker"
)

// orphanScript starts one process that ignores SIGTERM and one that calls setsid. Both inherit the output pipe, so EOF
// proves that they have exited.
const orphanScript = "(trap '' TERM; sleep 300) & (setsid sleep 300 &); echo began; wait"

func TestKillAffectsOnlyItsProcessTree(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		for _, host := range []bool{false, true} {
			other := f.startCommand("read -r _ || echo alive", Command{Host: host})
			r := f.startCommand(orphanScript, Command{Host: host})
			r.readLine()
			r.Signal(syscall.SIGTERM)
			if exit := r.Wait(); exit != (ExitStatus{143, syscall.SIGTERM}) {
				f.Errorf("exit status = %v, expected SIGTERM", exit)
			}
			r.Kill()
			r.waitForOutput()
			f.assertEqual(other.waitForSuccess(), "alive\n")
		}
	})
}

func TestSessionCloseKillsCommands(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		confined, host := f.startScript("mkfifo pipe; cat pipe & "+orphanScript), f.startCommand(orphanScript, Command{Host: true})
		confined.readLine()
		host.readLine()
		f.assertNoError(f.session.Close())
		confined.waitForOutput()
		host.waitForOutput()
		if _, err := f.session.Start(Command{Argv: []string{"true"}, Host: true}); api.CodeOf(err) != api.Unavailable {
			f.Errorf("Start after Close = %v, expected UNAVAILABLE", err)
		}
	})
}

func TestDescendantsOutliveMainProcess(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		r := f.startScript("exec 5<&0; (read -r _ <&5 || echo late > f; cat f) & exit 7")
		if exit := r.Wait(); exit.Code != 7 || r.isDone() {
			f.Errorf("exit status = %v, isDone = %v; expected code 7 and false", exit, r.isDone())
		}
		f.assertEqual(r.waitForOutput(), "late\n")
	})
}

func TestOtherProcessesAreInaccessible(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		unrelated := exec.Command("sleep", "300")
		f.assertNoError(unrelated.Start())
		defer func() {
			_ = unrelated.Process.Kill()
			_ = unrelated.Wait()
		}()
		segment, err := unix.SysvShmGet(unix.IPC_PRIVATE, 4096, unix.IPC_CREAT|0o600)
		f.assertNoError(err)
		defer unix.SysvShmCtl(segment, unix.IPC_RMID, nil) //nolint:errcheck // test cleanup
		f.runConfined(`for pid in ` + strconv.Itoa(unrelated.Process.Pid) + " " + strconv.Itoa(os.Getpid()) + `; do
				assert_denied 'kill -0 $pid'; assert_denied 'cat /proc/$pid/environ'; assert_denied 'ls /proc/$pid/fd/'; assert_denied 'cat /proc/$pid/root/etc/passwd'
				assert_denied 'cd /proc/$pid && cat environ'; assert_denied 'prlimit --pid $pid --core=0'
			done
			assert_denied 'cat /proc/$PPID/environ'; assert_denied 'run_action segment ` + strconv.Itoa(segment) + `'; run_action segment new
			sleep 300 & grep -q . /proc/$!/status; kill $!; set -m; sleep 300 & kill -- -$!`)
	})
}

func TestPeerPidfdCannotSignalBroker(t *testing.T) {
	forEachBackend(t, func(f *fixture) { f.runConfined("assert_denied 'run_action peer'") })
}

func TestTerminals(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		master, terminal, err := pty.Open()
		f.assertNoError(err)
		defer master.Close()
		f.assertEqual(f.runConfined("assert_denied 'echo > /dev/tty'; assert_denied 'echo > "+terminal.Name()+"'; run_action terminal"), "typed\r\n")
		_, err = f.session.Start(Command{
			Argv: []string{"bash", "-c", "echo one > /dev/tty; echo two > /dev/stdout; tty <&1"}, Dir: f.workspace, Env: f.buildEnv(),
			Files: []*os.File{nil, terminal, terminal}, Terminal: true, Policy: f.policy,
		})
		f.assertNoError(errors.Join(err, terminal.Close()))
		out, _ := io.ReadAll(master)
		f.assertEqual(string(out), "one\r\ntwo\r\n"+terminal.Name()+"\r\n")
	})
}

func TestCommandStartsWithDefaultSignalsAndTheUsersLimits(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.assertEqual(f.runConfined("grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -Sn"),
			"SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n"+f.runOnHost("ulimit -Sn"))
	})
}

func TestSIGCHLDDoesNotInterruptFileCalls(t *testing.T) {
	f := newFixture(t, listBackends()["namespaces"], "/var/tmp")
	f.assertEqual(f.runConfined(`touch f; sh -c 'for i in $(seq 100); do true & for j in 1 2 3 4 5 6 7 8 9; do set -- *; [ "$1" = f ] || echo missed; done; done; wait'`), "")
}

func TestFailureToStartNamesItsCause(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.runOnHost("touch plain")
		for _, c := range []struct {
			program, dir string
			expected     error
		}{{"missing", f.workspace, fs.ErrNotExist}, {"./missing", f.workspace, fs.ErrNotExist}, {"./plain", f.workspace, fs.ErrPermission}} {
			if _, err := f.session.Start(Command{Argv: []string{c.program}, Dir: c.dir, Policy: f.policy}); !errors.Is(err, c.expected) {
				f.Errorf("Start(%s) = %v, expected %v", c.program, err, c.expected)
			}
		}
		_, err := f.session.Start(Command{Argv: []string{"true"}, Dir: f.workspace + "/gone", Policy: f.policy})
		f.assertEqual(err.Error(), "cannot change to the working directory "+f.workspace+"/gone: no such file or directory")
	})
}

func TestProbeSelectsRequestedBackend(t *testing.T) {
	for requested, expected := range map[string]string{"auto": Namespaces, Landlock: Landlock} {
		actual, err := New(Options{StateDir: t.TempDir(), Backend: requested}).Confinement()
		if err != nil || actual.Backend != expected || actual.Level() != "full" {
			t.Errorf("backend %s: Confinement() = %v, %v; expected full %s", requested, actual, err, expected)
		}
	}
}

func TestPartialConfinementRequiresGrantAndRestrictsWrites(t *testing.T) {
	for _, namespaces := range []bool{true, false} {
		f := newFixture(t, broker.Features{Namespaces: namespaces, Landlock: getLandlockVersion()}, "/var/tmp")
		command := Command{Argv: []string{"true"}, Dir: f.workspace, Policy: f.policy}
		if _, err := f.session.Start(command); api.CodeOf(err) != api.PolicyDenied {
			t.Errorf("Start without a grant = %v, expected POLICY_DENIED", err)
		}
		f.addGrant(policy.PartialSandbox, "")
		command.Policy = f.policy
		p, err := f.session.Start(command)
		f.assertNoError(err)
		if p.Confinement.Level() != "partial" || p.Confinement.HasBroker {
			t.Errorf("Confinement = %v, expected partial with no write set", p.Confinement)
		}
		f.runConfined("mkdir a b; echo > a/f; run_action rename a/f b/f; ln b/f a/g; echo > $TMPDIR/t; assert_denied 'echo > $OUTSIDE/f'")
	}
}

func TestPartialConfinementRestrictsTruncationUnderLandlockV2(t *testing.T) {
	f := newFixture(t, broker.Features{Landlock: 2}, "/var/tmp")
	f.addGrant(policy.PartialSandbox, "")
	f.runOnHost("echo original > $OUTSIDE/f; echo old > f")
	f.assertEqual(f.runConfined("assert_denied 'run_action truncate $OUTSIDE/f'; assert_denied 'run_action open-truncate $OUTSIDE/f'; echo newer > f; truncate -s 3 f; cat $OUTSIDE/f f"), "original\nnew")
}

func TestDropPrivilegesLeavesOnlyOpenDescriptors(t *testing.T) {
	f := newFixture(t, broker.Features{}, "/var/tmp")
	f.assertEqual(f.runOnHost("touch f; run_action drop-privileges f"), "stdout works\n")
}
