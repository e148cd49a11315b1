// Package reflection serves gRPC server reflection for the descriptors that are linked into the binary.
//
// connectrpc.com/grpcreflect does the same, but parses its descriptors during package initialization, which every
// CLI process would execute. See https://github.com/grpc/grpc/blob/master/doc/server-reflection.md.
package reflection

import (
	"context"
	"errors"
	"io"
	"slices"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Register adds both versions of the reflection service to server. They list serviceNames.
func Register(server *connect.Server, serviceNames ...string) {
	for _, version := range []string{"v1", "v1alpha"} {
		server.Register(connect.Method{
			Spec: connect.Spec{StreamType: connect.StreamTypeBidi, Procedure: "/grpc.reflection." + version + ".ServerReflection/ServerReflectionInfo"},
			Handler: func(_ context.Context, _ connect.Spec, stream connect.ServerStream) error {
				return (&handler{serviceNames: serviceNames, sentFiles: map[string]bool{}}).serve(stream)
			},
		})
	}
}

// A handler serves one stream.
type handler struct {
	serviceNames []string
	// sentFiles has the paths of the files that the stream has sent, which are omitted as dependencies.
	sentFiles map[string]bool
}

func (h *handler) serve(stream connect.ServerStream) error {
	for {
		request := new(ServerReflectionRequest)
		if err := stream.Receive(request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if request.MessageRequest == nil {
			return connect.Errorf(connect.CodeInvalidArgument, "message_request is not set")
		}
		result, err := h.resolveRequest(request)
		if err != nil {
			result = &ServerReflectionResponse_ErrorResponse{&ErrorResponse{ErrorCode: int32(connect.CodeNotFound), ErrorMessage: err.Error()}}
		}
		if err := stream.Send(&ServerReflectionResponse{ValidHost: request.GetHost(), OriginalRequest: request, MessageResponse: result}); err != nil {
			return err
		}
	}
}

type result = isServerReflectionResponse_MessageResponse

func (h *handler) resolveRequest(request *ServerReflectionRequest) (result, error) {
	switch query := request.MessageRequest.(type) {
	case *ServerReflectionRequest_FileByFilename:
		return h.encodeFile(protoregistry.GlobalFiles.FindFileByPath(query.FileByFilename))
	case *ServerReflectionRequest_FileContainingSymbol:
		return h.encodeFile(protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(query.FileContainingSymbol)))
	case *ServerReflectionRequest_FileContainingExtension:
		return h.encodeFile(findExtension(query.FileContainingExtension))
	case *ServerReflectionRequest_AllExtensionNumbersOfType:
		return listExtensionNumbers(protoreflect.FullName(query.AllExtensionNumbersOfType))
	}
	list := new(ListServiceResponse)
	for _, name := range h.serviceNames {
		list.Service = append(list.Service, &ServiceResponse{Name: name})
	}
	return &ServerReflectionResponse_ListServicesResponse{list}, nil
}

// encodeFile returns the file that declares descriptor, followed by its transitive dependencies that have not been
// sent. It returns lookupErr if that is not nil.
func (h *handler) encodeFile(descriptor protoreflect.Descriptor, lookupErr error) (result, error) {
	if lookupErr != nil {
		return nil, lookupErr
	}
	response := new(FileDescriptorResponse)
	h.sentFiles[descriptor.ParentFile().Path()] = true
	for queue := []protoreflect.FileDescriptor{descriptor.ParentFile()}; len(queue) > 0; queue = queue[1:] {
		encoded, err := proto.Marshal(protodesc.ToFileDescriptorProto(queue[0]))
		if err != nil {
			return nil, err
		}
		response.FileDescriptorProto = append(response.FileDescriptorProto, encoded)
		for i := range queue[0].Imports().Len() {
			if dependency := queue[0].Imports().Get(i); !h.sentFiles[dependency.Path()] {
				h.sentFiles[dependency.Path()] = true
				queue = append(queue, dependency.FileDescriptor)
			}
		}
	}
	return &ServerReflectionResponse_FileDescriptorResponse{response}, nil
}

func findExtension(request *ExtensionRequest) (protoreflect.Descriptor, error) {
	messageName, number := protoreflect.FullName(request.GetContainingType()), protoreflect.FieldNumber(request.GetExtensionNumber())
	extension, err := protoregistry.GlobalTypes.FindExtensionByNumber(messageName, number)
	if err != nil {
		return nil, err
	}
	return extension.TypeDescriptor(), nil
}

func listExtensionNumbers(messageName protoreflect.FullName) (result, error) {
	if _, err := protoregistry.GlobalFiles.FindDescriptorByName(messageName); err != nil {
		return nil, err
	}
	response := &ExtensionNumberResponse{BaseTypeName: string(messageName)}
	protoregistry.GlobalTypes.RangeExtensionsByMessage(messageName, func(extension protoreflect.ExtensionType) bool {
		response.ExtensionNumber = append(response.ExtensionNumber, int32(extension.TypeDescriptor().Number()))
		return true
	})
	slices.Sort(response.ExtensionNumber)
	return &ServerReflectionResponse_AllExtensionNumbersResponse{response}, nil
}
