package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"belay/api"
	"belay/internal/policy"
	"belay/internal/sandbox/broker"
)

// A backend is a set of confinement features with the state that its commands share.
type backend struct {
	Confinement
	features   broker.Features
	supervisor *broker.Supervisor
	mounter    mounterClient
	// skippedBackends has the error of each preferred backend that failed.
	skippedBackends []string
}

func (s *Sandbox) newBackend(f broker.Features) *backend {
	b := &backend{Backend: Landlock, features: f}
	if f.Namespaces {
		b.Backend = Namespaces
	}
	if f.Broker {
		b.HasBroker, b.HasDirectReads = true, f.Landlock > 0
		b.supervisor = broker.NewSupervisor(f, filepath.Join(s.options.StateDir, "commits"))
		return b
	}
	b.Unenforced = []string{"deny-read (belay's own token too)", "landing points", "the host's Unix sockets"}
	if !f.Namespaces {
		b.Unenforced = append(b.Unenforced, "network", "other processes", "modes and times of files")
	}
	if f.Landlock == 1 {
		b.Unenforced = append(b.Unenforced, "(renames between folders fail on this kernel)")
	}
	return b
}

// listCandidates returns the feature sets to probe, in order of preference.
func (s *Sandbox) listCandidates() (list []broker.Features) {
	f := broker.Features{Landlock: getLandlockVersion(), PidfdGetfd: probePidfdGetfd(), UseProcMem: !probeProcessVMReadv()}
	for _, f.Broker = range []bool{true, false} {
		if s.options.Backend != Landlock && (f.PidfdGetfd || !f.Broker) {
			withNamespaces := f
			withNamespaces.Namespaces = true
			list = append(list, withNamespaces)
		}
		if s.options.Backend != Namespaces && f.Landlock > 0 {
			list = append(list, f)
		}
	}
	return list
}

// probeProcessVMReadv makes an empty transfer, which fails only if a seccomp filter or the kernel rejects the call.
func probeProcessVMReadv() bool {
	_, err := unix.ProcessVMReadv(os.Getpid(), nil, nil, 0)
	return err == nil
}

func probePidfdGetfd() bool {
	self, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return false
	}
	defer unix.Close(self)
	fd, err := unix.PidfdGetfd(self, self, 0)
	return err == nil && unix.Close(fd) == nil
}

// probe returns the first candidate backend under which a command runs. A feature test is not enough: AppArmor allows
// creating a namespace and then denies the first mount in it.
func (s *Sandbox) probe() (*backend, error) {
	var reasons []string
	for _, f := range s.listCandidates() {
		b := s.newBackend(f)
		err := s.testBackend(b)
		if err == nil {
			b.skippedBackends = reasons
			return b, nil
		}
		reasons = append(reasons, fmt.Sprintf("%s (%s): %v", b.Backend, b.Level(), err))
	}
	if getLandlockVersion() == 0 {
		reasons = append(reasons, "landlock: not supported by the kernel")
	}
	return nil, api.Errorf(api.SandboxUnavailable, "commands cannot be confined on this machine. %s", strings.Join(reasons, "; ")).
		Next("Ask the owner to allow user namespaces (see `belay doctor`) or to enable Landlock. File tools still work, and run with host=true requests approval to run unconfined.")
}

func (s *Sandbox) testBackend(b *backend) error {
	return s.withScratchSession(func(session *Session, scratch string) error {
		succeeded, err := session.runSelfTest(b, &policy.Policy{TempDir: scratch}, scratch, "write", "file")
		if err == nil && !succeeded {
			err = errors.New("a confined command could not write to its temp directory")
		}
		return err
	})
}
