package undo

import (
	"io"
	"path/filepath"
	"strings"

	"belay/internal/disk"
	"belay/internal/git/layout"
	"belay/internal/history/fstx"
)

// A group is a set of files that are consistent only with each other, so that undo restores all of
// them or none. The zero group contains no file.
type group struct {
	kind groupKind
	// path is the database file or the repository's directory.
	path string
}

type groupKind int

const (
	sqliteDatabase groupKind = iota + 1 // https://www.sqlite.org/tempfiles.html
	jujutsuStore                        // https://docs.jj-vcs.dev/latest/technical/concurrency/
	gitRepository                       // https://git-scm.com/docs/gitrepository-layout
)

// The suffixes of the files beside a SQLite database. SQLite rebuilds the last, an index of the first.
const (
	walSuffix     = "-wal"
	journalSuffix = "-journal"
	shmSuffix     = "-shm"
)

var sqliteSuffixes = [...]string{walSuffix, journalSuffix, shmSuffix}

// A groupFinder maps paths to their groups.
type groupFinder struct {
	// databases contains the paths of SQLite databases that may have other files.
	databases map[string]bool
	byDir     map[string]group
}

// newGroupFinder returns a groupFinder for the paths that steps change.
func newGroupFinder(steps []Step) *groupFinder {
	f := &groupFinder{databases: map[string]bool{}, byDir: map[string]group{}}
	const minPageSize = 512
	isPaged := func(state fstx.State) bool { return state.IsFile() && state.Size > 0 && state.Size%minPageSize == 0 }
	paged := map[string]bool{}
	var candidates []string
	for _, step := range steps {
		for _, change := range step.Changes {
			if database, suffix := cutSQLiteSuffix(change.Path); suffix != "" {
				candidates = append(candidates, database)
			} else if isPaged(change.Before) || isPaged(change.After) {
				paged[change.Path] = true
			}
		}
	}
	for _, path := range candidates {
		f.databases[path] = paged[path] || hasSQLiteHeader(path)
	}
	for path := range paged {
		f.databases[path] = f.databases[path] || hasSQLiteHeader(path)
	}
	return f
}

func cutSQLiteSuffix(path string) (database, suffix string) {
	for _, suffix := range sqliteSuffixes {
		if database, found := strings.CutSuffix(path, suffix); found {
			return database, suffix
		}
	}
	return path, ""
}

// hasSQLiteHeader reports whether path starts as https://www.sqlite.org/fileformat.html specifies.
func hasSQLiteHeader(path string) bool {
	const magic = "SQLite format 3\x00"
	file, _, err := disk.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	header := make([]byte, len(magic))
	_, err = io.ReadFull(file, header)
	return err == nil && string(header) == magic
}

// findGroup returns the group that contains path.
func (f *groupFinder) findGroup(path string) group {
	if database, _ := cutSQLiteSuffix(path); f.databases[database] {
		return group{sqliteDatabase, database}
	}
	return f.findDirGroup(filepath.Dir(path))
}

func (f *groupFinder) findDirGroup(dir string) group {
	found, known := f.byDir[dir]
	if known {
		return found
	}
	parent := filepath.Dir(dir)
	switch name := filepath.Base(dir); {
	case parent == dir:
	case name == ".jj":
		found = group{jujutsuStore, dir}
	case strings.HasSuffix(filepath.ToSlash(dir), "/.git/refs/jj"):
		// In a colocated repository, these refs retain the commits that operations refer to.
		found = group{jujutsuStore, filepath.Join(dir, "..", "..", "..", ".jj")}
	default:
		found = f.findDirGroup(parent)
		if found == (group{}) && (name == ".git" || layout.IsGitDir(dir, existsOnDisk)) {
			found = group{gitRepository, dir}
		}
	}
	f.byDir[dir] = found
	return found
}

// isSQLiteIndex reports whether path is the shared-memory file of a database.
func (f *groupFinder) isSQLiteIndex(path string) bool {
	database, suffix := cutSQLiteSuffix(path)
	return suffix == shmSuffix && f.databases[database]
}

// checkGroups finds the files that were added to a changed group after the recorded steps, and
// with which the restored files would be inconsistent.
func (p *planner) checkGroups(changes []fstx.Change) error {
	checked := map[group]bool{{}: true}
	for _, change := range changes {
		g := p.groups.findGroup(change.Path)
		if checked[g] || change.Before == change.After || p.groups.isSQLiteIndex(change.Path) {
			continue
		}
		checked[g] = true
		switch g.kind {
		case sqliteDatabase:
			if err := p.checkSQLiteLogs(g.path); err != nil {
				return err
			}
		case jujutsuStore:
			p.checkOperationHeads(g, change.Path)
		case gitRepository: // the Reviewer has checked it
		}
	}
	return nil
}

// checkSQLiteLogs handles a log that the steps did not record. SQLite would apply it to the
// restored database.
func (p *planner) checkSQLiteLogs(database string) error {
	for _, path := range [...]string{database + walSuffix, database + journalSuffix} {
		state, err := p.Overlay.Peek(path, fstx.StatOnly)
		switch {
		case err != nil:
			return err
		case p.recorded[path] || state.Size == 0:
		case p.options.Force:
			e, err := p.Overlay.Lookup(path)
			if err != nil {
				return err
			}
			e.After = fstx.State{}
		default:
			p.addConflict(Step{}, path, ContentChanged, "it contains later transactions of the database")
		}
	}
	return nil
}

// checkOperationHeads leaves a Jujutsu repository unchanged, through its member path, if its
// current operation is not one that the steps created. That operation's ancestors must exist.
func (p *planner) checkOperationHeads(g group, member string) {
	dir := filepath.Join(g.path, "repo", "op_heads", "heads")
	heads, _ := disk.ReadDir(dir) // a secondary workspace has no operation store
	for _, head := range heads {
		if head.Name() != "lock" && !p.recorded[filepath.Join(dir, head.Name())] {
			p.skipPath(member, "Jujutsu has recorded a later operation; revert the repository with jj op restore", Permanent)
			return
		}
	}
}
