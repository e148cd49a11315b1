package changeset

import (
	"context"
	"encoding/base64"

	"belay/api"
	"belay/internal/authz"
	"belay/internal/notebook"
	"belay/internal/text"
)

// StageWrite stages the content in req for path, and returns the encoded bytes. It fails
// if it would overwrite content that the caller has not read, or create a confusable name.
func (s *Changeset) StageWrite(path string, req *api.WriteFileRequest) (data []byte, err error) {
	c, file := s.call, stagedFile{path: path, encoding: req.GetEncoding(), replacesAll: true}
	if file.before, err = s.readRegularFile(path); err != nil {
		return nil, err
	}
	if file.after, s.Notes, err = encodeContent(req, file.before.Data, c.Policy.CheckRead(path).Allowed()); err != nil {
		return nil, c.WrapPathError(path, err)
	}
	expected := req.GetExpectedRevision()
	isExplicit := expected != "" || req.GetOverwrite()
	if !file.before.Exists() {
		confusables := s.noteConfusables(path)
		if len(confusables) > 0 && !isExplicit {
			return nil, api.Errorf(api.AlreadyExists, "%s does not exist, but looks like %s, which does", c.QuotePaths(path), c.QuotePaths(confusables...)).
				Next(`Use that path, quotes and escapes included. To create a second file, pass expected_revision "absent".`)
		}
	} else if !isExplicit {
		expected = c.Session.LastRevision(path)
		if expected == "" && notebook.HasExtension(path) {
			return nil, api.Errorf(api.AlreadyExists, "%s exists, and this session has not read its JSON", c.ShowPath(path)).
				Next("Call edit to change a cell. To replace the file, read it with view=text first, or set overwrite.")
		} else if expected == "" {
			return nil, api.Errorf(api.AlreadyExists, "%s exists, and this session has not read it", c.ShowPath(path)).
				Next("Read it first, or set overwrite to replace it without reading.")
		}
	}
	if err := checkRevision(c, file, expected); err != nil {
		return nil, err
	}
	return file.after, s.stageContent(file)
}

// encodeContent returns the bytes with which req replaces previous.
func encodeContent(req *api.WriteFileRequest, previous []byte, readable bool) (data []byte, notes []string, err error) {
	switch {
	case req.GetBase64() && req.GetEncoding() != "":
		return nil, nil, api.Errorf(api.InvalidArgument, "encoding applies only to UTF-8 text content, and cannot be combined with base64")
	case req.GetBase64():
		data, err = decodeBase64("content", req.GetContent())
		return data, nil, err
	case !readable: // notes and errors would disclose the content after the BOM
		previous = previous[:len(text.Sniff(previous).BOM)]
	}
	return text.Rewrite(previous, req.GetContent(), req.GetEncoding())
}

func decodeBase64(fieldName, value string) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(value)
	if err != nil {
		return nil, api.Errorf(api.InvalidArgument, "%s is not base64: %v", fieldName, err)
	}
	return data, nil
}

// StageEdits applies edits to path under the options in req. It returns the number of replacements.
func (s *Changeset) StageEdits(path string, edits []text.Edit, req *api.EditFileRequest) (count int, err error) {
	file := stagedFile{path: path, encoding: req.GetEncoding()}
	if file.before, err = s.readRegularFile(path); err != nil {
		return 0, err
	}
	if !file.before.Exists() {
		return 0, authz.NewNotFoundError(s.call, path, s.confusables.Find(s.call.Policy, path))
	}
	if err := checkRevision(s.call, file, req.GetExpectedRevision()); err != nil {
		return 0, err
	}
	file.after, count, err = s.applyEdits(file, edits)
	if err == nil {
		err = CheckMatchCount(count, req.GetExpectedReplacements())
	}
	if err != nil {
		return 0, s.redactError(path, err)
	}
	return count, s.stageContent(file)
}

// applyEdits returns the edited content of file. In a notebook, the edits apply to the cells' sources
// or to the JSON. The form that read gives the caller by default is tried first.
func (s *Changeset) applyEdits(file stagedFile, edits []text.Edit) (data []byte, count int, err error) {
	document, err := text.Open(file.before.Data, file.encoding)
	if err != nil {
		return nil, 0, err
	}
	data, count, err = document.Edit(edits)
	if !notebook.HasExtension(file.path) {
		return data, count, err
	}
	cells, parseErr := notebook.Parse(file.before.Data)
	if parseErr != nil {
		return data, count, err
	}
	if err == nil {
		_, err = notebook.Parse(data)
	}
	if err == nil && s.call.Via != api.ViaMCP {
		return data, count, nil
	}
	cellData, cellCount, cellErr := cells.Edit(edits)
	if cellErr != nil && err == nil {
		return data, count, nil
	}
	return cellData, cellCount, cellErr
}

// checkNotebook rejects a partial change that would make a valid notebook invalid, as text that
// was copied from its cells view does when it is inserted into the JSON.
func checkNotebook(file stagedFile) error {
	if file.replacesAll || file.removed || !notebook.HasExtension(file.path) {
		return nil
	}
	if _, err := notebook.Parse(file.before.Data); err != nil {
		return nil
	}
	if _, err := notebook.Parse(file.after); err != nil {
		return api.Errorf(api.EditConflict, "the change would make the notebook invalid JSON").Next("Call edit, which takes a cell's source as read shows it.")
	}
	return nil
}

// CheckMatchCount fails if expected is positive and differs from actual.
func CheckMatchCount(actual int, expected int32) error {
	if expected > 0 && actual != int(expected) {
		return api.Errorf(api.EditConflict, "the number of matches is %d, and expected_replacements is %d", actual, expected).
			Next("See them with dry_run and no expected_replacements, then narrow the text or correct the number.")
	}
	return nil
}

// StageReplacements applies replacer to the current content of paths, which may have changed
// since the search that selected them. It returns the number of replacements.
func (s *Changeset) StageReplacements(ctx context.Context, replacer *text.Replacer, paths []string) (total int, err error) {
	totalBytes := 0
	for _, path := range paths {
		file := stagedFile{path: path}
		if file.before, err = s.readRegularFile(path); err != nil {
			return 0, err
		}
		var count int
		if file.after, count, err = replacer.Replace(file.before.Data); err != nil {
			return 0, s.call.WrapPathError(path, err)
		}
		total += count
		totalBytes += len(file.before.Data) + len(file.after)
		if total > text.MaxReplacements {
			return 0, text.NewReplacementLimitError()
		}
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		if err := text.CheckTotalSize(totalBytes); err != nil {
			return 0, err
		}
		if count > 0 && file.before.Exists() {
			if err := s.stageContent(file); err != nil {
				return 0, err
			}
		}
	}
	return total, nil
}
