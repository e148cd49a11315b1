package main

import (
	"context"
	"math"
	"net/url"

	"connectrpc.com/connect/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/belaytest"
	"belay/internal/schema"
)

// An invoker sends a request, and fails the suite on error.
type invoker func(request proto.Message) (response proto.Message)

// newGRPCInvoker returns an invoker that uses grpc-go, as a typical harness does.
func (b *B) newGRPCInvoker(env *belaytest.Env, server *belaytest.Server) invoker {
	conn, err := grpc.NewClient("passthrough:///"+server.Address,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	env.Must(err)
	b.Cleanup(func() { _ = conn.Close() })
	ctx := metadata.AppendToOutgoingContext(context.Background(),
		api.HeaderAuthorization, "Bearer "+server.Token, api.HeaderWorkspace, url.PathEscape(env.Workspace), api.HeaderSession, "bench")
	return func(request proto.Message) proto.Message {
		operation := schema.Of(request)
		response := operation.NewResponse()
		env.Must(conn.Invoke(ctx, operation.Spec.Procedure, request, response))
		return response
	}
}

// newConnectInvoker returns an invoker that uses rpc.
func (b *B) newConnectInvoker(rpc *connect.Client) invoker {
	return func(request proto.Message) proto.Message {
		outcome := schema.Call(context.Background(), rpc, request)
		if outcome.Error != nil {
			b.Fatalf("schema.Call failed: %v", outcome.Error)
		}
		return outcome.Reply
	}
}
