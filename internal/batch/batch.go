// Package batch copies, moves and removes files and trees, many in one call.
//
// A batch is stored as a manifest: its operations, a digest of each source, and the
// state of each item. It has three invariants. All items are validated and the
// manifest is durable before any effect. No path is overwritten. An item that may have
// had an effect is never retried.
package batch

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"path/filepath"
	"sync"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/history"
	"belay/internal/state"
)

// The limits of one batch, beyond those on its request.
const (
	maxEntries = 1_000_000
	maxDepth   = 128
)

// An Op is a kind of operation.
type Op string

// The operations. None follows a symbolic link, and each is recursive.
const (
	Copy   Op = "copy"
	Move   Op = "move"
	Remove Op = "remove"
)

// A State is the progress of an item.
type State string

// The states of an item.
const (
	Pending   State = "pending"   // not started
	Completed State = "completed" // applied durably
	Failed    State = "failed"    // had no effect; a resume verifies its source and retries
	Unknown   State = "unknown"   // may have had an effect; a resume only checks its postcondition
)

// A Path is an absolute path, stored as text even if it is not UTF-8.
type Path string

// MarshalText implements [encoding.TextMarshaler].
func (p Path) MarshalText() ([]byte, error) { return []byte(api.EncodePath(string(p))), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *Path) UnmarshalText(text []byte) error {
	*p = Path(api.DecodePath(string(text)))
	return nil
}

// An Item is one operation of a batch.
type Item struct {
	Op   Op   `json:"op"`
	Path Path `json:"path"`
	To   Path `json:"to,omitempty"`

	State State `json:"state"`
	// Code and Error are the cause of a Failed or Unknown state.
	Code  api.Code `json:"code,omitempty"`
	Error string   `json:"error,omitempty"`

	// Observed is the digest of the source when the batch was created.
	Observed string `json:"observed"`
	Entries  int    `json:"entries"`
	Bytes    int64  `json:"bytes"`
}

// A Request describes a new batch.
type Request struct {
	// ID identifies the batch among those of Client.
	ID     string `json:"id"`
	Client string `json:"client,omitempty"`
	// Root is the real path of the directory that the batch is bound to.
	Root Path `json:"root"`
	// Items need only Op, Path and To.
	Items []Item `json:"items"`
	// Protect lists paths that no item may equal, contain or be inside.
	Protect []Path `json:"protect,omitempty"`
}

const manifestVersion = 1

// A Manifest is the persistent record of a batch. It never expires.
type Manifest struct {
	Version int `json:"version"`
	Request
	RootDevice uint64 `json:"root_device"`
	RootInode  uint64 `json:"root_inode"`
}

// An Engine stores and runs the batches of one workspace. It is safe for concurrent
// use.
type Engine struct {
	dir         string
	history     *history.History
	beginChange func(paths []string) (done func())
	busy        sync.Map // the keys of the batches in use
}

// New returns the engine of the workspace whose state is in dir. It calls
// changing before a batch changes paths, and done afterwards.
func New(dir string, h *history.History, changing func(paths []string) (done func())) *Engine {
	return &Engine{dir: filepath.Join(dir, "batches"), history: h, beginChange: changing}
}

// formatManifestKey returns the base name of a batch's files, which is valid for any id.
func formatManifestKey(client, id string) string {
	sum := sha256.Sum256([]byte(client + "\x00" + id))
	return hex.EncodeToString(sum[:12])
}

func (m *Manifest) key() string { return formatManifestKey(m.Client, m.ID) }

func (e *Engine) getManifestPath(key string) string { return filepath.Join(e.dir, key+".json") }

// Load returns the manifest of one of a client's batches.
func (e *Engine) Load(client, id string) (*Manifest, error) {
	m := new(Manifest)
	err := state.ReadJSON(e.getManifestPath(formatManifestKey(client, id)), manifestVersion, m)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, api.Errorf(api.NotFound, "this client has no batch %q in this workspace", id).
			Next("Call history to find the id, or call batch with operations.")
	}
	return m, err
}

func (e *Engine) save(m *Manifest) error {
	if err := disk.MkdirAll(e.intentDir(), 0o700); err != nil {
		return err
	}
	return state.WriteJSON(e.getManifestPath(m.key()), m)
}

// statRootIdentity returns the device and inode of a batch's root.
func statRootIdentity(root Path) (device, inode uint64, err error) {
	info, err := disk.Lstat(string(root))
	if err != nil {
		return 0, 0, err
	}
	if !info.IsDir() {
		return 0, 0, api.Errorf(api.NotDirectory, "the root %s is not a directory", root)
	}
	device, inode, _ = disk.GetInode(info)
	return device, inode, nil
}

// setState sets the item's state and its cause, which may be nil.
func (item *Item) setState(state State, err error) {
	failure := api.AsError(err)
	item.State, item.Code, item.Error = state, api.Code(failure.GetCode()), failure.GetMessage()
}
