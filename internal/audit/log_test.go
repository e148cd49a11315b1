package audit

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/disk"
)

func TestChainContinuesAfterRestartAndCrash(t *testing.T) {
	state := newStateDir(t)
	log := openLog(t, state)
	appendCalls(t, log, "a", "b")
	assertNoError(t, log.Close())
	log = openLog(t, state)
	appendCalls(t, log, "c")
	simulateCrash(log)
	log = openLog(t, state)
	appendCalls(t, log, "d")

	assertCallIDs(t, log, "a", "b", "c", "d")
	if report := assertVerifyResult(t, state, Valid); report.GetRecords() != 4 || !strings.HasPrefix(report.GetHead(), "4:") {
		t.Errorf("Verify = %v, expected 4 records and a head at sequence 4", report)
	}
	if names := listFiles(state); strings.HasSuffix(names[1], activeSuffix) || !strings.HasSuffix(names[2], activeSuffix) {
		t.Errorf("segment files = %q, expected only the last to be active", names)
	}
}

func TestChainContinuesFromACompressedSegment(t *testing.T) {
	state := newStateDir(t)
	log := openLog(t, state)
	appendCalls(t, log, "a")
	assertNoError(t, log.Close())
	compressAll(log)
	appendCalls(t, openLog(t, state), "b")
	if report := assertVerifyResult(t, state, Valid); report.GetRecords() != 2 {
		t.Errorf("Verify = %v, expected 2 records", report)
	}
}

func TestTornWriteAtAnyByteIsAnIncompleteTail(t *testing.T) {
	state := newStateDir(t)
	log := openLog(t, state)
	appendCalls(t, log, "a")
	completeSize := int(log.sizeBytes)
	appendCalls(t, log, "b")
	simulateCrash(log)
	path := listFiles(state)[0]
	stored := must(os.ReadFile(path))
	for size := completeSize + 1; size < len(stored); size++ {
		for _, hole := range []int{0, len(stored) - size} {
			assertNoError(t, os.WriteFile(path, append(slices.Clone(stored[:size]), make([]byte, hole)...), 0o600))
			if report := assertVerifyResult(t, state, IncompleteTail); report.GetRecords() != 1 {
				t.Fatalf("truncated at offset %d with %d zeros: Verify = %v, expected 1 record", size, hole, report)
			}
		}
	}
	log = openLog(t, state)
	appendCalls(t, log, "c")
	assertCallIDs(t, log, "a", "c")
	assertVerifyResult(t, state, IncompleteTail)

	assertNoError(t, os.Rename(path, strings.Replace(path, activeSuffix, sealedSuffix, 1)))
	assertVerifyResult(t, state, Integrity)
}

func TestAnyChangedByteOfASealedSegmentFailsVerify(t *testing.T) {
	for _, compressed := range []bool{false, true} {
		state := newStateDir(t)
		log := openLog(t, state)
		appendCalls(t, log, "a", "b")
		assertNoError(t, log.Close())
		if compressed {
			compressAll(log)
		}
		path := listFiles(state)[0]
		stored := must(os.ReadFile(path))
		if compressed == bytes.Contains(stored, []byte(`"call_id":"b"`)) {
			t.Fatalf("compressed = %v, segment = %q; expected plain JSON only if it is uncompressed", compressed, stored)
		}
		file := must(os.OpenFile(path, os.O_WRONLY, 0))
		for i, original := range stored {
			for _, changed := range []byte{0, original ^ 1, original ^ 2, original ^ 4, original ^ 8, original ^ 16, original ^ 32, original ^ 64, original ^ 128} {
				must(file.WriteAt([]byte{changed}, int64(i)))
				if report := must(Verify(t.Context(), Dir(state), nil)); changed != original && report.GetResult() != Integrity {
					t.Fatalf("compressed = %v, byte %d changed from %#x to %#x: Verify = %v, expected an integrity failure", compressed, i, original, changed, report)
				}
			}
			must(file.WriteAt([]byte{original}, int64(i)))
		}
		assertNoError(t, file.Close())
		assertVerifyResult(t, state, Valid)
	}
}

func TestVerifyDetectsRemovedSegments(t *testing.T) {
	state := newStateDir(t)
	var heads []string
	for _, call := range []string{"a", "b", "c"} {
		log := openLog(t, state)
		appendCalls(t, log, call)
		assertNoError(t, log.Close())
		heads = append(heads, log.head.String())
	}
	for _, test := range []struct {
		removed  int
		request  *api.VerifyAuditRequest
		expected string
	}{
		{0, nil, Integrity},
		{0, &api.VerifyAuditRequest{After: heads[0], Head: heads[2]}, Valid},
		{1, nil, Integrity},
		{2, nil, Valid},
		{2, &api.VerifyAuditRequest{Head: heads[1]}, Valid},
		{2, &api.VerifyAuditRequest{Head: heads[2]}, Integrity},
	} {
		path := listFiles(state)[test.removed]
		assertNoError(t, os.Rename(path, path+".away"))
		if report := must(Verify(t.Context(), Dir(state), test.request)); report.GetResult() != test.expected {
			t.Errorf("without segment %d: Verify(%v) = %v, expected %s", test.removed, test.request, report, test.expected)
		}
		assertNoError(t, os.Rename(path+".away", path))
	}
}

