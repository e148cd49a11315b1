package broker

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"
)

// maxIdleThreads limits the threads that are retained for reuse.
const maxIdleThreads = 4

// runOnThread calls work on a thread with no capabilities. If dropping them failed, work receives the error.
func (s *Supervisor) runOnThread(work func(error)) {
	select {
	case s.work <- work:
	default:
		go s.runThread(work)
	}
}

// runThread never unlocks its OS thread, so the thread exits with the goroutine.
func (s *Supervisor) runThread(work func(error)) {
	runtime.LockOSThread()
	err := dropCapabilities()
	work(err)
	for s.idleThreads.Add(1) <= maxIdleThreads {
		work = <-s.work
		s.idleThreads.Add(-1)
		work(err)
	}
	s.idleThreads.Add(-1)
}

// dropCapabilities clears the capabilities of the calling thread and blocks its signals.
func dropCapabilities() error {
	// A signal during SECCOMP_IOCTL_NOTIF_ADDFD would lose the reply.
	var allSignals unix.Sigset_t
	allSignals.Val[0] = ^uint64(0)
	var emptyCapabilities [2]unix.CapUserData
	return errors.Join(
		unix.PthreadSigmask(unix.SIG_BLOCK, &allSignals, nil),
		unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &emptyCapabilities[0]))
}
