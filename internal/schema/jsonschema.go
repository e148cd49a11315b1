package schema

import "google.golang.org/protobuf/reflect/protoreflect"

// InputSchema returns the JSON Schema of the operation's arguments, with the properties in the
// order of the proto file. It uses only keywords that every model provider accepts, so bounds are
// in the descriptions.
func (o *Operation) InputSchema() []byte {
	return append(appendProperties([]byte{'{'}, o.Method.Input()), '}')
}

func appendProperties(b []byte, message protoreflect.MessageDescriptor) []byte {
	b = append(appendComma(b), `"type":"object"`...)
	if isJSONValue(message) {
		return b
	}
	var required []any
	b = append(b, `,"properties":{`...)
	for _, field := range listVisibleFields(message) {
		b = field.appendSchema(appendKey(b, string(field.Name())))
		if field.Rules.GetRequired() {
			required = append(required, string(field.Name()))
		}
	}
	b = append(b, '}')
	if required != nil {
		b = appendAny(appendKey(b, "required"), required)
	}
	return append(b, `,"additionalProperties":false`...)
}

func (f Field) appendSchema(b []byte) []byte {
	b = append(b, '{')
	switch {
	case f.IsMap():
		b = append(b, `"type":"object","additionalProperties":{`...)
		b = append(f.appendType(b, f.MapValue()), '}')
	case f.IsList():
		b = append(b, `"type":"array","items":{`...)
		b = append(f.appendType(b, f.FieldDescriptor), '}')
	default:
		b = f.appendType(b, f.FieldDescriptor)
	}
	if doc := f.Doc(); doc != "" {
		b = AppendString(appendKey(b, "description"), doc)
	}
	return append(b, '}')
}

func (f Field) appendType(b []byte, item protoreflect.FieldDescriptor) []byte {
	if item.Message() != nil {
		return appendProperties(b, item.Message())
	}
	b = AppendString(appendKey(b, "type"), getScalarType(item.Kind()))
	if choices := f.Rules.GetChoices(); len(choices) > 0 {
		b = append(appendKey(b, "enum"), '[')
		for _, choice := range choices {
			b = AppendString(appendComma(b), choice)
		}
		b = append(b, ']')
	}
	return b
}

func getScalarType(kind protoreflect.Kind) string {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind:
		return "string"
	case protoreflect.BoolKind:
		return "boolean"
	case protoreflect.DoubleKind:
		return "number"
	default:
		return "integer"
	}
}
