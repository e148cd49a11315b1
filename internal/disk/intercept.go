package disk

import (
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
)

// An Op is a kind of I/O call.
type Op string

// The operations that an interceptor receives. OpRename reports the destination path.
const (
	OpOpen    Op = "open"
	OpStat    Op = "stat"
	OpCreate  Op = "create"
	OpWrite   Op = "write"
	OpChmod   Op = "chmod"
	OpMkdir   Op = "mkdir"
	OpRemove  Op = "remove"
	OpRename  Op = "rename"
	OpSync    Op = "sync"
	OpSyncDir Op = "syncdir"
	OpSyncAll Op = "syncfs"
)

var (
	interceptors     sync.Map // path prefix to func(Op, string) error
	interceptorCount atomic.Int32
)

// Intercept calls before ahead of every I/O call on a path that starts with prefix, until stop is
// called. If before returns an error, the I/O call fails with it. Only tests use it, mostly through
// package disktest.
func Intercept(prefix string, before func(op Op, path string) error) (stop func()) {
	interceptors.Store(prefix, before)
	interceptorCount.Add(1)
	return sync.OnceFunc(func() {
		interceptors.Delete(prefix)
		interceptorCount.Add(-1)
	})
}

func intercept(op Op, path string) error {
	if interceptorCount.Load() == 0 {
		return nil
	}
	for prefix, before := range interceptors.Range {
		if strings.HasPrefix(path, prefix.(string)) {
			if err := before.(func(Op, string) error)(op, path); err != nil {
				return &fs.PathError{Op: string(op), Path: path, Err: err}
			}
		}
	}
	return nil
}

func runIntercepted(op Op, path string, call func() error) error {
	if err := intercept(op, path); err != nil {
		return err
	}
	return call()
}
