package page

import (
	"log/slog"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"

	"belay/api"
	"belay/internal/schema"
	"belay/internal/session"
	"belay/internal/text"
)

const (
	// overflowReserveBytes is reserved for the Overflow messages of a truncated response.
	overflowReserveBytes = 1024
	// maxTextRowBytes lets any row of spilled text fit in a page, even if every byte is escaped.
	maxTextRowBytes = 1024
)

// Truncate returns response, or a copy of it whose JSON fits in textLimit bytes. It truncates
// the fields that have the spill option, and stores the full value of each as a result of owner.
func (s *Store) Truncate(owner session.Key, response proto.Message, textLimit int) proto.Message {
	overflowField := response.ProtoReflect().Descriptor().Fields().ByName("overflow")
	if overflowField == nil || proto.Size(response) < textLimit/8 || len(schema.Encode(response)) <= textLimit {
		return response
	}
	// The report of a batch or script job only wraps that operation's response.
	if report, ok := response.(*api.JobReport); ok && report.GetResult() != nil {
		if inner, err := report.GetResult().UnmarshalNew(); err == nil {
			report = proto.CloneOf(report)
			_ = report.GetResult().MarshalFrom(s.Truncate(owner, inner, textLimit)) // the full message has already been encoded once
			return report
		}
	}
	truncated := proto.Clone(response).ProtoReflect()
	var fields []spillField
	for _, field := range schema.ListFields(truncated.Descriptor()) {
		if field.Rules.GetSpill() && truncated.Has(field.FieldDescriptor) {
			fields = append(fields, splitField(response.ProtoReflect(), field, textLimit-overflowReserveBytes))
			truncated.Clear(field.FieldDescriptor)
		}
	}
	// Small fields come first and stay complete. Large fields share the remaining bytes.
	slices.SortStableFunc(fields, func(a, b spillField) int { return a.sizeBytes - b.sizeBytes })
	remaining := textLimit - overflowReserveBytes - len(schema.Encode(truncated.Interface()))
	for i, field := range fields {
		rowCount, size := countFittingRows(field.rows, remaining/(len(fields)-i))
		remaining -= size
		truncated.Set(field.descriptor, field.buildPrefix(rowCount))
		if rowCount == len(field.rows) {
			continue
		}
		id, err := s.storeRows(owner, spillPrefix, field.rows)
		if err != nil {
			slog.Warn("cannot store the full value of a truncated field", "field", field.descriptor.Name(), "error", err)
		}
		overflow := &api.Overflow{Field: string(field.descriptor.Name()), Ref: id, Total: int32(len(field.rows)), Shown: int32(rowCount)}
		truncated.Mutable(overflowField).List().Append(protoreflect.ValueOfMessage(overflow.ProtoReflect()))
	}
	return truncated.Interface()
}

// countFittingRows returns the number and size of the leading rows that fit in maxBytes.
func countFittingRows(rows []Row, maxBytes int) (count, size int) {
	for count < len(rows) && size+len(rows[count])+1 <= maxBytes {
		size += len(rows[count]) + 1
		count++
	}
	return count, size
}

// A spillField is the value of a field, split into rows.
type spillField struct {
	descriptor protoreflect.FieldDescriptor
	rows       []Row
	sizeBytes  int
	// buildPrefix returns the field value that contains only the first rowCount rows.
	buildPrefix func(rowCount int) protoreflect.Value
}

// addRow adds a JSON value as a row. It wraps a value that is not an object under key.
func (f *spillField) addRow(key string, value []byte) {
	if value[0] != '{' {
		value = slices.Concat([]byte(`{"`+key+`":`), value, []byte("}"))
	}
	f.rows = append(f.rows, value)
	f.sizeBytes += len(value)
}

func splitField(message protoreflect.Message, field schema.Field, maxRowBytes int) spillField {
	f, value := spillField{descriptor: field.FieldDescriptor}, message.Get(field.FieldDescriptor)
	switch {
	case field.IsList():
		for i := range value.List().Len() {
			f.addRow("value", field.EncodeValue(value.List().Get(i)))
		}
		f.buildPrefix = func(rowCount int) protoreflect.Value {
			prefix := message.NewField(field.FieldDescriptor)
			for i := range rowCount {
				prefix.List().Append(value.List().Get(i))
			}
			return prefix
		}
	case field.Message() == nil:
		f.splitText(value.String())
	default:
		f.splitJSON(value.Message().Interface().(*structpb.Value), maxRowBytes)
	}
	return f
}

// splitText adds a row for each line, or for each chunk of a long line. The rows concatenate to content.
func (f *spillField) splitText(content string) {
	endOffsets := []int{0}
	for line := range strings.Lines(content) {
		for line != "" {
			chunk := text.Truncate(line, maxTextRowBytes)
			f.addRow("text", schema.AppendString(nil, chunk))
			endOffsets = append(endOffsets, endOffsets[len(endOffsets)-1]+len(chunk))
			line = line[len(chunk):]
		}
	}
	f.buildPrefix = func(rowCount int) protoreflect.Value {
		return protoreflect.ValueOfString(content[:endOffsets[rowCount]])
	}
}

// splitJSON adds a row for each item of a list or line of a string. Any other value
// is split as JSON text, and so is a list with an item larger than maxRowBytes.
func (f *spillField) splitJSON(value *structpb.Value, maxRowBytes int) {
	if items := value.GetListValue().GetValues(); items != nil {
		for _, item := range items {
			f.addRow("value", schema.Encode(item))
		}
		f.buildPrefix = func(rowCount int) protoreflect.Value {
			return protoreflect.ValueOfMessage(structpb.NewListValue(&structpb.ListValue{Values: items[:rowCount]}).ProtoReflect())
		}
		if !slices.ContainsFunc(f.rows, func(row Row) bool { return len(row) > maxRowBytes }) {
			return
		}
		*f = spillField{descriptor: f.descriptor}
	}
	content := value.GetStringValue()
	if content == "" {
		content = string(schema.Encode(value))
	}
	f.splitText(content)
	buildTextPrefix, totalRows := f.buildPrefix, len(f.rows)
	f.buildPrefix = func(rowCount int) protoreflect.Value {
		if rowCount == totalRows {
			return protoreflect.ValueOfMessage(value.ProtoReflect())
		}
		return protoreflect.ValueOfMessage(structpb.NewStringValue(buildTextPrefix(rowCount).String()).ProtoReflect())
	}
}
