package audit

import (
	"slices"
	"testing"
	"time"

	"belay/api"
	"belay/internal/disk/disktest"
)

func TestNoFaultLosesWhatWasSyncedOrBreaksTheChain(t *testing.T) {
	disktest.ForEachFault(t, func(t *testing.T, fault *disktest.Fault) {
		var synced, stored []string
		fault.Arm()
		for _, run := range []string{"a", "b"} {
			log, err := Open(fault.Dir, time.Hour)
			if err != nil {
				continue
			}
			for _, call := range []string{run + "1", run + "2"} {
				record, first := &api.AuditRecord{CallId: call, EvidenceId: NewEvidenceID()}, call == "a1"
				SetResponseDigest(record, []byte("reply"))
				if first && log.StoreEvidence(record, []byte("reply")) == nil {
					stored = append(stored, record.GetEvidenceId())
				}
				if log.Append(record) == nil && log.Sync() == nil {
					synced = append(synced, call)
				}
				if first {
					compressAll(log)
				}
			}
			if run == "b" {
				fault.Crash()
			}
			_ = log.Close() // the fault may be here
		}
		fault.Clear()

		log := openLog(t, fault.Dir)
		appendCalls(t, log, "after")
		found := queryCallIDs(log, &api.QueryAuditRequest{})
		if slices.ContainsFunc(synced, func(call string) bool { return !slices.Contains(found, call) }) {
			t.Errorf("synced call IDs = %q, Query returned %q; expected every synced call", synced, found)
		}
		if report := must(log.Verify(t.Context(), nil)); report.GetResult() == Integrity {
			t.Errorf("Verify = %v, expected no integrity failure", report)
		}
		for _, id := range stored {
			if _, err := log.ReadEvidence(id, ""); err != nil {
				t.Error(err)
			}
		}
	})
}
