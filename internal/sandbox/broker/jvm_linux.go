package broker

import (
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// maxJDKFileBytes limits the size of a file that is patched.
const maxJDKFileBytes = 8 << 20

// patchJDKFile returns a descriptor to give the caller in place of fd, which is the file p opened for reading. It is
// fd itself unless the caller is a JVM and JDKPatches has an entry for p. It closes fd if it does not return it.
func (h openHandler) patchJDKFile(p *resolvedPath, fd int) (int, error) {
	patch := h.JDKPatches[p.viewPath[strings.LastIndexByte(p.viewPath, '/')+1:]]
	if patch == nil || p.fileType() != unix.S_IFREG || p.stat.Size > maxJDKFileBytes || !h.isJVM() {
		return fd, nil
	}
	file := os.NewFile(uintptr(fd), p.viewPath)
	defer file.Close()
	original, err := io.ReadAll(io.LimitReader(file, maxJDKFileBytes))
	if err != nil {
		return -1, unix.EIO
	}
	patched, err := unix.MemfdCreate(path.Base(p.viewPath), unix.MFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	if _, err := unix.Pwrite(patched, patch(original), 0); err != nil {
		_ = unix.Close(patched)
		return -1, err
	}
	return patched, nil
}

// isJVM reports whether the caller is the java launcher. Other programs, such as cp and keytool, get the real files.
func (h openHandler) isJVM() bool { return path.Base(h.call.readExecutablePath()) == "java" }
