package workspace

import (
	"belay/api"
	"belay/internal/search"
)

// Search returns the engine of glob, grep and list.
func (w *Workspace) Search() (*search.Engine, error) {
	return w.search.get(w, func() (*search.Engine, error) {
		trees, err := w.loadTrees()
		return search.New(trees.roots, int64(w.loadSettings().IndexMemoryMB)*1e6), err
	})
}

// IndexStatus describes the search index, without starting it.
func (w *Workspace) IndexStatus() *api.IndexStatus {
	status := search.Status{State: search.StateIdle}
	if index, err := w.Search(); err == nil {
		status = index.Status()
	}
	return &api.IndexStatus{State: status.State, Files: int32(status.FileCount), IndexedFiles: int32(status.IndexedCount), MemoryBytes: status.MemoryBytes, Watched: status.Watched}
}
