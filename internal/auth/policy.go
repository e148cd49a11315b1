package auth

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/config"
	"belay/internal/pathutil"
	"belay/internal/policy"
)

const policyVersion = 1

// The limits of a client whose entry omits them.
const (
	defaultMaxCalls    = 64
	defaultMaxJobs     = 16
	defaultMaxSessions = 64
)

// policyFile is the TOML schema of the policy file.
type policyFile struct {
	Version int           `toml:"version"`
	Clients []policyEntry `toml:"client"`
}

type policyEntry struct {
	ID          string `toml:"id"`
	TokenSHA256 string `toml:"token_sha256"`
	RequireTurn bool   `toml:"require_turn"`
	MaxCalls    int    `toml:"max_calls"`
	MaxJobs     int    `toml:"max_jobs"`
	MaxSessions int    `toml:"max_sessions"`
	Dirs        []struct {
		Path        string   `toml:"path"`
		Permissions []string `toml:"permissions"`
	} `toml:"folder"`
}

// A clientPolicy is a validated policyFile. The zero value has no clients.
type clientPolicy struct {
	byID, byHash map[string]*Client
}

func parsePolicy(name string, data []byte, parents []string) (clientPolicy, error) {
	var file policyFile
	if err := config.Decode(name, data, &file); err != nil {
		return clientPolicy{}, err
	}
	p, err := file.compile(parents)
	if err != nil {
		return clientPolicy{}, fmt.Errorf("%s: %w", name, err)
	}
	return p, nil
}

func (file policyFile) compile(parents []string) (clientPolicy, error) {
	if file.Version != policyVersion {
		return clientPolicy{}, fmt.Errorf("version is %d, and this belay reads only `version = %d`", file.Version, policyVersion)
	}
	p := clientPolicy{byID: map[string]*Client{}, byHash: map[string]*Client{}}
	for _, entry := range file.Clients {
		client, err := entry.newClient(parents)
		switch {
		case err != nil:
			return clientPolicy{}, fmt.Errorf("client %q: %w", entry.ID, err)
		case p.byID[client.ID] != nil:
			return clientPolicy{}, fmt.Errorf("client %q is listed twice", client.ID)
		case p.byHash[client.tokenHash] != nil:
			return clientPolicy{}, fmt.Errorf("clients %q and %q have the same token_sha256", p.byHash[client.tokenHash].ID, client.ID)
		case client.tokenHash != "":
			p.byHash[client.tokenHash] = client
		}
		p.byID[client.ID] = client
	}
	return p, nil
}

func (e policyEntry) newClient(parents []string) (*Client, error) {
	if err := checkID(e.ID); err != nil {
		return nil, err
	}
	hash := strings.ToLower(e.TokenSHA256)
	if hash != "" && (len(hash) != len(HashToken("")) || strings.Trim(hash, "0123456789abcdef") != "") {
		return nil, errors.New("token_sha256 is not 64 hex digits")
	}
	if min(e.MaxCalls, e.MaxJobs, e.MaxSessions) < 0 {
		return nil, errors.New("max_calls, max_jobs or max_sessions is negative")
	}
	granted := new(policy.Client)
	for _, dir := range e.Dirs {
		permissions, err := parsePermissions(dir.Permissions)
		if err != nil {
			return nil, err
		}
		paths, err := resolveClientDir(dir.Path, parents)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			if permissions != 0 {
				granted.Dirs = append(granted.Dirs, policy.ClientDir{Path: path, Permissions: permissions})
			}
		}
	}
	limits := Limits{cmp.Or(e.MaxCalls, defaultMaxCalls), cmp.Or(e.MaxJobs, defaultMaxJobs), cmp.Or(e.MaxSessions, defaultMaxSessions)}
	return &Client{ID: e.ID, Policy: granted, RequireTurn: e.RequireTurn, Limits: limits, tokenHash: hash}, nil
}

func checkID(id string) error {
	const alphabet = "abcdefghijklmnopqrstuvwxyz0123456789._-"
	if id == "" || len(id) > 64 || strings.Trim(id, alphabet) != "" || id == OwnerID {
		return fmt.Errorf("an id is 1 to 64 lowercase letters, digits, dots, dashes and underscores, and not %q", OwnerID)
	}
	return nil
}

func parsePermissions(names []string) (permissions policy.Permission, err error) {
	for _, name := range names {
		permission, err := policy.ParsePermission(name)
		if err != nil {
			return 0, err
		}
		permissions |= permission
	}
	return permissions, nil
}

// resolveClientDir returns the real paths of the intersection of path with the allowed
// parents. It follows symlinks only outside the parents: a client may have created
// one inside, which must not redirect its permissions.
func resolveClientDir(path string, parents []string) ([]string, error) {
	if !filepath.IsAbs(path) {
		return nil, fmt.Errorf("the path %q is not absolute", path)
	}
	granted, err := resolveOutsideParents(filepath.Clean(path), parents)
	if err != nil {
		return nil, err
	}
	if isWithinAny(parents, granted) {
		return []string{granted}, nil
	}
	return slices.DeleteFunc(slices.Clone(parents), func(parent string) bool { return !pathutil.Within(parent, granted) }), nil
}

func resolveOutsideParents(path string, parents []string) (string, error) {
	if filepath.Dir(path) == path {
		return path, nil
	}
	dir, err := resolveOutsideParents(filepath.Dir(path), parents)
	if err != nil {
		return "", err
	}
	path = filepath.Join(dir, filepath.Base(path))
	if isWithinAny(parents, dir) {
		return path, nil
	}
	return policy.RealPath(path)
}

func isWithinAny(dirs []string, path string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return pathutil.Within(path, dir) })
}

// CheckPolicy validates the policy file. A missing file is not an error.
func (a *Authenticator) CheckPolicy() error {
	if _, err := a.policyFile.Load(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return api.Errorf(api.InvalidConfig, "%v", err).Next("Correct the error and start `belay serve` again.")
	}
	return nil
}

// CheckPolicyFile validates a policy file independently of the allowed parents.
func CheckPolicyFile(path string) error {
	data, err := readTrustedFile(path)
	if err != nil {
		return err
	}
	_, err = parsePolicy(path, data, nil)
	return err
}

// checkOutsideParents returns an error if a client could be granted one of files, or
// could create a symlink in its path.
func checkOutsideParents(parents, files []string) error {
	for _, file := range files {
		if file == "" {
			continue
		}
		path, err := resolveOutsideParents(file, parents)
		if err != nil {
			return err
		}
		for _, parent := range parents {
			if pathutil.Within(path, parent) || pathutil.Within(parent, path) {
				return fmt.Errorf("%s overlaps the served directory %s, so a client could access it: move it, or serve a subdirectory", file, parent)
			}
		}
	}
	return nil
}

// HasPermission reports whether c has the required permissions on all of dir, as a
// workspace root needs. If required is 0, any permission suffices.
func (c *Client) HasPermission(dir string, required policy.Permission) bool {
	if c.IsOwner() {
		return true
	}
	var granted policy.Permission
	for _, grant := range c.Policy.Dirs {
		if pathutil.Within(dir, grant.Path) {
			granted |= grant.Permissions
		}
	}
	return granted != 0 && granted&required == required
}

// HasPermissionInSubtree reports whether c has the required permissions on dir or
// on one of its descendants.
func (c *Client) HasPermissionInSubtree(dir string, required policy.Permission) bool {
	return c.HasPermission(dir, required) || slices.ContainsFunc(c.Policy.Dirs, func(grant policy.ClientDir) bool {
		return pathutil.Within(grant.Path, dir) && c.HasPermission(grant.Path, required)
	})
}
