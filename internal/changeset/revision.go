package changeset

import (
	"strconv"
	"sync/atomic"

	"belay/api"
	"belay/internal/call"
	"belay/internal/text"
)

const (
	maxCachedTextBytes   = 64 << 10
	maxConflictDiffBytes = 4 << 10
)

// textCache is a direct-mapped cache, by revision, of small files that were recently
// read or written. A revision conflict uses it to show what has changed since.
var textCache [64]atomic.Pointer[cachedText]

type cachedText struct{ revision, content string }

func getCacheSlot(revision string) *atomic.Pointer[cachedText] {
	key, _ := strconv.ParseUint(revision, 16, 64)
	return &textCache[key%uint64(len(textCache))]
}

// CacheText caches the entire decoded content of a file at revision, if it is small.
func CacheText(revision, content string) {
	if len(content) <= maxCachedTextBytes {
		getCacheSlot(revision).Store(&cachedText{revision, content})
	}
}

// recordWrittenRevision records that c's session knows file.after to be the content of file.path.
func recordWrittenRevision(c *call.Call, file stagedFile) {
	revision, data := file.getRevision(), file.after
	c.Session.RecordRevision(file.path, revision)
	if len(data) <= maxCachedTextBytes {
		CacheText(revision, string(text.Sniff(data).Decode(data)))
	}
}

// checkRevision fails if expected is set and is not the revision of file.before. If possible, the
// error includes the diff since expected, or else the diff that writing file.after would apply.
func checkRevision(c *call.Call, file stagedFile, expected string) error {
	if expected == "" {
		return nil
	}
	actual, data := text.Absent, file.before.Data
	if file.before.Exists() {
		actual = text.Revision(data)
	}
	if actual == expected {
		return nil
	}
	if !c.Policy.CheckRead(file.path).Allowed() {
		return api.Errorf(api.RevisionConflict, "%s is not at revision %s", c.ShowPath(file.path), expected)
	}
	conflict := api.Errorf(api.RevisionConflict, "%s has changed: its revision is %s, not %s", c.ShowPath(file.path), actual, expected).
		Next("Read the file, then retry with content that includes that change.")
	appendDiff := func(title string, comparison text.Diff) {
		hunks := comparison.Abridged().Hunks
		if hunks != "" {
			conflict.Message += ". " + title + ":\n" + text.Truncate(hunks, maxConflictDiffBytes)
		}
		if len(hunks) > maxConflictDiffBytes {
			conflict.Message += "…"
		}
	}
	// The session must have read this revision of this path, or a revision would give access to other sessions' files.
	switch cached := getCacheSlot(expected).Load(); {
	case !file.before.Exists():
	case cached != nil && cached.revision == expected && c.Session.LastRevision(file.path) == expected:
		appendDiff("Since you saw it", text.Compare([]byte(cached.content), text.Sniff(data).Decode(data)))
	case file.after != nil:
		appendDiff("This call would have done the following to it", text.Compare(data, file.after))
	}
	return conflict
}
