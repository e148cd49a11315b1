package fstx

import (
	"errors"
	"slices"

	"belay/internal/disk"
)

// A progress is the extent to which a change is applied.
type progress int

const (
	notStarted progress = iota
	partlyApplied
	fullyApplied
)

// checkProgress compares change with the disk. It fails if the path is in a state that
// applying change cannot produce.
func checkProgress(change Change) (progress, Observation, error) {
	if change.IsMove() {
		_, source := disk.Lstat(change.From)
		_, target := disk.Lstat(change.Path)
		switch {
		case isNotExist(source) && target == nil:
			return fullyApplied, Observation{}, nil
		case source == nil, isNotExist(source) && isNotExist(target): // an earlier change may not have created it yet
			return notStarted, Observation{}, nil
		}
		return notStarted, Observation{}, errors.Join(source, target)
	}
	found, _, err := ReadPathState(change.Path, HashOnly)
	for _, state := range [...]State{change.After, change.Before} {
		if found.ID != change.Before.ID && HaveSameContent(nil, change.Path, found.State, state) {
			found.ID = state.ID // it may have been a fingerprint
			break
		}
	}
	sameBytes := change.Before.HasSameContent(change.After)
	switch {
	case err != nil:
		return notStarted, found, err
	case found.State == change.After, !sameBytes && found.HasBlob() && found.HasSameContent(change.After):
		return fullyApplied, found, nil
	case found.State == change.Before, found.HasBlob() && found.HasSameContent(change.Before):
		return notStarted, found, nil
	case (found.IsDir() || !found.Exists()) && (change.Before.IsDir() || change.After.IsDir()):
		return partlyApplied, found, nil
	}
	return notStarted, found, NewConcurrentChangeError(change.Path)
}

// RollBack reverts touched, a subsequence of the changes in step. If failed is not
// nil, files regain the modification times that it observed.
func RollBack(blobs Blobs, tag string, step, touched []Change, failed *Applier) error {
	if err := NewApplier(blobs, tag, step).removeTemporaryFiles(); err != nil {
		return err
	}
	// Moves are reverted first: they were applied last, and renamed the paths of other
	// changes.
	for _, moves := range [...]bool{true, false} {
		inverse := make([]Change, len(step))
		index := 0
		for _, change := range touched {
			for step[index].Path != change.Path || step[index].From != change.From {
				index++
			}
			if change.IsMove() != moves {
				continue
			}
			status, found, err := checkProgress(change)
			switch {
			case err != nil:
				return err
			case status == notStarted && !found.IsDir():
			case moves:
				inverse[index] = Change{Path: change.From, From: change.Path, After: change.After}
			default:
				inverse[index] = Change{Path: change.Path, Before: found.State, After: change.Before, RestoredMetadata: change.Metadata}
			}
		}
		applier := NewApplier(blobs, tag, inverse)
		if failed != nil {
			applier.restoreTimes = failed.Observed
		}
		if err := applier.Apply(); err != nil {
			return errors.Join(err, applier.removeTemporaryFiles())
		}
	}
	return nil
}

// Inspect reports whether all changes were applied before a crash, and if so makes
// them durable. It removes their temporary files, and fails if a path is in neither
// its old nor its new state.
func Inspect(tag string, changes []Change) (applied bool, err error) {
	applier := NewApplier(nil, tag, changes) // nothing is staged, so no blob is read
	if err := applier.removeTemporaryFiles(); err != nil {
		return false, err
	}
	applied = true
	moved := false
	for _, change := range slices.Backward(changes) {
		if moved && !change.IsMove() {
			break // moves start after all other changes are durable, and may rename their paths
		}
		found, _, err := checkProgress(change)
		if err != nil {
			return false, err
		}
		applied, moved = applied && found == fullyApplied, moved || change.IsMove() && found == fullyApplied
	}
	if applied {
		return true, applier.syncDirs()
	}
	return false, nil
}
