package netdiff

import (
	"hash/maphash"
	"path/filepath"
	"slices"

	"belay/internal/git/diff"
	"belay/internal/history/fstx"
	"belay/internal/history/store"
)

// maxComparedBytes limits the content that is read to find files that were renamed and modified.
const maxComparedBytes = 32 << 20

// DetectRenames replaces each deletion and creation of equal or similar files by one rename. It
// preserves the order of files. readBlob returns the content of a state of a file.
func DetectRenames(files []*File, readBlob func(*File, fstx.State) ([]byte, error)) []*File {
	var deleted, created []*File
	for _, file := range files {
		switch {
		case !file.IsContiguous():
		case file.Before().Size > 0 && !file.After().Exists():
			deleted = append(deleted, file)
		case file.After().Size > 0 && !file.Before().Exists():
			created = append(created, file)
		}
	}
	sources := matchEqual(deleted, created)
	renamed := map[*File]bool{}
	for _, source := range sources {
		renamed[source] = true
	}
	deleted = slices.DeleteFunc(deleted, func(f *File) bool { return renamed[f] || !f.Before().IsFile() })
	created = slices.DeleteFunc(created, func(f *File) bool { return sources[f] != nil || !f.After().IsFile() })
	for destination, source := range matchSimilar(deleted, created, readBlob) {
		sources[created[destination]], renamed[deleted[source]] = deleted[source], true
	}
	result := make([]*File, 0, len(files))
	for _, file := range files {
		if source := sources[file]; source != nil {
			result = append(result, newRename(source, file))
		} else if !renamed[file] {
			result = append(result, file)
		}
	}
	return result
}

// matchEqual returns, for each of created, one of deleted that has the same type and content. It
// prefers one with the same base name.
func matchEqual(deleted, created []*File) map[*File]*File {
	type key struct {
		id     store.ID
		isLink bool
		name   string
	}
	sources, used := map[*File]*File{}, map[*File]bool{}
	for _, getName := range [...]func(string) string{filepath.Base, func(string) string { return "" }} {
		candidates := map[key][]*File{}
		for _, file := range deleted {
			if state := file.Before(); !used[file] && !state.ID.IsZero() {
				k := key{state.ID, state.IsLink(), getName(file.Path)}
				candidates[k] = append(candidates[k], file)
			}
		}
		for _, file := range created {
			k := key{file.After().ID, file.After().IsLink(), getName(file.Path)}
			if queue := candidates[k]; len(queue) > 0 && sources[file] == nil {
				sources[file], used[queue[0]], candidates[k] = queue[0], true, queue[1:]
			}
		}
	}
	return sources
}

func matchSimilar(deleted, created []*File, readBlob func(*File, fstx.State) ([]byte, error)) map[int]int {
	if len(deleted) == 0 || len(created) == 0 {
		return nil
	}
	seed := maphash.MakeSeed()
	listSignatures := func(files []*File, getState func(*File) fstx.State) []diff.Signature {
		signatures, remainingBytes := make([]diff.Signature, len(files)), int64(maxComparedBytes/2)
		for i, file := range files {
			if state := getState(file); state.Size <= remainingBytes {
				data, _ := readBlob(file, state) // a file without content matches no other
				signatures[i], remainingBytes = diff.NewSignature(seed, data), remainingBytes-state.Size
			}
		}
		return signatures
	}
	return diff.MatchRenames(listSignatures(deleted, (*File).Before), listSignatures(created, (*File).After))
}
