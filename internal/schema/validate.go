package schema

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"belay/api"
)

// Validate checks request against the rules in its fields' options. It rejects unknown fields,
// because ignoring one such as a newer dry-run flag would be unsafe.
func Validate(request proto.Message) error {
	return validate(request.ProtoReflect(), "")
}

func validate(message protoreflect.Message, prefix string) error {
	if unknown := message.GetUnknown(); len(unknown) > 0 {
		number, _, _ := protowire.ConsumeTag(unknown)
		return newArgumentError("unknown field number %d in %s", number, message.Descriptor().Name())
	}
	for _, field := range ListFields(message.Descriptor()) {
		if !message.Has(field.FieldDescriptor) {
			if field.Rules.GetRequired() {
				return newArgumentError("%s%s is required", prefix, field.Name())
			}
			continue
		}
		if err := field.validate(message.Get(field.FieldDescriptor), prefix+string(field.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (f Field) validate(value protoreflect.Value, name string) error {
	switch {
	case f.IsMap():
		return nil
	case f.IsList():
		list := value.List()
		if !f.isInRange(int64(list.Len())) {
			return newArgumentError("%s has %d items, and may have %s", name, list.Len(), f.formatBounds())
		}
		for i := range list.Len() {
			if err := f.validateItem(list.Get(i), fmt.Sprintf("%s[%d]", name, i)); err != nil {
				return err
			}
		}
		return nil
	case f.Kind() == protoreflect.Int32Kind || f.Kind() == protoreflect.Int64Kind:
		if !f.isInRange(value.Int()) {
			return newArgumentError("%s is %d, and must be %s", name, value.Int(), f.formatBounds())
		}
	}
	return f.validateItem(value, name)
}

func (f Field) validateItem(value protoreflect.Value, name string) error {
	choices := f.Rules.GetChoices()
	switch {
	case f.Message() != nil && !isJSONValue(f.Message()):
		return validate(value.Message(), name+".")
	case len(choices) > 0 && !slices.Contains(choices, value.String()):
		return newArgumentError("%s is %q, and must be one of %s", name, value.String(), strings.Join(choices, ", "))
	case f.Rules.GetPath() && strings.ContainsRune(api.DecodePath(value.String()), 0):
		return newArgumentError("%s contains a NUL byte, which is invalid in a path", name)
	}
	return nil
}

func (f Field) isInRange(n int64) bool {
	return (f.Rules.Min == nil || n >= f.Rules.GetMin()) && (f.Rules.Max == nil || n <= f.Rules.GetMax())
}

func (f Field) formatBounds() string {
	switch {
	case f.Rules.Max == nil:
		return fmt.Sprintf("at least %d", f.Rules.GetMin())
	case f.Rules.Min == nil:
		return fmt.Sprintf("at most %d", f.Rules.GetMax())
	}
	return fmt.Sprintf("%d to %d", f.Rules.GetMin(), f.Rules.GetMax())
}

func newArgumentError(format string, args ...any) error {
	return api.Errorf(api.InvalidArgument, format, args...)
}

// isJSONValue reports whether message represents free-form JSON.
func isJSONValue(message protoreflect.MessageDescriptor) bool {
	return message.ParentFile().Path() == "google/protobuf/struct.proto"
}
