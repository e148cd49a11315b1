package audit

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"belay/api"
	"belay/internal/secret"
	"belay/internal/text"
)

// These limits keep a record small for any request.
const (
	maxTextBytes = 512
	maxListItems = 32
	// maxPathListBytes limits each list of paths in one record. It fits several thousand.
	maxPathListBytes = 256 << 10
)

// Text returns the part of s that a record may contain: its first line, truncated, with secrets
// redacted. Later lines of a command are often a file's contents.
func Text(s string) string {
	line, _, more := strings.Cut(s, "\n")
	short := text.Truncate(text.EscapeInvalid(secret.Redact(redactTokens(text.Truncate(line, 2*maxTextBytes)))), maxTextBytes)
	if more || len(line) > maxTextBytes {
		return short + "…"
	}
	return short
}

func redactTokens(s string) string {
	const minSecret = 40
	before, after, found := strings.Cut(s, api.TokenPrefix)
	if !found {
		return s
	}
	rest := strings.TrimLeft(after, "0123456789abcdef")
	if len(after)-len(rest) < minSecret {
		return before + api.TokenPrefix + redactTokens(after)
	}
	return before + "[token]" + redactTokens(rest)
}

// DescribeRequest copies the arguments of request to record. It copies only fields that are listed
// here or marked as paths, so a new field cannot leak a file's contents into the audit.
func (p PathBase) DescribeRequest(record *api.AuditRecord, request proto.Message) {
	setArgument := func(name protoreflect.Name, value string) {
		if record.Arguments == nil {
			record.Arguments = map[string]string{}
		}
		record.Arguments[string(name)] = Text(value)
	}
	if p.WorkingDir != p.Root {
		setArgument("folder", p.normalize("."))
	}
	rooted := p
	if batch, ok := request.(*api.RunBatchRequest); ok {
		rooted.prefix = api.DecodePath(batch.GetRoot())
	}
	var list pathList
	request.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch name := field.Name(); name {
		case "call_id":
			record.CallId = Text(value.String())
		case "action", "command", "job_id", "id", "call", "since", "client", "signal", "evidence_id", "tier", "answer", "scope", "rewind",
			"dry_run", "force", "host", "background", "permanent", "overwrite":
			setArgument(name, value.String())
		case "argv", "calls":
			if field.IsList() {
				setArgument(name, strings.Join(formatArguments(value.List()), " "))
			}
		case "root":
			list.addField(p, field, value)
		default:
			list.addField(rooted, field, value)
		}
		return true
	})
	record.Paths = append(record.Paths, list.paths...)
}

// formatArguments returns the recordable text of the first maxListItems values of list.
func formatArguments(list protoreflect.List) []string {
	items := make([]string, min(list.Len(), maxListItems))
	for i := range items {
		if raw, ok := list.Get(i).Interface().([]byte); ok {
			items[i] = Text(string(raw))
		} else {
			items[i] = Text(list.Get(i).String())
		}
	}
	return items
}

// A pathList collects normalized paths until they exceed maxPathListBytes, unless isUnbounded is set.
type pathList struct {
	paths       []string
	byteCount   int
	isUnbounded bool
}

func (l *pathList) add(base PathBase, encoded string) {
	if l.isUnbounded || l.byteCount < maxPathListBytes {
		path := base.normalize(encoded)
		l.paths = append(l.paths, path)
		l.byteCount += measurePath(path)
	}
}

// measurePath returns the approximate size of path as an element of a JSON array.
func measurePath(path string) int { return len(path) + len(`"",`) }

// addField adds the paths in a field, which may be a list of messages.
func (l *pathList) addField(base PathBase, field protoreflect.FieldDescriptor, value protoreflect.Value) {
	isPathField := field.Kind() == protoreflect.StringKind && isPath(field)
	switch {
	case isPathField && field.IsList():
		for i := range value.List().Len() {
			l.add(base, value.List().Get(i).String())
		}
	case isPathField:
		l.add(base, value.String())
	case field.Kind() == protoreflect.MessageKind && field.IsList():
		for i := range value.List().Len() {
			value.List().Get(i).Message().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
				l.addField(base, field, value)
				return true
			})
		}
	}
}

// DescribePaths sets the paths of record, for a request that has them in no field of its own.
func (p PathBase) DescribePaths(record *api.AuditRecord, paths []string) {
	var list pathList
	for _, path := range paths {
		list.add(p, api.EncodePath(path))
	}
	record.Paths = list.paths
}

func isPath(field protoreflect.FieldDescriptor) bool {
	if field.Name() == "path" {
		return true // the common case, which skips the extension lookup
	}
	options, _ := proto.GetExtension(field.Options(), api.E_Field).(*api.Field)
	return options.GetPath()
}

// DescribeReply copies the outcome in reply to record.
func (p PathBase) DescribeReply(record *api.AuditRecord, reply proto.Message) {
	record.Status = api.StatusCompleted
	if r, ok := reply.(interface{ GetCallId() string }); ok && r.GetCallId() != "" {
		record.CallId = Text(r.GetCallId())
	}
	if r, ok := reply.(interface{ GetReplayed() bool }); ok && r.GetReplayed() {
		record.Flags = append(record.Flags, "replayed")
	}
	p.describeChanges(record, reply)
	if report, ok := reply.(*api.JobReport); ok {
		for _, blocked := range report.GetBlocked() {
			target := Text(blocked.GetTarget())
			if blocked.GetAccess() == "read" || blocked.GetAccess() == "write" {
				target = p.normalize(blocked.GetTarget())
			}
			record.Blocked = append(record.Blocked, blocked.GetAccess()+" "+target)
		}
	}
	message := reply.ProtoReflect()
	if field := message.Descriptor().Fields().ByName("exit_code"); field != nil && (message.Has(field) || !field.HasPresence()) {
		record.ExitCode = new(int32(message.Get(field).Int()))
	}
}

// describeChanges copies the changed paths in reply to record, unless it has some. Paths that Git
// ignores come last. The list is complete, except for a dry run or a call that only reports on a job.
func (p PathBase) describeChanges(record *api.AuditRecord, reply proto.Message) {
	r, ok := reply.(interface{ GetChanged() []*api.Change })
	if !ok || len(record.GetChanged()) > 0 {
		return
	}
	preview, canPreview := reply.(interface{ GetDryRun() bool })
	list := pathList{isUnbounded: record.GetArguments()["job_id"] == "" && (!canPreview || !preview.GetDryRun())}
	for _, ignored := range []bool{false, true} {
		for _, change := range r.GetChanged() {
			if change.GetIgnored() == ignored {
				list.add(p, change.GetPath())
			}
		}
	}
	record.Changed = list.paths
	if total := len(r.GetChanged()); total > len(list.paths) {
		record.Flags = append(record.Flags, fmt.Sprintf("changed=%d", total))
	}
}

// DescribeFailure copies failure's status, code and effect to record. It omits the message, which
// may quote a file.
func DescribeFailure(record *api.AuditRecord, failure *api.Error) {
	record.Status, record.Code, record.Effect = failure.Status(), failure.GetCode(), failure.GetEffect()
	if record.GetStatus() == api.StatusRejected {
		record.Decision = Deny
	}
}
