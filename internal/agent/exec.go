package agent

import (
	"os"
	"os/exec"
	"syscall"
)

// Exec replaces this process with argv, unconfined. It returns only on failure, which is always on Windows.
func Exec(argv, environment []string) error {
	program, err := exec.LookPath(argv[0])
	if err != nil {
		return err
	}
	return &os.PathError{Op: "exec", Path: program, Err: syscall.Exec(program, argv, environment)}
}
