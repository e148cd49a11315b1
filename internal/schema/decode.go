package schema

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Decode reads JSON arguments into request. It coerces what models send instead of the declared
// type ("20" for 20, null for absent, one item for a list, a list or object as JSON text), and
// rejects unknown names.
func Decode(data []byte, request proto.Message) error {
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF")))
	if len(data) == 0 {
		return nil
	}
	return decodeMessage(data, request.ProtoReflect(), "")
}

// Set reads one field of request from JSON, as Decode would. It appends to a list.
func (f Field) Set(request proto.Message, data []byte) error {
	return f.decode(data, request.ProtoReflect(), string(f.Name()))
}

func decodeMessage(data []byte, message protoreflect.Message, name string) error {
	members, err := decodeObject(data, name)
	if err != nil {
		return err
	}
	if name != "" {
		name += "."
	}
	all := ListFields(message.Descriptor())
	for _, key := range slices.Sorted(maps.Keys(members)) {
		i := slices.IndexFunc(all, func(f Field) bool { return string(f.Name()) == key || f.JSONName() == key })
		if i < 0 {
			if err := decodeAlias(members, key, message, name); err != nil {
				return err
			}
			continue
		}
		if protoName := string(all[i].Name()); protoName != key && members[protoName] != nil {
			return newArgumentError("%s%s is given twice, once as %s", name, protoName, key)
		}
		if err := all[i].decode(members[key], message, name+key); err != nil {
			return err
		}
	}
	return nil
}

// decodeAlias reads members[key] into each field that has key as an alias.
func decodeAlias(members map[string]jsontext.Value, key string, message protoreflect.Message, prefix string) error {
	matched := false
	for _, field := range ListFields(message.Descriptor()) {
		if !slices.Contains(field.Rules.GetAliases(), key) {
			continue
		}
		matched = true
		if members[string(field.Name())] != nil || members[field.JSONName()] != nil || message.Has(field.FieldDescriptor) {
			return newArgumentError("%s%s is given twice, once as %s", prefix, field.Name(), key)
		}
		if err := field.decode(members[key], message, prefix+key); err != nil {
			return err
		}
		// Some agent tools count a timeout in seconds, and others in milliseconds.
		if strings.HasSuffix(string(field.Name()), "_ms") {
			if value := message.Get(field.FieldDescriptor).Int(); value > 0 && value < 1000 {
				return newArgumentError("%s%s is %d, which could be seconds or milliseconds; pass %s", prefix, key, value, field.Name())
			}
		}
	}
	if !matched {
		return newUnknownArgumentError(prefix+key, message.Descriptor())
	}
	return nil
}

func newUnknownArgumentError(name string, message protoreflect.MessageDescriptor) error {
	var known []string
	for _, field := range listVisibleFields(message) {
		known = append(known, string(field.Name()))
	}
	if len(known) == 0 {
		return newArgumentError("unknown argument %q; there are none", name)
	}
	return newArgumentError("unknown argument %q; the arguments are %s", name, strings.Join(known, ", "))
}

// decodeShallow decodes only the top level of an object or a list. Invalid Unicode in the members
// is left for decodeValue, which can name the argument.
func decodeShallow(data []byte, members any) error {
	return json.Unmarshal(data, members, jsontext.AllowInvalidUTF8(true))
}

func decodeObject(data []byte, name string) (members map[string]jsontext.Value, err error) {
	data = unwrapValue(data, '{')
	err = decodeShallow(data, &members)
	switch syntax, _ := errors.AsType[*jsontext.SyntacticError](err); {
	case err == nil:
		return members, nil
	case syntax != nil && errors.Is(err, jsontext.ErrDuplicateName):
		return nil, newArgumentError("%q is given twice", syntax.JSONPointer.LastToken())
	case name != "":
		return nil, newArgumentError("%s must be an object", name)
	case syntax == nil:
		return nil, newArgumentError("the arguments must be a JSON object, by name, and are %.40s", data)
	}
	return nil, newArgumentError("the arguments must be a JSON object: %v", err)
}

// unwrapValue returns the text of a JSON string if that text is itself a JSON list
// or object that opens with the given byte, and otherwise data.
func unwrapValue(data []byte, opening byte) []byte {
	inner, err := jsontext.AppendUnquote(nil, data)
	inner = bytes.TrimSpace(inner)
	if err != nil || len(inner) == 0 || inner[0] != opening || decodeShallow(inner, new(jsontext.Value)) != nil {
		return data
	}
	return inner
}

