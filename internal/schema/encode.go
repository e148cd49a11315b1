package schema

import (
	"encoding/base64"
	"encoding/json/jsontext"
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"
)

// Encode returns a message as JSON. Unlike protojson's, its output is stable,
// its 64-bit numbers are numbers, and zero, false and empty lists are present.
// Only unset messages and unset optional fields are omitted.
func Encode(message proto.Message) []byte {
	return encoder{}.encodeMessage(nil, message.ProtoReflect())
}

// EncodeSparse is Encode without the fields that have their zero value.
func EncodeSparse(message proto.Message) []byte {
	return encoder{sparse: true}.encodeMessage(nil, message.ProtoReflect())
}

// EncodeValue returns one value of a field, or one item of a list, as JSON.
func (f Field) EncodeValue(value protoreflect.Value) []byte {
	return encoder{}.encodeValue(nil, f.FieldDescriptor, value)
}

type encoder struct{ sparse bool }

func (e encoder) encodeMessage(b []byte, message protoreflect.Message, omit ...protoreflect.Name) []byte {
	switch value := message.Interface().(type) {
	case *structpb.Value:
		return appendAny(b, value.AsInterface())
	case *structpb.Struct:
		return appendAny(b, value.AsMap())
	}
	b = append(b, '{')
	if packed, ok := message.Interface().(*anypb.Any); ok {
		if inner, err := packed.UnmarshalNew(); err == nil {
			b, message = AppendString(appendKey(b, "@type"), packed.GetTypeUrl()), inner.ProtoReflect()
		}
	}
	for _, field := range ListFields(message.Descriptor()) {
		absent := (e.sparse || field.HasPresence()) && !message.Has(field.FieldDescriptor)
		if absent || slices.Contains(omit, field.Name()) {
			continue
		}
		b = e.encodeField(appendKey(b, string(field.Name())), field.FieldDescriptor, message.Get(field.FieldDescriptor))
	}
	return append(b, '}')
}

func (e encoder) encodeField(b []byte, field protoreflect.FieldDescriptor, value protoreflect.Value) []byte {
	switch {
	case field.IsMap():
		entries := map[string]protoreflect.Value{}
		for key, entry := range value.Map().Range {
			entries[key.String()] = entry
		}
		return appendObject(b, entries, func(b []byte, entry protoreflect.Value) []byte { return e.encodeValue(b, field.MapValue(), entry) })
	case field.IsList():
		b = append(b, '[')
		for i := range value.List().Len() {
			b = e.encodeValue(appendComma(b), field, value.List().Get(i))
		}
		return append(b, ']')
	}
	return e.encodeValue(b, field, value)
}

func (e encoder) encodeValue(b []byte, field protoreflect.FieldDescriptor, value protoreflect.Value) []byte {
	switch field.Kind() {
	case protoreflect.MessageKind:
		return e.encodeMessage(b, value.Message())
	case protoreflect.StringKind:
		return AppendString(b, value.String())
	case protoreflect.BytesKind:
		return append(base64.StdEncoding.AppendEncode(append(b, '"'), value.Bytes()), '"')
	default:
		return append(b, value.String()...)
	}
}

// appendAny appends what structpb's AsInterface returns.
func appendAny(b []byte, value any) []byte {
	switch value := value.(type) {
	case map[string]any:
		return appendObject(b, value, appendAny)
	case []any:
		b = append(b, '[')
		for _, item := range value {
			b = appendAny(appendComma(b), item)
		}
		return append(b, ']')
	case string:
		return AppendString(b, value)
	case float64:
		return jsontext.AppendFloat(b, value, 64)
	case bool:
		return strconv.AppendBool(b, value)
	}
	return append(b, "null"...)
}

func appendObject[V any](b []byte, members map[string]V, appendValue func([]byte, V) []byte) []byte {
	b = append(b, '{')
	for _, key := range slices.Sorted(maps.Keys(members)) {
		b = appendValue(appendKey(b, key), members[key])
	}
	return append(b, '}')
}

func appendKey(b []byte, key string) []byte { return append(AppendString(appendComma(b), key), ':') }

// appendComma separates a value from the one before it, if there is one.
func appendComma(b []byte) []byte {
	if last := b[len(b)-1]; last == '{' || last == '[' {
		return b
	}
	return append(b, ',')
}

// AppendString appends s as a JSON string, escaping only what JSON requires.
func AppendString(b []byte, s string) []byte {
	b, _ = jsontext.AppendQuote(b, s) // it reports invalid UTF-8, having written U+FFFD for it
	return b
}
