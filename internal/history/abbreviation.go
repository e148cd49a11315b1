package history

import (
	"net/url"
	"slices"
	"strings"

	"belay/api"
)

// minPrefixLength is the shortest abbreviation, as in Git.
const minPrefixLength = 4

// ExpandID returns the call ID that prefix abbreviates, among all clients' calls, or
// else prefix. Only generated IDs can be abbreviated: "step-1", if it has no record,
// must not resolve to "step-10". Unless prefix is itself an ID, this reads all refs.
func (h *History) ExpandID(prefix string) (string, error) {
	if len(prefix) < minPrefixLength || len(prefix) >= api.IDLength || !isHex(prefix) {
		return prefix, nil
	}
	if exact, err := h.finder.find(Scope{AllClients: true}, prefix); exact != nil || err != nil {
		return prefix, err
	}
	ids, err := h.finder.listIDs()
	if err != nil {
		return "", ClassifyError(err)
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return !strings.HasPrefix(id, prefix) })
	slices.Sort(ids)
	ids = slices.Compact(ids)
	switch {
	case len(ids) > 1:
		return "", api.Errorf(api.InvalidArgument, "%s is ambiguous: it is a prefix of %d call ids, such as %q and %q", prefix, len(ids), ids[0], ids[1]).
			Next("Pass a longer prefix.")
	case len(ids) == 1 && len(ids[0]) == api.IDLength && isHex(ids[0]):
		return ids[0], nil
	}
	return prefix, nil
}

func isHex(s string) bool { return strings.Trim(s, "0123456789abcdef") == "" }

// listIDs returns the IDs of all calls. It may repeat an ID, and truncates a long one
// as its ref name does.
func (f finder) listIDs() (ids []string, err error) {
	// Read the journal first, so that a concurrent flush cannot hide a call.
	unflushed, _ := f.journal.listUnflushedRecords()
	for _, record := range unflushed {
		ids = append(ids, record.ID)
	}
	refs, err := f.archive.store.Refs.List()
	for name := range refs {
		if name, isCall := strings.CutPrefix(name, refPrefix); isCall {
			_, id, _ := strings.Cut(name, "-")
			if unescaped, err := url.QueryUnescape(id); err == nil {
				id = unescaped
			}
			ids = append(ids, id)
		}
	}
	return ids, err
}
