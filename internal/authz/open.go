package authz

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"runtime"

	"belay/internal/call"
	"belay/internal/disk"
	"belay/internal/policy"
)

// A File is an open regular file that a call may read. ReadAt fails once the
// call is canceled, which interrupts the scan of a large file.
type File struct {
	io.ReadCloser

	// Path is the real path.
	Path string
	Size int64
	// Notes reports if a confusable path was substituted for the requested one.
	Notes []string

	ctx      context.Context
	readerAt io.ReaderAt
}

// ReadAt implements [io.ReaderAt].
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.ctx.Err(); err != nil {
		return 0, err
	}
	return f.readerAt.ReadAt(p, offset)
}

// OpenFile authorizes and opens the file that a request names, or else the only confusable one.
func (a *Authorizer) OpenFile(ctx context.Context, c *call.Call, name string) (*File, error) {
	if file := openWithoutResolving(ctx, c, name); file != nil {
		return file, nil
	}
	path, err := a.AuthorizePath(ctx, c, policy.Read, name)
	if err != nil {
		return nil, err
	}
	var notes []string
	file, info, err := disk.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		notes = make([]string, 1)
		if path, notes[0], err = a.AuthorizeConfusable(ctx, c, policy.Read, path); err != nil {
			return nil, err
		}
		file, info, err = disk.Open(path)
	}
	if typeErr, ok := errors.AsType[*disk.KindError](err); ok {
		return nil, c.NewFileTypeError(path, typeErr.Mode)
	} else if err != nil {
		return nil, err
	}
	return &File{ReadCloser: file, Path: path, Size: info.Size(), Notes: notes, ctx: ctx, readerAt: file}, nil
}

// openWithoutResolving is the fast path of OpenFile, for a path that is already real and needs no
// grant. It saves one system call per component: disk.Open fails on any symbolic link, so its
// success proves that the checked path is real. It returns nil for every other path, and on
// systems where a file has several names even without links.
func openWithoutResolving(ctx context.Context, c *call.Call, name string) *File {
	path, err := MakeAbsolute(c, name)
	if err != nil || runtime.GOOS != "linux" || path != filepath.Clean(path) {
		return nil
	}
	if decision := c.Policy.CheckRead(path); !decision.Allowed() || decision.GrantID != "" {
		return nil
	}
	file, info, err := disk.Open(path)
	if err != nil {
		return nil
	}
	return &File{ReadCloser: file, Path: path, Size: info.Size(), ctx: ctx, readerAt: file}
}
