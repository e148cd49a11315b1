package broker

import (
	"strconv"

	"golang.org/x/sys/unix"
)

func formatTerminalPath(number uint32) string { return "/dev/pts/" + strconv.Itoa(int(number)) }

// addTerminal registers the slave of the pseudoterminal master. Terminal numbers are reused, so it stores a descriptor
// of the devpts entry, which becomes invalid when master is closed.
func (s *Session) addTerminal(v *mountView, master int) {
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return
	}
	pathFD, err := v.open(formatTerminalPath(number), unix.O_PATH, 0)
	if err != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if former, ok := s.terminals[number]; ok {
		_ = unix.Close(former)
	}
	s.terminals[number] = pathFD
}

// openTerminal opens /dev/pts/number if it is the command's terminal or one that its session created.
func (h openHandler) openTerminal(number uint32, flags int) (int, error) {
	if formatTerminalPath(number) == h.Terminal {
		return h.openAuthorized(&resolvedPath{viewPath: h.Terminal}, flags, 0)
	}
	h.Session.mu.Lock()
	defer h.Session.mu.Unlock()
	if pathFD, ok := h.Session.terminals[number]; ok {
		return h.openAuthorized(&resolvedPath{pathFD: pathFD}, flags, 0)
	}
	return 0, unix.EACCES
}

// openControllingTerminal opens the caller's controlling terminal. /dev/tty itself would refer to the daemon's.
func (h openHandler) openControllingTerminal(flags int) (int, error) {
	stat, err := h.call.readProcEntry("stat")
	if err != nil {
		return 0, err
	}
	device := uint64(stat.getStatField(statTerminal))
	if unix.Major(device) != ptsMajor {
		return 0, unix.ENXIO
	}
	return h.openTerminal(unix.Minor(device), flags)
}
