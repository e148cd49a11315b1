package history

import (
	"cmp"
	"math"
	"slices"
)

// A Query selects a page of calls.
type Query struct {
	Scope Scope
	// Path, if set, selects the calls that changed it or a descendant. If it is empty, a
	// script's calls are merged into the script's record.
	Path string
	// MinSequence, if set, is the lowest sequence number to list.
	MinSequence   int64
	Offset, Limit int
}

// List returns a page of calls, running calls first and then newest first, and whether
// more follow.
func (h *History) List(q Query) (records []*Record, more bool, err error) {
	if q.Path != "" {
		return h.finder.listByPath(q)
	}
	position := 0
	records, err = h.finder.selectRecordsWithChildren(q.Scope, func(r *row) (take, last bool) {
		if r.sequence != 0 && r.sequence < q.MinSequence {
			return false, true
		}
		if r.parent != 0 || r.flags&flagUnlisted != 0 {
			return false, false
		}
		position++
		more = position > q.Offset+q.Limit
		return position > q.Offset && !more, more
	})
	return records, more, err
}

// Find returns the call with this id, with its current state and the steps of its
// child calls, or nil if there is none.
func (h *History) Find(scope Scope, id string) (*Record, error) {
	found, err := h.finder.find(scope, id)
	if found == nil {
		return nil, err
	}
	hash := hashName(id)
	records, err := h.finder.selectRecordsWithChildren(Scope{Client: found.Client}, func(r *row) (take, last bool) { return r.id == hash, r.id == hash })
	if len(records) == 0 {
		return nil, err
	}
	return records[0], err
}

// selectRecordsWithChildren returns the calls that choose accepts, each merged with its child
// calls. Children usually finish before their parent, so the traversal continues after
// the last match, to the earliest start of a selected call.
func (f finder) selectRecordsWithChildren(scope Scope, choose func(*row) (selected, last bool)) (results []*Record, err error) {
	w := f.newTraversal()
	children := map[string][]*Record{}
	selectedByID := map[uint64]bool{} // by ID hash, for each call visited
	earliest := int64(math.MaxInt64)
	var selected, done bool
	for record, err := range w.iterateRecords(scope, func(r *row) bool {
		selected = false
		if !done {
			selected, done = choose(r)
			selectedByID[r.id] = selected
		}
		if done && !selected {
			w.minSequence = earliest
		}
		parentSelected, visited := selectedByID[r.parent]
		return selected || r.parent != 0 && r.flags != 0 && (parentSelected || !visited && !done)
	}) {
		switch {
		case err != nil:
			return nil, err
		case selected:
			results, earliest = append(results, record), min(earliest, record.firstSequence())
		default:
			children[record.formatParentKey()] = append(children[record.formatParentKey()], record)
		}
	}
	for _, record := range results {
		record.mergeChildren(children[record.key()])
	}
	return results, nil
}

func (r *Record) mergeChildren(children []*Record) {
	if len(children) == 0 {
		return
	}
	// A call with steps of its own is a command, whose child is its rollback. Its state is already known.
	isCommand := len(r.Steps) > 0
	r.Steps = slices.Clone(r.Steps)
	scriptSteps := map[int64]bool{}
	for _, child := range children {
		r.Steps = append(r.Steps, child.Steps...)
		for _, step := range child.Steps {
			scriptSteps[step.Sequence] = true
		}
	}
	slices.SortFunc(r.Steps, func(a, b Step) int { return cmp.Compare(a.Sequence, b.Sequence) })
	// An undo counts as a change by the script only if it reverted steps of other calls.
	isActive := func(child *Record) bool {
		return child.State != Undone && (child.Undo == nil || slices.ContainsFunc(child.Undo.Steps, func(step int64) bool { return !scriptSteps[step] }))
	}
	switch {
	case r.State == Running, isCommand:
	case !slices.ContainsFunc(children, isActive):
		r.State = Undone
	case slices.ContainsFunc(children, func(child *Record) bool { return child.State == PartlyUndone }):
		r.State = PartlyUndone
	}
}

func (f finder) listByPath(q Query) (records []*Record, more bool, err error) {
	hash, skip := hashName(f.archive.paths.encode(q.Path)), q.Offset
	w := f.newTraversal()
	w.minSequence = q.MinSequence
	for record, err := range w.iterateRecords(q.Scope, func(r *row) bool { return r.mayContainPath(hash) }) {
		switch {
		case err != nil:
			return nil, false, err
		case !slices.ContainsFunc(record.Changes(), func(c Change) bool { return c.Affects(q.Path) }):
		case skip > 0:
			skip--
		case len(records) == q.Limit:
			return records, true, nil
		default:
			records = append(records, record)
		}
	}
	return records, false, nil
}

// IsEmpty reports whether no call in scope is recorded.
func (h *History) IsEmpty(scope Scope) bool {
	for range h.finder.iterateRecords(new(int64), scope.newRowFilter()) { //nolint:errcheck // A record that cannot be read is one too.
		return false
	}
	return true
}
