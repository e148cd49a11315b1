package broker

import (
	"errors"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"

	"belay/internal/disk"
	"belay/internal/policy"
)

func (h changeHandler) rename(from, to pathArg, flags int) error {
	if flags&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE) != 0 {
		return unix.EINVAL
	}
	defer h.beginChange(&h.pathMu)()
	source, err := h.paths.resolveExisting(from)
	if err != nil {
		return err
	}
	target, err := h.paths.resolve(to, false)
	if err != nil {
		return err
	}
	exchange := flags&unix.RENAME_EXCHANGE != 0
	switch _, trailingSlash := to.lastComponent(); {
	case target.exists() && flags&unix.RENAME_NOREPLACE != 0:
		return unix.EEXIST
	case to.endsInDot():
		return unix.EBUSY
	case trailingSlash && !source.isDir():
		return unix.ENOTDIR
	case exchange && !target.exists():
		return unix.ENOENT
	case source.viewPath == target.viewPath:
		return nil
	case (source.hostPath == "") != (target.hostPath == ""), h.view.isLayered(source.viewPath) != h.view.isLayered(target.viewPath):
		return unix.EXDEV
	}
	if decision := h.auth.checkWrite(target); isContentDependent(decision) && !source.isDir() && !target.isDir() && !exchange {
		return h.renameOntoAutoExecLocked(source, target, decision)
	}
	h.auth.authorship.recordRename(source, target)
	if err := h.auth.authorizeMoveLocked(source, target, exchange); err != nil {
		return err
	}
	if exchange {
		if err := h.auth.authorizeMoveLocked(target, source, exchange); err != nil {
			return err
		}
	}
	return h.view.withParentDir(source.viewPath, func(fromDir int, fromName string) error {
		return h.view.withParentDir(target.viewPath, func(toDir int, toName string) error {
			return unix.Renameat2(fromDir, fromName, toDir, toName, uint(flags))
		})
	})
}

// renameOntoAutoExecLocked authorizes a rename by the content of source, as when Git replaces its config. It writes a
// copy to target, because the command may have source open.
func (h changeHandler) renameOntoAutoExecLocked(source, target *resolvedPath, decision policy.Decision) error {
	if err := h.auth.authorizeRead(source); err != nil {
		return err
	}
	if removal := h.auth.checkWrite(source); !removal.Allowed() && !isContentDependent(removal) {
		return h.auth.denyChange(source, removal)
	}
	// A retry after errUnprepared must find both paths unchanged.
	if err := h.auth.prepareChange(source, Mutation{Effect: Removes}); err != nil {
		return err
	}
	requested, err := h.staging.readState(source.hostPath)
	if err != nil {
		return h.auth.deny(decision)
	}
	if requested.Removed {
		return unix.ENOENT
	}
	if err := h.auth.stageState(target, decision, requested); err != nil {
		return err
	}
	return h.removeEntryLocked(source, 0)
}

// authorizeMoveLocked authorizes a rename as the removal of each entry beneath source and its creation beneath target.
func (a *authorizer) authorizeMoveLocked(source, target *resolvedPath, exchange bool) error {
	if source.hostPath == "" {
		a.Session.recordTmpEntry(target)
		return nil
	}
	for _, p := range []*resolvedPath{source, target} {
		if decision := a.checkWrite(p); !decision.Allowed() {
			return a.denyChange(p, decision)
		}
	}
	var err error
	switch {
	case a.view.isLayered(source.viewPath):
		return nil // overlayfs cannot rename a directory that has entries of the host
	case source.isDir():
		err = a.authorizeDirMoveLocked(source.hostPath, target.hostPath)
	default:
		err = a.authorizeFileMove(source.hostPath, target.hostPath, source.fileType() == unix.S_IFLNK)
	}
	if err != nil {
		return err
	}
	if err := a.prepareChange(source, Mutation{Effect: Moves, To: target.hostPath}); err != nil || exchange {
		return err
	}
	err = a.prepareChange(target, Mutation{Effect: Removes})
	if !a.createdKeyFiles[source.hostPath] && !a.Policy.Sandbox().CheckOverwrite(source.hostPath).Allowed() {
		delete(a.createdKeyFiles, target.hostPath) // the path is new, but its secret is the owner's
	}
	return err
}

// authorizeFileMove denies a rename that makes a read-denied file readable or redirects an auto-executed path.
func (a *authorizer) authorizeFileMove(from, to string, isSymlink bool) error {
	if decision := a.Policy.Sandbox().CheckMove(from, to); !decision.Allowed() {
		return a.deny(decision)
	}
	if !isSymlink {
		return nil
	}
	target, err := disk.Readlink(from)
	if err != nil {
		return err
	}
	return a.git.authorizeSymlink(to, target)
}

func (a *authorizer) authorizeDirMoveLocked(from, to string) error {
	for _, dir := range []string{from, to} {
		if a.Policy.ContainsProtected(dir) {
			return a.deny(newDirRenameDenial(dir))
		}
	}
	if a.isScratchPath(from) && a.isScratchPath(to) {
		return nil
	}
	if found, _ := a.autoExec.findChecksBeneathLocked(from); found {
		return unix.EBUSY
	}
	// An auto-executed path may move with its project, but .vscode may not be renamed to .claude.
	renamesParent := a.Policy.IsAutoExecParent(from) || a.Policy.IsAutoExecParent(to) || a.Policy.InGitDir(to)
	return a.authorizeTreeMoveLocked(from, to, renamesParent)
}

// authorizeTreeMoveLocked authorizes the move of every entry beneath from, and records both paths. pathMu
// prevents commands from adding entries meanwhile. The cost is that of listing the tree.
func (a *authorizer) authorizeTreeMoveLocked(from, to string, renamesParent bool) error {
	entries, err := disk.ReadDir(from)
	if err != nil {
		return err
	}
	if isGitDir(from) {
		if err := a.git.authorizeRepositoryMove(from, to); err != nil {
			return err
		}
	}
	for _, entry := range entries {
		source, target := path.Join(from, entry.Name()), path.Join(to, entry.Name())
		before, after := a.Policy.Sandbox().CheckWrite(source), a.Policy.Sandbox().CheckWrite(target)
		if movesWithProject := isContentDependent(before) && isContentDependent(after) && !renamesParent; !movesWithProject {
			if !before.Allowed() {
				return a.deny(before)
			} else if !after.Allowed() {
				return a.deny(after)
			}
		} else if !entry.IsDir() && !a.autoExec.allowsMove(source, target) {
			return a.deny(after)
		}
		if entry.IsDir() {
			err = a.authorizeTreeMoveLocked(source, target, renamesParent)
		} else if isSymlink := entry.Type() == fs.ModeSymlink; isSymlink && a.git.canRedirect(source) {
			err = a.authorizeFileMove(source, target, false) // the symlink already redirected an auto-executed path
		} else {
			err = a.authorizeFileMove(source, target, isSymlink)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		a.recordMutation(Mutation{Path: source, Effect: Moves, To: target})
		a.recordMutation(Mutation{Path: target})
	}
	return nil
}

// newDirRenameDenial returns the decision for renaming a directory that contains a path on a deny list.
func newDirRenameDenial(dir string) policy.Decision {
	return policy.Decision{Rule: policy.RuleDenyRead, Entry: "or contains a path that is", Action: "rename", Subject: dir}
}
