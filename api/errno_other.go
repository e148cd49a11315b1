//go:build !windows

package api

import "syscall"

func classifyErrno(syscall.Errno) Code { return IOError }
