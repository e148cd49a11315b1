package history

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"belay/api"
	"belay/internal/call"
	"belay/internal/disk"
	"belay/internal/git/diff"
	"belay/internal/history"
	"belay/internal/history/netdiff"
	"belay/internal/history/store"
	"belay/internal/pathutil"
	"belay/internal/secret"
	"belay/internal/text"
)

// maxDiffBytes is the size after which a diff omits further files.
const maxDiffBytes = 8 << 20

// The keys of Coverage.Skipped, which are also the values of FileDiff.Omitted.
const (
	omittedDenied   = "denied"
	omittedIgnored  = "ignored"
	omittedMissing  = "not-kept"
	omittedOutside  = "outside"
	omittedTooLarge = "too-large"
)

// errTooLarge means that a content exceeds text.MaxFileBytes. The store may still have it.
var errTooLarge = errors.New("the file is too large for a diff")

// A patchBuilder formats net changes for one caller.
type patchBuilder struct {
	call    *call.Call
	history *history.History
	// includeIgnored includes ignored files and files in a git dir.
	includeIgnored bool
	// fromRoot makes a patch to apply in the workspace's first root. Otherwise names are relative
	// to the working directory, and files outside the workspace are included.
	fromRoot bool
	// statOnly omits the patch, and binary includes the content of binary files in it.
	statOnly, binary bool
	// plan, if set, has the changes. They are not applied yet, so their old content may exist
	// only on disk, and their new content only in the plan.
	plan *history.PendingUndo
}

// buildPatch describes files, from the one at offset on. It only counts those that the call may
// not read, or names them for the owner.
func (b patchBuilder) buildPatch(files []*netdiff.File, offset int) (*api.GetDiffResponse, error) {
	resp := &api.GetDiffResponse{Coverage: &api.Coverage{Skipped: map[string]int32{}}}
	var ignored []string
	files = slices.DeleteFunc(files, func(file *netdiff.File) bool {
		switch {
		// A moved file's name was in the request, unless it comes from listing a moved directory.
		case !b.isReadable(file) && (!file.IsPureMove() || b.fromRoot):
			resp.Coverage.Skipped[omittedDenied]++
			if b.call.IsInteractive() && offset == 0 {
				row := b.newRow(file)
				row.Omitted, resp.Files = omittedDenied, append(resp.Files, row)
			}
		case !b.includeIgnored && b.isIgnored(file):
			resp.Coverage.Skipped[omittedIgnored]++
			ignored = append(ignored, file.Path)
		default:
			return false
		}
		return true
	})
	resp.Ignored = b.summarizeIgnored(ignored)
	files = netdiff.DetectRenames(files, b.readContent)
	writer := &diff.Writer{Binary: b.binary}
	for i := offset; i < len(files); i++ {
		if writer.Len() > maxDiffBytes {
			resp.Coverage.TruncatedBy, resp.NextOffset = "diff-size", int32(i)
			break
		}
		row, err := b.writeFile(writer, files[i])
		switch {
		case err != nil:
			return nil, history.ClassifyError(err)
		case row == nil:
			continue
		case row.GetOmitted() != "":
			resp.Coverage.Skipped[row.GetOmitted()]++
		default:
			resp.Coverage.ScannedFiles++
		}
		resp.Files = append(resp.Files, row)
		if b.statOnly {
			writer.Reset()
		}
	}
	resp.Diff = writer.String()
	return resp, nil
}

func (b patchBuilder) isReadable(file *netdiff.File) bool {
	containsSecret := func() bool {
		contents, err := file.LoadContents(func(state history.State) ([]byte, error) { return b.readContent(file, state) })
		return err != nil || secret.IsKeyFileContent(string(contents.Before.Data)) || secret.IsKeyFileContent(string(contents.After.Data))
	}
	rules := b.call.Policy.History()
	return rules.CheckRecordedRead(file.Path, containsSecret).Allowed() && rules.CheckRecordedRead(file.OldPath, containsSecret).Allowed()
}

func (b patchBuilder) newRow(file *netdiff.File) *api.FileDiff {
	row := &api.FileDiff{Path: b.call.FormatPath(file.Path), Change: history.Change{Before: file.Before(), After: file.After()}.Verb()}
	if file.OldPath != file.Path {
		row.Change, row.OldPath = api.Renamed, b.call.FormatPath(file.OldPath)
	}
	return row
}

