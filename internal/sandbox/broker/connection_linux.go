package broker

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// OwnsConnection reports whether a descendant of initPID has the TCP socket that connects client to server.
func OwnsConnection(initPID int, client, server netip.AddrPort) bool {
	for _, table := range []string{"tcp6", "tcp"} {
		if inode := findSocketInode("/proc/"+strconv.Itoa(initPID)+"/net/"+table, client, server); inode != 0 {
			return listSocketInodes(initPID)[inode]
		}
	}
	return false
}

// findSocketInode returns the inode of the socket with the given addresses in table, such as /proc/net/tcp, or 0.
func findSocketInode(table string, local, remote netip.AddrPort) uint64 {
	const localField, remoteField, inodeField = 1, 2, 9
	file, err := os.Open(table)
	if err != nil {
		return 0 // IPv6 is disabled, or the process has exited
	}
	defer file.Close()
	for lines := bufio.NewScanner(file); lines.Scan(); {
		fields := strings.Fields(lines.Text())
		if len(fields) > inodeField && parseTableAddress(fields[localField]) == local && parseTableAddress(fields[remoteField]) == remote {
			if inode, _ := strconv.ParseUint(fields[inodeField], 10, 64); inode != 0 {
				return inode
			}
		}
	}
	return 0
}

// parseTableAddress parses ADDRESS:PORT in hexadecimal, where ADDRESS consists of 32-bit words in host byte order.
func parseTableAddress(text string) netip.AddrPort {
	addressText, portText, _ := strings.Cut(text, ":")
	words, _ := hex.DecodeString(addressText)
	for offset := 0; offset+4 <= len(words); offset += 4 {
		binary.NativeEndian.PutUint32(words[offset:], binary.BigEndian.Uint32(words[offset:]))
	}
	address, _ := netip.AddrFromSlice(words)
	port, _ := strconv.ParseUint(portText, 16, 16)
	return netip.AddrPortFrom(address.Unmap(), uint16(port))
}

// listSocketInodes returns the inodes of the sockets that the descendants of initPID have open.
func listSocketInodes(initPID int) map[uint64]bool {
	inodes := map[uint64]bool{}
	for _, pid := range ListDescendants(initPID) {
		dir := "/proc/" + strconv.Itoa(pid) + "/fd/"
		entries, _ := os.ReadDir(dir) // empty for an exited process
		for _, entry := range entries {
			target, _ := os.Readlink(dir + entry.Name())
			inode, _ := strconv.ParseUint(strings.TrimSuffix(strings.TrimPrefix(target, "socket:["), "]"), 10, 64)
			inodes[inode] = true
		}
	}
	return inodes
}

// redirectConnect returns the address that replaces a, which is the address to, for socket. It returns nil if none does.
func (h socketHandler) redirectConnect(socket int, a sockaddr, to netip.AddrPort) sockaddr {
	if h.Redirect == nil || !to.Addr().IsLoopback() {
		return nil
	}
	if kind, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE); kind != unix.SOCK_STREAM {
		return nil
	}
	port := h.Redirect(to)
	if port == 0 {
		return nil
	}
	binary.BigEndian.PutUint16(a[2:], uint16(port))
	if loopback := netip.AddrFrom4([4]byte{127, 0, 0, 1}); a.family() == unix.AF_INET {
		copy(a[4:], loopback.AsSlice())
	} else {
		mapped := loopback.As16()
		copy(a[8:], mapped[:])
	}
	return a
}