func (f Field) decode(data []byte, message protoreflect.Message, name string) error {
	switch {
	case string(data) == "null":
		return nil
	case f.IsMap():
		return f.decodeMap(data, message.Mutable(f.FieldDescriptor).Map(), name)
	case f.IsList():
		return f.decodeList(data, message.Mutable(f.FieldDescriptor).List(), name)
	}
	value, err := decodeValue(data, f.FieldDescriptor, message.NewField(f.FieldDescriptor), name)
	if err == nil && f.Kind() == protoreflect.StringKind {
		err = CheckNotEmpty(f, value.String())
	}
	if err == nil {
		message.Set(f.FieldDescriptor, value)
	}
	return err
}

// CheckNotEmpty rejects an empty value for a field with the not_empty option. A decoded message
// cannot be checked, because it does not distinguish an empty string from an absent one.
func CheckNotEmpty(field Field, value string) error {
	if value == "" && field.Rules.GetNotEmpty() {
		return newArgumentError("%s is empty; pass a value, or omit it", field.Name())
	}
	return nil
}

func (f Field) decodeMap(data []byte, entries protoreflect.Map, name string) error {
	members, err := decodeObject(data, name)
	if err != nil {
		return err
	}
	for key, member := range members {
		// An environment variable is often sent as a number or a boolean.
		if f.MapValue().Kind() == protoreflect.StringKind && !strings.ContainsRune(`"{[n`, rune(member[0])) {
			member = fmt.Appendf(nil, "%q", member)
		}
		value, err := decodeValue(member, f.MapValue(), entries.NewValue(), name+"."+key)
		if err != nil {
			return err
		}
		entries.Set(protoreflect.ValueOfString(key).MapKey(), value)
	}
	return nil
}

func (f Field) decodeList(data []byte, list protoreflect.List, name string) error {
	items := []jsontext.Value{data}
	// A glob such as "[12]" is valid JSON too, but no list of strings.
	if inner := unwrapValue(data, '['); inner[0] == '[' &&
		(data[0] == '[' || f.Kind() != protoreflect.StringKind || decodeShallow(inner, new([]string)) == nil) {
		items = nil
		if err := decodeShallow(inner, &items); err != nil {
			return newArgumentError("%s must be a list: %v", name, err)
		}
	}
	for i, item := range items {
		value, err := decodeValue(item, f.FieldDescriptor, list.NewElement(), fmt.Sprintf("%s[%d]", name, i))
		if err != nil {
			return err
		}
		list.Append(value)
	}
	return nil
}

// decodeValue reads one value, into target if it is a message. It rejects invalid UTF-8 and
// unpaired surrogates, rather than write U+FFFD into the user's file.
func decodeValue(data []byte, field protoreflect.FieldDescriptor, target protoreflect.Value, name string) (protoreflect.Value, error) {
	if message := field.Message(); message != nil {
		if !isJSONValue(message) {
			return target, decodeMessage(data, target.Message(), name)
		}
		if message.Name() == "Struct" {
			data = unwrapValue(data, '{')
		}
		if protojson.Unmarshal(data, target.Message().Interface()) != nil {
			return target, newArgumentError("%s must be a JSON object", name)
		}
		return target, nil
	}
	if field.Kind() == protoreflect.StringKind {
		text, err := jsontext.AppendUnquote(make([]byte, 0, len(data)), data)
		if err != nil {
			return target, newArgumentError("%s must be a string of valid Unicode, and is %.40s", name, data)
		}
		return protoreflect.ValueOfString(string(text)), nil
	}
	wrapper, expected := getScalarWrapper(field.Kind())
	if field.Kind() == protoreflect.BoolKind {
		data = bytes.ToLower(bytes.Trim(data, `"`))
	}
	if protojson.Unmarshal(data, wrapper) != nil {
		return target, newArgumentError("%s must be %s, and is %.40s", name, expected, data)
	}
	reflected := wrapper.ProtoReflect()
	return reflected.Get(reflected.Descriptor().Fields().Get(0)), nil
}

func getScalarWrapper(kind protoreflect.Kind) (wrapper proto.Message, description string) {
	switch kind {
	case protoreflect.BoolKind:
		return new(wrapperspb.BoolValue), "true or false"
	case protoreflect.Int32Kind:
		return new(wrapperspb.Int32Value), "a 32-bit integer"
	case protoreflect.Int64Kind:
		return new(wrapperspb.Int64Value), "an integer"
	case protoreflect.Uint32Kind:
		return new(wrapperspb.UInt32Value), "a non-negative integer"
	case protoreflect.Uint64Kind:
		return new(wrapperspb.UInt64Value), "a non-negative integer"
	case protoreflect.DoubleKind:
		return new(wrapperspb.DoubleValue), "a number"
	default:
		return new(wrapperspb.BytesValue), "base64 text"
	}
}
