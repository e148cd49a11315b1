package job

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// createScriptFile returns a memfd that contains text. It is sealed because bash reads a script
// incrementally, and what runs must be what was approved and recorded.
func createScriptFile(_, text string) (*os.File, error) {
	fd, err := unix.MemfdCreate("command", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "command")
	if _, err = file.WriteAt([]byte(text), 0); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_GROW|unix.F_SEAL_SHRINK)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// growPipe sets the pipe's capacity to chunkBytes. It is an optimization, so errors are ignored.
func growPipe(pipe *os.File) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, chunkBytes) })
	}
}
