package object

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// ParseParents returns the parents of a commit or the target of a tag, from the header in data.
func ParseParents(data []byte) (objects []string) {
	for line := range strings.SplitSeq(string(data), "\n") {
		switch field, value, _ := strings.Cut(line, " "); field {
		case "tree":
		case "parent", "object":
			objects = append(objects, value)
		default:
			return objects
		}
	}
	return objects
}

// Lookup returns the entry at a slash-separated path in a commit.
func (d Database) Lookup(commit, path string) (Entry, error) {
	entry, err := d.readRoot(commit)
	if err != nil {
		return Entry{}, err
	}
	for name := range strings.SplitSeq(path, "/") {
		if entry.Mode != ModeTree {
			return Entry{}, fs.ErrNotExist
		}
		_, data, err := d.Read(entry.ID)
		if err != nil {
			return Entry{}, err
		}
		if entry, err = findEntry(data, name, len(commit)/2); err != nil {
			return Entry{}, err
		}
	}
	return entry, nil
}

// ListFiles returns, by slash-separated path, the entries other than trees in the maxTrees trees of a commit that
// are nearest to its root. It omits what it cannot read.
func (d Database) ListFiles(commit string, maxTrees int) map[string]Entry {
	type directory struct{ path, id string }
	files := map[string]Entry{}
	root, err := d.readRoot(commit)
	if err != nil {
		return files
	}
	queue := []directory{{"", root.ID}}
	for i := 0; i < len(queue) && i < maxTrees; i++ {
		_, data, _ := d.Read(queue[i].id)
		for len(data) > 0 {
			name, entry, rest, err := cutEntry(data, len(commit)/2)
			if err != nil {
				break
			}
			if data = rest; entry.Mode == ModeTree {
				queue = append(queue, directory{path.Join(queue[i].path, name), entry.ID})
			} else {
				files[path.Join(queue[i].path, name)] = entry
			}
		}
	}
	return files
}

func (d Database) readRoot(commit string) (Entry, error) {
	kind, data, err := d.Read(commit)
	if err != nil {
		return Entry{}, err
	}
	first, _, _ := bytes.Cut(data, []byte("\n"))
	tree, ok := strings.CutPrefix(string(first), "tree ")
	if kind != "commit" || !ok {
		return Entry{}, fmt.Errorf("%w: object %s is not a commit", ErrCorrupt, commit)
	}
	return Entry{ModeTree, tree}, nil
}

func findEntry(tree []byte, name string, idSize int) (Entry, error) {
	for len(tree) > 0 {
		entryName, entry, rest, err := cutEntry(tree, idSize)
		if err != nil || entryName == name {
			return entry, err
		}
		tree = rest
	}
	return Entry{}, fs.ErrNotExist
}

// cutEntry parses the first entry of tree: an octal mode, a space, a name, a NUL and a raw ID.
func cutEntry(tree []byte, idSize int) (name string, entry Entry, rest []byte, err error) {
	header, rest, _ := bytes.Cut(tree, []byte{0})
	digits, rawName, _ := bytes.Cut(header, []byte(" "))
	mode, err := strconv.ParseUint(string(digits), 8, 32)
	if err != nil || len(rest) < idSize {
		return "", Entry{}, nil, ErrCorrupt
	}
	return string(rawName), Entry{uint32(mode), hex.EncodeToString(rest[:idSize])}, rest[idSize:], nil
}
