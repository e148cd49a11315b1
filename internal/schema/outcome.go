package schema

import (
	"context"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"

	"belay/api"
)

// envelopeFields names the response fields that are siblings of data in the envelope.
var envelopeFields = []protoreflect.Name{"coverage", "continuation"}

// An Outcome is the result of a call: a response, an error, or both.
type Outcome struct {
	Reply proto.Message
	Error *api.Error
}

// NewOutcome pairs the results of a call. With an error, the reply is the one
// that the error contains, if any.
func NewOutcome(reply proto.Message, err error) Outcome {
	if failure := api.AsError(err); failure != nil {
		return Outcome{Reply: failure.Reply(), Error: failure}
	}
	return Outcome{Reply: reply}
}

// Coverage returns the reply's coverage, or nil.
func (o Outcome) Coverage() *api.Coverage {
	if reply, ok := o.Reply.(interface{ GetCoverage() *api.Coverage }); ok {
		return reply.GetCoverage()
	}
	return nil
}

// Continuation returns the call that gives the next page, or nil.
func (o Outcome) Continuation() *api.Continuation {
	if reply, ok := o.Reply.(interface{ GetContinuation() *api.Continuation }); ok {
		return reply.GetContinuation()
	}
	return nil
}

// Status returns one of api's statuses.
func (o Outcome) Status() string {
	switch {
	case o.Error != nil:
		return o.Error.Status()
	case o.Continuation() != nil || o.Coverage().GetTruncatedBy() != "":
		return api.StatusPartial
	}
	return api.StatusCompleted
}

// JSON returns the envelope.
func (o Outcome) JSON() []byte {
	var e encoder
	b := AppendString([]byte(`{"status":`), o.Status())
	if o.Reply != nil {
		b = e.encodeMessage(appendKey(b, "data"), o.Reply.ProtoReflect(), envelopeFields...)
	}
	if coverage := o.Coverage(); coverage != nil {
		b = e.encodeMessage(appendKey(b, "coverage"), coverage.ProtoReflect())
	}
	if continuation := o.Continuation(); continuation != nil {
		b = e.encodeMessage(appendKey(b, "continuation"), continuation.ProtoReflect())
	}
	if o.Error != nil {
		b = e.encodeMessage(appendKey(b, "error"), o.Error.ProtoReflect(), "data")
	}
	return append(b, '}')
}

// Continue returns the continuation that sends next.
func Continue(next proto.Message) *api.Continuation {
	args := new(structpb.Struct)
	if err := args.UnmarshalJSON(EncodeSparse(next)); err != nil {
		panic(err) // the encoding of a message is always a JSON object
	}
	return &api.Continuation{Tool: Of(next).Name(), Args: args}
}

// Follow returns the request that continuation describes.
func Follow(continuation *api.Continuation) (proto.Message, error) {
	return Request(continuation.GetTool(), Encode(continuation.GetArgs()))
}

// Request returns the request for a tool from its JSON arguments.
func Request(tool string, arguments []byte) (proto.Message, error) {
	picked, err := SelectOperations(ListTools(), tool)
	if err != nil {
		return nil, err
	}
	request := picked[0].NewRequest()
	return request, Decode(arguments, request)
}

// Call sends a unary request of any operation.
func Call(ctx context.Context, rpc *connect.Client, request proto.Message) Outcome {
	operation := Of(request)
	if operation == nil {
		return NewOutcome(nil, newArgumentError("%T is not the request of any operation", request))
	}
	reply := operation.NewResponse()
	return NewOutcome(reply, rpc.CallUnary(ctx, operation.Spec, request, reply))
}

// RPCError returns the status that encodes a failure. Over HTTP/JSON, its
// detail's "debug" is then the error in the JSON of every other interface.
func RPCError(err error) *connect.Error {
	failure := api.AsError(err)
	status := failure.ToRPC()
	for _, detail := range status.Details() {
		detail.Debug = Encode(failure)
	}
	return status
}
