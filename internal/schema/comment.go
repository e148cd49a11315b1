package schema

import (
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"belay/api"
)

// commentedFiles maps the path of each of belay's proto files to a function that returns its source locations. A
// process needs the comments of few files, so each is parsed on first use.
var commentedFiles = sync.OnceValue(func() map[string]func() *descriptorpb.SourceCodeInfo {
	files := map[string]func() *descriptorpb.SourceCodeInfo{}
	for set := api.Descriptors; len(set) > 0; {
		var file []byte
		file, set = consumeFirstField(set) // FileDescriptorSet.file
		name, _ := consumeFirstField(file) // FileDescriptorProto.name
		files[string(name)] = sync.OnceValue(func() *descriptorpb.SourceCodeInfo {
			var parsed descriptorpb.FileDescriptorProto
			if err := proto.Unmarshal(file, &parsed); err != nil {
				panic(err) // buf generated it
			}
			return parsed.GetSourceCodeInfo()
		})
	}
	return files
})

// consumeFirstField splits an encoded message that starts with a length-delimited field.
func consumeFirstField(message []byte) (value, rest []byte) {
	_, _, tagSize := protowire.ConsumeTag(message)
	value, size := protowire.ConsumeBytes(message[tagSize:])
	return value, message[tagSize+size:]
}

// GetComment returns the comment above a message, field, service or method in the proto files, on one line.
func GetComment(descriptor protoreflect.Descriptor) string {
	getLocations := commentedFiles()[descriptor.ParentFile().Path()]
	if getLocations == nil {
		return ""
	}
	path := buildSourcePath(descriptor)
	for _, location := range getLocations().GetLocation() {
		if slices.Equal(location.GetPath(), path) {
			return strings.Join(strings.Fields(location.GetLeadingComments()), " ")
		}
	}
	return ""
}

// buildSourcePath returns the SourceCodeInfo.Location.path of descriptor. The field numbers are descriptor.proto's.
func buildSourcePath(descriptor protoreflect.Descriptor) []int32 {
	const memberField, nestedTypeField, messageTypeField, serviceField = 2, 3, 4, 6
	index := int32(descriptor.Index())
	_, isTopLevel := descriptor.Parent().(protoreflect.FileDescriptor)
	_, isMessage := descriptor.(protoreflect.MessageDescriptor)
	switch {
	case isTopLevel && isMessage:
		return []int32{messageTypeField, index}
	case isTopLevel:
		return []int32{serviceField, index}
	case isMessage:
		return append(buildSourcePath(descriptor.Parent()), nestedTypeField, index)
	}
	return append(buildSourcePath(descriptor.Parent()), memberField, index)
}

// Doc returns the field's comment and its upper bound.
func (f Field) Doc() string {
	comment := GetComment(f.FieldDescriptor)
	if f.Rules.Max == nil {
		return comment
	}
	return strings.TrimSpace(comment + " " + capitalize(f.formatBounds()) + ".")
}

func capitalize(s string) string { return strings.ToUpper(s[:1]) + s[1:] }