func (b patchBuilder) isIgnored(file *netdiff.File) bool {
	return file.Ignored || b.call.Policy.InGitDir(file.Path)
}

// writeFile appends file to the patch and returns its row, or nil if its changes cancel out.
func (b patchBuilder) writeFile(writer *diff.Writer, file *netdiff.File) (*api.FileDiff, error) {
	row := b.newRow(file)
	if b.fromRoot && (!b.isInRoots(file.Path) || !b.isInRoots(file.OldPath)) {
		row.Omitted = omittedOutside
		return row, nil
	}
	if file.IsPureMove() {
		writer.WriteRename(b.formatName(file.OldPath), b.formatName(file.Path))
		return row, nil
	}
	contents, err := file.LoadContents(func(state history.State) ([]byte, error) { return b.readContent(file, state) })
	switch {
	case errors.Is(err, errTooLarge):
		row.Omitted = omittedTooLarge
		return row, nil
	case errors.Is(err, store.ErrMissing), errors.Is(err, store.ErrCorrupt):
		row.Omitted = omittedMissing
		return row, nil
	case err != nil:
		return nil, err
	}
	before, after := contents.Before, contents.After
	if file.OldPath == file.Path && before.Mode == after.Mode && bytes.Equal(before.Data, after.Data) {
		return nil, nil
	}
	comparison := writer.WriteChange(
		diff.Blob{Name: b.formatName(file.OldPath), Mode: uint32(before.Mode), Data: before.Data},
		diff.Blob{Name: b.formatName(file.Path), Mode: uint32(after.Mode), Data: after.Data})
	row.Added, row.Removed, row.Binary, row.Mixed = int32(comparison.AddedLines), int32(comparison.RemovedLines), comparison.Binary, contents.Mixed
	return row, nil
}

func (b patchBuilder) isInRoots(path string) bool {
	return slices.ContainsFunc(b.call.Workspace.Roots, func(root string) bool { return pathutil.Within(path, root) })
}

func (b patchBuilder) formatName(path string) string {
	if root := b.call.Workspace.Roots[0]; b.fromRoot && pathutil.Within(path, root) {
		relative, _ := filepath.Rel(root, path) // both are absolute
		return filepath.ToSlash(relative)
	}
	return b.call.FormatDiffName(path)
}

func (b patchBuilder) readContent(file *netdiff.File, state history.State) ([]byte, error) {
	if state.Size > text.MaxFileBytes {
		return nil, errTooLarge
	}
	data, err := b.history.ReadBlob(state.ID)
	if b.plan == nil || !errors.Is(err, store.ErrMissing) {
		return data, err
	}
	if merged, found := b.plan.Contents[state.ID]; found {
		return merged, nil
	}
	if onDisk, _, _ := disk.ReadFile(file.OldPath, text.MaxFileBytes); store.Hash(onDisk) == state.ID {
		return onDisk, nil
	}
	return nil, err
}

// summarizeIgnored groups sorted paths by their first component below a root, and names each group
// by the deepest path that contains it.
func (b patchBuilder) summarizeIgnored(paths []string) (rows []*api.IgnoredChanges) {
	var top, common string
	for _, path := range paths {
		if len(rows) == 0 || !pathutil.Within(path, top) {
			top, common, rows = b.findTopLevelPath(path), path, append(rows, new(api.IgnoredChanges))
		}
		for !pathutil.Within(path, common) {
			common = filepath.Dir(common)
		}
		row := rows[len(rows)-1]
		row.Path = b.call.FormatPath(common)
		row.Count++
	}
	return rows
}

// findTopLevelPath returns the entry of a root that contains path, or else the directory of path.
func (b patchBuilder) findTopLevelPath(path string) string {
	for _, root := range b.call.Workspace.Roots {
		if relative, err := filepath.Rel(root, path); err == nil && pathutil.Within(path, root) {
			name, _, _ := strings.Cut(relative, string(filepath.Separator))
			return filepath.Join(root, name)
		}
	}
	return filepath.Dir(path)
}
