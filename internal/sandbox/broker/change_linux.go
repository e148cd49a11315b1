package broker

import (
	"errors"

	"golang.org/x/sys/unix"

	"belay/internal/disk"
)

func (h changeHandler) createEntry(arg pathArg, kind changeKind, mode int, create func(dir int, name string, mode uint32) error) error {
	defer h.beginChange(h.pathMu.RLocker())()
	p, err := h.paths.resolveNew(arg, kind == createDir)
	if err != nil {
		return err
	}
	if err := h.auth.authorizeChange(p, kind); err != nil {
		return err
	}
	if mode, err = h.call.applyUmask(mode); err != nil {
		return err
	}
	return h.view.withParentDir(p.viewPath, func(dir int, name string) error { return create(dir, name, uint32(mode)) })
}

func (h changeHandler) mkdir(arg pathArg, mode int) error {
	if h.isYarnPrefix(arg.text) && disk.MkdirAll(arg.text, 0o755) == nil {
		return nil
	}
	err := h.createEntry(arg, createDir, mode, unix.Mkdirat)
	if errors.Is(err, unix.EEXIST) && h.isLockDir(arg.text) {
		return nil // after EEXIST pnpm calls stat(2), which would not find the redirected directory
	}
	return err
}

func (h changeHandler) mknod(arg pathArg, mode int) error {
	if kind := mode & unix.S_IFMT; kind == unix.S_IFCHR || kind == unix.S_IFBLK {
		return unix.EPERM
	}
	return h.createEntry(arg, createNode, mode, func(dir int, name string, mode uint32) error { return unix.Mknodat(dir, name, mode, 0) })
}

func (h changeHandler) symlink(target, arg pathArg) error {
	if target.err != nil {
		return target.err
	}
	defer h.beginChange(h.pathMu.RLocker())()
	p, err := h.paths.resolveNew(arg, false)
	if err != nil {
		return err
	}
	if decision := h.auth.checkWrite(p); isContentDependent(decision) {
		return h.auth.stageState(p, decision, newSymlinkState(target.text))
	}
	if err := h.auth.authorizeSymlink(p, target.text); err != nil {
		return err
	}
	return h.view.withParentDir(p.viewPath, func(dir int, name string) error { return unix.Symlinkat(target.text, dir, name) })
}

// link creates a hard link. The file can be read and written through it, so from must be readable and writable.
func (h changeHandler) link(from, to pathArg, flags int) error {
	defer h.beginChange(h.pathMu.RLocker())()
	from.emptyPath = flags&unix.AT_EMPTY_PATH != 0
	source, err := h.paths.resolve(from, flags&unix.AT_SYMLINK_FOLLOW != 0)
	if err != nil {
		return err
	}
	defer source.close()
	if !source.exists() {
		return unix.ENOENT
	}
	p, err := h.paths.resolveNew(to, false)
	if err != nil {
		return err
	}
	if err := h.auth.authorizeRead(source); err != nil {
		return err
	}
	if source.pathFD == 0 && (source.hostPath == "") != (p.hostPath == "") {
		return unix.EXDEV
	}
	if h.view.isLayered(source.viewPath) != h.view.isLayered(p.viewPath) && h.auth.checkWrite(p).Allowed() {
		return h.linkByCopy(source, p)
	}
	if !h.auth.checkWrite(source).Allowed() || h.git.findRefsGitDir(source.hostPath) != "" || h.git.findRefsGitDir(p.hostPath) != "" {
		return unix.EXDEV // git clone, pnpm and uv fall back to copying
	}
	if source.hostPath != "" && !h.isScratchPath(source.hostPath) && h.isScratchPath(p.hostPath) {
		return unix.EXDEV // no watcher would detect a write through that link
	}
	return h.paths.withPathFD(source, func(pathFD int) error {
		if err := h.authorizeHardLink(p, pathFD); err != nil {
			return err
		}
		// A write through the new link also modifies source.
		if err := h.auth.prepareChange(source, Mutation{Effect: KeepsContent}); err != nil {
			return err
		}
		if source.stat.Nlink == 0 {
			h.auth.linkedTmpfiles[source.stat.Ino] = true
		}
		return h.view.withParentDir(p.viewPath, func(dir int, name string) error {
			return unix.Linkat(unix.AT_FDCWD, formatFDPath(pathFD), dir, name, unix.AT_SYMLINK_FOLLOW)
		})
	})
}

// authorizeHardLink authorizes a hard link at p to the file pathFD, which may be a symlink.
func (h changeHandler) authorizeHardLink(p *resolvedPath, pathFD int) error {
	if target, err := h.readlink(pathFD, ""); err == nil {
		return h.auth.authorizeSymlink(p, target)
	}
	return h.auth.authorizeChange(p, createNode)
}

func (h changeHandler) unlink(arg pathArg, flags int) error {
	defer h.beginChange(h.pathMu.RLocker())()
	p, err := h.paths.resolveExisting(arg)
	if err != nil {
		return err
	}
	if p.isDir() && flags&unix.AT_REMOVEDIR == 0 {
		return unix.EISDIR
	}
	return h.removeEntryLocked(p, flags)
}

// removeEntryLocked authorizes and removes the existing entry p. The caller must hold pathMu.
func (h changeHandler) removeEntryLocked(p *resolvedPath, flags int) (err error) {
	if decision, stages := h.auth.checkStaging(p, removeEntry); stages && flags&unix.AT_REMOVEDIR == 0 {
		return h.auth.stageState(p, decision, FileState{Removed: true})
	}
	if err := h.auth.authorizeChange(p, removeEntry); err != nil {
		return err
	}
	if err = h.view.withParentDir(p.viewPath, func(dir int, name string) error { return unix.Unlinkat(dir, name, flags) }); err == nil {
		h.autoExec.recordRemoval(p)
	}
	return err
}
