package sandbox

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"belay/api"
	"belay/internal/policy"
	"belay/internal/sandbox/seatbelt"
)

// confinedMarker is argv[1] under sandbox-exec, which cannot set argv[0]. The intended argv[0] follows the marker.
const confinedMarker = "belay-confined"

// confined is set if sandbox-exec started this process.
var confined bool

// Main runs the self-test and exits, if the arguments select it. Otherwise it returns.
func Main() {
	confined = len(os.Args) > 2 && os.Args[1] == confinedMarker
	if confined {
		os.Args = os.Args[2:]
		if os.Args[0] == selfTestName {
			os.Exit(runSelfTestChild(os.Args[1:]))
		}
	}
}

// DropPrivileges removes all access except to open descriptors. It re-executes under Seatbelt, so call it first.
func DropPrivileges() error {
	if confined {
		return nil
	}
	self, err := getExecutablePath()
	if err != nil {
		return err
	}
	return syscall.Exec(seatbelt.Program, seatbelt.NewComputeOnlyProfile(self).Argv(slices.Concat([]string{self, confinedMarker}, os.Args)...), os.Environ())
}

func getExecutablePath() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	return policy.RealPath(self)
}

// probe verifies that a real profile compiles and that a program runs under it. That fails inside another sandbox.
func (s *Sandbox) probe() (*backend, error) {
	b := &backend{Confinement{Backend: Seatbelt, Unenforced: []string{
		"landing points in a folder that is moved into place", "ending processes that detach", "keeping servers on the loopback",
	}}}
	err := s.withScratchSession(func(_ *Session, scratch string) error {
		argv := seatbelt.NewCommandProfile(newSelfTestPolicy(scratch), nil).Argv("/usr/bin/true")
		if out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, bytes.TrimSpace(out))
		}
		return nil
	})
	if err != nil {
		return nil, api.Errorf(api.SandboxUnavailable, "cannot run a command under Seatbelt: %v", err).Next("Call run with host=true, which requests the owner's approval.")
	}
	return b, nil
}

// Diagnose tests each guarantee of the sandbox with a confined command.
func (s *Sandbox) Diagnose() (Diagnosis, error) {
	b, err := s.getBackend()
	if err != nil {
		return Diagnosis{}, err
	}
	checks, err := s.runChecks(b)
	return Diagnosis{Confinement: b.Confinement, Checks: checks}, err
}

func (s *Session) startConfined(b *backend, c Command) (*Process, error) {
	if c.Policy.Client != nil {
		return nil, api.Errorf(api.SandboxUnavailable, "the commands of paired clients cannot be confined on macOS").Next("Run the daemon on Linux to serve paired clients.")
	}
	program, err := c.findProgram()
	arguments := c.Argv[1:]
	if c.execSelf {
		program, err = getExecutablePath()
		arguments = append([]string{confinedMarker}, c.Argv...)
	}
	if err != nil {
		return nil, err
	}
	configs := slices.Sorted(maps.Keys(c.Home.Files))
	if c.execSelf {
		configs = append(configs, program)
	}
	s.mu.Lock()
	profile := seatbelt.NewCommandProfile(c.Policy, s.ports, configs...)
	s.mu.Unlock()
	c.Argv = profile.Argv(append([]string{program}, arguments...)...)
	c.execSelf = false
	c.setenv("TMPDIR", c.Policy.TempDir)
	c.setenv("TMPPREFIX", c.Policy.TempDir+"/zsh") // zsh ignores TMPDIR for here-documents
	return s.start(c, b.Confinement)
}

// readProcessEnv reads the environment of the process pid.
func readProcessEnv(pid string) error {
	number, _ := strconv.Atoi(pid)
	_, err := unix.SysctlRaw("kern.procargs2", number)
	return err
}
