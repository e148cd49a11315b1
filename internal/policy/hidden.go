package policy

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
)

// ResolvePath resolves an absolute path from the caller with RealPath, or with
// RealPathNoFollow unless follow is set. If the path is hidden from the caller, it
// returns neither the target nor the error, since both would leak information.
func (p *Policy) ResolvePath(path string, follow bool) (target string, hidden bool, err error) {
	if p.NoEffectsReason != "" {
		return "", true, nil
	}
	if err := validatePath(path); err != nil {
		return "", false, err
	}
	resolve := RealPathNoFollow
	if follow {
		resolve = RealPath
	}
	target, err = resolve(path)
	lastPath := target
	if apiErr, ok := errors.AsType[*fs.PathError](err); ok {
		lastPath = apiErr.Path
	}
	if p.IsHidden(lastPath) {
		return "", true, nil
	}
	return target, false, err
}

// IsHidden reports whether a real path is outside all of a paired client's directories.
func (b *Bounds) IsHidden(path string) bool {
	return b.Client != nil && !b.Contains(b.TempDir, path) &&
		!slices.ContainsFunc(b.Client.Dirs, func(dir ClientDir) bool { return b.Contains(dir.Path, path) })
}

// ContainsClientDir reports whether a real path contains one of a paired client's directories.
func (b *Bounds) ContainsClientDir(path string) bool {
	return b.Client != nil && slices.ContainsFunc(b.Client.Dirs, func(dir ClientDir) bool { return b.Contains(path, dir.Path) })
}

// DenyHidden returns the denial for a hidden path. name is the caller's unresolved path.
func (p *Policy) DenyHidden(required Permission, name string) Decision {
	decision := deny(RuleClient, strings.Join(required.Names(), ", "))
	if p.NoEffectsReason != "" {
		decision = deny(RuleNoEffects, p.NoEffectsReason)
	}
	if required&changePermissions != 0 {
		return decision.withAction("write", name)
	}
	return decision.withAction("read", name)
}
