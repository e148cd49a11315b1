package exec_test

import (
	"os"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"belay/internal/belaytest"
)

// withDeniedSyscalls calls start on a thread whose child processes get EPERM from calls and from
// creating a user namespace, as in a container. filterFlags are those of seccomp(2).
func withDeniedSyscalls(t *testing.T, filterFlags uintptr, calls []uint32, start func()) {
	const statement, branch = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_K
	deny := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)}
	filter := []unix.SockFilter{{Code: statement}}
	for _, call := range calls {
		filter = append(filter, unix.SockFilter{Code: branch | unix.BPF_JEQ, K: call, Jf: 1}, deny)
	}
	filter = append(filter,
		unix.SockFilter{Code: branch | unix.BPF_JEQ, K: unix.SYS_CLONE, Jf: 3},
		unix.SockFilter{Code: statement, K: 16}, // the first argument
		unix.SockFilter{Code: branch | unix.BPF_JSET, K: unix.CLONE_NEWUSER, Jf: 1}, deny,
		unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW})
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // the thread, and so its filter, exits with the goroutine
		program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		if listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, filterFlags, uintptr(unsafe.Pointer(&program))); errno != 0 {
			t.Errorf("installing the seccomp filter failed: %v", errno)
		} else if filterFlags&unix.SECCOMP_FILTER_FLAG_NEW_LISTENER != 0 {
			t.Cleanup(func() { _ = unix.Close(int(listener)) })
		}
		start()
	}()
	<-done
}

// serveWithDeniedSyscalls starts a daemon under withDeniedSyscalls. It returns a Caller and the
// result of `belay doctor` under the same filter.
func serveWithDeniedSyscalls(t *testing.T, env *belaytest.Env, filterFlags uintptr, calls ...uint32) (call belaytest.Caller, doctor belaytest.Result) {
	withDeniedSyscalls(t, filterFlags, calls, func() {
		doctor = env.RunCLI("doctor")
		env.Server()
	})
	return env.GRPC(), doctor
}

func TestWithoutUserNamespacesLandlockEnforcesTheSameRules(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t, belaytest.Unprivileged)
	call, doctor := serveWithDeniedSyscalls(t, env, 0, unix.SYS_UNSHARE, unix.SYS_PIDFD_GETFD, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV)
	if doctor.ExitCode != 0 || !strings.Contains(doctor.Stdout, "sandbox: landlock, full") || !strings.Contains(doctor.Stdout, "user namespaces") {
		t.Errorf("belay doctor = %v, expected exit code 0, full Landlock and a note on user namespaces", doctor)
	}
	call("run", Args{"command": "umask 077; echo > f; stat -c %a f; echo > .envrc"}).AssertOK().
		AssertField("data.stdout", "600\n").AssertField("data.sandbox.backend", "landlock").AssertField("data.sandbox.level", "full").AssertField("data.blocked.0.target", ".envrc")
}

func TestWithoutBrokerCommandsRequireApproval(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t, belaytest.Unprivileged)
	// A process can have only one seccomp listener, and WSL2 installs its own.
	call, doctor := serveWithDeniedSyscalls(t, env, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	if doctor.ExitCode != 1 || !strings.Contains(doctor.Stdout, "not enforced: it cannot read ~/.ssh") {
		t.Errorf("belay doctor = %v, expected exit code 1 and the ~/.ssh rule reported as not enforced", doctor)
	}
	belaytest.AssertExit(t, doctor, 1, "not enforced: it cannot create .envrc")
	call("run", Args{"command": "echo > f"}).AssertError("APPROVAL_REQUIRED", "landing points")
	env.WriteFile(env.Config, "sandbox.accept_partial = true\n")
	call("run", Args{"command": "echo > f && ! echo > ~/f"}).AssertOK().AssertField("data.exit_code", "0").AssertField("data.sandbox.level", "partial")
}

func TestWithoutBackendCommandsFailAndFileToolsWork(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t, belaytest.Unprivileged)
	call, doctor := serveWithDeniedSyscalls(t, env, 0, unix.SYS_LANDLOCK_CREATE_RULESET)
	if doctor.ExitCode != 1 || !strings.Contains(doctor.Stdout, "cannot be confined") {
		t.Errorf("belay doctor = %v, expected exit code 1 and \"cannot be confined\"", doctor)
	}
	call("run", Args{"command": "echo > ran"}).AssertError("SANDBOX_UNAVAILABLE", "Landlock")
	call("write", Args{"path": "f", "content": "text"}).AssertOK()
	if _, err := os.Stat(env.Path("ran")); err == nil {
		t.Error("the file ran exists, expected the command to be rejected")
	}
}

func TestDoctorPassesWhenWritesAreWithheld(t *testing.T) {
	forBothBackends(t, func(s *commandFixture) {
		belaytest.AssertExit(s.t, s.RunCLI("doctor"), 0, "it cannot add a Git hook", "it cannot create .envrc")
	})
}

