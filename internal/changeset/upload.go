package changeset

import (
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"

	"belay/api"
	"belay/internal/disk"
	"belay/internal/history"
	"belay/internal/text"
)

// StageUpload stages the content of spool for path, under the options in req.
func (s *Changeset) StageUpload(path string, spool *history.Spool, req *api.UploadFileRequest) error {
	perm := fs.FileMode(0o666)
	if req.GetExecutable() {
		perm = 0o777
	}
	if err := s.tx.WriteSpool(path, spool, perm); err != nil || req.GetExpectedRevision() == "" {
		return err
	}
	// Commit fails if the file changes after WriteSpool, so this is the revision that it replaces.
	actual, err := hashRevision(path)
	if err == nil && actual != req.GetExpectedRevision() {
		return api.Errorf(api.RevisionConflict, "%s is not at revision %s", s.call.ShowPath(path), req.GetExpectedRevision())
	}
	return err
}

// hashRevision returns the revision of a file of any size.
func hashRevision(path string) (string, error) {
	file, _, err := disk.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return text.Absent, nil
	} else if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return text.RevisionOf([sha256.Size]byte(hash.Sum(nil))), err
}
