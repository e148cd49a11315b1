package audit

import (
	"context"
	"log/slog"
	"time"

	"google.golang.org/protobuf/proto"

	"belay/api"
	"belay/internal/schema"
)

// PrepareJobRecord returns a function that appends the outcome of the job that the call of ctx starts.
// Call it at most once, for a job that outlives that call, whose own record then lacks the outcome.
func PrepareJobRecord(ctx context.Context, jobID string) (appendRecord func(reply proto.Message, err error)) {
	entry := FromContext(ctx)
	var record *api.AuditRecord
	var base PathBase
	entry.Update(func(pending *api.AuditRecord) { record, base = proto.CloneOf(pending), entry.base })
	return func(reply proto.Message, err error) {
		if record == nil {
			return
		}
		record.Id, record.Time, record.DurationUs = entry.log.newID(), formatTimestamp(time.Now()), time.Since(entry.startTime).Microseconds()
		record.CallId, record.Flags = Text(jobID), append(record.Flags, "job_ended")
		failure := api.AsError(err)
		if failure != nil {
			reply = failure.Reply()
		}
		if reply != nil {
			base.DescribeReply(record, reply)
			record.Status = schema.Outcome{Reply: reply}.Status()
		}
		if failure != nil {
			DescribeFailure(record, failure)
		}
		if err := entry.log.Append(record); err != nil {
			slog.Error("cannot append a job's record to the audit log", "error", err)
			entry.log.Postpone(record)
		}
	}
}
