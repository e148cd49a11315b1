package server

import (
	"context"
	"io"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connectproto"
	"google.golang.org/protobuf/proto"

	"belay/internal/schema"
)

// jsonCodec makes HTTP/JSON use the same JSON as the other interfaces. Connect's
// codec ignores unknown fields, so a misspelled dry_run would cause a write.
type jsonCodec struct{}

func (jsonCodec) Name() string { return connect.CodecNameJSON }

func (jsonCodec) MarshalWrite(_ context.Context, w io.Writer, message any) error {
	_, err := w.Write(schema.Encode(message.(proto.Message)))
	return err
}

func (jsonCodec) UnmarshalRead(_ context.Context, r io.Reader, message any) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	return schema.Decode(data, message.(proto.Message))
}

// A Codec is the encoding of a response. Both codecs are deterministic, so
// Encode returns exactly the bytes that are sent.
type Codec string

// The codecs that the server supports.
const (
	ProtoCodec Codec = connect.CodecNameProto
	JSONCodec  Codec = connect.CodecNameJSON
)

// GetCodec returns the codec of a call's response.
func GetCodec(info *connect.CallInfo) Codec {
	if info.Codec == connect.CodecNameJSON {
		return JSONCodec
	}
	return ProtoCodec
}

// Encode returns the wire encoding of message.
func (c Codec) Encode(message proto.Message) ([]byte, error) {
	if c == ProtoCodec {
		return proto.MarshalOptions{Deterministic: true}.Marshal(message)
	}
	return schema.Encode(message), nil
}

// newWireCodecs returns Connect codecs whose output is identical to that of Codec.Encode.
func newWireCodecs() []connect.Codec {
	binary := connectproto.NewBinaryCodec()
	binary.MarshalOptions.Deterministic = true
	return []connect.Codec{binary, jsonCodec{}}
}
