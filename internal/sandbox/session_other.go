//go:build !linux

package sandbox

import (
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"
)

// groupPollInterval is how often processGroup.wait tests for remaining processes.
const groupPollInterval = 20 * time.Millisecond

type backend struct{ Confinement }

// A Session is a group of commands that are killed together.
type Session struct {
	sandbox *Sandbox

	mu      sync.Mutex // guards closed, running and ports
	closed  bool
	running map[*Process]bool
	ports   []int // loopback ports opened by Listen
}

// NewSession returns an empty Session.
func (s *Sandbox) NewSession() *Session { return &Session{sandbox: s, running: map[*Process]bool{}} }

// Listen returns a listener on the host's loopback that the session's later commands may connect to.
func (s *Session) Listen() (net.Listener, error) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ports = append(s.ports, listener.Addr().(*net.TCPAddr).Port)
	return listener, nil
}

// Publish is a no-op on this OS, where the session's loopback is the host's.
func (s *Session) Publish(int) (io.Closer, error) { return io.NopCloser(nil), nil }

// Close kills the session's commands.
func (s *Session) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for p := range s.running {
		p.Kill()
	}
	return nil
}

func (s *Session) startOnHost(c Command) (*Process, error) {
	return s.start(c, Confinement{Backend: Host})
}

func (s *Session) start(c Command, confinement Confinement) (*Process, error) {
	program, err := c.findProgram()
	if err != nil {
		return nil, err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, newSessionClosedError()
	}
	process, group, err := startProcessGroup(program, &c, c.fillFiles(null))
	if err != nil {
		return nil, err
	}
	p := newProcess(confinement)
	p.rootID = int(group)
	s.running[p] = true
	go s.waitForExit(p, process)
	return p, nil
}

func (s *Session) waitForExit(p *Process, process *os.Process) {
	p.exit = ExitStatus{Code: -1}
	if state, err := process.Wait(); err == nil {
		p.exit = newExitStatus(state.Sys().(syscall.WaitStatus))
	}
	close(p.exited)
	processGroup(p.rootID).wait()
	groupCloseMu.Lock()
	close(p.done)
	processGroup(p.rootID).close()
	groupCloseMu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.running, p)
}

// groupCloseMu orders Signal with the closing of Process.done and its processGroup, whose ID may then be reused.
var groupCloseMu sync.Mutex

// Signal sends sig to the main process and its descendants.
func (p *Process) Signal(sig syscall.Signal) {
	groupCloseMu.Lock()
	defer groupCloseMu.Unlock()
	if !p.isDone() {
		processGroup(p.rootID).signal(sig)
	}
}

// Kill kills the main process and its descendants.
func (p *Process) Kill() { p.Signal(syscall.SIGKILL) }

// OwnsConnection returns false, because only Linux's backends can identify the client of a connection.
func (p *Process) OwnsConnection(_, _ netip.AddrPort) bool { return false }
