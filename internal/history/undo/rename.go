package undo

import (
	"bytes"
	"slices"

	"belay/internal/history/fstx"
	"belay/internal/history/netdiff"
	"belay/internal/history/store"
)

// A renameGraph maps each end of a rename to the other ends. A step records a rename as two changes,
// and reverting only that of the destination would remove the only copy of the file.
type renameGraph map[string][]string

// findRenames returns the renames that steps recorded, and those that their contents imply.
func findRenames(steps []Step, blobs fstx.Blobs) renameGraph {
	graph := renameGraph{}
	for _, step := range steps {
		unpaired := graph.addRecorded(step.Changes)
		graph.addReplacements(unpaired)
		graph.addDetectedRenames(unpaired, blobs)
	}
	return graph
}

func (g renameGraph) addRename(source, destination string) {
	g[source] = append(g[source], destination)
	g[destination] = append(g[destination], source)
}

// addRecorded adds the renames that RenamedFrom identifies, and returns the other changes except moves.
func (g renameGraph) addRecorded(changes []fstx.Change) (unpaired []fstx.Change) {
	changed, paired := map[string]bool{}, map[string]bool{}
	for _, change := range changes {
		changed[change.Path] = change.Before != change.After
	}
	for _, change := range changes {
		if changed[change.RenamedFrom] {
			g.addRename(change.RenamedFrom, change.Path)
			paired[change.RenamedFrom], paired[change.Path] = true, true
		}
	}
	return slices.DeleteFunc(slices.Clone(changes), func(c fstx.Change) bool { return paired[c.Path] || c.IsMove() })
}

// addReplacements adds a rename for each existing file that received the content of a deleted one.
func (g renameGraph) addReplacements(changes []fstx.Change) {
	deleted := map[store.ID]string{}
	for _, change := range changes {
		if change.Before.Size > 0 && !change.Before.ID.IsZero() && !change.After.Exists() {
			deleted[change.Before.ID] = change.Path
		}
	}
	for _, change := range changes {
		if source, found := deleted[change.After.ID]; found && change.Before.Exists() && !change.Before.HasSameContent(change.After) {
			g.addRename(source, change.Path)
		}
	}
}

// addDetectedRenames adds the deletions and creations that a diff shows as renames.
func (g renameGraph) addDetectedRenames(changes []fstx.Change, blobs fstx.Blobs) {
	readBlob := func(_ *netdiff.File, state fstx.State) ([]byte, error) {
		var content bytes.Buffer
		err := blobs.Copy(&content, state.ID)
		return content.Bytes(), err
	}
	for _, file := range netdiff.DetectRenames(netdiff.Compute(changes, false), readBlob) {
		if file.OldPath != file.Path {
			g.addRename(file.OldPath, file.Path)
		}
	}
}
