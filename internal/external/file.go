package external

import (
	"bytes"
	"path/filepath"
	"slices"

	"belay/api"
	"belay/internal/history"
	"belay/internal/history/fstx"
	"belay/internal/history/store"
	"belay/internal/text"
)

// A Target is a file that the program is about to change.
type Target struct {
	// Path is a real path.
	Path string
	// Content, if not nil, is the predicted text. Otherwise the prediction is to replace OldText, if that is not
	// empty, with NewText.
	Content          []byte
	OldText, NewText []byte
	ReplaceAll       bool
}

// predict returns the hash of the normalized text that t will produce from old, or the zero ID if it is unknown.
func (t Target) predict(old []byte) store.ID {
	if _, after, isKnown := t.PredictText(old); isKnown {
		return store.Hash(after)
	}
	return store.ID{}
}

// PredictText returns the normalized text of old, and the text that t will produce from it.
func (t Target) PredictText(old []byte) (before, after []byte, isKnown bool) {
	before, oldText := normalizeText(old), normalizeText(t.OldText)
	if t.Content != nil {
		return before, normalizeText(t.Content), true
	}
	if len(oldText) == 0 || !bytes.Contains(before, oldText) {
		return nil, nil, false
	}
	count := 1
	if t.ReplaceAll {
		count = bytes.Count(before, oldText)
	}
	if len(t.NewText) > text.MaxFileBytes/count {
		return nil, nil, false
	}
	return before, bytes.Replace(before, oldText, normalizeText(t.NewText), count), true
}

// normalizeText returns data as UTF-8 with LF line endings and no BOM, which is how edit tools present a file.
func normalizeText(data []byte) []byte {
	return bytes.ReplaceAll(text.Sniff(data).Decode(data), []byte("\r\n"), []byte("\n"))
}

// A savedFile is the state of a Target before the edit.
type savedFile struct {
	// Path is in the form of api.EncodePath.
	Path string `json:"path"`
	// Mode is zero if the file did not exist. MissingDirCount then counts its missing ancestors.
	Mode            history.Mode `json:"mode,omitzero"`
	MissingDirCount int          `json:"missing_dirs,omitzero"`
	Content         []byte       `json:"content,omitzero"`
	// Predicted is the result of Target.predict.
	Predicted store.ID `json:"predicted,omitzero"`
}

func (f savedFile) getPath() string { return api.DecodePath(f.Path) }

// saveFiles reads targets, and also returns their distinct paths.
func saveFiles(targets []Target) (files []savedFile, paths []string, err error) {
	totalSize := 0
	for _, target := range targets {
		if slices.Contains(paths, target.Path) {
			return nil, nil, api.Errorf(api.InvalidArgument, "files contains the path %s twice", api.ShowPath(target.Path))
		}
		found, content, err := fstx.ReadPathState(target.Path, fstx.WithData)
		if err != nil {
			return nil, nil, err
		}
		if found.Exists() && !found.IsFile() {
			return nil, nil, api.Errorf(api.SpecialFile, "%s is not a regular file", api.ShowPath(target.Path))
		}
		totalSize += len(content)
		if err := text.CheckTotalSize(totalSize); err != nil {
			return nil, nil, err
		}
		file := savedFile{Path: api.EncodePath(target.Path), Mode: found.Mode, Content: content, Predicted: target.predict(content)}
		for dir := filepath.Dir(target.Path); !found.Exists() && isMissing(dir); dir = filepath.Dir(dir) {
			file.MissingDirCount++
		}
		files, paths = append(files, file), append(paths, target.Path)
	}
	return files, paths, nil
}

func isMissing(path string) bool {
	found, _, err := fstx.ReadPathState(path, fstx.StatOnly)
	return err == nil && !found.Exists() && path != filepath.Dir(path)
}

// hasPredictedContent reports whether the file has changed, to the predicted text.
func (f savedFile) hasPredictedContent() bool {
	if f.Predicted.IsZero() {
		return false
	}
	found, content, err := fstx.ReadPathState(f.getPath(), fstx.WithData)
	return err == nil && found.IsFile() && (f.Mode == 0 || !bytes.Equal(content, f.Content)) && store.Hash(normalizeText(content)) == f.Predicted
}

// withPreviousText returns f with previous as its old text, in the saved content's encoding and line endings. If
// the saved content is not valid text, the program's version of it is lossy, and f is returned unchanged.
func (f savedFile) withPreviousText(previous []byte) savedFile {
	if f.Mode == 0 || bytes.Equal(normalizeText(previous), normalizeText(f.Content)) || bytes.Contains(previous, []byte("\uFFFD")) {
		return f
	}
	previous = normalizeText(previous)
	if bytes.Contains(text.Sniff(f.Content).Decode(f.Content), []byte("\r\n")) {
		previous = bytes.ReplaceAll(previous, []byte("\n"), []byte("\r\n"))
	}
	if content, _, err := text.Rewrite(f.Content, string(previous), ""); err == nil {
		f.Content = content
	}
	return f
}

// appendChanges appends the file's change, after those of the directories created for it, and adds the old and
// new bytes to contents.
func (f savedFile) appendChanges(changes []history.Change, contents map[store.ID][]byte) ([]history.Change, error) {
	after, content, err := fstx.ReadPathState(f.getPath(), fstx.WithData)
	if err != nil {
		return nil, err
	}
	var before history.State
	if f.Mode != 0 {
		before = history.State{Mode: f.Mode, Size: int64(len(f.Content)), ID: store.Hash(f.Content)}
		contents[before.ID] = f.Content
	}
	if before == after.State {
		return changes, nil
	}
	contents[after.ID] = content
	start, dir := len(changes), f.getPath()
	for range f.MissingDirCount {
		dir = filepath.Dir(dir)
		created, _, err := fstx.ReadPathState(dir, fstx.StatOnly)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(changes, func(change history.Change) bool { return change.Path == dir }) {
			changes = slices.Insert(changes, start, history.Change{Path: dir, After: created.State})
		}
	}
	return append(changes, history.Change{Path: f.getPath(), Before: before, After: after.State}), nil
}
