package broker

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"
)

// errUnprepared aborts an attempt at a call, before it has any effect, until the Recorder has prepared the mutations in
// authorizer.unprepared. That may copy files, so it happens with pathMu released.
var errUnprepared = errors.New("the recorder has not prepared the mutation")

// A nopRecorder is the Recorder of a command that is not recorded.
type nopRecorder struct{}

func (nopRecorder) BeginChange()             {}
func (nopRecorder) EndChange()               {}
func (nopRecorder) TryPrepare(Mutation) bool { return true }
func (nopRecorder) Prepare([]Mutation) error { return nil }
func (nopRecorder) RecordOpen(string)        {}

// beginChange begins an attempt at a change, and locks pathLock, which is Supervisor.pathMu or its RLocker.
func (c *Command) beginChange(pathLock sync.Locker) (end func()) {
	c.Recorder.BeginChange()
	pathLock.Lock()
	return func() {
		pathLock.Unlock()
		c.Recorder.EndChange()
	}
}

// beginRevert is beginChange for a revert of path by the broker itself, which must proceed even if it cannot be recorded.
func (c *Command) beginRevert(pathLock sync.Locker, path string) (end func()) {
	mutation := Mutation{Path: path, Effect: Removes}
	for {
		end = c.beginChange(pathLock)
		if c.Recorder.TryPrepare(mutation) {
			return end
		}
		end()
		if c.prepareMutations([]Mutation{mutation}) != nil {
			return c.beginChange(pathLock)
		}
	}
}

// prepareMutations calls the Recorder outside the broker thread, which has no capabilities and the command's umask.
func (c *Command) prepareMutations(mutations []Mutation) (err error) {
	var done sync.WaitGroup
	done.Go(func() { err = c.Recorder.Prepare(mutations) })
	done.Wait()
	return err
}

// recordMutation passes m to the Recorder, and adds it to a.unprepared if necessary.
func (a *authorizer) recordMutation(m Mutation) {
	if !a.Recorder.TryPrepare(m) {
		a.unprepared = append(a.unprepared, m)
	}
}

// checkUnlinkedChange denies a change through a descriptor whose path is unlinked while the file has another link. That link
// may be outside the workspace, or be the copy that history preserves.
func (a *authorizer) checkUnlinkedChange(p *resolvedPath) error {
	if p.stat.Nlink > 0 && !a.linkedTmpfiles[p.stat.Ino] {
		return unix.EACCES
	}
	return nil
}
