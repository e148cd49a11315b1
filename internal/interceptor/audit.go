package interceptor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"log/slog"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/zeebo/blake3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"belay/api"
	"belay/internal/audit"
	"belay/internal/call"
	"belay/internal/schema"
	"belay/internal/server"
)

// auditCall writes the audit record of every call before its response is sent.
// If the record cannot be written, it replaces the response with an error.
func (ch *Chain) auditCall(ctx context.Context, c *call.Call, next Handler) error {
	start := time.Now()
	info, _ := connect.CallInfoForServerContext(ctx)
	p := &pendingResponse{call: c, codec: server.GetCodec(info)}
	ctx, entry := ch.Audit.Begin(ctx, p.codec.Encode)
	if c.Operation.Method.IsStreamingServer() {
		p.stream = &hashingStream{ServerStream: c.Stream, codec: p.codec, hash: sha256.New()}
		c.Stream = p.stream
	}

	nextStart := time.Now()
	p.failure = api.AsError(next(ctx, c))
	nextDuration := time.Since(nextStart)

	record, journaledDigest := entry.End()
	if record.GetRpc() == "" {
		describeCall(ctx, record, c)
	}
	record.Decision = cmp.Or(record.GetDecision(), audit.Deny)
	p.record = record
	ch.writeRecord(p, journaledDigest)
	if record.GetEvidenceId() != "" {
		info.ResponseHeader().Set(api.HeaderEvidenceID, record.GetEvidenceId())
	}
	duration := time.Since(start)
	ch.Metrics.ObserveCall(record, duration, duration-nextDuration)
	if p.failure != nil {
		return p.failure
	}
	return nil
}

// writeRecord appends p.record to the audit log. journaledDigest is the digest of
// the response whose record is already durable in a journal, if any.
func (ch *Chain) writeRecord(p *pendingResponse, journaledDigest string) {
	if err := p.describeOutcome(ch.Audit); err != nil {
		slog.Error("a response was suppressed", "record", p.record.GetId(), "error", err)
		failure := api.AsError(err)
		if api.CodeOf(err) != api.OutputLimit { // other errors name paths in the state directory
			failure = api.Errorf(api.CodeOf(err), "the response cannot be encoded or stored as evidence")
		}
		p.replaceWithError(failure)
	}
	if code := api.Code(p.failure.GetCode()); code == api.Internal || code == api.IOError || code == api.CorruptState {
		slog.Warn("a call failed", "record", p.record.GetId(), "rpc", p.record.GetRpc(), "code", code, "message", p.failure.GetMessage())
	}
	inJournal := journaledDigest == p.record.GetReplySha256()
	err := ch.Audit.Append(p.record)
	appended := err == nil
	if appended && !inJournal && needsSync(p.call) {
		err = ch.Audit.Sync()
	}
	if err != nil {
		ch.Metrics.AuditFailures.Add(1)
		failure := reportAuditFailure(err)
		// A denied call retains its original error.
		if !inJournal && !isMaintenanceCall(p.call) && p.record.GetDecision() == audit.Allow {
			p.replaceWithError(failure)
		}
	}
	if !appended {
		ch.Audit.Postpone(p.record)
	}
}

// needsSync is false for an unauthenticated call, so that such callers cannot saturate the disk.
func needsSync(c *call.Call) bool {
	return c.Client != nil && (c.Operation.HasEffects() || c.Settings != nil && c.Settings.Audit.SyncReads)
}

// A pendingResponse is the response or error of a call whose audit record is not written yet.
type pendingResponse struct {
	call    *call.Call
	failure *api.Error
	record  *api.AuditRecord
	codec   server.Codec
	stream  *hashingStream // nil for a unary call
}

