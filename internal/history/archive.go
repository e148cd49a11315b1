package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"belay/internal/disk"
	"belay/internal/history/store"
)

// An archive stores flushed calls: a commit and a ref for each in the Git
// repository, and a row in the catalog.
type archive struct {
	dir     string
	paths   pathCodec
	store   *store.Store
	mu      sync.Mutex // serializes changes to the refs and the catalog
	catalog catalog
}

// The entries of a call's Git tree, in addition to the blobs of its changes.
const (
	metaEntry  = "meta.json"
	replyEntry = "reply"
	// keyEntry contains the call's key, so Git's pack indexes show whether a call ID was
	// ever used and no separate index has to be loaded.
	keyEntry = "key"

	refPrefix = "refs/calls/"
)

// formatRefName sorts by sequence number, and includes as much of the call ID as Git allows.
func (r *Record) formatRefName() string {
	id := strings.ReplaceAll(strings.ReplaceAll(url.QueryEscape(r.ID), ".", "%2E"), "~", "%7E")
	return fmt.Sprintf("%s%012d-%.64s", refPrefix, r.Sequence, id)
}

// writeRecord stores record as a commit. The commit is deterministic, so an
// interrupted flush can be repeated.
func (a *archive) writeRecord(record *Record) (store.ID, error) {
	stored := *record
	stored.Steps = make([]Step, len(record.Steps))
	for i, step := range record.Steps {
		stored.Steps[i] = step.MapPaths(a.paths.encode)
	}
	meta, err := json.MarshalIndent(stored, "", "\t")
	if err != nil {
		return store.ID{}, err
	}
	entries := a.buildBlobEntries(record.Changes())
	for name, data := range map[string][]byte{metaEntry: append(meta, '\n'), keyEntry: []byte(record.key()), replyEntry: record.reply} {
		if data == nil {
			continue
		}
		id, err := a.store.PutBlob(data)
		if err != nil {
			return store.ID{}, err
		}
		entries = append(entries, store.TreeEntry{Name: name, ID: id})
	}
	tree, err := a.store.PutTree(entries)
	if err != nil {
		return store.ID{}, err
	}
	return a.store.PutCommit(tree, record.Time, strings.TrimSpace(record.Action()+" "+record.Subject())+"\n\nCall: "+record.ID)
}

// buildBlobEntries returns the tree entries for the blobs of changes. Ignored paths get
// none, so that their blobs can expire without rewriting a commit.
func (a *archive) buildBlobEntries(changes []Change) (entries []store.TreeEntry) {
	for n, change := range changes {
		for i, id := range [...]store.ID{change.Before.ID, change.After.ID} {
			if change.Ignored || id.IsZero() {
				continue
			}
			if entry, found := a.store.FindEntry(id); found {
				entry.Name = strconv.Itoa(n) + [...]string{".before", ".after"}[i]
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

func (a *archive) readRecord(commit store.ID) (*Record, error) {
	_, entries, err := a.store.ReadTree(commit)
	if err != nil {
		return nil, err
	}
	return a.decodeRecord(entries)
}

func (a *archive) decodeRecord(entries []store.TreeEntry) (*Record, error) {
	record := new(Record)
	var meta store.ID
	for _, entry := range entries {
		switch entry.Name {
		case metaEntry:
			meta = entry.ID
		case replyEntry:
			record.replyID = entry.ID
		}
	}
	data, err := a.store.Read(meta)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, record); err != nil {
		return nil, fmt.Errorf("%w: record %s: %w", store.ErrCorrupt, meta, err)
	}
	for i, step := range record.Steps {
		record.Steps[i] = step.MapPaths(a.paths.decode)
	}
	return record, nil
}

func (a *archive) openCatalog() error {
	a.catalog.path = filepath.Join(a.dir, "catalog.1")
	if err := disk.RemoveAll(a.catalog.path + ".tmp"); err != nil {
		return err
	}
	if _, err := disk.Lstat(a.catalog.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	refs, err := a.store.Refs.List()
	if err != nil {
		return err
	}
	var rows []row
	for name, commit := range refs {
		if !strings.HasPrefix(name, refPrefix) {
			continue
		}
		record, err := a.readRecord(commit)
		if err != nil {
			return err
		}
		r := newRow(record, a.paths)
		r.commit = commit
		rows = append(rows, r)
	}
	return a.catalog.replace(rows)
}
