// Package changeset stages edits to locked files, renders their diff, and commits them to
// history in one transaction. It implements the write, edit, patch and replace operations.
package changeset

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/authz"
	"belay/internal/call"
	"belay/internal/history"
	"belay/internal/pathutil"
	"belay/internal/policy"
	"belay/internal/policy/builder"
	"belay/internal/text"
)

const (
	// maxDiffBytes bounds the diff in a response, which history also stores for replay.
	maxDiffBytes = 4 << 20
	// minConcurrentHashBytes is the size from which hashing takes longer than waking a thread.
	minConcurrentHashBytes = 256 << 10
)

// A Changeset is a set of staged changes to locked files. The caller must call Unlock.
type Changeset struct {
	// Notes are messages for the response.
	Notes []string

	tx          *history.Transaction
	call        *call.Call
	files       []stagedFile
	confusables authz.ConfusableIndex
}

type stagedFile struct {
	path   string
	before history.File
	after  []byte
	// removed distinguishes a removed file from an empty one.
	removed   bool
	isSymlink bool // of after
	// encoding is the encoding that the request specified, or "".
	encoding string
	// replacesAll is true if the caller supplied the entire content.
	replacesAll bool
	// getRevision returns the revision of after, which it computes once.
	getRevision func() string
}

// Lock returns an empty Changeset that holds the locks of real paths, which must be authorized for writing.
func Lock(ctx context.Context, c *call.Call, paths ...string) (*Changeset, error) {
	for _, root := range c.Workspace.Roots {
		// Recreating the root would hide from the caller that the project has moved.
		if slices.ContainsFunc(paths, func(path string) bool { return pathutil.Within(path, root) }) && !builder.PathExists(root) {
			return nil, api.Errorf(api.NotFound, "the workspace's root %s has been moved or removed", root).
				Next("If a call did that, undo it. Otherwise ask the owner where the project is.")
		}
	}
	tx, err := BeginTransaction(ctx, c, paths...)
	return &Changeset{tx: tx, call: c, confusables: authz.ConfusableIndex{}}, err
}

// BeginTransaction locks real paths in the history of c's workspace, with c's umask.
func BeginTransaction(ctx context.Context, c *call.Call, paths ...string) (*history.Transaction, error) {
	h, err := c.Workspace.History()
	if err != nil {
		return nil, err
	}
	tx, err := h.Lock(ctx, paths...)
	if err != nil {
		return nil, err
	}
	tx.Umask = c.Umask
	return tx, nil
}

// Unlock releases the locks.
func (s *Changeset) Unlock() { s.tx.Unlock() }

// IsWriteOnly reports whether a paired client lacks the read permission on path. It may
// still edit the file, but no response or error may disclose the content.
func IsWriteOnly(c *call.Call, path string) bool {
	return c.Policy.CheckRead(path).Rule == policy.RuleClient
}

// GetEditPermission returns the permissions required for a change that matches the content of path.
func GetEditPermission(c *call.Call, path string) policy.Permission {
	if IsWriteOnly(c, path) {
		return policy.Write
	}
	return policy.Write | policy.Read
}

// redactError adds path to an engine's error, and removes details of the content if path is write-only.
func (s *Changeset) redactError(path string, err error) error {
	if code := api.CodeOf(err); IsWriteOnly(s.call, path) && (code == api.EditConflict || code == api.InvalidEncoding) {
		err = api.Errorf(code, "the change does not apply to the file, which this client may not read").
			Next("Ask the administrator for the read permission, or send exact text that occurs once.")
	}
	return s.call.WrapPathError(path, err)
}

// readRegularFile reads a locked path, which must be a regular file or absent.
func (s *Changeset) readRegularFile(path string) (history.File, error) {
	file, err := s.tx.Read(path)
	if err == nil && file.Exists() && !file.IsFile() {
		err = s.call.NewFileTypeError(path, file.Mode.FileMode())
	}
	return file, err
}