// describeOutcome adds the outcome to p.record, and stores it as evidence if required.
func (p *pendingResponse) describeOutcome(log *audit.Log) error {
	resp := p.call.Response
	if p.failure != nil {
		resp = p.failure.Reply()
	} else if last, ok := resp.(*api.StreamCommandResponse); ok {
		p.stream.hashMessage(last)
		resp = last.GetReport()
	}
	if resp != nil {
		getPathBase(p.call).DescribeReply(p.record, resp)
	}
	p.record.Status = schema.Outcome{Reply: resp}.Status()
	if p.failure != nil {
		audit.DescribeFailure(p.record, p.failure)
	}
	if p.stream != nil {
		p.stream.setDigests(p.record)
		return nil
	}
	if !needsEvidence(p.call) {
		_, err := p.encodeOutcome()
		return err
	}
	p.record.EvidenceId = audit.NewEvidenceID()
	if p.failure != nil {
		p.failure = withEvidenceID(p.failure, p.record.GetEvidenceId())
	} else {
		p.call.Response = withEvidenceID(resp, p.record.GetEvidenceId())
	}
	encoded, err := p.encodeOutcome()
	if err != nil {
		return err
	}
	return log.StoreEvidence(p.record, encoded)
}

// encodeOutcome returns the bytes that are sent, and sets their digest in p.record.
// Every protocol sends the detail of an error as protobuf.
func (p *pendingResponse) encodeOutcome() ([]byte, error) {
	message, codec := p.call.Response, p.codec
	if p.failure != nil {
		message, codec = p.failure, server.ProtoCodec
	}
	encoded, err := codec.Encode(message)
	p.record.ReplyCodec = string(codec)
	audit.SetResponseDigest(p.record, encoded)
	return encoded, err
}

// replaceWithError replaces the outcome with failure, whose effect it sets to that of the call.
func (p *pendingResponse) replaceWithError(failure *api.Error) {
	switch operation := p.call.Operation; {
	case p.failure != nil:
		failure.Effect = p.failure.GetEffect()
	case operation.HasEffects() && !operation.IsUnrecorded(p.call.Request):
		failure.Effect = api.EffectApplied
	}
	p.failure, p.record.EvidenceId = failure, ""
	audit.DescribeFailure(p.record, failure)
	_, _ = p.encodeOutcome() // an api.Error always encodes
}

// needsEvidence can be true only for the tools that operate on a workspace. Other
// responses contain no workspace content, and that of ApprovePairing contains a token.
func needsEvidence(c *call.Call) bool {
	if c.Settings == nil || c.Operation.GetGlobal() || c.Operation.GetTool() == "" || c.Parent != nil {
		return false
	}
	return c.Settings.Audit.Evidence || c.Settings.ReadOnly && !c.Client.IsOwner() || c.Header.Get(api.HeaderEvidence) == "true"
}

// withEvidenceID returns a copy, because the calls that wait for one job share its response.
func withEvidenceID[M proto.Message](original M, id string) M {
	clone := proto.CloneOf(original)
	message := clone.ProtoReflect()
	message.Set(message.Descriptor().Fields().ByName("evidence_id"), protoreflect.ValueOfString(id))
	return clone
}

// A hashingStream hashes the concatenation of the messages that it sends. It hashes the data of a
// download separately, with BLAKE3, because SHA-256 is slower than the transfer.
type hashingStream struct {
	connect.ServerStream

	codec     server.Codec
	hash      hash.Hash
	sizeBytes int64

	dataHash hash.Hash // nil until a download has sent data
	dataSize int64
}

func (s *hashingStream) Send(message any) error {
	if chunk, _ := message.(*api.DownloadFileResponse); len(chunk.GetData()) > 0 {
		var hashing sync.WaitGroup
		defer hashing.Wait()
		hashing.Go(func() { s.hashData(chunk.GetData()) })
		return s.ServerStream.Send(message)
	}
	err := s.ServerStream.Send(message)
	if err == nil {
		s.hashMessage(message.(proto.Message))
	}
	return err
}

func (s *hashingStream) hashData(data []byte) {
	if s.dataHash == nil {
		s.dataHash = blake3.New()
	}
	s.dataHash.Write(data)
	s.dataSize += int64(len(data))
}

func (s *hashingStream) hashMessage(message proto.Message) {
	encoded, _ := s.codec.Encode(message) // a message that cannot be encoded ends the stream
	s.hash.Write(encoded)
	s.sizeBytes += int64(len(encoded))
}

func (s *hashingStream) setDigests(record *api.AuditRecord) {
	record.ReplyCodec, record.ReplySha256, record.ReplyBytes = string(s.codec), hex.EncodeToString(s.hash.Sum(nil)), s.sizeBytes
	if s.dataHash != nil {
		record.DataBlake3, record.DataBytes = hex.EncodeToString(s.dataHash.Sum(nil)), s.dataSize
	}
}
