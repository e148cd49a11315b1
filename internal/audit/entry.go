package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"belay/api"
)

// An Entry is the record of a call in progress. Handlers get it from the context.
type Entry struct {
	log       *Log
	startTime time.Time
	encode    func(proto.Message) ([]byte, error)

	mu             sync.Mutex       // guards the fields below
	record         *api.AuditRecord // nil after End
	base           PathBase
	embeddedDigest string // the response digest in the record that a journal embeds
}

type entryKey struct{}

// Begin starts the entry of a call. encode returns the wire form of the call's response.
func (l *Log) Begin(ctx context.Context, encode func(proto.Message) ([]byte, error)) (context.Context, *Entry) {
	entry := &Entry{log: l, startTime: time.Now(), encode: encode}
	entry.record = &api.AuditRecord{Version: recordVersion, Id: l.newID(), Time: formatTimestamp(entry.startTime)}
	FromContext(ctx).Update(func(outer *api.AuditRecord) { entry.record.Parent = outer.GetId() })
	return context.WithValue(ctx, entryKey{}, entry), entry
}

func (l *Log) newID() string { return l.idPrefix + strconv.FormatInt(l.idCounter.Add(1), 10) }

func formatTimestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000000Z") }

// FromContext returns the entry of the call that ctx belongs to, or nil.
func FromContext(ctx context.Context) *Entry {
	entry, _ := ctx.Value(entryKey{}).(*Entry)
	return entry
}

// Update calls change on the record under the entry's lock. It does nothing if e is nil or has
// ended.
func (e *Entry) Update(change func(*api.AuditRecord)) {
	if e == nil {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.record != nil {
		change(e.record)
	}
}

// SetPathBase sets the base with which [EmbedRecord] normalizes paths.
func (e *Entry) SetPathBase(base PathBase) {
	e.Update(func(*api.AuditRecord) { e.base = base })
}

// AddFlag adds flag to the record of the call that ctx belongs to.
func AddFlag(ctx context.Context, flag string) {
	FromContext(ctx).Update(func(record *api.AuditRecord) {
		if !slices.Contains(record.GetFlags(), flag) {
			record.Flags = append(record.Flags, flag)
		}
	})
}

// SetPaths sets the paths in the record of the call that ctx belongs to.
func SetPaths(ctx context.Context, paths []string) {
	entry := FromContext(ctx)
	entry.Update(func(record *api.AuditRecord) { entry.base.DescribePaths(record, paths) })
}

// SetChanges copies the changed paths in reply to the record of the call that ctx belongs to. Call
// it before reply is truncated.
func SetChanges(ctx context.Context, reply proto.Message) {
	entry := FromContext(ctx)
	entry.Update(func(record *api.AuditRecord) { entry.base.describeChanges(record, reply) })
}

// End returns the finished record, and the response digest that [EmbedRecord] stored, if any.
func (e *Entry) End() (record *api.AuditRecord, embeddedDigest string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	record, e.record = e.record, nil
	record.DurationUs = time.Since(e.startTime).Microseconds()
	return record, e.embeddedDigest
}

// An embeddedRecord is a record as a journal stores it.
type embeddedRecord struct {
	// Segment is the oldest segment that can contain the record.
	Segment int64            `json:"segment"`
	Record  *api.AuditRecord `json:"record"`
}

// EmbedRecord returns the call's record for a journal to store with its intent, so that one fsync
// covers both. If the call then sends reply, the audit needs no sync first. reply may be nil.
// Outside a call the result is nil.
func EmbedRecord(ctx context.Context, reply proto.Message) (data []byte) {
	entry := FromContext(ctx)
	entry.Update(func(pending *api.AuditRecord) {
		record := proto.CloneOf(pending)
		record.Decision = Allow
		if reply != nil {
			if encoded, err := entry.encode(reply); err == nil {
				entry.base.DescribeReply(record, reply)
				SetResponseDigest(record, encoded)
			}
		}
		entry.log.mu.Lock()
		segment := entry.log.segment.number
		entry.log.mu.Unlock()
		if embedded, err := json.Marshal(embeddedRecord{segment, record}); err == nil {
			data, entry.embeddedDigest = embedded, record.GetReplySha256()
		}
	})
	return data
}

// SetResponseDigest sets the hash and size of the encoded response in record.
func SetResponseDigest(record *api.AuditRecord, encoded []byte) {
	record.ReplySha256, record.ReplyBytes = computeHexHash(encoded), int64(len(encoded))
}

// A PendingRecord is an embedded record that a journal found during recovery.
type PendingRecord struct {
	// Data is the result of [EmbedRecord].
	Data []byte
	// Effect is api.EffectApplied, EffectNone (rolled back) or EffectUnknown.
	Effect string
}

// Recover appends the pending records that are missing from the chain after a crash, and syncs
// them. If a call has several, the last is used.
func (l *Log) Recover(pending []PendingRecord) error {
	if l == nil {
		return nil
	}
	var order []string
	missing := map[string]*api.AuditRecord{}
	oldest := int64(math.MaxInt64)
	for _, c := range pending {
		var n embeddedRecord
		if json.Unmarshal(c.Data, &n) != nil || n.Record == nil || strings.HasPrefix(n.Record.GetId(), l.idPrefix) {
			continue // no record, or one that this process appends itself
		}
		order, oldest = append(order, n.Record.GetId()), min(oldest, n.Segment)
		missing[n.Record.GetId()] = markRecovered(n.Record, c.Effect)
	}
	if len(missing) == 0 {
		return nil
	}
	if err := l.dropLoggedRecords(missing, oldest); err != nil {
		return err
	}
	for _, id := range order {
		if record, ok := missing[id]; ok {
			delete(missing, id)
			if err := l.Append(record); err != nil {
				return err
			}
		}
	}
	return l.Sync()
}

func markRecovered(record *api.AuditRecord, effect string) *api.AuditRecord {
	record.Flags = append(record.Flags, "recovered")
	if effect == api.EffectApplied && record.GetStatus() != "" {
		return record
	}
	record.Status, record.Effect = api.StatusUnknown, effect
	if effect == api.EffectNone {
		record.Status = api.StatusError
	}
	record.Changed, record.ReplySha256, record.ReplyBytes = nil, "", 0
	return record
}

// dropLoggedRecords deletes from records those that a segment numbered oldest or later contains.
func (l *Log) dropLoggedRecords(records map[string]*api.AuditRecord, oldest int64) error {
	segments, err := l.newReader().list()
	if err != nil {
		return err
	}
	for _, segment := range segments {
		if segment.number < oldest || len(records) == 0 {
			continue
		}
		lines, _ := l.newReader().read(segment) // a record after a damaged block counts as missing
		for _, line := range lines {
			_, rest, _ := bytes.Cut(line, []byte(`"id":"`))
			id, _, _ := bytes.Cut(rest, []byte(`"`))
			delete(records, string(id))
		}
	}
	return nil
}
