package policy

import (
	"fmt"
	"slices"
	"strings"
)

// Permission is a set of operations on a path. A check specifies the required
// permissions, and a paired client's policy specifies the granted ones.
type Permission uint8

// The permissions. Only Read exposes a file's content or data derived from it.
const (
	List Permission = 1 << iota
	Read
	Search
	Write
	Delete
	Undo
	Exec

	changePermissions = Write | Delete | Undo
)

func listPermissionNames() []string {
	return []string{"list", "read", "search", "write", "delete", "undo", "exec"}
}

// ParsePermission returns the permission with the given name.
func ParsePermission(name string) (Permission, error) {
	i := slices.Index(listPermissionNames(), name)
	if i < 0 {
		return 0, fmt.Errorf("permission %q is not one of %s", name, strings.Join(listPermissionNames(), ", "))
	}
	return 1 << i, nil
}

// Names lists the permissions in the set.
func (p Permission) Names() []string {
	var names []string
	for i, name := range listPermissionNames() {
		if p&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return names
}

// Client contains a paired client's permissions from the policy file.
type Client struct {
	Dirs []ClientDir
}

// ClientDir grants permissions on a real path and its descendants.
type ClientDir struct {
	Path        string
	Permissions Permission
}

func (c *Client) listPathsWith(required Permission) []string {
	var paths []string
	for _, dir := range c.Dirs {
		if dir.Permissions&required == required {
			paths = append(paths, dir.Path)
		}
	}
	return paths
}

// GetMissingPermissions returns the subset of required that a paired client lacks on
// path. A path has the union of its ancestors' permissions. The owner has them all.
func (b *Bounds) GetMissingPermissions(required Permission, path string) Permission {
	if b.Client == nil {
		return 0
	}
	for _, dir := range b.Client.Dirs {
		if b.Contains(dir.Path, path) {
			required &^= dir.Permissions
		}
	}
	return required
}
