package history

import (
	"errors"
	"iter"
	"math"

	"belay/internal/history/store"
)

// A Scope selects the calls that are visible to a caller.
type Scope struct {
	// AllClients includes the calls of clients other than Client.
	AllClients bool
	Client     string
	// OneSession narrows the scope to Session.
	OneSession bool
	Session    string
}

func (s Scope) contains(header Header) bool {
	return (s.AllClients || header.Client == s.Client) && (!s.OneSession || header.Session == s.Session)
}

// newRowFilter returns a predicate that is true for every row in the scope, and rarely
// for others.
func (s Scope) newRowFilter() func(*row) bool {
	client, session := hashName(s.Client), hashName(s.Session)
	return func(r *row) bool {
		return (s.AllClients || r.client == client) && (!s.OneSession || r.session == session)
	}
}

// A finder reads records from the journal and the archive as one sequence.
type finder struct {
	journal *journal
	archive *archive
}

// iterateRecords yields the calls whose rows pass filter: running calls, then the others,
// newest first. It stops below the sequence number *floor, which the caller may raise
// during iteration.
func (f finder) iterateRecords(floor *int64, filter func(*row) bool) iter.Seq2[*Record, error] {
	return f.iterateRecordsBelow(math.MaxInt64, floor, filter)
}

// iterateRecordsBelow is like records, but omits the calls whose sequence number is ceiling or higher.
func (f finder) iterateRecordsBelow(ceiling int64, floor *int64, filter func(*row) bool) iter.Seq2[*Record, error] {
	return func(yield func(*Record, error) bool) {
		unflushed, below := f.journal.listUnflushedRecords()
		for _, record := range unflushed {
			if record.Sequence != 0 && record.Sequence < *floor {
				return
			}
			if record.Sequence >= ceiling {
				continue
			}
			if r := newRow(record, f.archive.paths); filter(&r) && !yield(record, nil) {
				return
			}
		}
		for r, err := range f.archive.catalog.iterateRowsBefore(min(below, ceiling)) {
			var record *Record
			switch {
			case err != nil:
			case r.sequence < *floor:
				return
			case !filter(&r):
				continue
			default:
				if record, err = f.archive.readRecord(r.commit); errors.Is(err, store.ErrMissing) && !f.archive.store.Has(r.commit) {
					continue // pruned concurrently
				}
			}
			if !yield(record, ClassifyError(err)) || err != nil {
				return
			}
		}
	}
}

// find returns the call with this id, or nil. If several clients have used id,
// scope.Client takes precedence.
func (f finder) find(scope Scope, id string) (found *Record, err error) {
	inScope, hash := scope.newRowFilter(), hashName(id)
	for record, err := range f.iterateRecords(new(int64), func(r *row) bool { return r.id == hash && inScope(r) }) {
		if err != nil {
			return nil, err
		}
		if record.ID != id || !scope.contains(record.Header) {
			continue
		}
		if record.Client == scope.Client {
			return record, nil
		}
		if found == nil {
			found = record
		}
	}
	return found, nil
}
