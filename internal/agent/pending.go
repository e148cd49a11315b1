package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"belay/api"
	"belay/internal/policy"
)

// getEditFile returns the file that contains the ID of the session's pending edit of path.
func (s *Session) getEditFile(path string) (dir, name string) {
	realPath, _ := policy.RealPath(path) // BeginEdit reports an invalid path
	return filepath.Join(s.runtime.Dirs.State, "agents", "edits"), fmt.Sprintf("%x", sha256.Sum256([]byte(s.Name+"\x00"+realPath)))
}

// BeginEditByPath is [Session.BeginEdit] for a client whose hooks get no ID of the tool call. The path of the first
// file, after any redirect, identifies the edit in [Session.EndEditByPath].
func (s *Session) BeginEditByPath(ctx context.Context, files ...*api.FileEdit) Decision {
	id := api.NewID()
	decision := s.BeginEdit(ctx, &api.BeginEditRequest{CallId: id, Files: files})
	if decision.Verdict != Allow {
		return decision
	}
	dir, name := s.getEditFile(cmp.Or(decision.Redirect, api.DecodePath(files[0].GetPath())))
	if err := WriteStateFile(dir, name, []byte(id)); err != nil {
		return newDenial(err)
	}
	return decision
}

// EndEditByPath records or discards the pending edit of path, if there is one.
func (s *Session) EndEditByPath(ctx context.Context, path string, applied bool) error {
	dir, name := s.getEditFile(path)
	file := filepath.Join(dir, name)
	id, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	err = s.EndEdit(ctx, &api.EndEditRequest{EditId: string(id), Applied: applied})
	return errors.Join(err, os.Remove(file))
}