func TestDoctorNamesABrokenSettingAndPrintsTheProfile(t *testing.T) {
	t.Parallel()
	env := belaytest.New(t)
	env.WriteFile(env.Config, "tire = 'full'\n")
	if result := env.RunCLI("doctor"); result.ExitCode != 1 || strings.Count(result.Stdout, "FAILED") != 1 || !strings.Contains(result.Stdout, "tire") {
		t.Errorf("belay doctor = %v, expected exit code 1 and one FAILED check that names the key tire", result)
	}
	if profile := env.RunCLI("doctor", "--apparmor").Stdout; !strings.Contains(profile, `profile belay "`+env.Binary+`"`) {
		t.Errorf("belay doctor --apparmor printed %s, expected a profile for the binary's path", profile)
	}
}

// forEachBackendAndUser runs scenario on both backends, as the current user and unprivileged.
func forEachBackendAndUser(t *testing.T, scenario func(env *belaytest.Env, run func(script string) belaytest.Outcome)) {
	for _, backend := range []string{"namespaces", "landlock"} {
		for user, options := range map[string][]belaytest.Option{"current-user": nil, "unprivileged": {belaytest.Unprivileged}} {
			t.Run(backend+"/"+user, func(t *testing.T) {
				t.Parallel()
				env := belaytest.New(t, options...)
				env.Environ = append(env.Environ, "BELAY_SANDBOX_BACKEND="+backend)
				scenario(env, func(script string) belaytest.Outcome {
					t.Helper()
					outcome := env.GRPC()("run", Args{"command": "set -e\n" + script, "timeout_ms": 600_000}).AssertOK().AssertField("data.sandbox.backend", backend)
					if outcome.Get("data.exit_code") != "0" {
						t.Fatalf("script %s\nexited with a nonzero code:\n%s%s\nblocked: %s", script, outcome.Get("data.stdout"), outcome.Get("data.stderr"), outcome.Get("data.blocked"))
					}
					return outcome
				})
			})
		}
	}
}

func TestLargeAndSymlinkedDenyListsAreEnforced(t *testing.T) {
	t.Parallel()
	forEachBackendAndUser(t, func(env *belaytest.Env, run func(string) belaytest.Outcome) {
		env.WriteFile(env.Config, "deny_read.add = ['vault/**', '~/linked/secret', '~/dangling']\n")
		env.RunShell(`mkdir vault ~/real; (cd vault; touch {1..200}); echo MARKER | tee vault/7 ~/real/secret; ln -s real ~/linked; ln -s nowhere ~/dangling`)
		run("echo hi; cat vault/7 ~/linked/secret ~/real/secret ~/dangling || true").AssertField("data.stdout", "hi\n").AssertField("data.blocked.0.target", "vault/7")
	})
}

func TestFileInTempIsTheSameForCommandsAndTools(t *testing.T) {
	t.Parallel()
	forEachBackendAndUser(t, func(env *belaytest.Env, run func(string) belaytest.Outcome) {
		path := strings.TrimSpace(run(`echo kept > $TMPDIR/note; test $(stat -c %a $TMPDIR) = 700; echo $TMPDIR/note`).Get("data.stdout"))
		run("cat "+path).AssertField("data.stdout", "kept\n")
		env.GRPC()("read", Args{"path": path}).AssertOK().AssertField("data.text", "kept\n")
	})
}

func TestCommandCannotAccessDaemon(t *testing.T) {
	t.Parallel()
	forEachBackendAndUser(t, func(env *belaytest.Env, run func(string) belaytest.Outcome) {
		run(`cat `+env.State+`/token && exit 1
			: < /dev/tcp/`+strings.Replace(env.Server().Address, ":", "/", 1)+` && exit 1
			grep -l BELAY_STATE_DIR /proc/[0-9]*/environ && exit 1; true`).AssertField("data.stdout", "")
	})
}

func TestLandlockSuggestsTMPDIRForTmpAccess(t *testing.T) {
	s := newCommandFixture(t, "landlock")
	s.call("write", Args{"path": "/tmp/belay-scratch-note", "content": "kept"}).AssertOK()
	s.assertRunText(Args{"command": "cat /tmp/belay-scratch-note"}, "use $TMPDIR")
	s.assertRunText(Args{"command": "echo >/tmp/belay-scratch-note; true"}, "use $TMPDIR")
	s.assertStdout("cat $TMPDIR/belay-scratch-note", "kept")
}

func TestDaemonRejectsBackendMismatch(t *testing.T) {
	s := newCommandFixture(t, "landlock")
	s.Environ = append(s.Environ, "BELAY_SANDBOX_BACKEND=namespaces")
	s.runCommand("true").AssertError("SANDBOX_UNAVAILABLE", "sandbox.backend is namespaces")
}
