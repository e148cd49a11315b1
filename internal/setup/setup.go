// Package setup registers belay as an MCP server in the config files of other programs.
//
// Files are edited textually to preserve the user's formatting. An edit is rejected unless the result decodes
// to the same value as the original, apart from belay's entry.
package setup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/pathutil"
	"belay/internal/policy"
	"belay/internal/text"
)

// serverName is the key of belay's entry in a client's config.
const serverName = "belay"

// A format edits one kind of config file. path is the key path from the root to belay's entry.
type format interface {
	decode(source string) (table, error)
	// set sets members in the entry, and preserves its other members.
	set(source string, path []string, members []member) (string, error)
	remove(source string, path []string) (string, error)
}

type table = map[string]any

// A member is a key and its value: a string, a list of strings, more members, or a jsonValue.
type member struct {
	key   string
	value any
}

// A Launch is how a client starts belay.
type Launch struct {
	Command string
	// Flags are passed to `belay mcp`. If empty, an existing entry's arguments are preserved.
	Flags []string
}

// A Plan is a change to one file. A nil Before or After means that the file does not exist.
type Plan struct {
	// File is the path as requested, and Path is its real path.
	File, Path    string
	Before, After []byte

	mode fs.FileMode
}

// Add returns a plan that adds belay's entry to file, or updates it.
func (c *Client) Add(file string, launch Launch) (*Plan, error) {
	return c.planEdit(file, func(source string, path []string, old table) (string, error) {
		if old["url"] != nil || old["httpUrl"] != nil {
			return "", errors.New("belay's entry there is for a server at a URL; remove it first with --remove")
		}
		return c.format.set(source, path, c.diffMembers(launch, old))
	})
}

// Remove returns a plan that removes belay's entry from file, and deletes the file if it becomes empty.
func (c *Client) Remove(file string) (*Plan, error) {
	return c.planEdit(file, func(source string, path []string, old table) (string, error) {
		if old == nil {
			return source, nil
		}
		return c.format.remove(source, path)
	})
}

// HasEntry reports whether file has belay's entry.
func (c *Client) HasEntry(file string) bool {
	plan, err := c.Remove(file)
	return err == nil && plan.HasChanges()
}

// An editFunc returns a file's new source. old is the existing entry, or nil.
type editFunc func(source string, path []string, old table) (string, error)

func (c *Client) planEdit(file string, change editFunc) (*Plan, error) {
	p, err := loadPlan(file)
	if err != nil {
		return nil, err
	}
	source, hasBOM := strings.CutPrefix(string(p.Before), "\uFEFF")
	changed, err := c.applyEdit(source, change)
	switch {
	case err != nil:
		return nil, api.Errorf(api.InvalidConfig, "%s was not modified: %v", api.ShowPath(file), err).
			Next("Correct the file, or edit it manually; `belay setup %s --print` shows the entry.", c.Name)
	case changed == source:
		p.After = p.Before
	case hasBOM:
		p.After = []byte("\uFEFF" + changed)
	case changed != "":
		p.After = []byte(changed)
	}
	return p, nil
}

// PlanFile returns a plan that replaces file with content, or deletes it if content is nil.
func PlanFile(file string, content []byte) (*Plan, error) {
	plan, err := loadPlan(file)
	if err != nil {
		return nil, err
	}
	plan.After = content
	return plan, nil
}

func loadPlan(file string) (*Plan, error) {
	path, err := policy.RealPath(file) // dotfiles are often symlinks, which must be preserved
	if err != nil {
		return nil, err
	}
	data, info, err := disk.ReadFile(path, text.MaxFileBytes)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return &Plan{File: file, Path: path, mode: 0o644}, nil
	case err != nil:
		return nil, err
	case !disk.IsWritable(path, info):
		return nil, api.Errorf(api.AccessDenied, "%s is read-only", api.ShowPath(path)).Next("Edit it where it is managed; --print shows the entry.")
	}
	return &Plan{File: file, Path: path, Before: append([]byte{}, data...), mode: info.Mode().Perm()}, nil
}

func (c *Client) applyEdit(source string, change editFunc) (string, error) {
	if strings.ContainsRune(source, 0) {
		return "", errors.New("the file is not UTF-8, which the client requires")
	}
	before, err := c.format.decode(source)
	if err != nil {
		return "", err
	}
	path := c.entryPath(before)
	entry, err := findTable(before, path)
	if err != nil {
		return "", err
	}
	changed, err := change(source, path, entry)
	if err != nil {
		return "", err
	}
	if after, err := c.format.decode(changed); err != nil || !reflect.DeepEqual(deleteEntry(before, path), deleteEntry(after, path)) {
		return "", fmt.Errorf("%s uses a syntax that cannot be edited safely", strings.Join(path[:len(path)-1], "."))
	}
	return changed, nil
}

// findTable returns the table at path, or nil.
func findTable(t table, path []string) (table, error) {
	for i, key := range path {
		value, present := t[key]
		t, _ = value.(table)
		if present && t == nil {
			return nil, fmt.Errorf("%s is not an object or table", strings.Join(path[:i+1], "."))
		}
	}
	return t, nil
}

// deleteEntry deletes the entry at path from t, along with any parent tables that become empty, and returns t.
func deleteEntry(t table, path []string) table {
	if inner, ok := t[path[0]].(table); len(path) == 1 || ok && len(deleteEntry(inner, path[1:])) == 0 {
		delete(t, path[0])
	}
	return t
}

// HasChanges reports whether the plan modifies the file.
func (p *Plan) HasChanges() bool { return !bytes.Equal(p.Before, p.After) }

// Apply replaces the file atomically.
func (p *Plan) Apply() error {
	if p.After == nil {
		return disk.Remove(p.Path)
	}
	if err := os.MkdirAll(filepath.Dir(p.Path), 0o755); err != nil {
		return err
	}
	return disk.WriteFile(p.Path, p.After, p.mode)
}

// RemoveEmptyDirs removes the empty directories between base and the deleted file. It stops at a symlink,
// which Apply never creates.
func RemoveEmptyDirs(base, file string) {
	for dir := filepath.Dir(file); dir != base && pathutil.Within(dir, base); dir = filepath.Dir(dir) {
		if info, err := os.Lstat(dir); err != nil || !info.IsDir() || os.Remove(dir) != nil {
			return
		}
	}
}

// equalsValue reports whether decoded equals the member's value.
func (m member) equalsValue(decoded any) bool {
	if list, ok := m.value.([]string); ok {
		return decoded != nil && slices.Equal(list, toStrings(decoded))
	}
	return m.value == decoded
}

func toStrings(decoded any) (list []string) {
	items, _ := decoded.([]any)
	for _, item := range items {
		list = append(list, fmt.Sprint(item))
	}
	return list
}

// detectLineEnding returns the line ending of the first line of source.
func detectLineEnding(source string) string {
	if line, _, ok := strings.Cut(source, "\n"); ok && strings.HasSuffix(line, "\r") {
		return "\r\n"
	}
	return "\n"
}
