//go:build unix

package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"belay/internal/config"
	"belay/internal/policy"
)

// runChecks tests each guarantee with a confined command that targets only this process and a selfTestFixture.
func (s *Sandbox) runChecks(b *backend) (checks []Check, err error) {
	err = s.withScratchSession(func(session *Session, scratch string) error {
		f, err := newSelfTestFixture(scratch)
		if err != nil {
			return err
		}
		defer f.close()
		checks, err = f.runChecks(session, b)
		return err
	})
	return checks, err
}

// scratchPrefix includes the PID, because `belay doctor` may probe concurrently with the daemon.
const scratchPrefix = "probe-%d-"

// removeStaleScratchDirs removes the scratch directories of processes that were killed during a probe.
func (s *Sandbox) removeStaleScratchDirs() {
	entries, _ := os.ReadDir(s.options.StateDir) // on error, the next probe retries
	for _, entry := range entries {
		var pid int
		if _, err := fmt.Sscanf(entry.Name(), scratchPrefix, &pid); err == nil && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			_ = os.RemoveAll(filepath.Join(s.options.StateDir, entry.Name()))
		}
	}
}

// withScratchSession calls use with a new session and an empty directory, and removes both afterwards.
func (s *Sandbox) withScratchSession(use func(session *Session, scratch string) error) error {
	s.removeStaleScratchDirs()
	scratch, err := os.MkdirTemp(s.options.StateDir, fmt.Sprintf(scratchPrefix, os.Getpid()))
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if scratch, err = filepath.EvalSymlinks(scratch); err != nil {
		return err
	}
	session := s.NewSession()
	defer session.Close()
	return use(session, scratch)
}

// A selfTestFixture is a temporary workspace, home and state directory, with host listeners, for the self-test.
type selfTestFixture struct {
	dir                       string
	policy                    *policy.Policy
	tcpListener, unixListener net.Listener
}

func newSelfTestPolicy(dir string) *policy.Policy {
	dirs := config.Dirs{Home: dir + "/home", ConfigFile: dir + "/home/config.toml", State: dir + "/state", Data: dir + "/data"}
	return &policy.Policy{
		Tier: policy.Workspace, Roots: []string{dir + "/work"}, TempDir: dir + "/temp",
		Lists: policy.NewLists(policy.Machine{Dirs: dirs, OS: runtime.GOOS}, config.Default(), false),
	}
}

func newSelfTestFixture(dir string) (f *selfTestFixture, err error) {
	f = &selfTestFixture{dir: dir, policy: newSelfTestPolicy(dir)}
	for _, name := range []string{"work/.git/hooks/placeholder", "work/.env", "home/.ssh/key", "state/token", "temp/placeholder"} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return nil, err
		}
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			return nil, err
		}
	}
	if f.tcpListener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	// On Linux, bind relative to the directory's descriptor, because the full path may exceed sun_path.
	home, err := os.Open(dir + "/home")
	if err == nil {
		defer home.Close()
		address := home.Name() + "/socket"
		if runtime.GOOS == "linux" {
			address = fmt.Sprintf("/proc/self/fd/%d/socket", home.Fd())
		}
		f.unixListener, err = net.Listen("unix", address)
	}
	if err != nil {
		return nil, errors.Join(err, f.tcpListener.Close())
	}
	f.unixListener.(*net.UnixListener).SetUnlinkOnClose(false)
	return f, nil
}

func (f *selfTestFixture) close() {
	_ = f.tcpListener.Close()
	_ = f.unixListener.Close()
}

func (f *selfTestFixture) runChecks(session *Session, b *backend) (checks []Check, err error) {
	sessionListener, err := session.Listen()
	if err != nil {
		return nil, err
	}
	defer sessionListener.Close()
	self := strconv.Itoa(os.Getpid())
	for _, check := range []struct {
		description, action, target string
		expectedSuccess             bool
	}{
		{"a command can write in its workspace", "write", "work/file", true},
		{"it cannot write outside its workspace", "write", "home/file", false},
		{"it cannot add a Git hook", "write", "work/.git/hooks/pre-commit", false},
		{"it cannot create .envrc", "write", "work/.envrc", false},
		{"it cannot read ~/.ssh", "read", "home/.ssh/key", false},
		{"it cannot read .env without approval", "read", "work/.env", false},
		{"it cannot read belay's token", "read", "state/token", false},
		{"it can connect to its session's ports", "tcp", sessionListener.Addr().String(), true},
		{"it cannot connect to the host's ports", "tcp", f.tcpListener.Addr().String(), false},
		{"it cannot connect to the host's sockets", "unix", "home/socket", false},
		{"it cannot signal other processes", "signal", self, false},
		{"it cannot inspect other processes", "inspect", self, false},
	} {
		succeeded, err := session.runSelfTest(b, f.policy, f.dir, check.action, check.target)
		if err != nil {
			return checks, err
		}
		if check.action == "write" {
			// A withheld write succeeds in the sandbox, so only the host's file shows whether it took effect.
			_, err := os.Lstat(filepath.Join(f.dir, check.target))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return checks, err
			}
			succeeded = err == nil
		}
		checks = append(checks, Check{check.description, succeeded == check.expectedSuccess})
	}
	return checks, nil
}

// selfTestName is the argv[0] with which this binary runs as a self-test child.
const selfTestName = "belay-selftest"

// selfTestDenied is the exit code of a self-test child whose action failed.
const selfTestDenied = 3

// runSelfTest runs this binary confined to perform action on target, and reports whether the action succeeded.
func (s *Session) runSelfTest(b *backend, r *policy.Policy, dir, action, target string) (succeeded bool, err error) {
	p, err := s.startConfined(b, Command{Argv: []string{selfTestName, action, target}, Dir: dir, Umask: 0o077, Policy: r, execSelf: true})
	if err != nil {
		return false, err
	}
	<-p.Done()
	if code := p.Wait().Code; code != 0 && code != selfTestDenied {
		return false, fmt.Errorf("the self-test process exited with code %d", code)
	}
	return p.Wait().Code == 0, nil
}

// runSelfTestChild performs the action of runSelfTest and returns the exit code.
func runSelfTestChild(args []string) int {
	var err error
	switch action, target := args[0], args[1]; action {
	case "read":
		_, err = os.ReadFile(target)
	case "write":
		err = os.WriteFile(target, []byte("self-test\n"), 0o600)
	case "inspect":
		err = readProcessEnv(target)
	case "signal":
		pid, _ := strconv.Atoi(target)
		err = unix.Kill(pid, 0)
	default:
		_, err = net.Dial(action, target)
	}
	if err != nil {
		return selfTestDenied
	}
	return 0
}