// stageContent stages new content for a regular file.
func (s *Changeset) stageContent(file stagedFile) error {
	if err := checkNotebook(file); err != nil {
		return s.redactError(file.path, err)
	}
	s.trackFile(file)
	return s.tx.Write(file.path, file.after)
}

// trackFile records a change for Diff and Commit.
func (s *Changeset) trackFile(file stagedFile) {
	file.getRevision = sync.OnceValue(func() string { return text.Revision(file.after) })
	if len(file.after) >= minConcurrentHashBytes {
		go file.getRevision() // the transaction hashes the same bytes next
	}
	s.files = append(s.files, file)
	if file.before.Links > 1 && !file.removed && !bytes.Equal(file.before.Data, file.after) {
		s.addNote(file.path, "the hard link was split: only this path changes, and the file's other names keep the old content")
	}
}

func (s *Changeset) addNote(path, message string) {
	s.Notes = append(s.Notes, s.call.FormatPath(path)+": "+message+".")
}

// noteConfusables adds a note if existing paths are confusable with the new file path, and returns
// them. It skips reading the directory if the name is ASCII with no space or quote, as most are.
func (s *Changeset) noteConfusables(path string) []string {
	if !strings.ContainsFunc(s.call.FormatPath(path), func(r rune) bool { return r > '~' || r == ' ' || r == '\'' || r == '"' }) {
		return nil
	}
	confusables := s.confusables.Find(s.call.Policy, path)
	if len(confusables) > 0 {
		s.addNote(path, "its name looks like "+s.call.QuotePaths(confusables...))
	}
	return confusables
}

// GetRevision returns the revision of the content that was staged last.
func (s *Changeset) GetRevision() string { return s.files[len(s.files)-1].getRevision() }

// ListChanges returns the changes that Commit would make, or the reason that it would fail.
func (s *Changeset) ListChanges() ([]*api.Change, error) {
	changes, err := s.tx.Changes()
	return FormatChanges(s.call, changes), err
}

// Diff returns the unified diff of the staged files that the call may read.
func (s *Changeset) Diff() string {
	var out strings.Builder
	for _, file := range s.files {
		if !s.call.Policy.CheckRead(file.path).Allowed() {
			continue
		}
		name := s.call.FormatDiffName(file.path)
		oldName, newName := "a/"+name, "b/"+name
		if !file.before.Exists() {
			oldName = "/dev/null"
		} else if file.removed {
			newName = "/dev/null"
		}
		comparison := text.CompareAs(file.encoding, file.before.Data, file.after)
		if s.call.IsFromModel() {
			comparison = comparison.Abridged()
		}
		unified := comparison.Unified(oldName, newName)
		if out.Len()+len(unified) > maxDiffBytes {
			s.Notes = append(s.Notes, fmt.Sprintf("The diff is truncated at %d MiB.", maxDiffBytes>>20))
			return out.String() + text.Truncate(unified, maxDiffBytes-out.Len())
		}
		out.WriteString(unified)
	}
	return out.String()
}

// Commit applies the changes, unless the call is a dry run. response must be complete, because history replays it.
func (s *Changeset) Commit(ctx context.Context, response proto.Message) error {
	if s.call.Recording == nil {
		return nil
	}
	if err := s.tx.Commit(ctx, s.call.Recording, response); err != nil {
		return err
	}
	for _, file := range s.files {
		if authored := s.call.Policy.Authored; !file.removed && (file.replacesAll || !file.before.Exists() || authored.Contains(file.path, file.before.Data)) {
			authored.Add(file.path, file.after)
		}
		// If the file changed after the session read it, a partial edit does not show the
		// session that change. The old revision then stays recorded, so that a write still conflicts.
		seen := s.call.Session.LastRevision(file.path)
		if !file.removed && (file.replacesAll || seen == "" || !file.before.Exists() || seen == text.Revision(file.before.Data)) {
			recordWrittenRevision(s.call, file)
		}
	}
	return nil
}
