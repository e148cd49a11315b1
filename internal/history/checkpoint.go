package history

import "slices"

// CheckpointTool is the Header.Tool of a checkpoint: a call without changes that marks a point in
// its session. Its Summary is its label.
const CheckpointTool = "checkpoint"

// IsCheckpoint reports whether the call is a checkpoint.
func (h Header) IsCheckpoint() bool { return h.Tool == CheckpointTool }

// FindCheckpoints returns, for each of records, the newest checkpoint of its session that is not
// newer than its start, or nil.
func (t Timeline) FindCheckpoints(records []*Record) ([]*Record, error) {
	checkpoints := make([]*Record, len(records))
	pending := map[sessionHash][]int{} // the indexes of the records that have no checkpoint yet
	for i, record := range records {
		key := record.sessionHash()
		pending[key] = append(pending[key], i)
	}
	if len(pending) == 0 {
		return nil, nil
	}
	for checkpoint, err := range t.history.finder.iterateRecords(new(int64), func(r *row) bool {
		return r.flags&flagCheckpoint != 0 &&
			slices.ContainsFunc(pending[r.sessionHash()], func(i int) bool { return r.sequence <= records[i].firstSequence() })
	}) {
		if err != nil {
			return nil, err
		}
		key := checkpoint.sessionHash()
		pending[key] = slices.DeleteFunc(pending[key], func(i int) bool {
			if checkpoint.Sequence <= records[i].firstSequence() {
				checkpoints[i] = checkpoint
			}
			return checkpoints[i] != nil
		})
		if len(pending[key]) == 0 {
			delete(pending, key)
		}
		if len(pending) == 0 {
			break
		}
	}
	return checkpoints, nil
}

// ListReverted returns, oldest first, the changes of the undos that affected the work of
// scope.Session since its newest checkpoint. It omits the rollbacks of scripts.
func (t Timeline) ListReverted(scope Scope) (changes []Change, err error) {
	scope.OneSession, scope.AllClients = true, false
	inScope := scope.newRowFilter()
	var undos []*Record
	for record, err := range t.history.finder.iterateRecords(new(int64), func(r *row) bool {
		return r.flags&flagUndo != 0 && r.parent == 0 || r.flags&flagCheckpoint != 0 && inScope(r)
	}) {
		if err != nil {
			return nil, err
		}
		if record.IsCheckpoint() {
			break
		}
		if slices.Contains(record.Undo.Sessions, scope.Session) {
			undos = append(undos, record)
		}
	}
	for _, record := range slices.Backward(undos) {
		changes = append(changes, record.Changes()...)
	}
	return changes, nil
}
