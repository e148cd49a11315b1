package sandbox

import (
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"belay/api"
	"belay/internal/sandbox/broker"
)

func (s *Session) startOnHost(c Command) (*Process, error) {
	return s.start(&backend{Backend: Host}, &c, mountConfig{}, nil)
}

func (s *Session) startConfined(b *backend, c Command) (*Process, error) {
	var mounts mountConfig
	var trees []*os.File
	var err error
	if b.features.Namespaces {
		mounts, err = newMountConfig(&c)
		if err == nil {
			err = s.forwardHostPorts(b, c.Policy.Network().HostPorts())
		}
		if err == nil {
			trees, err = b.cloneHomeTrees(&c, &mounts)
		}
		for _, tree := range trees {
			defer tree.Close()
		}
	} else {
		mounts.Writable = listWritableDirs(c.Policy)
	}
	if err != nil {
		return nil, err
	}
	temp := "/tmp"
	if mounts.TempDir == "" {
		temp = s.tempAlias.ensure(c.Policy.TempDir)
	}
	c.setenv("TMPDIR", temp)
	if mounts.TempDir == "" {
		c.setenv("TMPPREFIX", temp+"/zsh") // zsh ignores TMPDIR for here-documents
	}
	if b.features.Landlock == 0 {
		return s.start(b, &c, mounts, trees)
	}
	mounts.Readable, mounts.Listable = listReadRules(b.features, &c, mounts)
	ruleset, err := newRuleset(b.features, mounts)
	if err != nil {
		return nil, err
	}
	defer ruleset.Close()
	return s.start(b, &c, mounts, append([]*os.File{ruleset}, trees...))
}

// start sends the launcher a spawn request for c. The descriptors in files are sent before c.Files.
func (s *Session) start(b *backend, c *Command, mounts mountConfig, files []*os.File) (*Process, error) {
	if len(c.Files) > maxInheritedFiles {
		return nil, api.Errorf(api.Internal, "Command.Files has %d entries; the maximum is %d", len(c.Files), maxInheritedFiles)
	}
	program, err := c.findProgram()
	if err != nil {
		return nil, err
	}
	l, err := s.getLauncher(b.features)
	if err != nil {
		return nil, err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	request := &spawnRequest{Program: program, Argv: c.Argv, Env: c.Env, Dir: c.Dir, Umask: int(c.Umask), Terminal: c.Terminal, Mounts: mounts}
	request.Rlimits = l.computeRlimits(c.Limits, b.features)
	request.DirectReads = c.DirectReads != nil
	socket, err := l.sendRequest(request, append(files, c.fillFiles(null)...)...)
	if err != nil {
		return nil, err
	}
	command := broker.Command{Policy: c.Policy, Recorder: c.Recorder, Approver: c.Approver, Session: s.resources, HostTmpEntries: mounts.HostTmpEntries, PrivateTmp: mounts.TempDir != "", PrivateShm: mounts.PrivateShm, Umask: request.Umask}
	command.OnListen, command.OnInstall = c.OnListen, c.OnInstall
	command.Sanitized, command.MasksHome = c.Home.Files, c.Home.isMasked
	for _, dir := range c.Home.Layers {
		command.LayeredDirs = append(command.LayeredDirs, dir.Path)
	}
	command.Redirect, command.JDKPatches = c.Redirect, c.JDKPatches
	if c.DirectReads != nil {
		command.MayExecute = c.DirectReads.MayExecute
	}
	if c.Terminal {
		command.Terminal, _ = os.Readlink("/proc/self/fd/" + strconv.Itoa(int(c.Files[1].Fd()))) // on error, the terminal cannot be opened by path
	}
	return waitForStart(b, request, socket, command)
}

// waitForStart reads init's messages until the command has started, and then starts its broker and waitForExit.
func waitForStart(b *backend, request *spawnRequest, socket int, command broker.Command) (*Process, error) {
	var brokerFDs []int
	for {
		m, fds, sender, err := receiveMessage(socket)
		switch {
		case err != nil:
			err = fmt.Errorf("the launcher did not start the command: %w", err)
		case m.kind == messageFailed:
			err = m.toError(request)
		case m.kind == messageListener:
			brokerFDs = fds
			continue
		default:
			p := newProcess(b.Confinement)
			p.rootID = sender
			brokerDone := make(chan struct{})
			if brokerFDs == nil {
				close(brokerDone)
			} else {
				command.Listener, command.Root, command.InitPID = brokerFDs[0], brokerFDs[1], sender
				command.Denials = new(broker.DenialLog)
				p.denials = command.Denials
				b.supervisor.Serve(command, func(err error) { p.handleBrokerExit(err, brokerDone) })
			}
			go p.waitForExit(socket, brokerDone)
			return p, nil
		}
		closeAll(append(brokerFDs, socket))
		return nil, err
	}
}

func (m *message) toError(request *spawnRequest) error {
	operation, errno := m.getOperation(), syscall.Errno(m.value)
	switch operation {
	case opExec:
		return &os.PathError{Op: operation, Path: request.Argv[0], Err: errno}
	case opChdir:
		return api.AsError(fmt.Errorf("cannot change to the working directory %s: %w", request.Dir, errno))
	}
	return api.Errorf(api.SandboxUnavailable, "sandbox setup failed: %s: %v", operation, errno)
}

func (p *Process) handleBrokerExit(err error, brokerDone chan<- struct{}) {
	defer close(brokerDone)
	if err != nil {
		slog.Error("the broker failed", "error", err)
		p.Kill()
	}
}

func (p *Process) waitForExit(socket int, brokerDone <-chan struct{}) {
	defer close(p.done)
	defer unix.Close(socket)
	m, _, _, err := receiveMessage(socket)
	p.exit = newExitStatus(syscall.WaitStatus(m.value))
	if err != nil {
		p.exit = newExitStatus(syscall.WaitStatus(unix.SIGKILL)) // init itself was killed
	}
	close(p.exited)
	for err == nil {
		_, _, _, err = receiveMessage(socket)
	}
	<-brokerDone
}

// Signal sends sig to the main process and all its descendants.
func (p *Process) Signal(sig syscall.Signal) {
	if p.isDone() {
		return
	}
	for _, pid := range broker.ListDescendants(p.rootID) {
		_ = unix.Kill(pid, sig) // the process may already have exited
	}
}

// Kill kills the main process and all its descendants asynchronously. Done is closed when they have exited.
func (p *Process) Kill() {
	go func() {
		for delay := killInterval; !p.isDone(); delay = min(2*delay, time.Second) {
			killTree(p.rootID, p.Confinement.Backend == Namespaces)
			select {
			case <-p.done:
			case <-time.After(delay):
			}
		}
	}()
}
