package broker

import (
	"sync"

	"golang.org/x/sys/unix"

	"belay/internal/disk"
)

// A Session tracks the ports, terminals and System V objects that a session's commands created in the host's namespaces.
type Session struct {
	mu sync.Mutex // guards all fields
	// listeners contains the inode of each listening socket in the host's network namespace.
	listeners map[uint64]bool
	// abstractSockets contains the names of the session's abstract Unix sockets in that namespace.
	abstractSockets map[string]bool
	// forwardedPorts contains the ports of the session's loopback that are forwarded to the host's.
	forwardedPorts map[int]bool
	// udpSockets contains the inode of each UDP socket in that namespace.
	udpSockets map[uint64]bool
	// tmpEntries contains the names that commands have created in the host's /tmp.
	tmpEntries map[string]bool
	terminals  map[uint32]int
	ipcObjects map[systemVObject]bool
}

// NewSession returns an empty Session.
func NewSession() *Session {
	return &Session{
		listeners:       map[uint64]bool{},
		abstractSockets: map[string]bool{},
		forwardedPorts:  map[int]bool{},
		udpSockets:      map[uint64]bool{},
		tmpEntries:      map[string]bool{},
		terminals:       map[uint32]int{},
		ipcObjects:      map[systemVObject]bool{},
	}
}

// AddListener lets the session's commands connect to a listening TCP socket.
func (s *Session) AddListener(fd int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners[getInode(fd)] = true
}

// AddForwardedPort marks port as forwarded to the host's loopback. Connecting to it then requires a grant.
func (s *Session) AddForwardedPort(port int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forwardedPorts[port] = true
}

// Close releases the session's terminals and removes its System V objects and its entries of /tmp.
func (s *Session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, pathFD := range s.terminals {
		_ = unix.Close(pathFD)
	}
	for object := range s.ipcObjects {
		object.remove()
	}
	for name := range s.tmpEntries {
		_ = disk.RemoveAll("/tmp/" + name) // most are already removed
	}
	clear(s.tmpEntries)
	clear(s.terminals)
	clear(s.ipcObjects)
}
