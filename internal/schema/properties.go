package schema

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"belay/api"
)

// IsOwnerOnly reports whether no permission lets a paired client call the operation.
func (o *Operation) IsOwnerOnly() bool { return o.GetPairedClient() == nil }

// HasEffects reports whether the operation can change a workspace or the daemon.
func (o *Operation) HasEffects() bool { return o.GetEffect() != api.Effect_EFFECT_READ }

// RecordedName returns the tool name under which history and jobs list the operation.
func (o *Operation) RecordedName() string { return cmp.Or(o.GetRecordedAs(), o.Name()) }

// AllowsConsole reports whether the console may send request.
func (o *Operation) AllowsConsole(request proto.Message) bool {
	return matchesFilter(o.GetConsole(), request)
}

// IsMaintenance reports whether the owner may send request while the audit log is unwritable.
func (o *Operation) IsMaintenance(request proto.Message) bool {
	return !o.HasEffects() || matchesFilter(o.GetMaintenance(), request)
}

// IsUnrecorded reports whether request is a dry run or matches the operation's unrecorded option.
func (o *Operation) IsUnrecorded(request proto.Message) bool {
	return IsDryRun(request) || slices.ContainsFunc(o.GetUnrecorded(), func(filter *api.RequestFilter) bool { return matchesFilter(filter, request) })
}

// EnsureJobID returns the id of the job that request starts or controls, or "".
// It assigns a call id to a request that starts a job and has none.
func (o *Operation) EnsureJobID(request proto.Message) string {
	switch {
	case o.GetStartsJob():
		return EnsureCallID(request)
	case o.GetControlsJob():
		return GetStringField(request, "job_id")
	}
	return ""
}

// IsDryRun reports whether request has its dry_run field set.
func IsDryRun(request proto.Message) bool {
	r, ok := request.(interface{ GetDryRun() bool })
	return ok && r.GetDryRun()
}

// GetStringField returns the value of the named string field, or "" if message has no such field.
func GetStringField(message proto.Message, name string) string {
	field := message.ProtoReflect().Descriptor().Fields().ByName(protoreflect.Name(name))
	if field == nil || field.Kind() != protoreflect.StringKind || field.IsList() {
		return ""
	}
	return message.ProtoReflect().Get(field).String()
}

// matchesFilter reports whether request satisfies filter. A nil filter matches nothing. A nil
// request, from a call that failed before decoding, matches only the empty filter.
func matchesFilter(filter *api.RequestFilter, request proto.Message) bool {
	if filter == nil || request == nil {
		return filter != nil && proto.Size(filter) == 0
	}
	isSet := func(name string) bool {
		message := request.ProtoReflect()
		return message.Has(message.Descriptor().Fields().ByName(protoreflect.Name(name)))
	}
	return (len(filter.GetActions()) == 0 || slices.Contains(filter.GetActions(), GetStringField(request, "action"))) &&
		(filter.GetWithField() == "" || isSet(filter.GetWithField())) &&
		(filter.GetWithoutField() == "" || !isSet(filter.GetWithoutField()))
}
