// Package schema reads the service's descriptors and derives from them all
// that an interface needs: the list of operations, their documentation, JSON
// in both directions, validation, JSON Schemas and TypeScript declarations.
//
// This package does not depend on the set of operations, so a new rpc needs no change here.
package schema

import (
	"slices"
	"sync"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"belay/api"
)

// An Operation is one rpc of the service, with its options.
type Operation struct {
	*api.Operation

	Method protoreflect.MethodDescriptor
	Spec   connect.Spec
}

// Operations returns every operation, in the order of the proto file.
var Operations = sync.OnceValue(func() []*Operation {
	service := api.File_belay_v1_executor_proto.Services().Get(0)
	operations := make([]*Operation, service.Methods().Len())
	for i := range operations {
		method := service.Methods().Get(i)
		options, _ := proto.GetExtension(method.Options(), api.E_Operation).(*api.Operation)
		spec := connect.Spec{Schema: method, Procedure: "/" + string(service.FullName()) + "/" + string(method.Name())}
		if method.IsStreamingClient() {
			spec.StreamType |= connect.StreamTypeClient
		}
		if method.IsStreamingServer() {
			spec.StreamType |= connect.StreamTypeServer
		}
		operations[i] = &Operation{Operation: options, Method: method, Spec: spec}
	}
	return operations
})

// Of returns the operation that takes request, or nil. Each rpc has its own request type; buf's
// lint rules enforce that.
func Of(request proto.Message) *Operation {
	input := request.ProtoReflect().Descriptor()
	for _, operation := range Operations() {
		if operation.Method.Input() == input {
			return operation
		}
	}
	return nil
}

// Name returns the tool's name, or the rpc's if it is no tool.
func (o *Operation) Name() string {
	if o.GetTool() != "" {
		return o.GetTool()
	}
	return string(o.Method.Name())
}

// IsUnary reports whether the operation has one request and one reply.
func (o *Operation) IsUnary() bool { return o.Spec.StreamType == connect.StreamTypeUnary }

// NewRequest returns an empty request.
func (o *Operation) NewRequest() proto.Message { return newMessage(o.Method.Input()) }

// NewResponse returns an empty reply.
func (o *Operation) NewResponse() proto.Message { return newMessage(o.Method.Output()) }

func newMessage(descriptor protoreflect.MessageDescriptor) proto.Message {
	messageType, err := protoregistry.GlobalTypes.FindMessageByName(descriptor.FullName())
	if err != nil {
		panic(err) // generated code registers every message that the service names
	}
	return messageType.New().Interface()
}

// A Field is one field of a message, with its options.
type Field struct {
	protoreflect.FieldDescriptor

	Rules *api.Field
}

// fields caches ListFields, because decoding options costs more than a small call.
var fields sync.Map // protoreflect.MessageDescriptor to []Field

// ListFields returns the fields of a message, in the order of the proto file.
func ListFields(message protoreflect.MessageDescriptor) []Field {
	if cached, ok := fields.Load(message); ok {
		return cached.([]Field)
	}
	all := make([]Field, message.Fields().Len())
	for i := range all {
		descriptor := message.Fields().Get(i)
		rules, _ := proto.GetExtension(descriptor.Options(), api.E_Field).(*api.Field)
		if rules == nil {
			rules = new(api.Field)
		}
		all[i] = Field{descriptor, rules}
	}
	fields.Store(message, all)
	return all
}

// listVisibleFields returns the fields that are shown to models.
func listVisibleFields(message protoreflect.MessageDescriptor) []Field {
	return slices.DeleteFunc(slices.Clone(ListFields(message)), func(f Field) bool { return f.Rules.GetHidden() })
}

// EnsureCallID gives a request that has a call_id field an id if it has none,
// and returns it. It returns "" for other requests.
func EnsureCallID(request proto.Message) string {
	message := request.ProtoReflect()
	field := message.Descriptor().Fields().ByName("call_id")
	if field == nil {
		return ""
	}
	if message.Get(field).String() == "" {
		message.Set(field, protoreflect.ValueOfString(api.NewID()))
	}
	return message.Get(field).String()
}
