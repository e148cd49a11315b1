package sandbox

import (
	"encoding/gob"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"belay/internal/sandbox/broker"
)

// A Session is a group of commands that share a loopback and shared memory.
type Session struct {
	sandbox   *Sandbox
	resources *broker.Session
	tempAlias tempAlias

	mu     sync.Mutex // guards closed, launchers and forwarders
	closed bool
	// launchers has one entry for the backend, and one with zero Features for host commands.
	launchers map[broker.Features]*launcherClient
	// forwarders maps each granted host port to the listener that forwards it.
	forwarders map[int]io.Closer
}

// NewSession returns a Session. It starts no process until first use.
func (s *Sandbox) NewSession() *Session {
	return &Session{sandbox: s, resources: broker.NewSession(), launchers: map[broker.Features]*launcherClient{}, forwarders: map[int]io.Closer{}}
}

// Close kills the session's commands and waits until they have exited.
func (s *Session) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, l := range s.launchers {
		l.close()
	}
	for _, forward := range s.forwarders {
		_ = forward.Close()
	}
	s.resources.Close()
	s.tempAlias.remove()
	return nil
}

// getLauncher returns the session's launcher for f, and starts one if none is running.
func (s *Session) getLauncher(f broker.Features) (*launcherClient, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, newSessionClosedError()
	}
	if l := s.launchers[f]; l != nil && !l.closeIfExited() {
		return l, nil
	}
	attributes := &syscall.SysProcAttr{Setsid: true} // isolates the launcher from the signals of the daemon's terminal
	if f.Namespaces {
		attributes = newNamespaceAttributes(unix.CLONE_NEWNET|unix.CLONE_NEWIPC, unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_DAC_READ_SEARCH)
	}
	l, err := startHelper(launcherName, attributes, &f)
	if err == nil {
		s.launchers[f] = l
	}
	return l, err
}

// A launcherClient is the daemon's connection to a launcher or to the mounter.
type launcherClient struct {
	pid    int
	exited chan struct{}

	mu       sync.Mutex // guards input, requests and control
	input    io.Closer
	requests *gob.Encoder
	control  *os.File
}

// startHelper starts a launcher or the mounter, and sends it f unless that is nil.
func startHelper(name string, attributes *syscall.SysProcAttr, f *broker.Features) (*launcherClient, error) {
	local, remote, err := newSocketPair()
	if err != nil {
		return nil, err
	}
	l := &launcherClient{control: os.NewFile(uintptr(local), "control"), exited: make(chan struct{})}
	process := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{name}, Env: []string{"GOMAXPROCS=1"}, Dir: "/",
		ExtraFiles: []*os.File{os.NewFile(uintptr(remote), "control")}, SysProcAttr: attributes,
	}
	defer process.ExtraFiles[0].Close()
	input, inputErr := process.StdinPipe()
	output, outputErr := process.StdoutPipe()
	if err = errors.Join(inputErr, outputErr); err == nil {
		err = process.Start()
	}
	if err != nil {
		return nil, errors.Join(err, l.control.Close())
	}
	l.pid = process.Process.Pid
	l.input, l.requests = input, gob.NewEncoder(input)
	if f != nil {
		err = l.requests.Encode(f)
	}
	if errorText, _ := io.ReadAll(output); len(errorText) > 0 {
		err = errors.New(strings.TrimSpace(string(errorText)))
	}
	go func() {
		_ = process.Wait()
		close(l.exited)
	}()
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// newNamespaceAttributes returns the attributes of a helper with new user and mount namespaces, and those of cloneFlags.
func newNamespaceAttributes(cloneFlags uintptr, capabilities ...uintptr) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Setsid:      true,
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | cloneFlags,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
		// Without ambient capabilities, only root retains its capabilities across execve.
		AmbientCaps: capabilities,
	}
}

// closeIfExited reports whether the process has exited, and if so releases the connection.
func (l *launcherClient) closeIfExited() bool {
	select {
	case <-l.exited:
		l.close()
		return true
	default:
		return false
	}
}

// sendRequest sends request with files, and returns the socket on which the responses arrive.
func (l *launcherClient) sendRequest(request any, files ...*os.File) (int, error) {
	local, remote, err := newSocketPair()
	if err != nil {
		return 0, err
	}
	defer unix.Close(remote)
	fds := []int{remote}
	for _, file := range files {
		fds = append(fds, int(file.Fd()))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err = sendFDs(int(l.control.Fd()), fds...); err == nil {
		err = l.requests.Encode(request)
	}
	runtime.KeepAlive(files)
	if err != nil {
		_ = unix.Close(local)
	}
	return local, err
}

// close makes the launcher kill its commands, and waits for it to exit.
func (l *launcherClient) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.input.Close()
	_ = l.control.Close()
	<-l.exited
}