func TestFullDiskLeavesNoTornRecordAndLosesNone(t *testing.T) {
	state := newStateDir(t)
	log := openLog(t, state)
	appendCalls(t, log, "a")
	truncating := true // every second call truncates what the previous one partly wrote
	stop := disk.Intercept(state, func(op disk.Op, _ string) error {
		if op != disk.OpWrite {
			return nil
		}
		truncating = !truncating
		if !truncating {
			return syscall.ENOSPC
		}
		return nil
	})
	record := &api.AuditRecord{CallId: "b"}
	if err := log.Append(record); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("Append error = %v, expected ENOSPC", err)
	}
	log.Postpone(record)
	if log.Ready() == nil || log.Sync() == nil {
		t.Error("Ready or Sync succeeded with a postponed record")
	}
	stop()
	assertNoError(t, log.Ready())
	appendCalls(t, log, "c")
	assertCallIDs(t, log, "a", "b", "c")
	assertVerifyResult(t, state, Valid)
}

func TestFailedSyncIsReportedAndStartsANewSegment(t *testing.T) {
	state := newStateDir(t)
	log := openLog(t, state)
	stop := disk.Intercept(state, func(op disk.Op, _ string) error {
		if op == disk.OpSync {
			return syscall.EIO
		}
		return nil
	})
	appendCalls(t, log, "a")
	if log.Sync() == nil {
		t.Fatal("Sync error = nil, expected the injected failure")
	}
	stop()
	appendCalls(t, log, "b")
	assertNoError(t, log.Sync())
	if len(listFiles(state)) != 2 {
		t.Errorf("segment files = %q, expected the failed segment and a new one", listFiles(state))
	}
	assertVerifyResult(t, state, Valid)
}

func TestAppendIsSyncedInTheBackground(t *testing.T) {
	state := newStateDir(t)
	log := openLog(t, state)
	synced := make(chan struct{})
	done := sync.OnceFunc(func() { close(synced) })
	defer disk.Intercept(state, func(op disk.Op, _ string) error {
		if op == disk.OpSync {
			done()
		}
		return nil
	})()
	appendCalls(t, log, "a")
	<-synced
}

func TestRecoverAppendsOnlyMissingRecords(t *testing.T) {
	state := newStateDir(t)
	log := openLog(t, state)
	reply := &api.StatFileResponse{Path: "f"}
	embed := func(call, effect string, appended bool) PendingRecord {
		ctx, entry := log.Begin(t.Context(), proto.Marshal)
		entry.Update(func(record *api.AuditRecord) { record.CallId = call })
		data := EmbedRecord(ctx, reply)
		record, embeddedDigest := entry.End()
		if embeddedDigest != computeHexHash(must(proto.Marshal(reply))) {
			t.Errorf("End returned digest %q, expected the SHA-256 of the reply", embeddedDigest)
		}
		if appended {
			assertNoError(t, log.Append(record))
		}
		return PendingRecord{data, effect}
	}
	journal := []PendingRecord{embed("kept", api.EffectApplied, true), embed("lost", api.EffectApplied, false), embed("undone", api.EffectNone, false), {}}
	assertNoError(t, log.Recover(journal))
	assertCallIDs(t, log, "kept")

	for range 2 {
		simulateCrash(log)
		log = openLog(t, state)
		assertNoError(t, log.Ready())
		assertNoError(t, log.Recover(journal))
		assertCallIDs(t, log, "kept", "lost", "undone")
	}
	records := must(log.Query(t.Context(), &api.QueryAuditRequest{}, nil)).GetRecords()
	if lost := records[1]; lost.GetStatus() != api.StatusCompleted || lost.GetReplyBytes() != 3 || lost.GetFlags()[0] != "recovered" {
		t.Errorf("recovered record = %v, expected StatusCompleted, 3 reply bytes and the flag recovered", lost)
	}
	if undone := records[2]; undone.GetStatus() != api.StatusError || undone.GetReplySha256() != "" {
		t.Errorf("record of the undone call = %v, expected StatusError and no reply digest", undone)
	}
	assertVerifyResult(t, state, Valid)
}

func BenchmarkAppend(b *testing.B) {
	log := openLog(b, newStateDir(b))
	request, encoded := &api.StatFileRequest{Path: "src/main.go"}, make([]byte, 4<<10)
	root := b.TempDir()
	base := PathBase{Root: root, WorkingDir: root}
	for b.Loop() {
		_, entry := log.Begin(b.Context(), proto.Marshal)
		record, _ := entry.End()
		record.Client, record.Peer, record.Rpc, record.Tool, record.Decision = "owner", "local", "ReadFile", "read", Allow
		base.DescribeRequest(record, request)
		base.DescribeReply(record, &api.StatFileResponse{})
		SetResponseDigest(record, encoded)
		assertNoError(b, log.Append(record))
	}
}
